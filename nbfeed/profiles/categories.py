"""The counts of categories."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array

MOST_LISTED = 1000
LONGEST_LISTED = 256

_BYTES_A_CATEGORY = 64
_LEAST_PENDING = 1 << 16


@dataclass(frozen=True, eq=False)
class Categories:
    """`values` is an Arrow array of distinct categories, with text as its bytes.

    `unlisted` counts the occurrences of all others, none of which has more than `most_repeats`.
    """

    values: Any
    counts: Array
    unlisted: int = 0
    most_repeats: int = 0

    @property
    def count(self) -> int:
        return int(self.counts.sum()) + self.unlisted

    @property
    def is_near_unique(self) -> bool:
        """Whether it is names, ids or free text. A profile lists none of those."""
        if self.unlisted:
            return not len(self.values)
        return bool(np.count_nonzero(self.counts) > self.count / 2)

    def shortened(self, is_private: bool = True) -> "Categories":
        """The commonest, in alphabetical order. Private ones that are near-unique are left out."""
        is_short = pc.binary_length(self.values).to_numpy() <= LONGEST_LISTED
        kept = np.flatnonzero(is_short & (not (is_private and self.is_near_unique)))
        kept = kept[pc.sort_indices(self.values.take(kept)).to_numpy()]
        kept = kept[np.sort(np.argsort(-self.counts[kept], kind="stable")[:MOST_LISTED])]
        rest = np.delete(self.counts, kept)
        return replace(
            self,
            values=self.values.take(kept),
            counts=self.counts[kept],
            unlisted=self.unlisted + int(rest.sum()),
            most_repeats=int(rest.max(initial=self.most_repeats)),
        )


def pooled(first: Categories, second: Categories) -> tuple[Any, Array, Array]:
    """The categories of both, those of the first leading, and each side's counts of them."""
    encoded = pa.concat_arrays([first.values, second.values]).dictionary_encode()
    codes, cut = encoded.indices.to_numpy(), len(first.values)
    ours, theirs = np.zeros((2, len(encoded.dictionary)), np.int64)
    np.add.at(ours, codes[:cut], first.counts)
    np.add.at(theirs, codes[cut:], second.counts)
    return encoded.dictionary, ours, theirs


def category_text(value: Any, dtype: str) -> Any:
    """A category as the column has it."""
    return value.decode(errors="replace") if isinstance(value, bytes) and dtype == "text" else value


class CategoryTally:
    """Past `most` distinct values, or 64 bytes for each of those, it counts only the total."""

    def __init__(self, most: int | None) -> None:
        self._most, self._total, self._has_given_up = most, 0, False
        self._parts: list[tuple[Any, Array]] = []
        self._pending = self._pending_bytes = 0

    def add(self, values: Any) -> None:
        self._total += len(values)
        if len(values) and not self._has_given_up:
            found = values.value_counts()
            self._keep(found.field("values"), found.field("counts").to_numpy())

    def merge(self, later: "CategoryTally") -> None:
        self._total += later._total
        if later._has_given_up:
            self.give_up()
        for part in later._parts:
            self._keep(*part)

    def give_up(self) -> None:
        self._has_given_up, self._parts = True, []

    def result(self) -> Categories:
        self._join()
        if self._parts:
            return Categories(*self._parts[0])
        none = pa.array([], pa.large_binary())
        return Categories(none, np.zeros(0, np.int64), self._total, self._total)

    def _keep(self, values: Any, counts: Array) -> None:
        if self._has_given_up:
            return
        self._parts.append((values, counts))
        self._pending += len(values)
        self._pending_bytes += values.nbytes
        held = self._parts[0][0]
        # Each join goes over all that is held, so it waits until as much again has come.
        if self._pending > max(len(held), _LEAST_PENDING) or self._pending_bytes > max(
            held.nbytes, _LEAST_PENDING * _BYTES_A_CATEGORY
        ):
            self._join()

    def _join(self) -> None:
        self._pending = self._pending_bytes = 0
        if len(self._parts) > 1:
            values, counts = zip(*self._parts, strict=True)
            if len({one.type for one in values}) > 1:  # whole numbers here and fractions there
                values = tuple(one.cast(pa.float64(), safe=False) for one in values)
            encoded = pa.concat_arrays(values).dictionary_encode()
            sums = np.bincount(encoded.indices.to_numpy(), np.concatenate(counts))
            self._parts = [(encoded.dictionary, sums.astype(np.int64))]
        if self._parts and self._most is not None:
            held = self._parts[0][0]
            if len(held) > self._most or held.nbytes > self._most * _BYTES_A_CATEGORY:
                self.give_up()
