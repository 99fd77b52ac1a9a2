"""Converting Python times and durations to one NumPy array, without changing any value."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.chunk import Array
from nbfeed.columns.scalars import NoCommonTypeError
from nbfeed.findings.wording import quote
from nbfeed.schema.types import ColumnType

_MAX_DURATION = dt.timedelta(microseconds=2**63 - 1)


def dense_times(values: Array) -> tuple[Array, ColumnType]:
    zone = _shared_zone(values)
    too_long = [isinstance(v, dt.timedelta) and _is_too_long(v) for v in values]
    if any(too_long):
        problem = f"has durations beyond int64, such as {quote(values[too_long.index(True)])}"
        raise NoCommonTypeError(
            "out-of-range", problem, "make them missing, or clip them", too_long
        )
    exact = [_numpy_time(value) for value in values]
    array = np.array(exact)
    if array.dtype == object:
        by_month = [np.datetime_data(value.dtype)[0] in ("Y", "M") for value in exact]
        problem = "mixes months or years with durations of a fixed length"
        raise NoCommonTypeError("mixed-types", problem, "convert them to one unit", by_month)
    # NumPy picks the finest unit, and wraps around silently where a value does not fit it.
    if len({value.dtype for value in exact}) > 1:
        wrapped = [new.astype(old.dtype) != old for new, old in zip(array, exact, strict=True)]
        if any(wrapped):
            problem = f"has times that do not fit {array.dtype}, which its other values need"
            raise NoCommonTypeError("out-of-range", problem, "round them to one unit", wrapped)
    return array, ColumnType(array.dtype.name, zone=zone)


def dense_clock_times(values: Array) -> tuple[Array, ColumnType]:
    """Clock times as the durations since midnight."""
    if any(has_zone := [value.tzinfo is not None for value in values]):
        problem = f"has clock times with a zone, such as {quote(values[has_zone.index(True)])}"
        advice = "use .dt.time, which has none, or store them as text, with .astype(str)"
        raise NoCommonTypeError("unsupported-type", problem, advice, has_zone)
    counts = pa.array(values, pa.time64("us")).cast(pa.int64()).to_numpy()
    return counts.view("timedelta64[us]"), ColumnType("timedelta64[us]", container="clock")


def _is_too_long(duration: dt.timedelta) -> bool:
    """NumPy counts Python's durations in microseconds, and would wrap round silently."""
    return not isinstance(duration, pd.Timedelta) and abs(duration) > _MAX_DURATION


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
