"""One number or label for each row of any column, and bins to count them in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.codes import scalar_cells
from nbfeed.columns import Array, Chunk, ColumnType, Rows, Source
from nbfeed.columns.files import FileSource
from nbfeed.columns.source import portions, row_count
from nbfeed.findings.wording import printable

_LONGEST_LABEL = 256


@dataclass(frozen=True)
class Measure:
    """`values` is an Arrow array, null where the cell is missing or not finite.

    `what` is `value` (times as their integers), `label`, or for larger cells their `mean`,
    `length` or `size`.
    """

    what: str
    values: Any
    type: ColumnType
    missing: int

    @property
    def numbers(self) -> Array:
        return np.asarray(self.values.drop_null().to_numpy(zero_copy_only=False))

    def text(self, number: Any, exact: bool = True) -> str:
        if self.what in ("value", "label") and self.type.is_time:
            time = np.array(min(int(number), 2**63 - 1), np.int64).view(self.type.numpy)[()]
            return str(time) + ("Z" if self.type.zone else "")
        if isinstance(number, str | bytes):
            return printable(number[:40] if isinstance(number, str) else repr(number[:40]))
        if exact or not isinstance(number, float | np.floating):
            return str(number)
        return f"{number:.0f}" if 1e4 <= abs(float(number)) < 1e9 else f"{number:.4g}"

    def take(self, rows: Array) -> "Measure":
        return replace(self, values=self.values.take(rows))


def spread_rows(source: Source, most_rows: int, most_bytes: int = 256 << 20) -> Rows:
    """All rows or, past a limit, a fixed random sample of them."""
    most = max(min(most_rows, most_bytes * source.length // max(source.nbytes, 1)), 1)
    if source.length <= most:
        return slice(0, source.length)
    return np.sort(np.random.default_rng(0).choice(source.length, most, replace=False))


def measure(source: Source, rows: Rows, what: str | None = None) -> Measure:
    what = what or _what(source)
    if isinstance(source, FileSource):
        sizes = pa.array(source.sizes[rows], mask=~source.present[rows])
        return Measure("size", sizes, source.type, sizes.null_count)
    parts = list(portions([source], rows)) if row_count(rows) else [rows]
    values, missing = [], 0
    for chunk in map(source.chunk, parts):
        values.append(_per_row(chunk, what))
        gaps = np.zeros(chunk.rows, bool) if chunk.present is None else ~chunk.present
        if chunk.type.is_float:
            gaps |= chunk.rows_with(np.isnan(chunk.values))
        missing += int(np.count_nonzero(gaps))
    return Measure(what, pa.concat_arrays(values), source.type, missing)


def _what(source: Source) -> str:
    held = source.type
    if held.shape:
        return (
            "length" if held.ragged or held.numpy.kind not in "biuf" or not held.width else "mean"
        )
    if held.dtype == "bytes" and np.max(source.weights) > _LONGEST_LABEL:
        return "size"
    return (
        "label"
        if held.is_string or held.categories is not None or held.dtype == "bool"
        else "value"
    )


def _per_row(chunk: Chunk, what: str) -> Any:
    missing = np.zeros(chunk.rows, bool) if chunk.present is None else ~chunk.present
    if what in ("value", "label"):
        if chunk.type.is_float:
            chunk = replace(chunk, present=~missing & np.isfinite(chunk.values))
        return scalar_cells(chunk)
    if what == "size":
        return pa.array(chunk.sizes() - 8, mask=missing)
    if what == "length":
        edges = chunk.bounds() if chunk.steps is None else chunk.steps
        per_step = chunk.type.width // ((chunk.type.shape[0] or 1) if chunk.type.shape else 1)
        return pa.array(np.diff(edges) // max(per_step, 1), mask=missing)
    means = np.full(chunk.rows, np.nan)
    with np.errstate(all="ignore"):
        means[~missing] = chunk.real_values().reshape(-1, chunk.type.width).mean(1, np.float64)
    return pa.array(means, mask=~np.isfinite(means))


@dataclass(frozen=True)
class Bins:
    """Either the commonest `classes`, perhaps with a last bin for the rest, or ranges."""

    labels: list[str]
    classes: Any = None
    edges: Array | None = None

    def codes(self, measured: Measure) -> Array:
        """Each row's bin, or -1 where it has no value."""
        values = measured.values
        if self.edges is None:
            found = pc.index_in(values, self.classes).fill_null(len(self.classes)).to_numpy()
        else:
            found = np.searchsorted(self.edges[1:-1], values.fill_null(0).to_numpy(), "right")
        return np.where(values.is_valid().to_numpy(zero_copy_only=False), found, -1)

    def counts(self, measured: Measure) -> list[int]:
        tally: list[int] = np.bincount(self.codes(measured) + 1, minlength=len(self.labels) + 1)[
            1:
        ].tolist()
        return tally


def bins_for(measures: Sequence[Measure], most: int) -> Bins:
    """At most `most` bins that suit all the measures, which are of one type."""
    first = measures[0]
    values = pa.concat_arrays([one.values for one in measures]).drop_null()
    if first.what == "label" or len(values[:2000].unique()) <= most:
        tally = values.value_counts()
        classes, counts = tally.field("values"), tally.field("counts").to_numpy()
        if len(classes) <= most:
            classes = classes.sort()
        elif first.what == "label":
            classes = classes.take(np.argsort(-counts, kind="stable")[: most - 1])
        if len(classes) <= most:
            shown = (
                classes.to_pylist()
                if first.type.is_string
                else classes.to_numpy(zero_copy_only=False)
            )
            rest = [f"{len(counts) - len(classes):,} others"] * (len(counts) > len(classes))
            return Bins([first.text(value) for value in shown] + rest, classes)
    low, high = pc.min_max(values).as_py().values()
    if isinstance(low, int):  # each bin as many whole numbers, and none rounded through a float
        step = -((low - high - 1) // most)
        starts = range(low, high + 1, step)
        labels = [f"{first.text(a)} to {first.text(min(a + step - 1, high))}" for a in starts]
        return Bins(labels, edges=np.array([*starts, high], values[:0].to_numpy().dtype))
    share = np.linspace(0, 1, most + 1)
    edges = low * (1 - share) + high * share
    shown_edges = [first.text(edge, exact=False) for edge in edges]
    return Bins([f"{start} to {stop}" for start, stop in pairwise(shown_edges)], edges=edges)
