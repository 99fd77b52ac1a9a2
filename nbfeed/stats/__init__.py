"""Statistics that checks, profiles and the explorer share. Each is defined here and only here.

| Statistic | Exact, for values in memory | Streaming, in bounded memory |
|---|---|---|
| Value counts | `counts.count_values` | `counts.CountsAccumulator` |
| Quantiles | `quantiles.quantile` of a sorted array | `quantiles.quantile` of a `Histogram` |
| Counts in bins | `bins.bin_indices` | `bins.estimate_bin_counts` of a `Histogram` |
| Row hashes | `hashes.row_hashes` | The same, since a row's hash depends on no other row |

A `histograms.HistogramAccumulator` builds the `Histogram`. The two forms agree until an
accumulator reaches its limit of distinct values. `chance` has the significance tests.
"""
