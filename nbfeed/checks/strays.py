"""Class numbers that lie far from the others, such as 255 among 0 to 9."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.accumulators.rows import growing_runs
from nbfeed.checks.classes import MAX_CLASSES, class_labels
from nbfeed.checks.matrices import is_judged_as_numbers, is_number
from nbfeed.checks.value_counts import ValueCounts
from nbfeed.columns import Column, Rows
from nbfeed.columns.data import sized_slices, within
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import joined, quote

STRAY_LABEL = define(
    "stray-label",
    "warning",
    "The class numbers are consecutive from 0 or 1, except for a rare one that lies far from the "
    "rest.",
    example=(
        'y = np.where(rows["n"] == 17, 255, rows["n"] % 10)\ncheck(rows, y)',
        "check(Feed(rows, y).select(y != 255))",
    ),
    supersedes=("sentinel-values",),
    counts_rows=True,
)

_MAX_STRAYS = 3
_MAX_STRAY_SHARE = 0.05
_MIN_ROWS = 20
_ALWAYS_FAR = 50


@dataclass
class _Labels(ValueCounts):
    max_values: int = MAX_CLASSES

    def update(self, column: Column, rows: Rows) -> None:
        if column.type.dtype == "null":
            return
        self.has_given_up |= not is_number(column.type)
        data, is_new = column.data, self.values is None
        for run in growing_runs(data) if is_new else sized_slices([data], slice(0, data.length)):
            if self.has_given_up:
                return
            with np.errstate(invalid="ignore"):
                labels = class_labels(data.chunk(run))
            if labels is None:
                self.has_given_up = True
            else:
                self.add(labels, within(rows, run))

    def strays(self, key: str) -> Iterator[Finding]:
        if self.has_given_up or self.values is None or self.counts.sum() < _MIN_ROWS:
            return
        labels = self.values.to_pylist()
        indices = {int(label): index for index, label in enumerate(labels) if label % 1 == 0}
        first = last = 0 if 0 in indices else 1
        while last + 1 in indices:
            last += 1
        strays = sorted(label for label in indices if not first <= label <= last)
        if first not in indices or first == last or not 0 < len(strays) <= _MAX_STRAYS:
            return
        far = min(max(last - first + 1, 4), _ALWAYS_FAR)
        if any(max(first - label, label - last) <= far for label in strays):
            return
        matches = self.matching_rows(indices[label] for label in strays)
        sizes = [int(self.counts[indices[label]]) for label in range(first, last + 1)]
        # A count, such as of visits, thins out towards its outliers. Classes end at full size.
        is_thinning = len(sizes) > 2 and sizes[-1] < max(sizes) / 10
        if is_thinning or sizes[-1] < 2 or matches.count > max(_MAX_STRAY_SHARE * sum(sizes), 1):
            return
        yield finding(
            STRAY_LABEL,
            Text(
                f"{quote(key)} holds {joined([str(label) for label in strays])} in ",
                matches.where,
                f", but its other classes run from {first} to {last}",
            ),
            "if that stands for 'no label', drop those rows or have the loss ignore it; "
            "otherwise correct it",
            keys=[key],
            count=matches.count,
            rows=matches.rows,
            locations=[Location(key, values=tuple(strays))],
        )


class StrayLabels(ColumnCheck[_Labels]):
    accumulator = _Labels
    only_targets = True

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, labels in self.items():
            if is_judged_as_numbers(key, context.schema):
                yield from labels.strays(key)
