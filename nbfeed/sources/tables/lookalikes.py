"""Cells that read well as a number or as missing, in a column that suggests another meaning."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from nbfeed.sources.tables.cell_types import all_match

_GROUPED = r"-?(0|[1-9]\d{0,2}(\.\d{3})?)"
_VERSION = r"(0|[1-9]\d*)(\.(0|[1-9]\d?))?"
_MAX_VERSIONS = 5000


class Lookalikes:
    """What all the cells of one column could be, besides what they are read as."""

    def __init__(self) -> None:
        self.may_be_grouped = self.may_be_codes = True
        self.has_na = False
        self._has_whole = self._has_trailing_zero = False
        self._grouped: str | None = None
        self._versions: set[str] | None = set()

    def add(self, cells: Any) -> None:
        """Take in cells that are not missing."""
        self.may_be_codes = self.may_be_codes and all_match(cells, "[A-Z]{2}")
        self.may_be_grouped = self.may_be_grouped and all_match(cells, _GROUPED)
        if self.may_be_grouped:
            has_point = pc.match_substring(cells, ".")
            whole, grouped = cells.filter(pc.invert(has_point)), cells.filter(has_point)
            self._has_whole |= bool(pc.any(pc.greater(pc.binary_length(whole), 1)).as_py())
            if len(grouped):
                self._grouped = self._grouped or grouped[0].as_py()
                self._has_trailing_zero |= pc.any(pc.ends_with(grouped, "0")).as_py()
        if self._versions is not None and all_match(cells, _VERSION):
            distinct = cells.unique()
            if len(self._versions) <= _MAX_VERSIONS >= len(distinct):
                self._versions.update(distinct.to_pylist())
                return
        self._versions = None

    @property
    def grouped(self) -> str | None:
        """A cell such as `1.150`, if every point in the column could mark thousands."""
        return self._grouped if self.may_be_grouped else None

    @property
    def is_unlike_fractions(self) -> bool:
        """A program that pads `1.15` to `1.150` would have padded `870` too."""
        return self._has_whole and self._has_trailing_zero

    def versions(self) -> Iterator[tuple[str, str]]:
        """Pairs such as `1.1` and `1.10`, or `3.9` and `3.10`, if all cells could be versions."""
        cells = self._versions or set()
        for cell in sorted(filter(re.compile(r"\d+\.\d0").fullmatch, cells)):
            if cell[:-1] in cells:
                yield cell[:-1], cell
            elif cell.endswith(".10") and (before := f"{cell[:-2]}9") in cells:
                yield before, cell
