"""Reading a profile's JSON. People edit these files, so every entry is validated."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.checks.matrices import is_matrix
from nbfeed.columns.row_measures import has_a_mean
from nbfeed.findings.wording import names, quote
from nbfeed.kinds import is_name_key
from nbfeed.profiles.columns import ColumnProfile, Distribution
from nbfeed.profiles.measures import (
    CATEGORY_MEASURES,
    CELL_MEASURES,
    KIND_MEASURES,
    NAMES,
    SENTINELS,
    Name,
    type_of,
)
from nbfeed.profiles.shortening import Cut, from_cuts
from nbfeed.profiles.tables import TableProfile
from nbfeed.profiles.writing import RATE_DIGITS, VERSION
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.file import PROFILE_FORMAT
from nbfeed.schema.types import ColumnType
from nbfeed.stats.counts import Counts
from nbfeed.stats.histograms import Histogram, bucket_dtype

_DTYPE = re.compile(
    r"text|bytes|decimal|null|bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)"
    r"|(datetime|timedelta)64\[([1-9]\d{0,5})?([YMWDhm]|[munpfa]?s)\]"
)
_TIME = re.compile(r"-?\d{3,19}(-\d\d){0,2}([T ]\d\d(:\d\d){0,2}(\.\d{1,18})?)?")
_MAX_COUNT = 1 << 53
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


class BadProfileError(Exception):
    """An invalid profile file. The message says what is wrong, and where."""


class LaterVersionError(BadProfileError):
    """A profile in a newer format than this release reads."""


def loads(text: bytes) -> TableProfile:
    """Parse the JSON `text` of a profile. Raises `BadProfileError` if it is invalid."""
    try:
        data = json.loads(text, object_pairs_hook=_unique_dict)
    except (ValueError, RecursionError) as error:
        raise BadProfileError(f"it is not valid JSON ({str(error)[:200]})") from None
    if not isinstance(data, dict) or data.get("format") != PROFILE_FORMAT:
        raise BadProfileError(f'it lacks the entry "format": "{PROFILE_FORMAT}"')
    if type(version := data.get("version")) is int and version > VERSION:
        raise LaterVersionError(
            f"it has format version {quote(version)}, and this nbfeed reads up to {VERSION}"
        )
    _check_entries(data, ("format", "version", "rows", "columns"), ("left_out",))
    _require(
        type(version) is int and version == VERSION, f"{quote(version)} is not a valid version"
    )
    rows = _count(data["rows"], "rows")
    left_out = [
        _typed(str, item, "left_out") for item in _typed(list, data.get("left_out", []), "left_out")
    ]
    columns = []
    for number, entry in enumerate(_typed(list, data["columns"], "columns")):
        key = entry.get("key") if isinstance(entry, dict) else None
        with _error_context(
            f"the column {quote(key)}" if isinstance(key, str) else f"column {number}"
        ):
            columns.append(_column(entry, rows))
    _require(bool(columns), "it has no columns")
    by_key = _unique_dict((column.key, column) for column in columns)
    return TableProfile(rows, by_key, tuple(left_out))


def _column(entry: Any, rows: int) -> ColumnProfile:
    optional = ("shape", "zone", "categorical", "role", "class_names", "matrix", *NAMES)
    _check_entries(entry, ("key", "dtype", "missing", "missing_rate"), optional)
    field, missing = _field(entry), _count(entry["missing"], "missing")
    _require(missing <= rows, f"missing is {missing:,}, but there are {rows:,} rows")
    rate, share = entry["missing_rate"], missing / max(rows, 1)
    _require(
        type(rate) in (int, float) and 0 <= rate <= 1,
        f"missing_rate is {quote(rate)}, and not from 0 to 1",
    )
    _require(
        math.isclose(rate, share, rel_tol=10.0 ** (1 - RATE_DIGITS)),
        f"missing_rate is {rate}, but {missing:,} of {rows:,} rows are missing",
    )
    entries: dict[Name, Any] = {name: entry[name] for name in NAMES if name in entry}
    if matrix_columns := _typed(list, entry.get("matrix", []), "matrix"):
        fits = is_matrix(field.type) and len(matrix_columns) == field.type.width
        _require(fits, f"matrix has {len(matrix_columns):,} columns, but the type is {field.type}")
        entries |= enumerate(matrix_columns)
    measures: dict[Name, Distribution] = {}
    for name, item in entries.items():
        with _error_context(name if isinstance(name, str) else f"matrix column {name}"):
            _require(_applies(name, field.type), f"a column of {field.type} has no such entry")
            column_type = type_of(name, field.type)
            measure = measures[name] = (
                _categories(item) if name in CATEGORY_MEASURES else _numbers(item, column_type)
            )
            _check_total(name, measure, field.type, rows - missing)
    column = ColumnProfile(field, missing, measures)
    if missing < rows:  # A column that has lost its measures would pass any data.
        _check_entries(entry, _required_measures(column, rows), entry)
    return column


def _required_measures(column: ColumnProfile, rows: int) -> list[str]:
    column_type = column.type
    is_unmeasured = column.field.role is Role.WEIGHT or is_name_key(column.key)
    if is_unmeasured or column_type.dtype == "null":
        return []
    required = ["length"] if column_type.shape else []
    if has_a_mean(column_type):
        required.append("mean")
    if column.has_values(rows) and 0 not in column_type.shape and None not in column_type.shape[1:]:
        required.append({"text": "categories", "bytes": "size"}.get(column_type.dtype, "values"))
    return required


def _field(entry: dict[str, Any]) -> Field:
    dtype = _typed(str, entry["dtype"], "dtype")
    shape = _typed(list, entry.get("shape", []), "shape")
    _require(bool(_DTYPE.fullmatch(dtype)), f"{quote(dtype)} is not a known dtype")
    _require(len(shape) < 32, "shape has too many axes")
    column_type = ColumnType(
        dtype,
        tuple(None if length is None else _count(length, "shape") for length in shape),
        zone=_typed(str, entry.get("zone", ""), "zone") or None,
        categories=() if _typed(bool, entry.get("categorical", False), "categorical") else None,
    )
    role, roles = entry.get("role", "feature"), [role.value for role in Role]
    _require(role in roles, f"role is {quote(role)}, and not one of {names(roles)}")
    classes = []
    for label, name in _typed(dict, entry.get("class_names", {}), "class_names").items():
        _require(bool(re.fullmatch(r"-?\d{1,20}", label)), f"{quote(label)} is not a class number")
        classes.append((int(label), _typed(str, name, "a class name")))
    return Field(
        _typed(str, entry["key"], "key"), column_type, Role(role), classes=tuple(sorted(classes))
    )


def _applies(name: Name, column_type: ColumnType) -> bool:
    if name in ("size", *KIND_MEASURES):
        return column_type.dtype == "bytes"
    if name in CELL_MEASURES:
        min_axes = 2 if name == "second axis" else 1
        return has_a_mean(column_type) if name == "mean" else len(column_type.shape) >= min_axes
    return column_type.dtype != "null" and column_type.is_string == (name == "categories")


def _check_total(name: Name, measure: Distribution, column_type: ColumnType, filled: int) -> None:
    total = measure.total if isinstance(measure, Histogram) else measure.count
    if column_type.shape and isinstance(name, str) and name not in CELL_MEASURES:
        fits = bool(filled) or not total  # elements, of which a row has any number
    else:
        fits = total <= filled if name in KIND_MEASURES else total == filled
    _require(fits, f"the counts add up to {total:,}, but {filled:,} rows have a value")
    if name == "length" and isinstance(measure, Histogram):
        are_lengths = measure.count == total and measure.lows.min(initial=0) >= 0
        _require(are_lengths, "lengths must be finite and not negative")


def _categories(entry: Any) -> Counts:
    _check_entries(entry, ("counts",), ("unlisted", "most_repeats"))
    listed = _typed(dict, entry["counts"], "counts")
    counts = [_count(count, f"the count of {quote(name)}") for name, count in listed.items()]
    unlisted, most_repeats = (
        _count(entry.get(name, 0), name) for name in ("unlisted", "most_repeats")
    )
    _count(sum(counts) + unlisted, "the sum of the counts")
    _require(min(unlisted, 1) <= most_repeats <= unlisted, "most_repeats does not fit unlisted")
    try:
        values = [name.encode(errors="surrogateescape") for name in listed]
    except UnicodeEncodeError:
        raise BadProfileError("a category is not valid Unicode") from None
    _unique_dict((value, None) for value in values)
    return Counts(
        pa.array(values, pa.large_binary()), np.array(counts, np.int64), unlisted, most_repeats
    )


def _numbers(entry: Any, column_type: ColumnType) -> Histogram:
    form = "counts" if isinstance(entry, dict) and "counts" in entry else "quantiles"
    _check_entries(entry, (form,), ("min", "max", "nan", "infinities", "sentinels"))
    cuts, counted = [], 0
    for item in _typed(list, entry[form], form):
        sizes = (2,) if form == "counts" else (2, 3)
        _require(isinstance(item, list) and len(item) in sizes, f"{form} holds {quote(item)}")
        counts = [_count(count, f"the count of {quote(item[0])}") for count in item[1:]]
        at_most, equal = (counted + counts[0], counts[0]) if form == "counts" else (*counts, 0)[:2]
        _require(at_most - counted >= max(equal, 1), f"the count of {quote(item[0])} is too small")
        cuts.append(Cut(_number(item[0], column_type), counted := _count(at_most, "a sum"), equal))
    _require(all(a.value < b.value for a, b in pairwise(cuts)), f"{form} is out of order")
    if cuts:
        _check_entries(entry, ("min", "max"), entry)
        minimum, maximum = _number(entry["min"], column_type), _number(entry["max"], column_type)
        first = cuts[0]
        starts_right = (
            minimum == first.value if first.equal == first.at_most else minimum <= first.value
        )
        _require(starts_right and maximum == cuts[-1].value, f"min and max do not fit {form}")
        _require(minimum < first.value or first.equal in (0, first.at_most), "min is too large")
        histogram = from_cuts(minimum, cuts)
        _require(
            bool((histogram.lows <= histogram.highs).all()), f"the counts of {form} do not fit"
        )
    else:
        empty = np.zeros(0, bucket_dtype(column_type.numpy))
        histogram = Histogram(empty, empty, np.zeros(0, np.int64))
    infinities = _typed(list, entry.get("infinities", [0, 0]), "infinities")
    _require(len(infinities) == 2, "infinities needs a count of the negative and the positive")
    sentinels = {}
    for value, count in _typed(dict, entry.get("sentinels", {}), "sentinels").items():
        _require(value in map(str, SENTINELS), f"{quote(value)} is not a sentinel")
        sentinels[int(value)] = _count(count, f"the count of {value}")
    _require(sum(sentinels.values()) <= counted, "there are more sentinels than values")
    return replace(
        histogram,
        missing=_count(entry.get("nan", 0), "nan"),
        infinities=(_count(infinities[0], "infinities"), _count(infinities[1], "infinities")),
        sentinels=sentinels,
    )


def _number(value: Any, column_type: ColumnType) -> Any:
    """A JSON value as a NumPy scalar of the histogram's dtype."""
    dtype = bucket_dtype(column_type.numpy)
    with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
        if column_type.numpy.kind == "M":
            if isinstance(value, str) and _TIME.fullmatch(value):
                return np.array(value, column_type.numpy).view(np.int64)[()]
        elif dtype.kind == "f":
            if type(value) in (int, float) and np.isfinite(number := dtype.type(value)):
                return number
        elif type(value) is int and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return dtype.type(value)
    raise BadProfileError(f"{quote(value)} is not a value of {column_type.dtype}")


def _check_entries(entry: Any, required: Iterable[str], optional: Iterable[str]) -> None:
    _typed(dict, entry, "it")
    unknown = [name for name in entry if name not in (*required, *optional)]
    _require(not unknown, f"it has the unknown entry {names(unknown)}")
    absent = [name for name in required if name not in entry]
    _require(not absent, f"it lacks the entry {names(absent)}")


def _typed(kind: type, value: Any, name: str) -> Any:
    if not isinstance(value, kind):
        raise BadProfileError(f"{name} is {quote(value)}, and not {_KINDS[kind]}")
    return value


def _count(value: Any, name: str) -> int:
    if type(value) is not int or not 0 <= value < _MAX_COUNT:
        raise BadProfileError(f"{name} is {quote(value)}, and not a count")
    return value


def _unique_dict(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    listed = list(pairs)
    if len(result := dict(listed)) < len(listed):
        ((name, _),) = Counter(name for name, _ in listed).most_common(1)
        raise BadProfileError(f"{quote(name)} appears twice")
    return result


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise BadProfileError(problem)


@contextmanager
def _error_context(location: str) -> Iterator[None]:
    try:
        yield
    except BadProfileError as error:
        raise BadProfileError(f"in {location}, {error}") from None
