"""Boxes that are inverted, have no area, or reach outside their image."""

from collections.abc import Iterator

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import KeyedCheck
from nbfeed.columns import Rows, Table
from nbfeed.columns.data import slices, within
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import counted, separated
from nbfeed.kinds.images.boxes import BoxFault, boxes_of
from nbfeed.kinds.images.columns import ImageColumn, holds_images, is_pixels
from nbfeed.kinds.images.keys import CORNER_NAMES, CORNERS, ENCODED
from nbfeed.kinds.problems import BadRows, Case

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

_ROWS_PER_CHUNK = 1024
_ADVICE = {
    BoxFault.INVERTED: "swap corners that are in the wrong order",
    BoxFault.NO_AREA: "drop boxes with no area",
    BoxFault.OUTSIDE: "clip boxes to the image, or divide pixels by the image's true size",
}


class BadBoxes(KeyedCheck[tuple[tuple[str, ...], int], BadRows]):
    reads = "stored"
    accumulator = BadRows

    def update(self, table: Table) -> None:
        if not (any(key.endswith("xmin") for key in table.schema) and table.is_aligned):
            return
        # With no image, `xmin` may be a place on a map. The Object Detection API's keys count.
        keys = [c.key for c in table.columns if is_pixels(c) or holds_images(c)]
        if CORNERS[0] in table.schema:
            keys.append(ENCODED)
        owners: dict[tuple[str, ...], ImageColumn] = {}
        for images in (ImageColumn(table, key) for key in keys):
            owners.setdefault(images.companions.corners, images)
        for images in owners.values():
            for rows in slices(table.rows, _ROWS_PER_CHUNK):
                self._add(images, rows)

    def findings(self, context: Context) -> Iterator[Finding]:
        for corners in dict.fromkeys(corners for corners, _ in self._columns):
            faults = {
                f: self._columns[corners, f] for f in _ADVICE if (corners, f) in self._columns
            }
            bad = BadRows.union(*faults.values())
            yield bad.finding(
                BAD_BOX,
                corners,
                f"{counted(bad.count, 'row has', 'rows have')} a bad box: "
                + separated("; ", (BadRows.union(rows).listing(3) for rows in faults.values())),
                "correct the annotations: " + "; ".join(_ADVICE[fault] for fault in faults),
            )

    def _add(self, images: ImageColumn, rows: Rows) -> None:
        if (boxes := boxes_of(images, rows)) is None:
            return
        for fault in np.unique(boxes.faults[boxes.faults > 0]).tolist():
            indices = np.flatnonzero(boxes.faults == fault)
            box_rows, first = np.unique(boxes.rows[indices], return_index=True)
            bad_rows = within(rows, box_rows)
            problems = (_problem(fault, boxes.stored[i], boxes.corners[i]) for i in indices[first])
            in_source = images.table.positions_of(bad_rows).tolist()
            cases = map(Case, in_source, images.file_names(bad_rows), problems)
            self._columns[images.companions.corners, fault].add_cases(cases)


def _problem(fault: int, stored: np.ndarray, corners: np.ndarray) -> str:
    sides = dict(zip(CORNER_NAMES, stored.tolist(), strict=True))
    if fault == BoxFault.OUTSIDE:
        name = list(sides)[int(np.nanargmax(np.abs(corners - 0.5)))]
        return f"has {name} {sides[name]:.5g}, which is outside the image"
    if fault == BoxFault.INVERTED:
        axis = "x" if sides["xmin"] > sides["xmax"] else "y"
        low, high = sides[f"{axis}min"], sides[f"{axis}max"]
        return f"has {axis}min {low:.5g} above {axis}max {high:.5g}"
    axis = "x" if sides["xmin"] == sides["xmax"] else "y"
    return f"has {axis}min and {axis}max both at {sides[f'{axis}min']:.5g}, and so no area"
