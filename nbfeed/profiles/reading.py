"""Reading a profile's JSON. People edit it, so nothing in it is taken on trust."""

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
from nbfeed.imaging.keys import NAMES as FILE_NAMES
from nbfeed.profiles.columns import ColumnProfile, Distribution
from nbfeed.profiles.measures import (
    NAMES,
    OF_CATEGORIES,
    OF_CELLS,
    OF_IMAGES,
    SENTINELS,
    Name,
    type_of,
)
from nbfeed.profiles.shortening import Cut, from_cuts
from nbfeed.profiles.tables import TableProfile
from nbfeed.profiles.writing import FORMAT, RATE_DIGITS, VERSION
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.types import ColumnType
from nbfeed.stats.counts import Counts
from nbfeed.stats.histograms import Histogram, bucket_dtype

_DTYPE = re.compile(
    r"text|bytes|decimal|null|bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)"
    r"|(datetime|timedelta)64\[([1-9]\d{0,5})?([YMWDhm]|[munpfa]?s)\]"
)
_TIME = re.compile(r"-?\d{3,19}(-\d\d){0,2}([T ]\d\d(:\d\d){0,2}(\.\d{1,18})?)?")
_LARGEST_COUNT = 1 << 53
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


class BadProfileError(Exception):
    """Its text says what is wrong, and where."""


class LaterVersionError(BadProfileError):
    pass


def loads(text: bytes) -> TableProfile:
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BadProfileError(f"it is not valid JSON ({str(error)[:200]})") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise BadProfileError(f'it lacks the entry "format": "{FORMAT}"')
    if type(version := data.get("version")) is int and version > VERSION:
        raise LaterVersionError(
            f"it has format version {quote(version)}, and this nbfeed reads up to {VERSION}"
        )
    _entries(data, ("format", "version", "rows", "columns"), ("left_out",))
    _require(type(version) is int and version == VERSION, f"{quote(version)} is no version")
    rows = _count(data["rows"], "rows")
    left_out = [
        _of(str, one, "left_out") for one in _of(list, data.get("left_out", []), "left_out")
    ]
    columns = []
    for number, entry in enumerate(_of(list, data["columns"], "columns")):
        key = entry.get("key") if isinstance(entry, dict) else None
        with _inside(f"the column {quote(key)}" if isinstance(key, str) else f"column {number}"):
            columns.append(_column(entry, rows))
    _require(bool(columns), "it has no columns")
    by_key = _without_repeats((column.key, column) for column in columns)
    return TableProfile(rows, by_key, tuple(left_out))


def _column(entry: Any, rows: int) -> ColumnProfile:
    optional = ("shape", "zone", "categorical", "role", "class_names", "matrix", *NAMES)
    _entries(entry, ("key", "dtype", "missing", "missing_rate"), optional)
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
    given: dict[Name, Any] = {name: entry[name] for name in NAMES if name in entry}
    if places := _of(list, entry.get("matrix", []), "matrix"):
        fits = is_matrix(field.type) and len(places) == field.type.width
        _require(fits, f"matrix has {len(places):,} columns, but the type is {field.type}")
        given |= enumerate(places)
    measures: dict[Name, Distribution] = {}
    for name, one in given.items():
        with _inside(name if isinstance(name, str) else f"matrix column {name}"):
            _require(_applies(name, field.type), f"a column of {field.type} has no such entry")
            held = type_of(name, field.type)
            found = measures[name] = (
                _categories(one) if name in OF_CATEGORIES else _numbers(one, held)
            )
            _check_total(name, found, field.type, rows - missing)
    column = ColumnProfile(field, missing, measures)
    if missing < rows:  # A column that has lost its measures would pass any data.
        _entries(entry, _needed(column, rows), entry)
    return column


def _needed(column: ColumnProfile, rows: int) -> list[str]:
    held = column.type
    if column.field.role is Role.WEIGHT or column.key.endswith(FILE_NAMES) or held.dtype == "null":
        return []
    needed = ["length"] * bool(held.shape) + ["mean"] * has_a_mean(held)
    if column.has_values(rows) and 0 not in held.shape and None not in held.shape[1:]:
        needed.append({"text": "categories", "bytes": "size"}.get(held.dtype, "values"))
    return needed


def _field(entry: dict[str, Any]) -> Field:
    dtype, shape = _of(str, entry["dtype"], "dtype"), _of(list, entry.get("shape", []), "shape")
    _require(bool(_DTYPE.fullmatch(dtype)), f"{quote(dtype)} is no dtype")
    _require(len(shape) < 32, "shape has too many axes")
    held = ColumnType(
        dtype,
        tuple(None if length is None else _count(length, "shape") for length in shape),
        zone=_of(str, entry.get("zone", ""), "zone") or None,
        categories=() if _of(bool, entry.get("categorical", False), "categorical") else None,
    )
    role, roles = entry.get("role", "feature"), [role.value for role in Role]
    _require(role in roles, f"role is {quote(role)}, and not one of {names(roles)}")
    classes = []
    for label, name in _of(dict, entry.get("class_names", {}), "class_names").items():
        _require(bool(re.fullmatch(r"-?\d{1,20}", label)), f"{quote(label)} is no class number")
        classes.append((int(label), _of(str, name, "a class name")))
    return Field(_of(str, entry["key"], "key"), held, Role(role), classes=tuple(sorted(classes)))


def _applies(name: Name, held: ColumnType) -> bool:
    if name in ("size", *OF_IMAGES):
        return held.dtype == "bytes"
    if name in OF_CELLS:
        return has_a_mean(held) if name == "mean" else len(held.shape) > (name == "second axis")
    return held.dtype != "null" and held.is_string == (name == "categories")


def _check_total(name: Name, found: Distribution, held: ColumnType, filled: int) -> None:
    total = found.total if isinstance(found, Histogram) else found.count
    if held.shape and isinstance(name, str) and name not in OF_CELLS:
        fits = bool(filled) or not total  # elements, of which a row has any number
    else:
        fits = total <= filled if name in OF_IMAGES else total == filled
    _require(fits, f"the counts add up to {total:,}, but {filled:,} rows have a value")
    if name == "length" and isinstance(found, Histogram):
        _require(found.count == total and found.lows.min(initial=0) >= 0, "these are no lengths")


def _categories(entry: Any) -> Counts:
    _entries(entry, ("counts",), ("unlisted", "most_repeats"))
    listed = _of(dict, entry["counts"], "counts")
    counts = [_count(count, f"the count of {quote(name)}") for name, count in listed.items()]
    unlisted, most = (_count(entry.get(name, 0), name) for name in ("unlisted", "most_repeats"))
    _count(sum(counts) + unlisted, "the sum of the counts")
    _require(min(unlisted, 1) <= most <= unlisted, "most_repeats does not fit unlisted")
    try:
        values = [name.encode(errors="surrogateescape") for name in listed]
    except UnicodeEncodeError:
        raise BadProfileError("a category is not valid Unicode") from None
    _without_repeats((value, None) for value in values)
    return Counts(pa.array(values, pa.large_binary()), np.array(counts, np.int64), unlisted, most)


def _numbers(entry: Any, held: ColumnType) -> Histogram:
    form = "counts" if isinstance(entry, dict) and "counts" in entry else "quantiles"
    _entries(entry, (form,), ("min", "max", "nan", "infinities", "sentinels"))
    cuts, done = [], 0
    for one in _of(list, entry[form], form):
        sizes = (2,) if form == "counts" else (2, 3)
        _require(isinstance(one, list) and len(one) in sizes, f"{form} holds {quote(one)}")
        counts = [_count(count, f"the count of {quote(one[0])}") for count in one[1:]]
        at_most, equal = (done + counts[0], counts[0]) if form == "counts" else (*counts, 0)[:2]
        _require(at_most - done >= max(equal, 1), f"the count of {quote(one[0])} is too small")
        cuts.append(Cut(_number(one[0], held), done := _count(at_most, "a sum"), equal))
    _require(all(a.value < b.value for a, b in pairwise(cuts)), f"{form} is out of order")
    if cuts:
        _entries(entry, ("min", "max"), entry)
        least, greatest = _number(entry["min"], held), _number(entry["max"], held)
        first = cuts[0]
        starts_right = (
            least == first.value if first.equal == first.at_most else least <= first.value
        )
        _require(starts_right and greatest == cuts[-1].value, f"min and max do not fit {form}")
        _require(least < first.value or first.equal in (0, first.at_most), "min is too large")
        found = from_cuts(least, cuts)
        _require(bool((found.lows <= found.highs).all()), f"the counts of {form} do not fit")
    else:
        none = np.zeros(0, bucket_dtype(held.numpy))
        found = Histogram(none, none, np.zeros(0, np.int64))
    infinities = _of(list, entry.get("infinities", [0, 0]), "infinities")
    _require(len(infinities) == 2, "infinities needs a count of the negative and the positive")
    sentinels = {}
    for value, count in _of(dict, entry.get("sentinels", {}), "sentinels").items():
        _require(value in map(str, SENTINELS), f"{quote(value)} is no sentinel")
        sentinels[int(value)] = _count(count, f"the count of {value}")
    _require(sum(sentinels.values()) <= done, "there are more sentinels than values")
    return replace(
        found,
        missing=_count(entry.get("nan", 0), "nan"),
        infinities=(_count(infinities[0], "infinities"), _count(infinities[1], "infinities")),
        sentinels=sentinels,
    )


def _number(value: Any, held: ColumnType) -> Any:
    """As a NumPy scalar of the buckets' dtype."""
    dtype = bucket_dtype(held.numpy)
    with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
        if held.numpy.kind == "M":
            if isinstance(value, str) and _TIME.fullmatch(value):
                return np.array(value, held.numpy).view(np.int64)[()]
        elif dtype.kind == "f":
            if type(value) in (int, float) and np.isfinite(number := dtype.type(value)):
                return number
        elif type(value) is int and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return dtype.type(value)
    raise BadProfileError(f"{quote(value)} is no value of {held.dtype}")


def _entries(entry: Any, needed: Iterable[str], optional: Iterable[str]) -> None:
    _of(dict, entry, "it")
    unknown = [name for name in entry if name not in (*needed, *optional)]
    _require(not unknown, f"it has the unknown entry {names(unknown)}")
    lacking = [name for name in needed if name not in entry]
    _require(not lacking, f"it lacks the entry {names(lacking)}")


def _of(kind: type, value: Any, name: str) -> Any:
    if not isinstance(value, kind):
        raise BadProfileError(f"{name} is {quote(value)}, and not {_KINDS[kind]}")
    return value


def _count(value: Any, name: str) -> int:
    if type(value) is not int or not 0 <= value < _LARGEST_COUNT:
        raise BadProfileError(f"{name} is {quote(value)}, and not a count")
    return value


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    listed = list(pairs)
    if len(found := dict(listed)) < len(listed):
        ((name, _),) = Counter(name for name, _ in listed).most_common(1)
        raise BadProfileError(f"{quote(name)} stands twice")
    return found


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise BadProfileError(problem)


@contextmanager
def _inside(place: str) -> Iterator[None]:
    try:
        yield
    except BadProfileError as error:
        raise BadProfileError(f"in {place}, {error}") from None
