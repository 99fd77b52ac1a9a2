"""Value counts: how often each distinct value occurs, as in pandas' `value_counts`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, ColumnData
from nbfeed.columns.chunk import string_parts
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.from_arrow import ArrowData
from nbfeed.records.codec import current_loops

_BYTES_PER_VALUE = 64
_MIN_PENDING_VALUES = 1 << 16
_MAX_FACTORIZED_BYTES = 8 << 20


@dataclass(frozen=True, eq=False)
class Counts:
    """An Arrow array of distinct `values`, and the `counts` of their occurrences.

    `unlisted` is the total count of any values that were dropped to save space. None of those
    occurs more than `most_repeats` times.
    """

    values: Any
    counts: Array
    unlisted: int = 0
    most_repeats: int = 0

    @property
    def count(self) -> int:
        """The number of occurrences, including unlisted ones."""
        return int(self.counts.sum()) + self.unlisted

    def most_common(self, limit: int | None = None) -> Array:
        """Indices of the `limit` most common values, by falling count. Ties keep their order."""
        return np.argsort(-self.counts, kind="stable")[:limit]


def factorize(values: Any) -> tuple[Counts, Array]:
    """The counts of an Arrow array, and the index in those of each value that is not null.

    The distinct values are in order of first appearance.
    """
    values = values.drop_null() if values.null_count else values
    numbered = None
    if values.type in (pa.large_string(), pa.large_binary()):
        numbered = current_loops().factorize(*string_parts(values))
    elif pa.types.is_integer(values.type):
        numbered = current_loops().factorize_labels(np.asarray(values))
    if numbered is not None:
        codes, firsts, counts = numbered
        return Counts(values.take(firsts), counts), codes
    encoded = values.dictionary_encode()
    codes = encoded.indices.to_numpy()
    return Counts(encoded.dictionary, np.bincount(codes, minlength=len(encoded.dictionary))), codes


_factorizations = WeakKeyDictionary[ColumnData, tuple[Counts, Array]]()


def factorize_column(data: ColumnData) -> tuple[Counts, Array] | None:
    """`factorize` of a small column with one string in every row, or None for any other column.

    Several checks need the result, so it is kept for as long as the column is.
    """
    has_known_size = isinstance(data, ArrowData | ChunkData)
    is_plain = data.type.is_string and not (data.type.shape or data.type.has_missing)
    if not (has_known_size and is_plain and data.nbytes <= _MAX_FACTORIZED_BYTES):
        return None
    if data not in _factorizations:
        _factorizations[data] = factorize(data.chunk(slice(0, data.length)).values)
    return _factorizations[data]


def count_values(values: Any) -> Counts:
    """The counts that `factorize` gives, without the time and memory for an index per value."""
    pairs = values.drop_null().value_counts()
    return Counts(pairs.field("values"), pairs.field("counts").to_numpy())


def add_counts(parts: Sequence[Counts]) -> tuple[Counts, list[Array]]:
    """The sum of the listed counts of `parts`, and the indices in it of each part's values.

    The first part's values keep their indices, and new values follow them.
    """
    encoded = pa.concat_arrays([part.values for part in parts]).dictionary_encode()
    codes = encoded.indices.to_numpy().astype(np.intp)
    sums = np.bincount(codes, np.concatenate([part.counts for part in parts]))
    indices = np.split(codes, np.cumsum([len(part.counts) for part in parts[:-1]]))
    return Counts(encoded.dictionary, sums.astype(np.int64)), indices


def align_counts(first: Counts, second: Counts) -> tuple[Any, Array, Array]:
    """The values of `first`, then those only in `second`, and each side's counts of them all."""
    total, (indices, _) = add_counts([first, second])
    first_counts = np.zeros_like(total.counts)
    first_counts[indices] = first.counts
    return total.values, first_counts, total.counts - first_counts


class CountsAccumulator:
    """Counts values that arrive in parts.

    Past `max_values` distinct values, or 64 bytes for each of those, it keeps only the total.
    """

    def __init__(self, max_values: int | None) -> None:
        self._max_values, self._total, self._has_given_up = max_values, 0, False
        self._parts: list[Counts] = []
        self._pending_values = self._pending_bytes = 0

    def add(self, values: Any) -> None:
        """Count the `values` of an Arrow array, except nulls."""
        self._total += len(values) - values.null_count
        if len(values) and not self._has_given_up:
            self._append(count_values(values))

    def merge(self, later: "CountsAccumulator") -> None:
        """Add the counts of a `later` accumulator."""
        self._total += later._total
        if later._has_given_up:
            self.give_up()
        for part in later._parts:
            self._append(part)

    def give_up(self) -> None:
        """Drop the counts, and keep only the total from now on."""
        self._has_given_up, self._parts = True, []

    def result(self) -> Counts:
        """The counts so far. If it has given up, all values are unlisted."""
        self._compact()
        if self._parts:
            return self._parts[0]
        no_values = pa.array([], pa.large_binary())
        return Counts(no_values, np.zeros(0, np.int64), self._total, self._total)

    def _append(self, part: Counts) -> None:
        if self._has_given_up:
            return
        self._parts.append(part)
        self._pending_values += len(part.values)
        self._pending_bytes += part.values.nbytes
        # Compacting reads every value so far, so it waits until as many again are pending.
        compacted = self._parts[0].values
        max_values = max(len(compacted), _MIN_PENDING_VALUES)
        max_bytes = max(compacted.nbytes, _MIN_PENDING_VALUES * _BYTES_PER_VALUE)
        if self._pending_values > max_values or self._pending_bytes > max_bytes:
            self._compact()

    def _compact(self) -> None:
        self._pending_values = self._pending_bytes = 0
        if len(parts := self._parts) > 1:
            if len({part.values.type for part in parts}) > 1:  # integers and floats
                parts = [Counts(p.values.cast(pa.float64(), safe=False), p.counts) for p in parts]
            self._parts = [add_counts(parts)[0]]
        if self._parts and (limit := self._max_values) is not None:
            values = self._parts[0].values
            if len(values) > limit or values.nbytes > limit * _BYTES_PER_VALUE:
                self.give_up()
