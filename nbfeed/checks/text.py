"""Text columns that are really numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow.compute as pc

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck, replayed
from nbfeed.accumulators.rows import AllMatchingRows, MatchingRows, growing_runs, rows_listed
from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import within
from nbfeed.columns.text import NUMBER, matches
from nbfeed.findings import Finding, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.kinds import KINDS

_NO_VALUE = r"(?i)^\s*(|#?n/?a|n\.a\.|nan|null|none|nil|missing|unknown|\?+|-+|\.)\s*$"
_CODE = r"^(0\d+|\d{16,}|\+\d{8,})$"
_MIN_CODE_WIDTH = 5


@dataclass
class _Numerals:
    """Whether text holds only numbers. `widths` has their lengths, or None for non-digits."""

    is_ruled_out: bool = False
    numbers: MatchingRows = field(default_factory=MatchingRows)
    placeholders: MatchingRows = field(default_factory=MatchingRows)
    untidy: MatchingRows = field(default_factory=MatchingRows)
    widths: set[int | None] = field(default_factory=set)

    def update(self, column: Column, rows: Rows) -> None:
        if self.is_ruled_out or column.type.dtype == "null":
            return
        self.is_ruled_out = str(column.type) != "text" or not all(
            self._add(column.data.chunk(run), within(rows, run))
            for run in growing_runs(column.data)
        )

    def merge(self, later: "_Numerals", first_row: int = 0) -> None:
        self.is_ruled_out |= later.is_ruled_out
        self.widths |= later.widths
        for name in ("numbers", "placeholders", "untidy"):
            getattr(self, name).merge(getattr(later, name), first_row)

    def numbers_as_text(self, key: str) -> Iterator[Finding]:
        is_code = len(self.widths) == 1 and (next(iter(self.widths)) or 0) >= _MIN_CODE_WIDTH
        if self.is_ruled_out or not self.numbers.count or is_code:
            return
        shown, placeholders = (self.untidy.example or self.numbers.example), self.placeholders
        message = f"{quote(key)} is text, but holds numbers such as {quote(shown)}"
        advice = "convert it with pd.to_numeric"
        if placeholders.count:
            message += Text(f", and {quote(placeholders.example)} in ", placeholders.where)
            advice += "(..., errors='coerce'), which makes the other cells missing"
        if "," in shown:
            advice = "read the file with decimal=',' or thousands=',', whichever the comma means"
        rows, count = placeholders.rows or self.untidy.rows, self.numbers.count
        yield finding("numbers-as-text", message, advice, keys=[key], count=count, rows=rows)

    def _add(self, chunk: Chunk, rows: Rows) -> bool:
        """Whether these cells could all be numbers, or placeholders for a missing one."""
        texts, present = chunk.values, ~chunk.missing
        is_number = matches(texts, NUMBER) & present
        is_placeholder = matches(texts, _NO_VALUE) & present
        is_other = present & ~is_number & ~is_placeholder
        if is_other.any() or (matches(texts, _CODE) & present).any():
            return False
        numeric = texts.filter(is_number)
        all_digits = matches(numeric, r"^\d+$").all()
        self.widths |= set(pc.binary_length(numeric).unique().to_pylist()) if all_digits else {None}
        is_untidy = is_number & ~matches(texts, r"^[-+.\deE]+$")
        for group, mask in (
            (self.numbers, is_number),
            (self.placeholders, is_placeholder),
            (self.untidy, is_untidy),
        ):
            if mask.any():
                group.add(mask, rows, texts[mask.argmax()].as_py())
        return True


def _untidy_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    numerals = _Numerals(placeholders=AllMatchingRows(), untidy=AllMatchingRows())
    replayed(numerals, finding, tables)
    return rows_listed(finding, [numerals.placeholders, numerals.untidy])


class TextColumns(ColumnCheck[_Numerals]):
    accumulator = _Numerals
    row_finders: ClassVar = {"numbers-as-text": _untidy_rows}

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, numerals in self.typed_items(context.schema):
            if not any(key in kind.text_keys for kind in KINDS):
                yield from numerals.numbers_as_text(key)
