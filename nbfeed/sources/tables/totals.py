"""Whether a table's last row holds the totals of the rows above it."""

import re
from collections.abc import Iterable

import numpy as np

from nbfeed.columns import Array

_SUM_LABEL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_LOOSE_LABEL = re.compile(r"(?i)^$|\b(total[es]?|sum|summe|gesamt|all|overall)\b")
_MIN_TERMS, _MIN_TERMS_IF_LOOSE = 2, 5
_ROUNDING = 1e-3


def is_totals_row(cells: list[str], is_unusual: bool, numbers: Iterable[Array]) -> bool:
    """Whether the last row, with these `cells`, is labelled as a sum and also looks like one.

    It looks so if it `is_unusual` for its table, or if a column adds up to it. `numbers` are blocks
    of all rows' numeric columns, with NaN for gaps. They are read only if the label calls for it.
    """
    is_labelled = _SUM_LABEL.fullmatch(next(filter(None, cells), "")) is not None
    if is_labelled and is_unusual:
        return True
    if not (is_labelled or _LOOSE_LABEL.search(cells[0])):
        return False
    sums = counts = last = np.zeros(1)
    with np.errstate(all="ignore"):
        for block in filter(len, numbers):
            values = np.where(np.isfinite(block), block, 0)
            sums, counts, last = sums + values.sum(0), counts + (values != 0).sum(0), values[-1]
        adds_up = (last != 0) & np.isclose(sums - last, last, _ROUNDING, 0)
    # A few small numbers add up by chance, as 1, 2 and 3 do.
    return bool((adds_up & (counts > (_MIN_TERMS if is_labelled else _MIN_TERMS_IF_LOOSE))).any())
