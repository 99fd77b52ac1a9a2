"""Features that give the target away."""

from collections.abc import Iterator

import numpy as np

from nbfeed.checks.classes import FEW_CLASSES, is_beyond_chance
from nbfeed.checks.codes import cell_codes
from nbfeed.checks.repeats import growing_heads
from nbfeed.columns import Array, Column, Table
from nbfeed.columns.data import portions
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote


def check_leaks(table: Table, distinct_rows: int) -> Iterator[Finding]:
    for target in table.targets or ():
        if target.data.fault is not None or table.rows < 2:
            continue
        # Codes go by first appearance, so two columns that split the rows alike have equal codes.
        suspects = [f for f in table.features if f.data.fault is None and f.key != target.key]
        for head in growing_heads(table.rows):
            if not suspects:
                break
            wanted = cell_codes(target.data, head)
            if wanted.max() + 1 > table.rows / 2:  # too many values for classes
                suspects = [f for f in suspects if _equal(f, target, head)]
            suspects = [f for f in suspects if np.array_equal(cell_codes(f.data, head), wanted)]
        for feature in suspects:
            if (how := _leak(feature, target, np.bincount(wanted), distinct_rows)) is not None:
                yield finding(
                    "target-leak",
                    f"the feature {quote(feature.key)} {how} the target {quote(target.key)}",
                    "drop it from x, unless it is really known before the target is",
                    keys=[feature.key, target.key],
                    count=table.rows,
                )


def _leak(feature: Column, target: Column, sizes: Array, distinct_rows: int) -> str | None:
    if len(sizes) < 2:
        return None
    if _equal(feature, target, slice(0, target.data.length)):
        return "is a copy of"
    # Rows that were merely repeated make any unique column look like a relabelling.
    are_real_classes = len(sizes) <= sizes.sum() / 2 and (
        len(sizes) <= FEW_CLASSES or distinct_rows >= 2 * len(sizes)
    )
    return "is a relabelling of" if are_real_classes and is_beyond_chance(sizes.tolist()) else None


def _equal(feature: Column, target: Column, rows: slice) -> bool:
    ours, theirs = feature.type, target.type
    if (ours.width, ours.ragged, ours.is_time) != (theirs.width, theirs.ragged, theirs.is_time):
        return False
    if (ours.is_string or theirs.is_string or ours.is_time) and ours.dtype != theirs.dtype:
        return False
    for part in portions([feature.data, target.data], rows):
        first, second = (column.data.chunk(part).real_values() for column in (feature, target))
        if not (first.equals(second) if ours.is_string else np.array_equal(first, second, True)):
            return False
    return True
