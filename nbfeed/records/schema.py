"""What a set of records holds: one field a column."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from nbfeed.columns import ColumnType
from nbfeed.columns.table import Layout
from nbfeed.columns.types import Shape, common_type
from nbfeed.findings.wording import names, printable, quote
from nbfeed.records.wire import Kind


@dataclass(frozen=True)
class Field:
    """`name` differs from `key` only for a feature list that shares a context feature's key."""

    name: str
    key: str
    type: ColumnType
    target: bool = False
    raw: bool = False

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def gaps(self) -> bool:
        return self.type.has_missing

    @property
    def is_sequence(self) -> bool:
        return self.type.shape == (None, None)

    @property
    def kind(self) -> Kind:
        return kind_for(self.type, self.raw)


def kind_for(column_type: ColumnType, raw: bool) -> Kind:
    if column_type.dtype == "null":
        return Kind.NONE
    if raw or column_type.is_string:
        return Kind.BYTES
    return Kind.FLOAT if column_type.is_float else Kind.INT64


@dataclass(frozen=True, eq=False, repr=False)
class Schema(Mapping[str, Field]):
    """Column names to fields, features before targets."""

    fields: tuple[Field, ...]
    bare_x: bool = False
    bare_y: bool = False

    def __getitem__(self, name: str) -> Field:
        for field in self.fields:
            if field.name == name:
                return field
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __repr__(self) -> str:
        shown = [printable(field.name) for field in self.fields]
        width = min(max(map(len, shown), default=0), 40)
        lines = [
            f"{name:<{width}}  {field.type}"
            + "".join(
                f", {note}"
                for note, holds in (
                    ("with missing values", field.type.has_missing),
                    ("raw", field.raw),
                    ("target", field.target),
                )
                if holds
            )
            for name, field in zip(shown, self.fields, strict=True)
        ]
        return "\n".join(lines) or "no columns"

    @property
    def layout(self) -> Layout:
        return Layout(
            tuple(field.name for field in self.fields if not field.target),
            tuple(field.name for field in self.fields if field.target),
            self.bare_x,
            self.bare_y,
        )

    def select(self, wanted: list[str] | None) -> "Schema":
        if wanted is None:
            return self
        by_name = {field.name: field for field in self.fields}
        for name in wanted:
            if name not in by_name:
                raise ValueError(
                    f"columns names {quote(name)}, but the records hold {names(self)}."
                )
        fields = tuple(by_name[name] for name in wanted)
        return Schema(fields, self.bare_x and not all(f.target for f in fields), self.bare_y)


def common_schema(first: Schema, second: Schema) -> Schema | None:
    """The schema for the rows of both, if they have the same columns."""
    theirs = {field.name: field for field in second.fields}
    if set(first) != set(theirs) or (first.bare_x, first.bare_y) != (second.bare_x, second.bare_y):
        return None
    fields = []
    for field in first.fields:
        other = theirs[field.name]
        shared = common_type(field.type, other.type)
        if shared is None or (field.target, field.raw) != (other.target, other.raw):
            return None
        fields.append(replace(field, type=shared))
    return replace(first, fields=tuple(fields))
