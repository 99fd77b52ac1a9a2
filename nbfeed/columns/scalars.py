"""Finding the common type of Python scalars, and converting them to an array exactly."""

import datetime as dt
import os
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from nbfeed.columns.chunk import Array
from nbfeed.findings.advice import Encode
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.schema.types import ColumnType

# Order matters: a timedelta64 is an integer, a bool is an int, and a datetime is a date.
_FAMILIES: tuple[tuple[str, Any], ...] = (
    ("text", str),
    ("bytes", bytes | bytearray),
    ("durations", dt.timedelta | np.timedelta64),
    ("numbers", int | float | Decimal | np.bool_ | np.integer | np.floating),
    ("times", dt.datetime | np.datetime64),
    ("dates", dt.date),
    ("clock times", dt.time),
    ("other", np.generic),
    ("lists", list | tuple | range | np.ndarray),
)
COMPLEX_ADVICE = Text(
    "export it as arrays with ", Encode("tensor"), ", or split it into .real and .imag"
)
_AS_TEXT = "store them as text, with .astype(str)"


class NoCommonTypeError(Exception):
    """The values cannot make a column. `mask` is True for those at fault."""

    def __init__(self, code: str, problem: str, help: str, mask: Any) -> None:
        self.code, self.problem, self.help = code, problem, help
        self.mask: Array = np.asarray(mask, bool)


def _family(kind: type) -> str:
    for name, members in _FAMILIES:
        if issubclass(kind, members):
            return name
    return "lists" if hasattr(kind, "__array__") else "other"


family: Callable[[type], str] = lru_cache(256)(_family)


def shared_family(values: Array, kinds: set[type]) -> str:
    """The one family that all of `values` belong to."""
    families = {family(kind) for kind in kinds}
    if len(families) == 1 and families != {"other"}:
        return families.pop()
    value_families = np.array([family(type(value)) for value in values])
    if "other" in families:
        example = values[value_families == "other"][0]
        raise NoCommonTypeError(
            "unsupported-type",
            f"holds {type(example).__name__} objects such as {quote(example)}, "
            "which an Example cannot hold",
            _advice_for(example),
            value_families == "other",
        )
    usual = Counter(value_families.tolist()).most_common(1)[0][0]
    odd = value_families != usual
    problem = f"has {value_families[odd][0]} such as {quote(values[odd][0])} among {usual}"
    if "lists" in families:
        raise NoCommonTypeError("shape-mismatch", problem, "make every cell a list", odd)
    advice = "convert the column to one type"
    if families == {"numbers", "text"}:
        advice += ", with .astype(str), or pd.to_numeric(..., errors='coerce') to make text missing"
    raise NoCommonTypeError("mixed-types", problem, advice, odd)


def _advice_for(example: Any) -> str:
    if isinstance(example, complex | np.complexfloating):
        return COMPLEX_ADVICE
    if isinstance(example, dict):
        return "make every cell a dict of up to 1,000 fields, or give each field its own column"
    if hasattr(example, "SerializeToString"):
        return "for Examples, pass an iterator of them as x, as in iter(examples)"
    if isinstance(example, os.PathLike) or type(example).__name__ == "Files":
        return (
            "for the files' contents, pass a dict with nbfeed.files(paths); for their names, str; "
            "for the records in them, nbfeed.open_tfrecord(paths)"
        )
    if "__array_interface__" in dir(example):  # `hasattr` would decode an image
        return "convert each with np.asarray"
    return "convert them to numbers, text or bytes, for instance with .astype(str)"


def require_utf8(texts: Array) -> None:
    if all(map(str.isascii, texts)):
        return
    broken = np.fromiter((not _encodes(text) for text in texts), bool, len(texts))
    if broken.any():
        raise NoCommonTypeError(
            "unsupported-type",
            f"holds text that is not valid Unicode, such as {quote(texts[broken][0])}",
            "read the source with its real encoding, or store these cells as bytes",
            broken,
        )


def _encodes(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def dense_complex(values: Array, kinds: set[type]) -> Array | None:
    """Complex numbers as one array, with any real ones among them that it holds exactly."""
    real = {kind for kind in kinds if not issubclass(kind, complex | np.complexfloating)}
    if real == kinds or not all(issubclass(kind, int | float) for kind in real):
        return None
    if any(isinstance(value, int) and abs(value) > 2**53 for value in values):
        return None
    return np.array(values.tolist())


def dense_numbers(values: Array, kinds: set[type]) -> tuple[Array, ColumnType]:
    """Numbers as one array, in which only decimals are rounded."""
    array = _numbers(values, kinds)
    is_decimal = any(issubclass(kind, Decimal) for kind in kinds)
    return array, ColumnType("decimal" if is_decimal else array.dtype.name)


def _numbers(values: Array, kinds: set[type]) -> Array:
    if len(kinds) == 1 and issubclass(kind := next(iter(kinds)), np.generic):
        return values.astype(kind)
    if all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return values.astype(bool)
    integer_kinds = {kind for kind in kinds if issubclass(kind, int | np.integer | np.bool_)}
    if integer_kinds == kinds:
        whole = values.tolist() if kinds == {int} else [int(value) for value in values]
        low, high = min(whole), max(whole)
        if low >= -(2**63) and high < 2**63:
            return np.array(whole, np.int64)
        if low >= 0 and high < 2**64:
            return np.array(whole, np.uint64)
        raise NoCommonTypeError(
            "out-of-range",
            f"holds integers beyond 64 bits, such as {quote(max(low, high, key=abs))}",
            _AS_TEXT,
            [not -(2**63) <= value < 2**63 for value in whole],
        )
    if integer_kinds:
        changed = np.array([type(v) in integer_kinds and not _fits_float(int(v)) for v in values])
        if changed.any():
            raise NoCommonTypeError(
                "mixed-types",
                f"mixes floats with integers that no float holds, like {quote(values[changed][0])}",
                "keep the integers in a column of their own",
                changed,
            )
    floats = values.astype(np.float64)
    overflowed = np.isinf(floats)
    overflowed[overflowed] = values[overflowed] != floats[overflowed]
    if overflowed.any():
        problem = f"has values beyond float64, such as {quote(values[overflowed][0])}"
        raise NoCommonTypeError("out-of-range", problem, _AS_TEXT, overflowed)
    return floats


def _fits_float(value: int) -> bool:
    return value.bit_length() <= 1023 and int(float(value)) == value
