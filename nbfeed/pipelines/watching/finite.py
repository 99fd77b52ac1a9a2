"""Looking for NaN and infinite values in a running loop, within a share of its time."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, quote
from nbfeed.sources.batches import FlatBatch

_ALWAYS_READ_BYTES, _SAMPLED_ELEMENTS = 512 << 10, 1024
_SHARE_OF_THE_TIME, _MAX_KEYS = 0.015, 100


class FiniteValues:
    """Large arrays are read whole while that is cheap beside the loop, and else are sampled."""

    def __init__(self) -> None:
        self.sampled_batches = 0
        self._spent = 0.0
        self._faults: dict[str, tuple[str, int]] = {}  # the first place, and the batches

    def update(self, batch: FlatBatch, epoch: int, number: int, loop_seconds: float) -> None:
        is_affordable, is_sampled = self._spent <= _SHARE_OF_THE_TIME * loop_seconds, False
        for (_, key), array in batch.arrays.items():
            if array.dtype.kind != "f":
                continue
            started, is_large = perf_counter(), array.nbytes > _ALWAYS_READ_BYTES
            if is_large and not is_affordable:
                array, is_sampled = array.flat[:: array.size // _SAMPLED_ELEMENTS | 1], True
            if not _is_finite(array) and len(self._faults) < _MAX_KEYS:
                place, batches = self._faults.get(key, (f"batch {number} of epoch {epoch}", 0))
                self._faults[key] = place, batches + 1
            if is_large and is_affordable:
                self._spent += perf_counter() - started
        self.sampled_batches += is_sampled

    def findings(self) -> Iterator[Finding]:
        for key, (place, batches) in list(self._faults.items()):
            yield finding(
                "non-finite",
                f"{quote(key)} has NaN or infinite values in "
                f"{counted(batches, 'batch')}, first in {place}",
                "look for a division by zero, or the log of a number that is not positive, in the "
                "transforms; nbfeed.check(loader) names the rows",
                keys=[key],
                count=batches,
            )


def _is_finite(array: Array) -> bool:
    """An additive attention mask, which holds only 0 and minus infinity, counts as finite."""
    if np.isfinite(array).all():
        return True
    return bool(((array == 0) | (array == -np.inf)).all() and (array == 0).any())
