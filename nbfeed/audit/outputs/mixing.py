"""Whether a pipeline that shuffles really mixes its classes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from nbfeed.checks.classes import ClassTally, class_labels
from nbfeed.columns import Table
from nbfeed.columns.libraries import is_instance
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote
from nbfeed.sources.leaves import Leaf, row_count_of

_SMALLEST_BATCH, _WINDOW = 8, 32  # smaller batches are judged by runs of this many rows
_FEWEST_ROWS_OF_ONE_CLASS = 32
_COMPARED_BATCHES = 4


@dataclass
class _Pairs:
    """The pairs of rows that share a batch, and how many of them share a class too."""

    classes: ClassTally = field(default_factory=ClassTally)
    in_a_batch: int = 0
    alike: int = 0
    batches: int = 0

    @property
    def by_chance(self) -> float:
        return _pairs(list(self.classes.sizes.values())) / _pairs([self.classes.rows])

    @property
    def is_unmixed(self) -> bool:
        sizes = self.classes.sizes
        if (
            not (self.classes.has_classes and self.in_a_batch)
            or sizes.total() - max(sizes.values()) < 8
        ):
            return False
        share, chance = self.alike / self.in_a_batch, self.by_chance
        excess = (share - chance) / (1 - chance)  # 0 when mixed, and 1 when no batch is
        is_far = excess > 0.5 or (share > 2 * chance and excess > 0.1)
        return is_far and excess > 5 / math.sqrt(self.in_a_batch)


def _pairs(sizes: Any) -> int:
    sizes = np.asarray(sizes, np.int64)
    return int((sizes * (sizes - 1) // 2).sum())


class Mixing:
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
                pairs.in_a_batch += _pairs(np.bincount(batches))
                pairs.batches += len(sizes)

    def findings(self, buffer: int | None, has_ended: bool) -> list[Finding]:
        """What is wrong, if the pipeline is meant to shuffle."""
        found = []
        for key, pairs in self._targets.items():
            classes = pairs.classes
            is_enough = pairs.batches > 1 and classes.rows >= _FEWEST_ROWS_OF_ONE_CLASS
            if classes.is_classes and len(classes.sizes) == 1 and is_enough and not has_ended:
                told = (
                    f"all {classes.rows:,} rows that were drawn are of class {quote(classes.first)}"
                )
            elif pairs.is_unmixed:
                told = (
                    f"two rows of a batch are of one class {pairs.alike / pairs.in_a_batch:.0%} of "
                    f"the time, where chance gives {pairs.by_chance:.0%}"
                )
            else:
                continue
            how = f" with a buffer of {buffer:,}" if buffer else ""
            enough = f"{self._rows:,}, which holds all the rows" if has_ended else "all the rows"
            found.append(
                finding(
                    "weak-shuffle",
                    f"the pipeline shuffles{how}, but {quote(key)} is not mixed: {told}",
                    f"shuffle before batching, with a buffer of {enough}"
                    + f", as in .shuffle({self._rows})" * has_ended
                    + "; or store the rows in a random order",
                    keys=[key],
                    count=self._rows,
                )
            )
        return found


def stages_of(dataset: Any, kind: str) -> Iterator[Any]:
    """The stages of a `tf.data` pipeline that have `kind` in their names, from the last back."""
    if hasattr(dataset, "cardinality"):
        if kind in type(dataset).__name__:
            yield dataset
        for earlier in getattr(dataset, "_inputs", tuple)():
            yield from stages_of(earlier, kind)


def largest_buffer(dataset: Any) -> int | None:
    return max(filter(None, _shuffle_buffers(dataset)), default=None)


def _shuffle_buffers(dataset: Any) -> Iterator[int | None]:
    """That of each shuffle, or None where it does not say."""
    for stage in stages_of(dataset, "Shuffle"):
        size: Any = getattr(stage, "_buffer_size", None)
        yield max(int(size), 0) if hasattr(size, "numpy") else None


class Order:
    """Enough of one pass to tell whether another comes in another order."""

    def __init__(self, y: Any) -> None:
        self._named = {key for key in (y if isinstance(y, tuple) else [y]) if isinstance(key, str)}
        self._labels: list[int] = []
        self._first_rows: list[int] = []

    def add(self, batch: list[Leaf]) -> None:
        if len(self._labels) < _COMPARED_BATCHES:
            rows = row_count_of(batch) or 0
            arrays = [leaf.array for leaf in batch if leaf.array.shape[:1] == (rows,)]
            self._first_rows += [_hash(a[row : row + 1] for a in arrays) for row in range(rows)]
        self._labels.append(_hash(f.array for f in batch if f.is_target or f.key in self._named))

    def is_shuffled(self, pipeline: Any, again: Callable[[], Iterable[list[Leaf]]]) -> bool:
        """Other features alone are no sign of it, since they may be augmented at random."""
        if any(size != 1 for size in _shuffle_buffers(pipeline)):
            return True
        samplers = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")
        if any(
            is_instance(getattr(pipeline, "sampler", None), "torch.utils.data", s) for s in samplers
        ):
            return True
        second = Order(tuple(self._named))
        try:
            for at, batch in enumerate(islice(again(), len(self._labels))):
                second.add(batch)
                if second._labels[at] != self._labels[at]:
                    return True
                if at + 1 == min(_COMPARED_BATCHES, len(self._labels)):
                    if second._first_rows == self._first_rows:
                        return False
                    moved = zip(self._first_rows, second._first_rows, strict=False)
                    if {new for old, new in moved if new != old} & set(self._first_rows):
                        return True
        except Exception:  # it can be read only once
            return False
        return False


def _hash(arrays: Iterable[Any]) -> int:
    return hash(tuple(repr(a.tolist()) if a.dtype.kind == "O" else a.tobytes() for a in arrays))
