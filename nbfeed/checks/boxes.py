"""Boxes that are inverted, have no area, or reach outside their image."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.image_hits import Case, ImageHits, image_finding, together
from nbfeed.columns import Rows, Table
from nbfeed.columns.data import positions, slices, within
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import counted, separated
from nbfeed.kinds.images.boxes import BoxFault, boxes_of
from nbfeed.kinds.images.cells import companions_in, file_names, holds_images, is_pixels
from nbfeed.kinds.images.keys import CORNERS, ENCODED, Companions

BAD_BOX = define(
    "bad-box",
    "warning",
    "A box is inverted, has no area, or reaches outside its image.",
    example=(
        'box = {"xmin": [[0.6]], "ymin": [[0.1]], "xmax": [[0.4]], "ymax": [[0.9]]}\n'
        'check({"image/object/bbox": box})',
        'check({"image/object/bbox": box | {"xmin": [[0.4]], "xmax": [[0.6]]}})',
    ),
    counts_rows=True,
)

_ROWS_AT_ONCE = 1024
_ADVICE = {
    BoxFault.INVERTED: "swap corners that are in the wrong order",
    BoxFault.NO_AREA: "drop boxes with no area",
    BoxFault.OUTSIDE: "clip boxes to the image, or divide pixels by the image's true size",
}


class BadBoxes(Check):
    reads = "stored"

    def __init__(self) -> None:
        self._hits: dict[tuple[tuple[str, ...], int], ImageHits] = defaultdict(ImageHits)

    def update(self, table: Table) -> None:
        if not (any(key.endswith("xmin") for key in table.schema) and table.is_aligned):
            return
        # With no image, `xmin` may be a place on a map. The Object Detection API's keys are sure.
        images = [c.key for c in table.columns if is_pixels(c) or holds_images(c)]
        owners: dict[tuple[str, ...], tuple[str, Companions]] = {}
        for image in images + [ENCODED] * (CORNERS[0] in table.schema):
            beside = companions_in(table, image)
            owners.setdefault(beside.corners, (image, beside))
        for image, beside in owners.values():
            for rows in slices(table.rows, _ROWS_AT_ONCE):
                self._add(table, image, rows, beside)

    def merge(self, later: "BadBoxes", first_row: int = 0) -> None:
        for name, hits in later._hits.items():
            self._hits[name].merge(hits, first_row)

    def findings(self, context: Context) -> Iterator[Finding]:
        for corners in dict.fromkeys(corners for corners, _ in self._hits):
            kinds = {f: self._hits[corners, f] for f in _ADVICE if (corners, f) in self._hits}
            bad = together(kinds.values())
            yield image_finding(
                BAD_BOX,
                corners,
                bad,
                f"{counted(bad.count, 'row has', 'rows have')} a bad box: "
                + separated("; ", (together([hits]).listing(3) for hits in kinds.values())),
                "correct the annotations: " + "; ".join(_ADVICE[fault] for fault in kinds),
            )

    def _add(self, table: Table, image: str, rows: Rows, beside: Companions) -> None:
        if (boxes := boxes_of(table, image, rows, beside)) is None:
            return
        for fault in np.unique(boxes.faults[boxes.faults > 0]).tolist():
            marked = np.flatnonzero(boxes.faults == fault)
            places, first = np.unique(boxes.rows[marked], return_index=True)
            places = positions(within(rows, places))
            in_source = positions(within(table.positions, places))
            files = file_names(table, image, places, beside)
            told = (_problem(fault, boxes.stored[at], boxes.corners[at]) for at in marked[first])
            cases = list(map(Case, in_source.tolist(), files, told))
            self._hits[beside.corners, fault].add(in_source, cases.__getitem__)


def _problem(fault: int, stored: np.ndarray, corners: np.ndarray) -> str:
    sides = dict(zip(("xmin", "ymin", "xmax", "ymax"), stored.tolist(), strict=True))
    if fault == BoxFault.OUTSIDE:
        name = list(sides)[int(np.nanargmax(np.abs(corners - 0.5)))]
        return f"has {name} {sides[name]:.5g}, which is outside the image"
    if fault == BoxFault.INVERTED:
        axis = "x" if sides["xmin"] > sides["xmax"] else "y"
        low, high = sides[f"{axis}min"], sides[f"{axis}max"]
        return f"has {axis}min {low:.5g} above {axis}max {high:.5g}"
    axis = "x" if sides["xmin"] == sides["xmax"] else "y"
    return f"has {axis}min and {axis}max both at {sides[f'{axis}min']:.5g}, and so no area"
