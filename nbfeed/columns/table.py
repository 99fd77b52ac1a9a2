"""Features and targets, as ordered lists of columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from nbfeed.columns.data import ColumnData
from nbfeed.columns.dense import PickedData
from nbfeed.columns.types import ColumnType

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Column:
    """`key` is the text form of the `label` that the user gave. `index` is its pandas index."""

    key: str
    label: Any
    data: ColumnData
    index: Any = None

    @property
    def type(self) -> ColumnType:
        return self.data.type

    @property
    def has_rows(self) -> bool:
        return self.data.fault is None or self.data.fault.code != "scalar-column"

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (self.data.length, *self.type.shape) if self.has_rows else ()


@dataclass(frozen=True)
class Layout:
    """How a batch nests its columns: `x`, or `(x, y)`, each a dict or a bare array."""

    features: tuple[str, ...]
    targets: tuple[str, ...] = ()
    bare_x: bool = False
    bare_y: bool = False

    @property
    def y(self) -> str | tuple[str, ...] | None:
        """The argument that takes these targets out of a table that holds them."""
        keys = tuple(dict.fromkeys(self.targets))
        return keys[0] if self.bare_y and keys else keys or None

    def split(self, values: Sequence[Value]) -> tuple[Any, Any]:
        """`(x, y)` from one value a column, features first. `y` is None without targets."""
        x = values[0] if self.bare_x else dict(zip(self.features, values, strict=False))
        if not self.targets:
            return x, None
        rest = values[len(self.features) :]
        return x, rest[0] if self.bare_y else dict(zip(self.targets, rest, strict=True))

    def nest(self, values: Sequence[Value]) -> Any:
        pair = self.split(values)
        return pair if self.targets else pair[0]


@dataclass(frozen=True, eq=False)
class Table:
    """The user's `x` and `y`, as they came: keys may repeat and lengths may differ.

    `targets` is None when no `y` was given. `has_named_targets` says that `y` named columns of `x`.
    """

    features: tuple[Column, ...]
    targets: tuple[Column, ...] | None = None
    bare_x: bool = False
    bare_y: bool = False
    has_named_targets: bool = False

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.features + (self.targets or ())

    @cached_property
    def rows(self) -> int:
        """The number of rows or, where columns disagree, the largest."""
        return max((column.data.length for column in self.columns), default=0)

    @property
    def layout(self) -> Layout:
        return Layout(
            tuple(column.key for column in self.features),
            tuple(column.key for column in self.targets or ()),
            self.bare_x,
            self.bare_y,
        )

    def picked(self, rows: range) -> "Table":
        """A view of some rows, of a table whose columns are all of one length."""
        if rows == range(self.rows):
            return self

        def pick(columns: tuple[Column, ...]) -> tuple[Column, ...]:
            return tuple(Column(c.key, c.label, PickedData(c.data, rows)) for c in columns)

        return replace(
            self, features=pick(self.features), targets=self.targets and pick(self.targets)
        )


def unused_key(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, or else `wanted_1`, `wanted_2` and so on."""
    key, number = wanted, 0
    while key in taken:
        number += 1
        key = f"{wanted}_{number}"
    return key
