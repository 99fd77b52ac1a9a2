"""Loose Python values: which one type they share, and their exact form in an array."""

import datetime as dt
import os
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.chunk import Array
from nbfeed.columns.types import ColumnType
from nbfeed.findings.wording import quote

# Order matters: a timedelta64 is an integer, a bool is an int, and a datetime is a date.
_FAMILIES: tuple[tuple[str, Any], ...] = (
    ("text", str),
    ("bytes", bytes | bytearray),
    ("durations", dt.timedelta | np.timedelta64),
    ("numbers", int | float | Decimal | np.bool_ | np.integer | np.floating),
    ("times", dt.datetime | np.datetime64),
    ("dates", dt.date),
    ("other", np.generic),
    ("lists", list | tuple | range | np.ndarray),
)


class NoCommonTypeError(Exception):
    """The values cannot make a column. `marked` picks out those at fault."""

    def __init__(self, code: str, problem: str, help: str, marked: Any) -> None:
        self.code, self.problem, self.help = code, problem, help
        self.marked: Array = np.asarray(marked, bool)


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
    each = np.array([family(type(value)) for value in values])
    if "other" in families:
        example = values[each == "other"][0]
        raise NoCommonTypeError(
            "unsupported-type",
            f"holds {type(example).__name__} objects such as {quote(example)}, "
            "which an Example cannot hold",
            _advice_for(example),
            each == "other",
        )
    usual = Counter(each.tolist()).most_common(1)[0][0]
    odd = each != usual
    problem = f"has {each[odd][0]} such as {quote(values[odd][0])} among {usual}"
    if "lists" in families:
        raise NoCommonTypeError("shape-mismatch", problem, "make every cell a list", odd)
    advice = "convert the column to one type"
    if families == {"numbers", "text"}:
        advice += ", with pd.to_numeric(..., errors='coerce') or .astype(str)"
    raise NoCommonTypeError("mixed-types", problem, advice, odd)


def _advice_for(example: Any) -> str:
    if isinstance(example, dict):
        return "give each field its own column, with pd.json_normalize or pd.DataFrame"
    if isinstance(example, os.PathLike) or type(example).__name__ == "Files":
        return "for the files' contents, pass a dict with nbfeed.files(paths); for their names, str"
    if hasattr(example, "__array_interface__"):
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


def to_dense(values: Array, kinds: set[type], shared: str) -> tuple[Array, ColumnType]:
    """Numbers or times as one array, with no value changed on the way."""
    if shared == "numbers":
        array = _numbers(values, kinds)
        is_decimal = any(issubclass(kind, Decimal) for kind in kinds)
        return array, ColumnType("decimal" if is_decimal else array.dtype.name)
    zone = _shared_zone(values) if shared == "times" else None
    exact = [_numpy_time(value) for value in values]
    array = np.array(exact)
    # NumPy picks the finest unit, and wraps around silently where a value does not fit it.
    if len({value.dtype for value in exact}) > 1:
        wrapped = [new.astype(old.dtype) != old for new, old in zip(array, exact, strict=True)]
        if any(wrapped):
            problem = f"has times that do not fit {array.dtype}, which its other values need"
            raise NoCommonTypeError("out-of-range", problem, "round them to one unit", wrapped)
    return array, ColumnType(array.dtype.name, zone=zone)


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
            "store them as text, with .astype(str)",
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
    return values.astype(np.float64)


def _fits_float(value: int) -> bool:
    return value.bit_length() <= 1023 and int(float(value)) == value


def _shared_zone(values: Array) -> str | None:
    zones: list[Any] = [getattr(value, "tzinfo", None) for value in values]
    naive = np.array([zone is None for zone in zones])
    if naive.all():
        return None
    if naive.any():
        raise NoCommonTypeError(
            "mixed-types",
            "mixes times that have a time zone with times that have none",
            "give them all a zone, for instance with pd.to_datetime(..., utc=True)",
            naive if naive.mean() <= 0.5 else ~naive,
        )
    return zone_name(zones[0]) if all(zone == zones[0] for zone in zones) else "UTC"


def zone_name(zone: dt.tzinfo) -> str:
    try:
        return str(pa.lib.tzinfo_to_string(zone))
    except pa.ArrowInvalid:
        return "UTC"  # A zone with no name, such as the machine's own: the instants are kept.


def _numpy_time(value: Any) -> Any:
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return value.to_numpy()
    if isinstance(value, dt.datetime) and (offset := value.utcoffset()) is not None:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(offset)
    if isinstance(value, dt.timedelta):
        return np.timedelta64(value)
    return np.datetime64(value) if isinstance(value, dt.date) else value
