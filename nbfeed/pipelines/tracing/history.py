"""A history: the first batches that each worker gives in several epochs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Self

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.sources.batches import FlatBatch, Name

EPOCHS, MAX_LANES, BATCHES_PER_LANE, SAMPLED_ROWS = 3, 4, 4, 4
MAX_ROWS_PER_EPOCH = 2048

_MIN_IDENTIFIED_ROWS = 16  # fewer labels could all differ by chance
_SECONDS_PER_EPOCH, _BYTES_PER_EPOCH = 2.0, 48 << 20


@dataclass(frozen=True)
class Lane:
    """The first batches of one worker or rank in one epoch. `name` is empty if it is the only one.

    Attributes
    ----------
    rows, values
        For each batch, the number of each row, and a hash of its values if those are known.
    states
        For each generator that is drawn from, a hash of its state after each batch.
    """

    epoch: int
    name: str
    rows: list[Array]
    values: list[Array] | None = None
    states: dict[str, list[int]] = field(default_factory=dict)

    def draws_like(self, other: "Lane", path: str) -> bool:
        """Whether the generator at `path` goes through the same states in both lanes."""
        return start_alike(np.array(self.states[path]), np.array(other.states.get(path, [])))

    def is_stuck(self, path: str) -> bool:
        """Whether the generator at `path` has one state after every batch."""
        return len(self.states[path]) > 1 and len(set(self.states[path])) == 1


def start_alike(first: Array, second: Array) -> bool:
    """Whether the shorter array is the start of the other, and is not empty."""
    length = min(len(first), len(second))
    return length > 0 and np.array_equal(first[:length], second[:length])


@dataclass(frozen=True)
class Sample:
    """One row as a worker gave it in one epoch. `batch` has only that row."""

    row: int
    epoch: int
    lane: str
    batch: FlatBatch


@dataclass(frozen=True)
class History:
    """The lanes, epoch by epoch. `notes` say what the numbers mean, and what is left out."""

    lanes: list[Lane]
    samples: list[Sample]
    notes: list[str]
    has_set_epoch: bool = False
    is_by_values: bool = False  # whether a row that a transform has changed counts as another

    @property
    def repeating_generators(self) -> set[str]:
        """The paths of the generators whose draws repeat in batches, workers or epochs."""
        return {
            path
            for number, lane in enumerate(self.lanes)
            for path in lane.states
            if lane.is_stuck(path) or any(lane.draws_like(o, path) for o in self.lanes[:number])
        }


class Budget:
    """The limits on the rows, bytes and time that are spent on one epoch."""

    def __init__(self) -> None:
        self._rounds = self._rows = self._bytes = 0
        self._deadline: float | None = None

    def is_spent_after(self, *batches: FlatBatch) -> bool:
        """Count a batch of each lane. The time counts from the first, as starting may be slow."""
        self._deadline = self._deadline or monotonic() + _SECONDS_PER_EPOCH
        self._rounds += 1
        self._rows += sum(max(batch.rows, 1) for batch in batches)
        self._bytes += sum(batch.nbytes for batch in batches)
        has_enough = self._rows >= MAX_ROWS_PER_EPOCH and self._rounds >= BATCHES_PER_LANE
        return has_enough or self._bytes > _BYTES_PER_EPOCH or monotonic() > self._deadline


@dataclass(frozen=True)
class Stream:
    """The batches of a lane, and the numbers of their rows once those are known."""

    epoch: int
    name: str
    batches: list[FlatBatch]
    rows: list[Array]

    @classmethod
    def read(cls, epoch: int, name: str, batches: Iterable[tuple[Array, FlatBatch]]) -> Self:
        """The first of these row numbers and batches, within a `Budget`."""
        stream, budget = cls(epoch, name, [], []), Budget()
        for numbers, batch in batches:
            stream.rows.append(numbers)
            stream.batches.append(batch)
            if budget.is_spent_after(batch):
                break
        return stream

    def lane(self) -> Lane:
        values = [RowHashes([batch]).of() for batch in self.batches]
        keeps_rows = list(map(len, values)) == list(map(len, self.rows))
        return Lane(self.epoch, self.name, self.rows, values if keeps_rows else None)


def history_of(streams: Sequence[Stream], notes: list[str]) -> History:
    """The streams as lanes, with the rows that come most often as samples."""
    lanes = [stream.lane() for stream in streams]
    paired = [stream for stream, lane in zip(streams, lanes, strict=True) if lane.values]
    numbers = [pd.unique(np.concatenate(stream.rows)) for stream in paired]
    counts = pd.Series(np.concatenate(numbers) if numbers else []).value_counts(sort=False)
    commonest = counts[counts > 1].sort_values(ascending=False, kind="stable").index
    samples = [s for row in commonest[:SAMPLED_ROWS] for s in _samples(int(row), paired)]
    return History(lanes, samples, notes)


def _samples(row: int, streams: Sequence[Stream]) -> Iterator[Sample]:
    for stream in streams:
        for rows, batch in zip(stream.rows, stream.batches, strict=True):
            if len(places := np.flatnonzero(rows == row)):
                yield Sample(row, stream.epoch, stream.name, single_row(batch, int(places[0])))
                break


def single_row(batch: FlatBatch, place: int) -> FlatBatch:
    arrays = {name: array[place : place + 1].copy() for name, array in batch.arrays.items()}
    return FlatBatch({name: a for name, a in arrays.items() if len(a)}, batch.forms)


def unnumbered(batches: Iterable[FlatBatch]) -> Iterator[tuple[Array, FlatBatch]]:
    """The batches, as `Stream.read` takes them, for `history_by_content` to number."""
    return ((np.arange(batch.rows), batch) for batch in batches)


def history_by_content(streams: Sequence[Stream]) -> History:
    """The history of rows that have no index, and are recognised by their values."""
    hashes = [RowHashes(stream.batches) for stream in streams]
    keys = _identifying_keys([h.by_name for h in hashes])
    numbers = pd.factorize(np.concatenate([h.of(keys or None) for h in hashes]))[0]
    numbered = []
    for stream, lane_hashes in zip(streams, hashes, strict=True):
        lane_numbers, numbers = np.split(numbers, [len(lane_hashes.of())])
        ends = np.cumsum([batch.rows for batch in stream.batches], dtype=int)
        numbered.append(replace(stream, rows=np.split(lane_numbers, ends)[:-1]))
    note = (
        "Rows have no index here, so they are recognised by their values and numbered as they come."
    )
    if not keys:
        note += " A row that a random transform changes gets a new number each time."
    return replace(history_of(numbered, [note]), is_by_values=not keys)


def _identifying_keys(lanes: Sequence[dict[Name, Array]]) -> list[Name]:
    """The keys that tell rows apart and come again unchanged, as an id does."""
    keys = []
    for name, first in lanes[0].items():
        later = np.concatenate([first[:0], *(lane[name] for lane in lanes[1:] if name in lane)])
        if (
            len(np.unique(first)) == len(first) >= _MIN_IDENTIFIED_ROWS
            and np.isin(first, later).mean() > 0.1
        ):
            keys.append(name)
    return keys
