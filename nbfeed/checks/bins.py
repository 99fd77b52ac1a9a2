"""Bins to count a column's measures in: its commonest classes, or even ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.distribution import Measure
from nbfeed.columns import Array


@dataclass(frozen=True)
class Bins:
    """Either the commonest `classes`, perhaps with a last bin for the rest, or ranges."""

    labels: list[str]
    classes: Any = None
    edges: Array | None = None

    def codes(self, measured: Measure) -> Array:
        """Each row's bin, or -1 where it has no value."""
        values = measured.values
        if self.edges is None:
            found = pc.index_in(values, self.classes).fill_null(len(self.classes)).to_numpy()
        else:
            found = np.searchsorted(self.edges[1:-1], values.fill_null(0).to_numpy(), "right")
        return np.where(values.is_valid().to_numpy(zero_copy_only=False), found, -1)

    def counts(self, measured: Measure) -> list[int]:
        codes = self.codes(measured)
        tally: list[int] = np.bincount(codes[codes >= 0], minlength=len(self.labels)).tolist()
        return tally


def bins_for(measures: Sequence[Measure], most: int) -> Bins:
    """At most `most` bins that suit all the measures, which are of one type."""
    first = measures[0]
    values = pa.concat_arrays([one.values for one in measures]).drop_null()
    if first.what == "label" or len(values[:2000].unique()) <= most:
        tally = values.value_counts()
        classes, counts = tally.field("values"), tally.field("counts").to_numpy()
        if len(classes) <= most:
            classes = classes.sort()
        elif first.what == "label":
            classes = classes.take(np.argsort(-counts, kind="stable")[: most - 1])
        if len(classes) <= most:
            shown = (
                classes.to_pylist()
                if first.type.is_string
                else classes.to_numpy(zero_copy_only=False)
            )
            rest = [f"{len(counts) - len(classes):,} others"] * (len(counts) > len(classes))
            return Bins([first.text(value) for value in shown] + rest, classes)
    low, high = pc.min_max(values).as_py().values()
    if isinstance(low, int):  # each bin as many whole numbers, and none rounded through a float
        step = -((low - high - 1) // most)
        starts = range(low, high + 1, step)
        labels = [f"{first.text(a)} to {first.text(min(a + step - 1, high))}" for a in starts]
        return Bins(labels, edges=np.array([*starts, high], values[:0].to_numpy().dtype))
    share = np.linspace(0, 1, most + 1)
    edges = low * (1 - share) + high * share
    shown_edges = [first.text(edge, exact=False) for edge in edges]
    return Bins([f"{start} to {stop}" for start, stop in pairwise(shown_edges)], edges=edges)
