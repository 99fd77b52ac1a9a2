"""A fitted scikit-learn transformer, as a step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfeed.checks.values import LARGEST_EXACT_INTEGER
from nbfeed.columns import Array, Table
from nbfeed.columns.batching import table_of_slices
from nbfeed.columns.libraries import is_instance
from nbfeed.columns.table import concat_tables
from nbfeed.columns.to_frames import features_frame
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.step import Step
from nbfeed.feed.steps.unfolding import steps_per_row, unfolded
from nbfeed.findings import DataError, finding, warn
from nbfeed.findings.wording import counted, names, quote
from nbfeed.schema.fields import Schema
from nbfeed.schema.types import common_batch_type

if TYPE_CHECKING:
    from nbfeed.feed.spec import FeedSpec

_MAX_ROWS_AT_ONCE = 1 << 17
_MAX_CELLS_AT_ONCE = 1 << 23
_FIT_ADVICE = (
    "Fit it on the training part first, as with fitted = nbfeed.fit_preprocessor(train) or "
    "transformer.fit(train.to_pandas()[columns])."
)


@dataclass(frozen=True, eq=False)
class Transform(Step):
    """Replaces the features by one float32 matrix, and class names by their numbers.

    `classes` lists the classes of each target that is numbered. The key None is the only target.
    `feature_names` names the matrix's columns. Of `windows`, each time step is
    transformed, and the result has an axis for those.
    """

    fitted: Any
    classes: Mapping[str | None, "pd.Index[Any]"]
    feature_names: tuple[str, ...] | None = None
    width: int = 1
    windows: Schema | None = None

    @classmethod
    def of(
        cls, spec: "FeedSpec", fitted: Any, classes: Any, windows: Schema | None = None
    ) -> "Transform":
        """The step, tried on a batch of `spec` so that a mistake shows now."""
        _require_transformer(fitted)
        has_classes = classes is not None
        classes = classes if has_classes else getattr(fitted, "target_classes_", None)
        step = cls(fitted, _class_indexes(classes), _feature_names(fitted), 1, windows)
        if not len(spec.plan.source):
            return step
        batch = spec.once().batch(0)
        if has_classes:
            step._require_targets(batch)
        try:
            matrix = step._transformed([batch])
        except Exception as error:
            if is_instance(error, "sklearn.exceptions", "NotFittedError"):
                kind = type(fitted).__name__
                raise type(error)(f"The {kind} is not fitted. {_FIT_ADVICE}") from None
            error.add_note(f"In {step}, on the features {names(batch.table().schema.features)}.")
            raise
        if step.feature_names is not None and len(step.feature_names) != matrix.shape[-1]:
            step = replace(step, feature_names=None)
        step._warn_of_rounding(matrix)
        if spec.source.is_in_memory and not spec.steps and step.classes:
            table = spec.source.take(spec.plan.source_positions())
            targets = {c.key: c.data.batch(slice(0, table.rows)) for c in table.targets}
            bare = table.schema.y if isinstance(table.schema.y, str) else None
            step._numbered(targets if bare is None else targets[bare], batch.target_name)
        return replace(step, width=matrix[:1].size)

    def __str__(self) -> str:
        return f"transform({type(self.fitted).__name__})"

    def output(self, schema: Schema) -> None:
        """The columns that come out are the transformer's choice."""

    @property
    def rows_at_once(self) -> int:
        return min(_MAX_ROWS_AT_ONCE, _MAX_CELLS_AT_ONCE // max(self.width, 1))

    def prepare(self, batches: Sequence[Batch]) -> None:
        matrix, start = self._float32(self._transformed(batches)), 0
        for batch in batches:
            stop = start + (batch.rows if not batch.steps_done else batch.frozen_table.rows)
            batch.prepared, start = matrix[start:stop], stop

    def apply(self, batch: Batch) -> None:
        if (matrix := batch.prepared) is None:
            matrix = self._float32(self._transformed([batch]))
        if not isinstance(batch.value, tuple):
            batch.value = matrix
        elif len(batch.value) > 1 and self.classes:
            target = self._numbered(batch.value[1], batch.target_name)
            batch.value = matrix, target, *batch.value[2:]
            batch.numbered_target(self.classes)
        else:
            batch.value = matrix, *batch.value[1:]
        batch.replaced_features(matrix, self.feature_names if matrix.ndim == 2 else None)

    def _transformed(self, batches: Sequence[Batch]) -> Array:
        """The transformer's output for the rows of all the batches, as a dense matrix."""
        arrays: list[list[Array]] = []
        if batches[0].steps_done:
            table = concat_tables([batch.frozen_table for batch in batches], common_batch_type)
        else:
            table = table_of_slices(
                table_slice for b in batches for table_slice in b.source_batch.slices
            )
            arrays = [batch.source_batch.arrays for batch in batches]
        if (steps := self._steps_per_row(table)) is not None:
            table = unfolded(table, steps)
        self._require_single_values(table)
        output = self.fitted.transform(self._as_fitted(features_frame(table, parts=arrays)))
        matrix = np.asarray(output.toarray() if hasattr(output, "toarray") else output)
        if matrix.dtype.kind not in "biuf":
            matrix = self._as_numbers(matrix)
        if matrix.ndim not in (1, 2) or len(matrix) != table.rows:
            raise ValueError(
                f"{self} gave an array of shape {matrix.shape} for {counted(table.rows, 'row')}. "
                "It must give one row of numbers for each. Choose rows with filter or select."
            )
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        return matrix if steps is None else matrix.reshape(-1, steps, matrix.shape[1])

    def _steps_per_row(self, table: Table) -> int | None:
        """None too if the transformer has a feature for each step of a single series."""
        steps, width = steps_per_row(table, self.windows), getattr(self.fitted, "n_features_in_", 1)
        is_matrix = [column.type.shape for column in table.features] == [(width,)]
        return None if width > 1 and is_matrix else steps

    def _require_single_values(self, table: Table) -> None:
        """A preprocessor would take a list for a missing number, and fill it in."""
        expected = getattr(self.fitted, "_single_value_keys", ())
        if keys := [c.key for c in table.features if c.type.shape and c.key in expected]:
            raise ValueError(
                f"{self} was fitted on single values of {names(keys)}, but now gets lists. Call "
                "transform before the step that makes those, or fit it after that step."
            )

    def _as_fitted(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with the column labels, and in the order, that the transformer has seen."""
        seen = getattr(self.fitted, "feature_names_in_", None)
        if seen is None:
            is_positional = hasattr(self.fitted, "n_features_in_")
            return frame.set_axis(range(frame.shape[1]), axis=1) if is_positional else frame
        if isinstance(frame.columns, pd.RangeIndex) and frame.shape[1] == len(seen):
            return frame.set_axis(list(seen), axis=1)
        is_reordered = list(seen) != list(frame.columns) and set(seen) == set(frame.columns)
        return frame[list(seen)] if is_reordered else frame

    def _as_numbers(self, matrix: Array) -> Array:
        cells = np.where(pd.isna(matrix), np.nan, matrix.astype(object))
        is_number = np.frompyfunc(lambda cell: isinstance(cell, int | float | np.number), 1, 1)
        is_other = ~is_number(cells).astype(bool)
        if matrix.dtype.kind in "mM" or is_other.any():
            example = matrix[is_other][0] if is_other.any() else matrix.flat[0]
            raise ValueError(
                f"{self} gave {quote(example)}, which is not a number. Encode or drop that "
                "column in the transformer, or use nbfeed.fit_preprocessor."
            )
        return cells.astype(np.float64)

    def _float32(self, matrix: Array) -> Array:
        with np.errstate(over="ignore"):
            narrow = matrix.astype(np.float32, order="C")
        if np.isinf(narrow).any() and (overflows := np.isinf(narrow) & ~np.isinf(matrix)).any():
            message = f"{self} gave values beyond float32 in {self._columns(overflows)}"
            raise DataError([finding("out-of-range", message, "rescale them, or drop those rows")])
        return narrow

    def _warn_of_rounding(self, matrix: Array) -> None:
        is_changed = (np.abs(matrix) > LARGEST_EXACT_INTEGER) & (self._float32(matrix) != matrix)
        if is_changed.any():
            message = f"float32 rounds the large values of {self._columns(is_changed)} from {self}"
            warn(finding("lossy-float", message, "scale or drop them in the transformer"))

    def _columns(self, cells: Array) -> str:
        """Words for the matrix columns in which any of `cells` is True."""
        places = np.flatnonzero(cells.reshape(-1, cells.shape[-1]).any(axis=0)).tolist()
        if self.feature_names is None:
            return f"column {places[0]}"
        return names([self.feature_names[place] for place in places], 3)

    def _require_targets(self, batch: Batch) -> None:
        target = batch.value[1] if isinstance(batch.value, tuple) else {}
        keys = list(target) if isinstance(target, Mapping) else [batch.target_name]
        if not keys:
            raise ValueError("classes numbers the target, but the feed has none. Pass y to Feed.")
        if any(len(keys) > 1 if key is None else key not in keys for key in self.classes):
            raise ValueError(
                f"classes does not fit the targets, which are {names(keys)}. Pass a list of "
                "classes for one target, or a dict with such a list under each target's name."
            )

    def _numbered(self, target: Any, bare_name: str) -> Any:
        if not isinstance(target, Mapping):
            return self._numbered({bare_name: target}, bare_name)[bare_name]
        only = self.classes.get(None) if len(target) == 1 else None
        return {
            key: labels
            if (classes := self.classes.get(key, only)) is None
            else _class_numbers(key, np.asarray(labels), classes)
            for key, labels in target.items()
        }


def _class_numbers(key: str, labels: Array, classes: "pd.Index[Any]") -> Array:
    numbers = classes.get_indexer(pd.Index(labels.ravel(), dtype=object)).astype(np.int64)
    if not len(unknown := labels.ravel()[numbers < 0]):
        return numbers.reshape(labels.shape)
    if pd.isna(unknown).any():
        message = f"the target {quote(key)} has missing values, which have no class number"
        advice = "leave those rows out first, with feed.filter(lambda x, y: pd.notna(y))"
        raise DataError([finding("missing-values", message, advice, keys=[key], severity="error")])
    raise ValueError(
        f"The target {quote(key)} has {names(pd.unique(unknown).tolist(), 3)}, but the classes are "
        f"{names(classes.tolist())}. List them all in transform(fitted, classes=[...]) or, except "
        f"for windows, split with stratify={quote(key)} so that the training part has every class."
    )


def _class_indexes(classes: Any) -> dict[str | None, "pd.Index[Any]"]:
    if classes is None:
        return {}
    indexes: dict[str | None, pd.Index[Any]] = {}
    for key, labels in classes.items() if isinstance(classes, Mapping) else [(None, classes)]:
        is_list = pd.api.types.is_list_like(labels, allow_sets=False)
        if not is_list or not (index := pd.Index(list(labels), dtype=object)).is_unique:
            raise ValueError(
                f"classes must list each class once, in the order of their numbers, but got "
                f"{quote(labels)}."
            )
        indexes[key] = index
    return indexes


def _require_transformer(fitted: Any) -> None:
    if isinstance(fitted, type):
        raise TypeError(f"transform got the class {fitted.__name__}, not an object. {_FIT_ADVICE}")
    if not callable(getattr(fitted, "transform", None)) or isinstance(fitted, pd.DataFrame):
        hint = "For a function, use map." if callable(fitted) else _FIT_ADVICE
        raise TypeError(
            f"transform takes a fitted transformer, with a method transform(DataFrame), but got "
            f"a {type(fitted).__name__}. {hint}"
        )


def _feature_names(fitted: Any) -> tuple[str, ...] | None:
    with suppress(AttributeError, TypeError, ValueError):  # not every transformer has names
        listed = tuple(map(str, fitted.get_feature_names_out()))
        return listed if len(set(listed)) == len(listed) else None
    return None
