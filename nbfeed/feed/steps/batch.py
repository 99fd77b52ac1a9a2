"""A batch on its way through a feed's steps, and the table that it makes at the end.

An array says less than its column does: it has no zone or categories, and among floats it cannot
tell NaN from a missing cell. So a batch remembers the column behind each array, and only arrays
that a map has made or changed have their types inferred.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Column, Table
from nbfeed.columns.batching import SourceBatch
from nbfeed.records.encodings.choice import as_in_source
from nbfeed.schema.fields import Role, Schema
from nbfeed.sources.batches import (
    BARE_KEYS,
    FlatBatch,
    Flattener,
    as_array,
    is_tensor,
    parts_of,
    split_batch,
)
from nbfeed.sources.memory import collect


class Batch:
    """One batch. Steps work on its `value`, and any `weights` are kept beside it.

    `source_batch` has its arrays before any step, and the tables that they were cut from.
    `seeds` makes the seed of its random draws, which few batches need. A batch that is made ahead
    of its turn keeps the next step's result in `prepared`, and an earlier step's `error`.
    """

    prepared: Array | None = None
    error: Exception | None = None
    _frozen: Table | None = None
    _numbered_target: tuple[Any, Mapping[str | None, Iterable[Any]]] = None, {}
    _named_matrix: tuple[Any, Sequence[str] | None] = None, None

    def __init__(
        self, schema: Schema, source_batch: SourceBatch, seeds: Callable[[], np.random.SeedSequence]
    ) -> None:
        self._make_seeds, self.steps_done = seeds, 0
        self.value, self.is_mapped = schema.nest(source_batch.arrays), False
        self.weights: Array | None = None
        if Role.WEIGHT in schema.forms:
            self.value, self.weights = self.value[:2], self.value[2]
        self.several: set[int] = set()  # the parts that its map is known to fill with columns
        self._schema, self.source_batch = schema, source_batch
        self.rows = sum(rows.stop - rows.start for _, rows in source_batch.slices)

    @cached_property
    def _known(self) -> dict[int, tuple[Array, Column | int]]:
        """The arrays are kept too, or their ids could come to stand for others."""
        return {id(array): (array, place) for place, array in enumerate(self.source_batch.arrays)}

    @property
    def result(self) -> Any:
        """What iteration yields, once all the steps have been applied."""
        return self.value if self.weights is None else (*self.value, self.weights)

    @property
    def target_name(self) -> str:
        """The name to show for a target that is not in a dict."""
        return self._schema.bare_name(Role.TARGET) or "target"

    @property
    def mapped_rows(self) -> int:
        """Its number of rows, which a map that returns weights may have changed."""
        return self.rows if self.weights is None else len(self.weights)

    def new_generator(self) -> np.random.Generator:
        """A generator fixed by the seed, the epoch and the batch. Each call gives another."""
        return np.random.default_rng(self._seeds.spawn(1)[0])

    @cached_property
    def _seeds(self) -> np.random.SeedSequence:
        return self._make_seeds()

    @cached_property
    def source(self) -> Table:
        """Its rows before any step."""
        return self.source_batch.table()

    @property
    def feature_names(self) -> Sequence[str] | None:
        """The names of the features' columns, if they are still the matrix that a step named."""
        matrix, names = self._named_matrix
        return names if split_batch(self.value)[0] is matrix else None

    def freeze(self) -> None:
        """Copy what a map has returned, so that the batch can wait while the map makes others."""
        value = self.value
        self.value = (
            tuple(map(self._safe_copy, value))
            if isinstance(value, tuple)
            else self._safe_copy(value)
        )
        self.weights = self._safe_copy(self.weights)
        self._frozen = self.table()

    @property
    def frozen_table(self) -> Table:
        """Its table as of `freeze`, or else as it is now."""
        return self.table() if self._frozen is None else self._frozen

    def replaced_features(self, matrix: Array, names: Sequence[str] | None) -> None:
        """Record that a step has made this matrix of the features."""
        self._named_matrix, self.prepared, self._frozen = (matrix, names), None, None

    def numbered_target(self, classes: Mapping[str | None, Iterable[Any]]) -> None:
        """Record the classes that its targets now number. The key None is the only target."""
        self._numbered_target = self.value[1], classes

    def remember(self, array: Array, column: Column) -> None:
        self._known[id(array)] = array, column

    def column_of(self, array: Any) -> Column | None:
        """The column that says just what this array holds, if there is one."""
        if (column := self._source_column(array)) is None or not self.is_mapped:
            return column
        return column if _same(array, column.data.batch(slice(0, column.data.length))) else None

    def structured(self) -> Any:
        """Its result, with a tuple for a list that holds a model's several inputs or outputs."""
        if not isinstance(self.value, tuple):
            return self.value
        return tuple(tuple(p) if self._is_several(n) else p for n, p in enumerate(self.result))

    def flattened(self) -> FlatBatch:
        """Its result as flat arrays."""
        keys = BARE_KEYS | {Role.WEIGHT: self._schema.weights or BARE_KEYS[Role.WEIGHT]}
        return Flattener(bare_keys=keys).of_parts(parts_of(self.structured()), self.rows)

    @property
    def array_ids(self) -> Container[int]:
        """The ids of the arrays that the feed made. A map may fill any other again."""
        return self._known

    def sides(self) -> list[Any]:
        """Its features and target, with a dict for a model's several inputs or outputs."""
        return [
            dict(enumerate(part)) if self._is_several(place) else part
            for place, part in enumerate(split_batch(self.value))
        ]

    def table(self) -> Table:
        """Its features, target and weights as they now are. A map's third part is left out."""
        x, y = map(self._safe_copy, self.sides())
        table = collect(x, y, self.column_of)
        columns = [self._named(column, x, table.schema) for column in table.columns]
        table = Table.of(columns, table.schema.forms)
        if self.weights is not None:
            table = table.with_weights(self.column_of(self.weights) or self._mapped_weights())
        if table.rows != self.rows or not table.is_aligned:
            return table
        stored = [{c.key: c.data for c in side.columns} for side in (table, self.source)]
        # One export cannot hold another program's packing beside nbfeed's own for a changed batch.
        is_same = stored[0] == stored[1] and not any(f.is_packed for f in self._schema.fields)
        records = self.source.records if is_same else None
        # A column that is untouched shows that the rows are still those of the index.
        is_aligned = not self.is_mapped or set(stored[0].values()) & set(stored[1].values())
        index = self.source.index if is_aligned else ()
        return replace(table, positions=self.source.positions, records=records, index=index)

    def _mapped_weights(self) -> Column:
        return collect({self._schema.weights: self._safe_copy(self.weights)}).columns[0]

    def _is_several(self, place: int) -> bool:
        """Whether this part lists whole columns, and not one array for each row."""
        parts = self.value if isinstance(self.value, tuple) else ()
        part = parts[place] if place < len(parts) else None
        if not isinstance(part, list | tuple):
            return False
        arrays = [entry for entry in part if not isinstance(entry, Mapping)]
        rows = next((length for length in map(_length, parts) if length is not None), self.rows)
        if set(map(_length, arrays)) != {rows}:
            return False
        # With as many arrays as rows it could be either, unless they or an earlier batch tell.
        are_unlike = len({tuple(array.shape) for array in arrays}) > 1
        if len(part) != rows or are_unlike or any(map(self._source_column, arrays)):
            self.several.add(place)
        return place in self.several

    def _safe_copy(self, value: Any) -> Any:
        """Arrays that are safe to keep, since a map may fill the same ones again for each batch."""
        if isinstance(value, Mapping):
            return {label: self._safe_copy(column) for label, column in value.items()}
        if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) and not self._source_column(
            value
        ):
            return value.copy()
        return as_array(value) if is_tensor(value) else value

    def _source_column(self, array: Any) -> Column | None:
        _, column = self._known.get(id(array), (None, None))
        return self.source.columns[column] if isinstance(column, int) else column

    def _named(self, column: Column, x: Any, schema: Schema) -> Column:
        """A bare array keeps the key that it had in the source, and any column its encoding."""
        role, key = column.field.role, self._schema.bare_name(column.field.role)
        is_kept = role is Role.TARGET or self._source_column(x) is not None
        if schema.forms[role] == "array" and is_kept and key is not None and key not in schema:
            column = column.changed(name=key)
        column = as_in_source(column, self._schema)
        target, classes = self._numbered_target
        if role is Role.TARGET and classes and self.value[1] is target:
            labels = classes.get(
                column.key, classes.get(None, ()) if len(schema.targets) == 1 else ()
            )
            column = column.changed(
                classes=tuple(enumerate(map(str, labels))) or column.field.classes
            )
        return column


def _length(value: Any) -> int | None:
    shape: Any = getattr(value, "shape", ())
    return shape[0] if len(shape) else None


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        if (first.dtype, first.shape) != (second.dtype, second.shape):
            return False
        if first.dtype != np.dtype(object):
            return bool(first.tobytes() == second.tobytes())
        return all(map(_same, first.flat, second.flat))
    if isinstance(first, dict):
        return list(first) == list(second) and all(map(_same, first.values(), second.values()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return (first == second) is True or repr(first) == repr(second) == "nan"
