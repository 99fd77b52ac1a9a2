"""The types that a column of text can have. Each takes only spellings that lose nothing to it."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.findings.advice import Value
from nbfeed.findings.text import Text
from nbfeed.sources.tables.text_options import TextOptions

_WHOLE = r"(0|[1-9]\d*)"  # a leading zero marks a code
_SHORT = r"(0|[1-9]\d{0,14})"  # which a float holds exactly
_NOT_FINITE = "[-+]?(?i:inf|infinity|nan)"
# With no sign and no point, 12E3 is more likely a code.
_FLOAT = (
    rf"[-+]?(({_WHOLE}\.\d*|\.\d+)([eE][-+]?\d+)?|{_SHORT}|{_WHOLE}[eE][-+]\d+|\d[eE]\d+)"
    rf"|-{_WHOLE}[eE]\d+|{_NOT_FINITE}"
)
_DAY, _YEAR = r"([12]\d|3[01]|0?[1-9])", r"[12]\d{3}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED = rf"({_DAY}(st|nd|rd|th|\.)?[- /]?{_MONTH},?[- /]?|{_MONTH}[- ]{_DAY}(st|nd|rd|th)?,?[- ])"
_ISO_DATE = r"\d{4}-(0\d|1[0-2])-\d\d"
# 2024.1.2 may be a version, and 3456-7-8 a part number.
_CLEAR_DATE = rf"(?i:{_ISO_DATE}|({_YEAR}|9999)[-/](0?[1-9]|1[0-2])[-/]{_DAY}|{_NAMED}[1-9]\d{{3}})"
_DATE_LIKE = (
    rf"(?i:([a-z]+, )?(({_DAY}[-/]{_DAY}[-/]|{_NAMED})(\d\d|{_YEAR})|{_YEAR}[-/.]{_DAY}[-/.]{_DAY}"
    rf"|{_DAY}\. ?{_DAY}\. ?{_YEAR}|[0-3]\d\.[01]\d\.\d\d)"
    r"((,? +|T)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[-+][\d:]+)?)?)"
)
_TIME = r"(T| +)\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
# Codes of --date-format that pandas lacks, or reads by the locale.
_CODES = {"g": "%f", "n": "%f", "h": "%b", "T": "%H:%M:%S", "F": "%Y-%m-%d", "x": "%Y-%m-%d"}
_CLOCK_CODES = (
    (r"[-+][\d:]+$|Z$", "%z"),
    (r":\d\d", ":%S"),
    (r"\d+", "%f"),
    ("(?i)[ap]m", "%p"),
    ("(?i)utc", "%Z"),
)
_DAY_CODES = (
    (r"\d{4}", "%Y"),
    (r"(?i)^[a-z]+day\b", "%A"),
    (r"(?i)^[a-z]{3}(?=, )", "%a"),
    (r"(?i)[a-z]{4,}", "%B"),
    (r"(?i)[a-z]{3}", "%b"),
)


class CellType(NamedTuple):
    """A type of cells: each matches `pattern`, and `parse` accepts them. None keeps the text."""

    name: str
    pattern: str
    parse: Callable[[Any], Any] | None = None

    def fits(self, cells: Any) -> bool:
        try:
            is_match = all_match(cells, self.pattern)
            return is_match and (self.parse is None or self.parse(cells) is not None)
        except ValueError:
            return False


def cell_types(options: TextOptions, date_format: str | None) -> list[CellType]:
    """The types that a column with this --date-format can have, with the preferred ones first."""
    types = [CellType("words", _NOT_FINITE)]  # which alone make no column of numbers
    if date_format:
        types.append(formatted_time_type(date_format))
    day = _ISO_DATE if date_format == "" else _CLEAR_DATE
    types += [
        CellType("bool", "(?i:true|false)", lambda cells: pc.equal(pc.ascii_lower(cells), "true")),
        CellType("number", f"[-+]?{_WHOLE}", _integers),
        CellType("number", _WHOLE, partial(pc.cast, target_type=pa.uint64())),
        CellType("float", _FLOAT.replace(r"\.", f"[{options.decimal_mark or '.'}]"), _floats),
        *_grouped_types(options),
        CellType("time", day, partial(_times, pa.date32())),
    ]
    for zone, pattern in ((None, f"{day}({_TIME})?"), ("UTC", day + _TIME + _ZONE)):
        units = (pa.timestamp(unit, zone) for unit in ("us", "ns"))
        types += [CellType("time", pattern, partial(_times, unit)) for unit in units]
    return [*types, CellType("ids", r"[-+]?\d+"), CellType("unclear dates", _DATE_LIKE)]


def _grouped_types(options: TextOptions) -> list[CellType]:
    """Numbers with the separator of --thousands between each three digits."""
    if options.thousands is None:
        return []
    separator = "(?: |\u00a0|\u202f)" if options.thousands == " " else f"[{options.thousands}]"
    grouped, point = rf"[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})", f"[{options.decimal_mark or '.'}]"
    floats = _FLOAT.replace(r"\.", point)

    def plain(cells: Any) -> Any:
        return pc.replace_substring_regex(cells, separator, "")

    return [
        CellType("number", f"{grouped}+|[-+]?{_WHOLE}", lambda cells: _integers(plain(cells))),
        CellType(
            "float", rf"{grouped}{{1,4}}({point}\d*)?|{floats}", lambda cells: _floats(plain(cells))
        ),
    ]


def fitting(types: list[CellType], cells: Any) -> list[CellType]:
    """The types that fit all cells. One test of short integers serves all types of numbers."""
    sure = ("number", "float", "ids") if all_match(cells, _SHORT) else ()
    return [cell_type for cell_type in types if cell_type.name in sure or cell_type.fits(cells)]


def all_match(cells: Any, pattern: str) -> bool:
    """Whether all cells match. For speed they are joined, by a byte that UTF-8 never has."""
    if not re.fullmatch(pattern, cells[0].as_py(), re.ASCII):
        return False
    listed = pa.ListArray.from_arrays([0, len(cells)], cells.cast(pa.binary()))
    whole = rf"\A(?:(?:{pattern})\xff)*(?:{pattern})\z"
    return bool(pc.match_substring_regex(pc.binary_join(listed, b"\xff"), whole)[0].as_py())


def _integers(cells: Any) -> Any:
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:  # Arrow takes no plus sign
        return pc.ascii_ltrim(cells, "+").cast(pa.int64())


def _floats(cells: Any) -> Any:
    has_commas = b"," in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    values = (pc.replace_substring(cells, ",", ".") if has_commas else cells).cast(pa.float64())
    if any(cell[-1].isdigit() for cell in cells.filter(pc.is_inf(values)).to_pylist()):
        raise ValueError("A number is beyond float64.")
    return values


def date_formats_like(cell: str) -> list[str]:
    """The formats that a date such as this may have, with the likelier order first."""
    day, *time = re.split(r"(?=(?<![\d:])\d\d?:\d\d)", cell, maxsplit=1)
    clock = "".join(time)
    hour = "%I" if re.search("(?i)[ap]m", clock) else "%H"
    for pattern, code in ((r"^\d+:\d+", f"{hour}:%M"), *_CLOCK_CODES):
        clock = re.sub(pattern, code, clock, count=1)
    for pattern, code in _DAY_CODES:
        day = re.sub(pattern, code, day, count=1)
    formats = []
    for order in ("mdy", "dmy") if day.startswith("%Y") else ("dmy", "mdy"):
        form = day
        for letter in order.replace("m", "") if re.search("%[bB]", day) else order:
            form = re.sub(r"\d+", f"%{letter}", form, count=1)
        formats.append(form + clock)
    return list(dict.fromkeys(formats))


@lru_cache
def formatted_time_type(date_format: str) -> CellType:
    form, weekday = (
        re.sub("%-?(.)", lambda code: _CODES.get(code[1], f"%{code[1]}"), date_format),
        "",
    )
    if re.search("%[UVW]", form) and not re.search("%[aAdjuw]", form):  # a week is its first day
        form, weekday = f"{form} %w", " 0" if "%U" in form else " 1"
    try:
        if "%" not in form:  # such as "mixed", with which pandas guesses
            raise ValueError("it has no code")
        pd.to_datetime(["?"], format=form, errors="coerce")
    except (ValueError, re.error) as error:
        cause = "it repeats a code" if isinstance(error, re.error) else str(error).rstrip(".")
        raise ValueError(
            Text("--date-format ", Value(date_format), f" is wrong: {cause}. Try %d/%m/%Y.")
        ) from None
    return CellType("time", r"[^\d\xff]*\d[^\xff]*", partial(_parse_with_format, form, weekday))


def _parse_with_format(form: str, weekday: str, cells: Any) -> Any:
    if form.endswith("%z"):  # pandas needs the zone's minutes
        cells = pc.replace_substring_regex(cells, r"([-+]\d\d)$", r"\1:00")
    has_zone = re.search("%[zZ]", form) is not None
    times = pd.to_datetime(cells.to_pandas() + weekday, format=form, utc=has_zone)
    values, has_time = pa.array(times), re.search("%[HIMSfXc]", form)
    return values.cast(pa.timestamp("us", values.type.tz) if has_time else pa.date32())


def _times(wanted: Any, cells: Any) -> Any:
    try:
        return cells.cast(wanted)
    except pa.ArrowInvalid:
        distinct = cells.dictionary_encode()
        iso_texts = [_iso(text) for text in distinct.dictionary.to_pylist()]
        return pa.array(iso_texts, pa.string()).cast(wanted).take(distinct.indices)


_timestamp: Any = lru_cache(1 << 14)(pd.Timestamp)


def _iso(text: str) -> str:
    """A date or time in the ISO 8601 form that Arrow parses."""
    written, *_, time = re.split(f"({_CLEAR_DATE})T? *", text, maxsplit=1)[1:]
    day = _timestamp(written).date()
    time = re.sub(r"^\d:", r"0\g<0>", time).replace(" ", "").replace("UTC", "Z")
    time = re.sub(r"(\.\d{6}\d*?)0+(?!\d)", r"\1", time)
    if re.match(r"24:00(:00)?(?![:.\d])", time):
        day, time = day + timedelta(1), f"00{time[2:]}"
    return f"{day}T{time}" if time else str(day)
