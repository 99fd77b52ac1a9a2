"""The encodings in which a column can be stored, and the types that each can hold."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from nbfeed.findings.wording import quote
from nbfeed.schema.types import ColumnType, Shape

Written = Literal["raw", "tensor", "png", "jpeg", "sequence"]
WRITTEN: tuple[Written, ...] = get_args(Written)
ANY_SHAPE = ("tensor", "png", "jpeg", "sequence")  # encodings in which any axis may vary
Axes = tuple[int | str | None, ...]

MAX_AXES = 31  # NumPy 1 has 32, and a batch adds one

_NUMBERS = re.compile(r"(-?[0-9]{1,30}|\?)( *[x\N{MULTIPLICATION SIGN}, ] *(-?[0-9]{1,30}|\?))*")


@dataclass(frozen=True)
class Packing:
    """Another program's layout of arrays. nbfeed reads and copies these, but never writes them.

    `values` says how an array's elements are stored: as a list, or as one value of bytes. `axes`
    is an array's shape, where text is the key that holds the axis. `shape_key` holds all the axes.
    A cell is one array, or `levels` of lists around arrays. With two levels, `lengths_key` holds
    the lengths of the inner lists.
    """

    values: Literal["list", "bytes", "zlib", "png"]
    axes: Axes = ()
    levels: int = 0
    shape_key: str | None = None
    lengths_key: str | None = None
    is_feature_list: bool = False
    is_big_endian: bool = False

    @property
    def shape(self) -> Shape:
        return tuple(axis if isinstance(axis, int) else None for axis in self.axes)

    @property
    def other_keys(self) -> list[str]:
        keys = (*self.axes, self.shape_key, self.lengths_key)
        return [key for key in keys if isinstance(key, str)]

    @property
    def is_readable(self) -> bool:
        """Whether the records determine each cell's shape, as an array or a list of lists."""
        if self.values == "list" and self.levels < 2:
            return self.shape.count(None) + self.levels <= 1 and not self.other_keys
        if self.axes.count(None) > 1 and self.shape_key is None and self.values != "png":
            return False
        if self.levels == 2:
            return None not in self.shape and self.lengths_key is not None
        return self.levels == 0 or (None not in self.shape[1:] and not self.other_keys)

    def cell_type(self, dtype: str) -> ColumnType:
        """The widest type that a cell with this layout can have."""
        is_nested = self.levels == 2 or (self.levels == 1 and None in self.shape)
        return ColumnType(dtype, (*[None] * self.levels, *self.shape), is_nested=is_nested)


Encoding = Written | Packing | None


@dataclass(frozen=True, init=False, repr=False)
class Raw:
    """How to read a key that holds an array's bytes, for `open_tfrecord(encodings=...)`.

    Parameters
    ----------
    dtype : str or numpy.dtype
        The type of the elements. They are little-endian, unless it says otherwise, as `">f4"` does.
    shape : tuple
        The shape of one array. An axis is a number, the key of a column that holds it, or None for
        whatever the bytes leave. In a SequenceExample's feature list, it is the shape of one step.

    Examples
    --------
    >>> _ = nbfeed.write_tfrecord("t.tfrecord", {"pixels": [bytes(range(6))], "height": [2]})
    >>> encodings = {"pixels": nbfeed.Raw("uint8", ("height", None))}
    >>> nbfeed.read_tfrecord("t.tfrecord", encodings=encodings)["pixels"][0]
    array([[0, 1, 2],
           [3, 4, 5]], dtype=uint8)
    """

    dtype: np.dtype[Any]
    shape: Axes

    def __init__(self, dtype: Any, shape: Iterable[int | str | None] | int) -> None:
        object.__setattr__(self, "dtype", _element_type(dtype))
        object.__setattr__(self, "shape", _axes(shape))

    def __repr__(self) -> str:
        dtype = self.dtype.str if self.dtype.str[0] == ">" else self.dtype.name
        return f"nbfeed.Raw({dtype!r}, {self.shape!r})"


def typed_raw(dtype: str, shape: str) -> Raw:
    """Parse a `Raw` from text, with a shape such as `(height, width, 3)` or `28x28`."""
    text = shape.strip().strip("()[]")
    parts = (
        re.split(r"[x\N{MULTIPLICATION SIGN}, ]", text)
        if _NUMBERS.fullmatch(text)
        else text.split(",")
    )
    axes = [part.strip().strip("'\"") for part in parts if part.strip()]
    return Raw(
        dtype.strip(),
        [None if a in ("?", "None") else int(a) if _NUMBERS.fullmatch(a) else a for a in axes],
    )


def _element_type(value: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(value, "as_numpy_dtype", value))
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if value is None or not is_number(dtype):
        raise ValueError(
            f"Raw needs a type of numbers, such as 'uint8' or 'float32', but got {quote(value)}."
        )
    return dtype


def _axes(shape: Any) -> Axes:
    advice = "Give a tuple such as ('height', 'width', 3), of numbers, keys and at most one None."
    if isinstance(shape, str | bytes) or shape is None:
        raise TypeError(f"Raw got the shape {quote(shape)}. {advice}")
    try:
        lengths = shape if isinstance(shape, Iterable) else [shape]
        parsed = [a if a is None or isinstance(a, str) else operator.index(a) for a in lengths]
    except TypeError:
        raise TypeError(f"Raw got the shape {quote(shape)}. {advice}") from None
    axes = tuple(None if axis == -1 else axis for axis in parsed)
    is_negative = any(isinstance(axis, int) and axis < 0 for axis in axes)
    if is_negative or axes.count(None) > 1 or len(axes) > MAX_AXES:
        raise ValueError(f"Raw got the shape {quote(shape)}. {advice}")
    return axes


def is_number(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a numeric type that TensorFlow has too. Long doubles are not."""
    return dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8)


NEEDS: dict[Written | None, str] = {
    None: "a list is for real numbers and strings, in cells that vary in their first axis at most",
    "raw": "'raw' is for fixed-size numbers, in cells that vary in their first axis at most",
    "tensor": "'tensor' is for arrays of numbers, times or strings",
    "png": "'png' is for arrays of (height, width) or (height, width, channels): "
    "uint8 with 1 to 4 channels, or uint16 with 1",
    "jpeg": "'jpeg' is for uint8 arrays of (height, width) or (height, width, 1 or 3)",
    "sequence": "'sequence' is for lists of steps, and a step can vary in its first axis at most",
}
_CHANNELS = {("png", "uint8"): (1, 2, 3, 4), ("png", "uint16"): (1,), ("jpeg", "uint8"): (1, 3)}


def can_hold(encoding: Written | None, column_type: ColumnType) -> bool:
    if column_type.dtype == "null":
        return True
    if encoding is None:
        return column_type.fits_flat_list
    if encoding == "raw":
        return (
            column_type.fits_flat_list
            and not column_type.is_string
            and column_type.dtype != "decimal"
        )
    if encoding == "tensor":
        return not column_type.is_nested and column_type.dtype not in ("decimal", "object")
    if encoding == "sequence":
        has_steps = bool(column_type.shape) and None not in column_type.shape[2:]
        return has_steps and column_type.numpy.kind != "c" and column_type.dtype != "object"
    channels = column_type.shape[2] if len(column_type.shape) == 3 else 1
    allowed = _CHANNELS.get((encoding, column_type.dtype))
    is_image = (
        len(column_type.shape) in (2, 3)
        and not column_type.is_nested
        and 0 not in column_type.shape
    )
    return is_image and allowed is not None and channels in (None, *allowed)


def written_for(encoding: Encoding, column_type: ColumnType) -> Written | None:
    """The encoding to export with: the same one, or for a packing the nearest writable one."""
    if not isinstance(encoding, Packing):
        return encoding
    if column_type.is_nested:
        return "sequence"
    if not column_type.fits_flat_list:
        return "tensor"
    return None if encoding.values == "list" and column_type.dtype != "uint64" else "raw"
