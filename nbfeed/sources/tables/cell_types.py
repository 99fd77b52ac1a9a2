"""The types that a column of text can have. Each takes only spellings that lose nothing to it."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.sources.tables.text_options import TextOptions

_WHOLE = r"(0|[1-9]\d*)"  # a leading zero marks a code
_SHORT = r"(0|[1-9]\d{0,14})"  # which a float holds exactly
# With no sign and no point, 12E3 is more likely a code.
_FLOAT = (
    rf"-?(({_WHOLE}\.\d*|\.\d+)([eE][-+]?\d+)?|{_SHORT}|{_WHOLE}[eE][-+]\d+|\d[eE]\d+)"
    rf"|-{_WHOLE}[eE]\d+|[-+]?(?i:inf|infinity|nan)"
)
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?|"
    "oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTH_NUMBERS = {name[:3]: n for n, name in enumerate(_MONTH.split("|"), 1)}
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ONE_READING = (
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    rf"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<m>{_MONTH})\.?,?[- /]?(?P<y>\d{{4}})",
    rf"(?P<m>{_MONTH})\.?[- ](?P<d>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<y>\d{{4}})",
)
_TIME = r"[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
_DIRECTIVES = "aAbBcdfGHIjmMpSuUVwWxXyYzZ%"
_JOINT = b"\xff"  # which no UTF-8 holds


class CellType(NamedTuple):
    """Cells fit if each matches `pattern`, and `parse` raises no ValueError."""

    name: str
    pattern: str
    parse: Callable[[Any], Any]

    def fits(self, cells: Any) -> bool:
        if not all_match(cells, self.pattern):
            return False
        try:
            return self.name == "float" or self.parse(cells) is not None
        except ValueError:
            return False


def cell_types(options: TextOptions) -> list[CellType]:
    """In the order in which they are preferred."""
    is_comma = options.decimal == ","
    types = [
        CellType("bool", "(?i:true|false)", lambda cells: pc.equal(pc.ascii_lower(cells), "true")),
        CellType("int64", f"-?{_WHOLE}", partial(pc.cast, target_type=pa.int64())),
        CellType("uint64", _WHOLE, partial(pc.cast, target_type=pa.uint64())),
        CellType("float", _FLOAT.replace(r"\.", ",") if is_comma else _FLOAT, _floats),
    ]
    if options.date_format:
        form = re.sub("%[gn]", "%f", options.date_format.replace("%-", "%"))
        if unknown := set(re.findall("%.?", form)) - {f"%{code}" for code in _DIRECTIVES}:
            raise ValueError(f"--date-format has the unknown code {min(unknown)}. Try %d/%m/%Y.")
        types.insert(0, CellType("time", r"[^\d\xff]*\d[^\xff]*", partial(_as_told, form)))
    others = () if options.date_format == "" else _ONE_READING
    day = "(?i:{})".format(re.sub(r"\?P<.>", "?:", "|".join([_ISO_DATE, *others])))
    types.append(CellType("time", day, partial(_times, pa.date32())))
    for zone, pattern in ((None, f"{day}({_TIME})?"), ("UTC", day + _TIME + _ZONE)):
        units = (pa.timestamp(unit, zone) for unit in ("us", "ns"))
        types += [CellType("time", pattern, partial(_times, unit)) for unit in units]
    return types


def fitting(types: list[CellType], cells: Any) -> list[CellType]:
    """Short integers are common, and one look at them serves all the types of numbers."""
    sure = ("int64", "uint64", "float") if all_match(cells, _SHORT) else ()
    return [one for one in types if one.name in sure or one.fits(cells)]


def all_match(cells: Any, pattern: str) -> bool:
    """As one run of bytes, which is several times quicker than cell by cell."""
    if not re.fullmatch(pattern, cells[0].as_py(), re.ASCII):
        return False
    listed = pa.ListArray.from_arrays([0, len(cells)], cells.cast(pa.binary()))
    whole = rf"\A(?:(?:{pattern})\xff)*(?:{pattern})\z"
    return bool(pc.match_substring_regex(pc.binary_join(listed, _JOINT), whole)[0].as_py())


def _floats(cells: Any) -> Any:
    has_commas = b"," in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    values = (pc.replace_substring(cells, ",", ".") if has_commas else cells).cast(pa.float64())
    infinite = cells.filter(pc.is_inf(values)).to_pylist()
    if beyond := [cell for cell in infinite if cell[-1].isdigit()]:
        raise OverflowError(beyond[0])
    return values


def _as_told(form: str, cells: Any) -> Any:
    times = pd.to_datetime(cells.to_pandas(), format=form, utc=re.search("%[zZ]", form) is not None)
    values = pa.array(times)
    if re.search("%[HIMSfXc]", form) is None:
        return values.cast(pa.date32())
    return values.cast(pa.timestamp("us", values.type.tz))


def _times(wanted: Any, cells: Any) -> Any:
    try:
        return cells.cast(wanted)
    except pa.ArrowInvalid:
        distinct = cells.dictionary_encode()
        spelt = [_iso(text) for text in distinct.dictionary.to_pylist()]
        return pa.array(spelt, pa.string()).cast(wanted).take(distinct.indices)


def _iso(text: str) -> str:
    """In the one spelling that Arrow takes."""
    found = next(filter(None, (re.match(form, text, re.IGNORECASE) for form in _ONE_READING)))
    month = _MONTH_NUMBERS.get(found["m"][:3].lower()) or int(found["m"])
    day, time = date(int(found["y"]), month, int(found["d"])), text[found.end() + 1 :]
    time = re.sub(r"^\d:", r"0\g<0>", time).replace(" ", "").replace("UTC", "Z")
    time = re.sub(r"(\.\d{6}\d*?)0+(?!\d)", r"\1", time)
    if re.match(r"24:00(:00)?(?![:.\d])", time):
        day, time = day + timedelta(1), f"00{time[2:]}"
    return f"{day}T{time}" if time else str(day)
