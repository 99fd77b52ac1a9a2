"""Faults that show only among all the mask files of a folder: blank masks, and one saved often.

Only files count, since a pipeline may rightly repeat a mask or crop it to its background.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from nbfeed.findings import Finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, quote
from nbfeed.kinds.problems import BadRows, Case, row_name

_MAX_MASKS = 100_000  # docs/images.md states these
_MIN_IMAGES = 8
_MIN_COPIED_SHARE, _TIMES_NEXT = 0.05, 4
_MAX_RARE_SHARE = 0.1
_BLANK, _OTHER = -1, -2  # in place of a checksum; the others are bad, or filled by one class


class MaskContents:
    """Groups of equal masks by their checksum, with a case for each distinct image."""

    def __init__(self) -> None:
        self._masks = 0
        self._cases: dict[int, dict[int, Case]] = defaultdict(dict)

    def add(self, row: int, path: str, mask: bytes, image: bytes, classes: set[int]) -> None:
        """Add a mask that has these `classes`, which are none if it is a bad one."""
        group = zlib.crc32(mask) if len(classes) > 1 else _BLANK if classes == {0} else _OTHER
        self._add(group, zlib.crc32(image), Case(row, path, ""))

    def merge(self, later: "MaskContents", first_row: int) -> None:
        for group, cases in later._cases.items():
            for image, case in cases.items():
                self._add(group, image, case._replace(row=first_row + case.row))

    @property
    def is_full(self) -> bool:
        """Whether the limit is reached, so that any later masks are left out."""
        return self._masks >= _MAX_MASKS

    def summary(self) -> str:
        return f", the first {_MAX_MASKS:,} compared with each other" if self.is_full else ""

    def findings(self, key: str) -> Iterator[Finding]:
        if self._masks < _MIN_IMAGES:
            return
        groups = sorted((cases for group, cases in self._cases.items() if group >= 0), key=len)
        # Augmented copies of an image share its mask too, but then all masks repeat alike.
        next_most = len(groups[-2]) if groups[1:] else 0
        least = max(_MIN_IMAGES, _MIN_COPIED_SHARE * self._masks, _TIMES_NEXT * next_most)
        if groups and len(groups[-1]) >= least:
            problem = f"has the same mask for {len(groups[-1]):,} different images"
            advice = "save each image's own mask, unless a fixed camera makes them equal"
            yield _finding(key, problem, advice, groups[-1])
        blank = self._cases.get(_BLANK, {})
        first = "the first " if self.is_full else ""
        problem = f"is all 0 for {len(blank):,} of {first}{counted(self._masks, 'image')}"
        if len(blank) == self._masks:
            advice = "see how the masks were saved; a cast to integers turns fractions into 0"
            yield _finding(key, problem, advice, blank)
        elif 0 < len(blank) <= _MAX_RARE_SHARE * self._masks:  # many are meant as background
            advice = "that is right for an image of background alone; otherwise label or drop it"
            yield replace(_finding(key, problem, advice, blank), severity="info")

    def _add(self, group: int, image: int, case: Case) -> None:
        if not self.is_full and image not in self._cases[group]:
            self._cases[group][image] = case
            self._masks += 1


def _finding(key: str, problem: str, advice: str, cases: dict[int, Case]) -> Finding:
    (rows := BadRows()).add_cases(sorted(cases.values()))
    files = [row_name(case.row, case.file) for case in rows.cases]
    message = Text(f"{quote(key)} {problem}: ", joined(files, 3, rows.count))
    return rows.finding("bad-mask", [key], message, advice)
