"""Features that give the target away."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.columns import ColumnId, typed_columns
from nbfeed.accumulators.rows import growing_runs
from nbfeed.checks.classes import FEW_CLASSES, is_beyond_chance
from nbfeed.checks.duplicates import Duplicates
from nbfeed.columns import Array, ColumnData, Rows, Table
from nbfeed.columns.data import sized_slices, within
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.wording import quote
from nbfeed.schema.fields import Schema
from nbfeed.stats.hashes import MISSING, cell_hashes, mixed

TARGET_LEAK = define(
    "target-leak",
    "warning",
    "A feature reveals the target: it is a copy of the target, a relabelling of its classes, or a "
    "monotone function of a continuous target. The first 4,096 rows are also checked for a copy "
    "with noise of up to 4% of the target's standard deviation, a window that contains a step of "
    "its target, and a target that is a sum or difference of features. These cases are not "
    "reported: two columns that merely both increase with the row number, the last step of a "
    "random walk, an autoencoder's input, a sequence shifted by one step, and a language model's "
    "labels.",
    is_grave=True,
    example=('y = rows["n"] % 3\ncheck(rows | {"group": y * 10}, y)', "check(rows, y)"),
    remedies=(Remedy.DROP_COLUMNS,),
)

# Of a target with more classes than this, those with the smallest hashes stand for all.
_MAX_CLASSES = 4096


@dataclass
class _Candidates:
    """The features that so far are `copies` of one target, or split the rows just as it does.

    For the latter, `labels` has the hash of the feature's value in each of the `classes`.
    """

    copies: set[ColumnId]
    labels: dict[ColumnId, Array]
    classes: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    sizes: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def add(self, target: ColumnData, features: dict[ColumnId, ColumnData], rows: Rows) -> None:
        classes = mixed(cell_hashes(target, rows))
        copies = {n for n in self.copies if n in features and _equal(features[n], target, rows)}
        if len(self.classes) == _MAX_CLASSES:
            kept = np.flatnonzero(classes <= self.classes[-1])
            classes, rows = classes[kept], within(rows, kept)
        labels = {n: cell_hashes(features[n], rows) for n in self.labels if n in features}
        self.merge(_Candidates(copies, labels, classes, np.ones(len(classes), np.int64)))

    def merge(self, later: "_Candidates") -> None:
        """Add the candidates of later rows, whose `classes` may repeat."""
        classes, first, class_of = np.unique(
            np.concatenate([self.classes, later.classes]), return_index=True, return_inverse=True
        )
        sizes = np.bincount(class_of, np.concatenate([self.sizes, later.sizes]))
        self.classes, self.sizes = classes[:_MAX_CLASSES], sizes[:_MAX_CLASSES].astype(np.int64)
        self.copies &= later.copies
        earlier, self.labels = self.labels, {}
        for name in earlier.keys() & later.labels.keys():
            each = np.concatenate([earlier[name], later.labels[name]])
            labels = each[first]
            if (labels[class_of] == each).all() and np.diff(np.sort(labels)).all():
                self.labels[name] = labels[:_MAX_CLASSES]


class Leaks(Check):
    def __init__(self) -> None:
        self._targets: dict[ColumnId, _Candidates] = {}
        self._rows = 0

    def update(self, table: Table) -> None:
        if not (table.rows and table.is_aligned):
            return
        self._rows += table.rows
        columns = typed_columns(table.columns)
        for name, target in columns.items():
            if not target.field.target:
                continue
            features = {
                other: column.data
                for other, column in columns.items()
                if not column.field.target and column.key != target.key
            }
            if (candidates := self._targets.get(name)) is None:
                blank = dict.fromkeys(features, np.zeros(0, np.uint64))
                candidates = self._targets[name] = _Candidates(set(features), blank)
            for rows in growing_runs(target.data):
                if not (candidates.copies or candidates.labels):
                    break
                candidates.add(target.data, features, rows)

    def merge(self, later: "Leaks", first_row: int = 0) -> None:
        self._rows += later._rows
        for name, candidates in later._targets.items():
            if self._targets.setdefault(name, candidates) is not candidates:
                self._targets[name].merge(candidates)

    def checked(self, context: Context) -> list[str]:
        return ["target leaks"] if self._targets else []

    def findings(self, context: Context) -> Iterator[Finding]:
        for leak in filter(None, self.leaks(context)):
            is_typed = context.untyped.isdisjoint(leak.keys)
            if is_typed and not _is_reconstruction(leak, context.schema):
                yield leak

    def left_out(self, context: Context) -> Iterator[str]:
        if None in self.leaks(context):
            yield TARGET_LEAK.name

    def leaks(self, context: Context) -> Iterator[Finding | None]:
        """The leaks, with None for a feature that needs the number of distinct rows to judge."""
        distinct_rows = context.check(Duplicates).distinct_rows(context)
        for (_, target, _), candidates in self._targets.items():
            classes, rows = len(candidates.sizes), int(candidates.sizes.sum())
            if classes < 2:
                continue
            # Columns that are measured together are missing together, which is no class.
            sizes = candidates.sizes[candidates.classes != mixed(np.array([MISSING]))].tolist()
            are_classes = len(sizes) <= sum(sizes) / 2 and is_beyond_chance(sizes)
            for name in sorted(candidates.copies | candidates.labels.keys()):
                if name in candidates.copies:
                    yield self._finding(name[1], "is a copy of", target)
                elif are_classes and classes > FEW_CLASSES and distinct_rows is None:
                    yield None
                # Rows that were merely repeated make any unique column look like a relabelling.
                elif are_classes and (
                    classes <= FEW_CLASSES
                    or (distinct_rows or 0) / self._rows >= 2 * classes / rows
                ):
                    yield self._finding(name[1], "is a relabelling of", target)

    def _finding(self, feature: str, how: str, target: str) -> Finding:
        message = f"the feature {quote(feature)} {how} the target {quote(target)}"
        return leak_finding(message, [feature], target, self._rows, [Location(feature)])


def leak_finding(
    message: str, features: Iterable[str], target: str, rows: int, locations: Iterable[Location]
) -> Finding:
    advice = "drop it from x, unless it is really known before the target is"
    return finding(
        TARGET_LEAK, message, advice, keys=[*features, target], count=rows, locations=locations
    )


def _is_reconstruction(leak: Finding, schema: Schema) -> bool:
    """An autoencoder's target is its only feature, which is an array."""
    if list(schema.features) != [leak.keys[0]] or leak.keys[1] not in schema:
        return False
    feature, target = (schema[key].type for key in leak.keys)
    return feature.shape == target.shape and feature.shape not in ((), (1,))


def _equal(feature: ColumnData, target: ColumnData, rows: Rows) -> bool:
    """Whether two columns have equal values in these rows, whatever their numeric dtypes."""
    feature_type, target_type = feature.type, target.type
    if "null" not in (feature_type.dtype, target_type.dtype):
        if (feature_type.width, feature_type.ragged, feature_type.is_time) != (
            target_type.width,
            target_type.ragged,
            target_type.is_time,
        ):
            return False
        if (
            feature_type.is_string or target_type.is_string or feature_type.is_time
        ) and feature_type.dtype != target_type.dtype:
            return False
    for part in sized_slices([feature, target], rows):
        first, second = feature.chunk(part), target.chunk(part)
        if not np.array_equal(first.blank_rows(), second.blank_rows()):
            return False
        if feature_type.ragged and not np.array_equal(first.bounds(), second.bounds()):
            return False
        kept = np.flatnonzero(~(first.missing | second.missing))
        if len(kept) < first.rows:
            first, second = first.take(kept), second.take(kept)
        if not len(kept):
            continue
        a, b = first.values, second.values
        if not (a.equals(b) if feature_type.is_string else np.array_equal(a, b, equal_nan=True)):
            return False
    return True
