"""Rows with one fault of their images, named by their files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import SHOWN_ROWS, Finding, Mark, finding
from nbfeed.findings.codes import Code
from nbfeed.findings.text import Text
from nbfeed.findings.wording import joined
from nbfeed.kinds.images.cells import row_name

_MAX_KEPT_ROWS = 100_000


class Case(NamedTuple):
    """`problem` continues a sentence that starts with the file's name."""

    row: int
    file: str | None
    problem: str


@dataclass
class ImageHits:
    """It keeps the rows, up to a limit, since to find them again would decode every image again."""

    count: int = 0
    cases: list[Case] = field(default_factory=list)
    parts: list[Array] = field(default_factory=list)

    def add(self, rows: Array, case: Callable[[int], Case], keeps_rows: bool = True) -> None:
        """`case` describes the row at a place in `rows`. Only the first few are asked for."""
        shown = range(min(len(rows), SHOWN_ROWS - len(self.cases)))
        is_kept = keeps_rows or len(rows) <= SHOWN_ROWS
        self.merge(ImageHits(len(rows), list(map(case, shown)), [rows] * is_kept))

    def merge(self, later: "ImageHits", first_row: int = 0) -> None:
        self.count += later.count
        moved = (case._replace(row=first_row + case.row) for case in later.cases)
        self.cases = [*self.cases, *moved][:SHOWN_ROWS]
        self.parts += (rows + first_row for rows in later.parts)
        if self.count > _MAX_KEPT_ROWS:
            self.parts = []

    def listing(self, most: int = SHOWN_ROWS) -> str:
        listed = [Text(row_name(case.row, case.file), f" {case.problem}") for case in self.cases]
        return joined(listed, most, self.count)


def together(several: Iterable[ImageHits]) -> ImageHits:
    """A row that is in several counts once."""
    listed = list(several)
    cases = {case.row: case for hits in reversed(listed) for case in hits.cases}
    count, parts = sum(hits.count for hits in listed), [p for hits in listed for p in hits.parts]
    if parts and sum(map(len, parts)) == count:
        count = len((parts := [np.unique(np.concatenate(parts))])[0])
    return ImageHits(count, sorted(cases.values())[:SHOWN_ROWS], parts)


def image_finding(
    code: str | Code, keys: Sequence[str], hits: ImageHits, message: str, advice: str
) -> Finding:
    is_complete = sum(map(len, hits.parts)) == hits.count
    mark = Mark(keys[0], rows=tuple(np.concatenate(hits.parts).tolist()) if is_complete else ())
    rows = [case.row for case in hits.cases]
    return finding(code, message, advice, keys=keys, count=hits.count, rows=rows, marks=[mark])
