"""Text columns that are really numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from nbfeed.checks.hits import Hits
from nbfeed.columns import Array, Column
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote

_DIGITS = (
    r"\d+([.,]\d*)?|[.,]\d+"
    r"|\d{1,3}([, '\x{a0}\x{202f}]\d{3})+(\.\d+)?"
    r"|\d{1,3}([. \x{a0}\x{202f}]\d{3})+,\d+"
)
NUMBER = rf"^[\s\x{{a0}}]*[-+\x{{2212}}]?({_DIGITS})([eE][-+]?\d+)?[\s\x{{a0}}]*$"
_NO_VALUE = r"(?i)^\s*(|#?n/?a|n\.a\.|nan|null|none|nil|missing|unknown|\?+|-+|\.)\s*$"
_CODE = r"^(0\d+|\d{16,}|\+\d{8,})$"
_SHORTEST_FIXED_WIDTH_CODE = 5


def matches(texts: Any, pattern: str) -> Array:
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def check_numbers_as_text(column: Column) -> Iterator[Finding]:
    data = column.data
    if str(column.type) != "text":
        return
    head = data.chunk(slice(0, min(data.length, 8))).real_values()
    if not (matches(head, NUMBER) | matches(head, _NO_VALUE)).all():
        return
    numbers, widths, example = 0, set[int | None](), None
    marks, untidy = Hits(), Hits()
    for start, chunk in data.chunks():
        rows, texts = slice(start, start + chunk.rows), chunk.values
        present = ~chunk.missing
        is_number, is_mark = matches(texts, NUMBER) & present, matches(texts, _NO_VALUE) & present
        if (present & ~is_number & ~is_mark).any() or (matches(texts, _CODE) & present).any():
            return
        numeric = texts.filter(is_number)
        numbers += len(numeric)
        example = numeric[0] if example is None and len(numeric) else example
        all_digits = matches(numeric, r"^\d+$").all()
        widths |= set(pc.binary_length(numeric).unique().to_pylist()) if all_digits else {None}
        marks.merge(Hits.among(chunk, is_mark, rows))
        untidy.merge(Hits.among(chunk, is_number & ~matches(texts, r"^[-+.\deE]+$"), rows))
    is_code = len(widths) == 1 and (widths.pop() or 0) >= _SHORTEST_FIXED_WIDTH_CODE
    if example is None or is_code:
        return
    shown = untidy.example if untidy.count else example
    message = f"{quote(column.key)} is text, but holds numbers such as {quote(shown.as_py())}"
    advice = "convert it with pd.to_numeric"
    if marks.count:
        message += f", and {quote(marks.example.as_py())} in {marks.where}"
        advice += "(..., errors='coerce'), which makes the other cells missing"
    if "," in shown.as_py():
        advice = "read the file with decimal=',' or thousands=',', whichever the comma means"
    first_rows = marks.rows or untidy.rows
    yield finding(
        "numbers-as-text", message, advice, keys=[column.key], count=numbers, rows=first_rows
    )
