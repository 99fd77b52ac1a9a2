"""A column's element type and cell shape, independent of its container."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

Shape = tuple[int | None, ...]

_STORED_AS = {"text": "O", "bytes": "O", "object": "O", "decimal": "float64", "null": "float32"}


@dataclass(frozen=True)
class ColumnType:
    """The element type and cell shape of a column.

    `dtype` is a NumPy name, or `text`, `bytes`, `decimal`, `null` (every cell is missing) or
    `object` (the values have no common type). None in `shape` is an axis of varying length.
    `container` says how pandas or Arrow held the column, so that it can be given back that way.
    `dtype_is_placeholder` marks lists that are all empty, so that another part of the column
    decides the dtype. `is_nested` marks lists of lists, whose inner lists vary within a cell. With
    `any_axis_may_vary`, other parts of the column may differ from this one in any axis, and not
    only in the first.
    """

    dtype: str
    shape: Shape = ()
    has_missing: bool = False
    zone: str | None = None
    categories: tuple[Any, ...] | None = None
    ordered: bool = False
    container: str | None = None
    dtype_is_placeholder: bool = field(default=False, compare=False)
    is_nested: bool = False
    any_axis_may_vary: bool = field(default=False, compare=False)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(_STORED_AS.get(self.dtype, self.dtype))

    @cached_property
    def is_string(self) -> bool:
        return self.dtype in ("text", "bytes")

    @cached_property
    def is_float(self) -> bool:
        return self.numpy.kind == "f" and self.dtype != "null"

    @cached_property
    def is_time(self) -> bool:
        return self.numpy.kind in "mM"

    @property
    def is_clock(self) -> bool:
        """Whether its durations count from midnight, and stand for Python's clock times."""
        return self.container == "clock"

    @cached_property
    def ragged(self) -> bool:
        return None in self.shape

    @property
    def varies_within(self) -> bool:
        """Whether cells vary beyond their first axis."""
        return None in self.shape[1:]

    @cached_property
    def has_shapes(self) -> bool:
        """Whether a cell is an array whose shape does not follow from its number of elements."""
        is_open = self.varies_within or (self.ragged and not self.width)
        return is_open and not self.is_nested

    @property
    def fits_flat_list(self) -> bool:
        """Whether a cell can be rebuilt from one flat list of real numbers or strings."""
        return not (self.has_shapes or self.is_nested or self.numpy.kind == "c")

    @cached_property
    def width(self) -> int:
        """The product of the axes that do not vary."""
        return math.prod(length for length in self.shape if length is not None)

    @property
    def name(self) -> str:
        """The element type as users know it."""
        if self.categories is not None:
            return "category"
        return f"{self.dtype[:-1]}, {self.zone}]" if self.zone else self.dtype

    def __str__(self) -> str:
        return f"{self.name} {shape_text(self.shape)}" if self.shape else self.name


def shape_text(shape: Shape) -> str:
    return str(shape).replace("None", "?")


def common_shape(first: Shape, second: Shape) -> Shape | None:
    """The shape that covers both, if they differ in their first axis at most."""
    if first == second:
        return first
    if len(first) == len(second) and first[1:] == second[1:] and 0 not in first[1:]:
        return (None, *first[1:])
    return None


def covering_shape(first: Shape, second: Shape) -> Shape | None:
    """The shape that covers both, if they have one rank."""
    if len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def common_type(first: ColumnType, second: ColumnType) -> ColumnType | None:
    """The type that covers both without changing any value, or None if there is none."""
    if "null" in (first.dtype, second.dtype):
        return replace(second if first.dtype == "null" else first, has_missing=True)
    if "object" in (first.dtype, second.dtype):
        return ColumnType("object")
    if first.dtype_is_placeholder:
        first = _resolve_placeholder(first, second)
    elif second.dtype_is_placeholder:
        second = _resolve_placeholder(second, first)
    is_nested = first.is_nested or second.is_nested
    any_axis_may_vary = any(
        part.any_axis_may_vary or part.varies_within for part in (first, second)
    )
    shape = (covering_shape if any_axis_may_vary else common_shape)(first.shape, second.shape)
    if is_nested and shape is not None and None in shape[2:]:
        return None
    if shape is None or (first.dtype, first.zone) != (second.dtype, second.zone):
        return None
    categories = first.categories
    if categories is None or second.categories is None:
        categories = None
    elif categories != second.categories:
        categories = tuple(dict.fromkeys(categories + second.categories))
    return replace(
        first,
        shape=shape,
        is_nested=is_nested,
        any_axis_may_vary=any_axis_may_vary,
        has_missing=first.has_missing or second.has_missing,
        categories=categories,
        ordered=first.ordered and first.categories == second.categories,
        container=first.container if first.container == second.container else None,
    )


def _resolve_placeholder(empty: ColumnType, known: ColumnType) -> ColumnType:
    """Give a column of empty lists the `known` dtype, and a bare `[]` its inner axes too."""
    if not known.shape:
        return empty
    shape = (0, *known.shape[1:]) if empty.shape == (0,) else empty.shape
    return replace(known, shape=shape, has_missing=empty.has_missing, is_nested=empty.is_nested)


def common_batch_type(first: ColumnType, second: ColumnType) -> ColumnType | None:
    """As `common_type`, where a map passes a column through in some batches and not in others."""
    return common_type(first, second) or common_type(_as_batched(first), _as_batched(second))


def _as_batched(column_type: ColumnType) -> ColumnType:
    """The type that would be inferred from the column's array in a batch."""
    dtype = "float64" if column_type.dtype == "decimal" else column_type.dtype
    if column_type.has_missing and not column_type.shape and column_type.numpy.kind in "iu":
        dtype = "int64"  # since the batch holds Python's integers
    return replace(
        column_type, dtype=dtype, zone=None, categories=None, ordered=False, container=None
    )
