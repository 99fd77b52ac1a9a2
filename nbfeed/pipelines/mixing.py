"""Whether a pipeline that shuffles really mixes its classes."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfeed.checks.classes import ClassCounts, class_labels
from nbfeed.columns import Table
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote

_SMALLEST_BATCH, _WINDOW = 8, 32  # smaller batches are judged by runs of this many rows
_MIN_ROWS_OF_ONE_CLASS = 32


@dataclass
class _Pairs:
    """The pairs of rows that share a batch, and how many of them share a class too."""

    classes: ClassCounts = field(default_factory=ClassCounts)
    in_batch: int = 0
    alike: int = 0
    batches: int = 0

    @property
    def by_chance(self) -> float:
        return _pairs(list(self.classes.sizes.values())) / _pairs([self.classes.rows])

    @property
    def is_unmixed(self) -> bool:
        sizes = self.classes.sizes
        if (
            not (self.classes.has_classes and self.in_batch)
            or sizes.total() - max(sizes.values()) < 8
        ):
            return False
        share, chance = self.alike / self.in_batch, self.by_chance
        excess = (share - chance) / (1 - chance)  # 0 when mixed, and 1 when no batch is
        is_far = excess > 0.5 or (share > 2 * chance and excess > 0.1)
        return is_far and excess > 5 / math.sqrt(self.in_batch)


def _pairs(sizes: Any) -> int:
    sizes = np.asarray(sizes, np.int64)
    return int((sizes * (sizes - 1) // 2).sum())


class Mixing:
    """How well the classes of each target are mixed within batches."""

    def __init__(self) -> None:
        self._targets: dict[str, _Pairs] = defaultdict(_Pairs)
        self._rows = 0

    def update(self, table: Table, sizes: list[int]) -> None:
        """`sizes` are those of the batches that make up the table."""
        if not (table.rows and table.is_aligned):
            return
        self._rows += table.rows
        is_small = max(sizes) < _SMALLEST_BATCH
        batch_of = (
            np.arange(table.rows) // _WINDOW if is_small else np.repeat(range(len(sizes)), sizes)
        )
        for column in (column for column in table.targets if column.data.fault is None):
            pairs = self._targets[column.key]
            pairs.classes.update(column, table.positions)
            if not pairs.classes.is_classes:
                continue
            if (labels := class_labels(column.data.chunk(slice(0, table.rows)))) is not None:
                batches = batch_of[labels.is_valid().to_numpy(zero_copy_only=False)]
                codes = labels.drop_null().dictionary_encode().indices.to_numpy()
                pairs.alike += _pairs(
                    np.unique(batches * table.rows + codes, return_counts=True)[1]
                )
                pairs.in_batch += _pairs(np.bincount(batches))
                pairs.batches += len(sizes)

    def findings(self, buffer: int | None, has_ended: bool) -> list[Finding]:
        """Findings for badly mixed targets. They apply only to a pipeline that shuffles."""
        findings = []
        for key, pairs in self._targets.items():
            classes = pairs.classes
            is_enough = pairs.batches > 1 and classes.rows >= _MIN_ROWS_OF_ONE_CLASS
            if classes.is_classes and len(classes.sizes) == 1 and is_enough and not has_ended:
                symptom = (
                    f"all {classes.rows:,} rows that were drawn are of class {quote(classes.first)}"
                )
            elif pairs.is_unmixed:
                symptom = (
                    f"two rows of a batch are of one class {pairs.alike / pairs.in_batch:.0%} of "
                    f"the time, where chance gives {pairs.by_chance:.0%}"
                )
            else:
                continue
            how = f" with a buffer of {buffer:,}" if buffer else ""
            enough = f"{self._rows:,}, which holds all the rows" if has_ended else "all the rows"
            findings.append(
                finding(
                    "weak-shuffle",
                    f"the pipeline shuffles{how}, but {quote(key)} is not mixed: {symptom}",
                    f"shuffle before batching, with a buffer of {enough}"
                    + (f", as in .shuffle({self._rows})" if has_ended else "")
                    + "; or store the rows in a random order",
                    keys=[key],
                    count=self._rows,
                )
            )
        return findings
