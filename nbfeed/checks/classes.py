"""A target's classes: their sizes, and whether rows are grouped by them."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.columns import Chunk, Column, Rows
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import Shuffle
from nbfeed.findings.catalogue import define
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.kinds import is_of_a_kind
from nbfeed.stats.counts import factorize

SORTED_TARGET = define(
    "sorted-target",
    "info",
    "The rows are grouped by class. This is a warning for an unshuffled `Feed` or a sharded "
    "export.",
    example=('y = rows["n"] // 200\ncheck(Feed(rows, y))', "check(Feed(rows, y, shuffle=True))"),
    blames_steps=False,
    holds_for_samples=True,
)

MAX_CLASSES = 2000

FEW_CLASSES = 20  # with more distinct values than this, numbers may well be a quantity


def class_labels(chunk: Chunk) -> Any:
    """Each row's class in an Arrow array, or None if the cells are not classes or one-hot rows."""
    column_type = chunk.type
    if column_type.ragged or column_type.is_time or column_type.dtype in ("object", "null"):
        return None
    if chunk.offsets is not None or column_type.numpy.kind == "c" or column_type.width == 0:
        return None
    if column_type.width > 1:
        if column_type.is_string or len(column_type.shape) > 1:
            return None
        grid = chunk.values.reshape(chunk.rows, column_type.width)
        is_one_hot = ((grid == 0) | (grid == 1)).all() and ((grid != 0).sum(axis=1) == 1).all()
        return pa.array(grid.argmax(axis=1)) if is_one_hot else None
    if column_type.is_float and column_type.categories is None:
        real = chunk.real_values()
        if (np.abs(real - np.trunc(real), where=np.isfinite(real), out=np.zeros_like(real))).any():
            return None
    return scalar_cells(chunk)


@dataclass
class ClassCounts:
    """Class sizes, and how often the class changes from one row to the next."""

    is_classes: bool = True
    sizes: Counter[Any] = field(default_factory=Counter)
    changes: int = 0
    first: Any = None
    last: Any = None

    def update(self, column: Column, rows: Rows) -> None:
        if column.type.dtype == "bytes" and is_of_a_kind(column):  # equal masks are no class
            self.is_classes = False
        if self.is_classes and column.type.dtype != "null":
            for _, chunk in column.data.chunks():
                self.merge(_counts_of(chunk))
                if not self.is_classes:
                    break

    def merge(self, later: "ClassCounts", first_row: int = 0) -> None:
        self.is_classes &= later.is_classes
        if not self.is_classes or not later.sizes:
            return
        self.changes += later.changes + (bool(self.sizes) and self.last != later.first)
        self.first = self.first if self.sizes else later.first
        self.last = later.last
        self.sizes.update(later.sizes)
        self.is_classes = len(self.sizes) <= MAX_CLASSES

    def without(self, classes: Collection[Any]) -> "ClassCounts":
        kept = {label: size for label, size in self.sizes.items() if label not in classes}
        return replace(self, sizes=Counter(kept))

    @property
    def rows(self) -> int:
        return sum(self.sizes.values())

    @property
    def has_classes(self) -> bool:
        return self.is_classes and 2 <= len(self.sizes) <= self.rows / 2


def _counts_of(chunk: Chunk) -> ClassCounts:
    with np.errstate(invalid="ignore"):
        labels = class_labels(chunk)
    if labels is None:
        return ClassCounts(is_classes=False)
    counts, codes = factorize(labels)
    if not 0 < len(counts.values) <= MAX_CLASSES:
        return ClassCounts(is_classes=len(codes) == 0)
    classes = counts.values.to_pylist()
    sizes = Counter(dict(zip(classes, counts.counts.tolist(), strict=True)))
    changes = int(np.count_nonzero(np.diff(codes)))
    return ClassCounts(True, sizes, changes, classes[codes[0]], classes[codes[-1]])


def chance_of_split(sizes: Iterable[int]) -> float:
    """The log of the share of random orders that reproduce a particular split into these groups."""
    counts = list(sizes)
    favourable = math.lgamma(len(counts) + 1) + sum(math.lgamma(size + 1) for size in counts)
    return favourable - math.lgamma(sum(counts) + 1)


def is_beyond_chance(sizes: Iterable[int]) -> bool:
    """Whether a random order would hardly ever keep groups of these `sizes` together."""
    return chance_of_split(sizes) < math.log(0.01)


def _grouped_findings(key: str, classes: ClassCounts, is_sharded: bool) -> Iterator[Finding]:
    if not classes.has_classes:
        return
    rows, sizes = classes.rows, list(classes.sizes.values())
    if_random = rows - sum(size * size for size in sizes) / rows
    is_grouped = classes.changes == len(sizes) - 1 and is_beyond_chance(sizes)
    if is_grouped or classes.changes <= if_random / 10:
        harmed = "shards" if is_sharded else "unshuffled batches"
        yield finding(
            SORTED_TARGET,
            f"rows are grouped by {quote(key)}: its {len(sizes):,} classes come in "
            f"{classes.changes + 1:,} runs, so {harmed} each hold only some of them",
            Text("shuffle for training, ", Shuffle()),
            keys=[key],
            count=rows,
            severity="warning" if is_sharded else "info",
        )


def judged_by_shuffle(findings: Iterable[Finding], is_shuffled: bool) -> list[Finding]:
    """The `findings` for a feed: `sorted-target` is dropped if it shuffles, or else a warning."""
    if is_shuffled:
        return without(findings, [SORTED_TARGET.name])
    return [replace(f, severity="warning") if f.code == SORTED_TARGET.name else f for f in findings]


class Classes(ColumnCheck[ClassCounts]):
    accumulator = ClassCounts
    only_targets = True
    reads = "stored"

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, classes in self.targets(context):
            yield from _grouped_findings(key, classes, context.is_sharded)

    def summary_notes(self, context: Context) -> dict[str, str]:
        targets = ((key, classes) for key, classes in self.targets(context) if classes.has_classes)
        return {
            key: f"{len(classes.sizes):,} classes"
            for key, classes in targets
            if len(classes.sizes) <= FEW_CLASSES or not isinstance(classes.first, float)
        }

    def targets(self, context: Context) -> Iterator[tuple[str, ClassCounts]]:
        """Each target's key and counts, unless it is untyped or ragged in any table."""
        ruled_out = context.untyped | {f.name for f in context.schema.fields if f.type.ragged}
        return ((key, classes) for key, classes in self.items() if key not in ruled_out)
