"""Tables: a schema, and the data for each of its fields."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Rows, concat
from nbfeed.columns.data import ColumnData, FileFacts, positions, row_count, within
from nbfeed.columns.dense import ChunkData, NullData
from nbfeed.columns.objects import from_objects
from nbfeed.schema.fields import PLACE_OF, Field, Form, Role, Schema, Widen
from nbfeed.schema.keys import unused_key
from nbfeed.schema.types import ColumnType, common_type


@dataclass(frozen=True)
class Origin:
    """How the user gave a column: its label, its pandas index, and what they may have meant."""

    label: Any = None
    index: Any = None
    advice: str | None = None


@dataclass(frozen=True, eq=False)
class Column:
    field: Field
    data: ColumnData
    origin: Origin = Origin()

    @property
    def key(self) -> str:
        return self.field.name

    @property
    def type(self) -> ColumnType:
        return self.data.type

    @property
    def has_rows(self) -> bool:
        return self.data.fault is None or self.data.fault.has_rows

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (self.data.length, *self.type.shape) if self.has_rows else ()

    def changed(self, **changes: Any) -> "Column":
        """The same data under another name, role or encoding."""
        if changes.get("name", self.key) != self.key:
            changes["stored_key"] = None
        return replace(self, field=replace(self.field, **changes))


@dataclass(frozen=True, eq=False)
class Table:
    """A schema with the data of its fields. Before checking, keys may repeat and lengths differ.

    `positions` says which rows of the source these are. `records` holds each row as a file had
    it, in its frame, for as long as the columns say just what those records do.
    `index` holds the named levels of a pandas index. They are stored as features, but they are no
    part of the schema or of a batch, so that a model never gets an id that was set aside there.
    """

    schema: Schema
    data: tuple[ColumnData, ...]
    positions: Rows
    records: ColumnData | None = None
    origins: tuple[Origin, ...] = ()
    index: tuple[Column, ...] = ()

    @classmethod
    def of(cls, columns: Iterable[Column], forms: Mapping[Role, Form]) -> "Table":
        """A table of `columns`, with features first. Its row count is the longest column's."""
        ordered = sorted(columns, key=lambda column: PLACE_OF[column.field.role])
        return cls(
            Schema(tuple(column.field for column in ordered), forms),
            tuple(column.data for column in ordered),
            slice(0, max((column.data.length for column in ordered), default=0)),
            origins=tuple(column.origin for column in ordered),
        )

    @property
    def rows(self) -> int:
        return row_count(self.positions)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        origins = [self.origins] if self.origins else []
        return tuple(map(Column, self.schema.fields, self.data, *origins))

    @property
    def features(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.field.is_feature)

    @property
    def targets(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.field.target)

    @property
    def weights(self) -> Column | None:
        has_weights = Role.WEIGHT in self.schema.forms
        return next(c for c in self.columns if c.field.role is Role.WEIGHT) if has_weights else None

    @property
    def is_aligned(self) -> bool:
        """Whether every column has a cell in every row."""
        rows = self.rows
        return all(column.has_rows and column.data.length == rows for column in self.columns)

    @property
    def nbytes(self) -> int:
        return sum(data.nbytes for data in self.data)

    def pick(self, rows: Rows) -> "Table":
        """A view of some rows. The table must be aligned."""
        if isinstance(rows, slice) and (rows.start, rows.stop) == (0, self.rows):
            return self
        data = tuple(whole.pick(rows) for whole in self.data)
        records = None if self.records is None else self.records.pick(rows)
        index = tuple(Column(level.field, level.data.pick(rows)) for level in self.index)
        return Table(self.schema, data, within(self.positions, rows), records, index=index)

    def loaded(self, rows: Rows) -> "Table":
        """Some rows converted to chunks, for several readers to share."""
        data = tuple(ChunkData(d.chunk(rows), d.files and d.files.take(rows)) for d in self.data)
        records = None if self.records is None else ChunkData(self.records.chunk(rows))
        return Table(self.schema, data, within(self.positions, rows), records)

    def positions_of(self, rows: Rows) -> Array:
        """The source positions of these `rows` of the table."""
        return positions(within(self.positions, rows))

    def with_columns(self, columns: Iterable[Column]) -> "Table":
        """The same rows with other `columns`, and with no records or index."""
        return replace(Table.of(columns, self.schema.forms), positions=self.positions)

    def with_weights(self, weights: Column | None) -> "Table":
        """The table with new weights and no records. A weights key that clashes is renamed."""
        forms = dict(self.schema.forms)
        forms.pop(Role.WEIGHT, None)
        columns = [*self.features, *self.targets]
        if weights is not None:
            key = unused_key(weights.key, {column.key for column in columns})
            columns.append(weights.changed(name=key, role=Role.WEIGHT))
            forms[Role.WEIGHT] = "array"
        return replace(Table.of(columns, forms), positions=self.positions, index=self.index)

    def without_index(self, keep: Collection[str] = ()) -> "Table":
        """The table without its index levels, except those named in `keep`."""
        if any(field.is_index for field in self.schema.fields):  # after `storable`
            columns = (c for c in self.columns if c.key in keep or not c.field.is_index)
            return self.with_columns(columns)
        index = tuple(level for level in self.index if level.key in keep)
        return replace(self, index=index) if self.index else self

    def starting_at(self, row: int) -> "Table":
        return replace(self, positions=slice(row, row + self.rows))

    def storable(self) -> "Table":
        """The table as checks and exports see it, with dict cells and structs taken apart.

        The index levels become its first features.
        """
        if self.index:
            levels = [
                c.changed(name=unused_key(c.key, self.schema), is_index=True) for c in self.index
            ]
            whole = Table.of([*levels, *self.columns], {**self.schema.forms, Role.FEATURE: "dict"})
            return replace(whole, positions=self.positions).storable()
        if all(data.fault is None for data in self.data):
            return self
        columns, forms = [], dict(self.schema.forms)
        for column in self.columns:
            is_bare = self.schema.forms[column.field.role] == "array"
            for suffix, data in column.data.storable:
                # A bare list of dicts is a table, whose keys need no prefix.
                key = suffix[1:] if is_bare and suffix else column.key + suffix
                classes = data.classes if suffix else column.field.classes
                field = replace(column.field, name=key, type=data.type, classes=classes)
                origin = replace(column.origin, label=key) if suffix else column.origin
                columns.append(Column(field, data, origin))
                if suffix:
                    forms[column.field.role] = "dict"
        return replace(Table.of(columns, forms), positions=self.positions)


def concat_tables(tables: Sequence[Table], widen: Widen = common_type) -> Table:
    """Concatenate one or more tables. A key that a table lacks is missing in its rows."""
    tables = [table for table in tables if table.rows] or tables[:1]
    if len(tables) == 1:
        return tables[0]
    by_key = list(map(_by_key, tables))
    columns = []
    for key, last in {key: column for part in by_key for key, column in part.items()}.items():
        parts = [
            part[key].data if key in part else NullData(table.rows)
            for part, table in zip(by_key, tables, strict=True)
        ]
        data = _concat_data(parts, widen)
        is_named_alike = all(t[key].field.classes == last.field.classes for t in by_key if key in t)
        classes = last.field.classes if is_named_alike else ()
        columns.append(Column(replace(last.field, type=data.type, classes=classes), data))
    forms = {role: form for table in tables for role, form in table.schema.forms.items()}
    levels = [Table.of(table.index, {Role.FEATURE: "dict"}) for table in tables if table.index]
    records = [table.records for table in tables if table.records is not None]
    return replace(
        Table.of(columns, forms),
        positions=np.concatenate([positions(table.positions) for table in tables]),
        records=_concat_data(records, widen) if len(records) == len(tables) else None,
        index=concat_tables(levels, widen).columns if len(levels) == len(tables) else (),
    )


def _by_key(table: Table) -> dict[tuple[Role, str, int], Column]:
    """The columns by role, key and occurrence, so that a repeated key is kept for the checks."""
    columns = {}
    for column in table.columns:
        occurrence = 0
        while (key := (column.field.role, column.key, occurrence)) in columns:
            occurrence += 1
        columns[key] = column
    return columns


def _concat_data(parts: Sequence[ColumnData], widen: Widen) -> ColumnData:
    types: list[ColumnType | None] = [part.type for part in parts]
    shared = reduce(lambda first, second: first and second and widen(first, second), types)
    if shared is None or shared.dtype == "object":  # the objects will tell which rows are at fault
        cells = (cell for part in parts for cell in part.batch(slice(0, part.length)))
        return from_objects(object_array(cells, sum(part.length for part in parts)))
    whole = concat([part.chunk(slice(0, part.length)).widened(shared) for part in parts])
    return ChunkData(whole, FileFacts.joined([part.files for part in parts]))
