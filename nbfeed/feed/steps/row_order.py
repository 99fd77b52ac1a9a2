"""Noticing that a map has put a batch's rows in another order.

Weights and a filter's mask pair with rows by position, so such a map would give them to other
rows. It is noticed by an array that comes out with the rows it went in with, rearranged.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.batch import object_array
from nbfeed.sources.batches import as_array, is_tensor

Path = tuple[Any, ...]

_SAMPLED_ELEMENTS = 64
_INPUT_COLUMNS = 4
_MIN_RESAMPLED_ROWS = 8
_TRIALS = 32
_ODD_WEIGHTS = pd.util.hash_array(np.arange(_SAMPLED_ELEMENTS)) | np.uint64(1)


class RowOrderWatch:
    """Compares one map's input with its output, batch by batch."""

    def __init__(self) -> None:
        self._changed: set[Path] = set()  # arrays whose values the map changes; they tell nothing

    def call(self, function: Callable[[Any], Any], value: Any, rows: int) -> tuple[Any, bool]:
        """Return `function(value)`, and whether it has reordered the rows."""
        watched = [pair for pair in _arrays(value, rows) if self._is_watched(*pair)]
        samples = [(path, _sample(array)) for path, array in watched]  # the map may write to them
        result = function(value)
        returned = {id(array) for _, array in _arrays(result, rows)}
        if all(
            id(array) in returned and _sample(array).tobytes() == sample.tobytes()
            for (_, array), (_, sample) in zip(watched, samples, strict=True)
        ):
            return result, False
        before = _hashes(samples, _INPUT_COLUMNS, self._changed)
        moved = self._moved(before, _hashes_in(result, rows))
        if not moved:
            return result, False
        if _keeps_values(function, value, rows, moved):
            return result, True
        self._changed.update(moved)
        return result, False

    def _is_watched(self, path: Path, array: Array) -> bool:
        if path not in self._changed:
            return True
        return any((*path, n) not in self._changed for n in _columns(array, _INPUT_COLUMNS))

    def _moved(self, before: dict[Path, Array], after: list[Array]) -> list[Path]:
        """The arrays that were rearranged, if no other array shows that the rows stayed."""
        unmoved = {hashes.tobytes() for hashes in after}
        others = [path for path, hashes in before.items() if hashes.tobytes() not in unmoved]
        if not others:
            return []
        by_content = {np.sort(hashes).tobytes(): hashes for hashes in after}
        matches = {path: by_content.get(np.sort(before[path]).tobytes()) for path in others}
        for path in (path for path in others if matches[path] is None):
            matches[path] = next((new for new in after if _is_resampled(before[path], new)), None)
        self._changed.update(path for path, match in matches.items() if match is None)
        moved = {path: match for path, match in matches.items() if match is not None}
        if not moved:
            return []
        # Shuffling one column, as for permutation importance, makes rows that did not go in.
        old = {path: hashes for path, hashes in before.items() if path not in self._changed}
        old_rows, new_rows = (zip(*side.values(), strict=True) for side in (old, old | moved))
        return list(moved) if set(new_rows) <= set(old_rows) else []


def _is_resampled(before: Array, after: Array) -> bool:
    """Whether distinct rows were drawn anew, with repeats. Clipping or filling moves fewer."""
    rows = len(before)
    if rows < _MIN_RESAMPLED_ROWS or 2 * np.count_nonzero(before != after) <= rows:
        return False
    is_varied = len(np.unique(before)) == rows and 3 * len(np.unique(after)) > rows
    return is_varied and bool(np.isin(after, before).all())


def _keeps_values(function: Callable[[Any], Any], value: Any, rows: int, paths: list[Path]) -> bool:
    """Whether batches that repeat one row come out with these arrays unchanged.

    Swapping two classes, or label noise, can look like a new order by chance. Reordering leaves
    such a batch as it is, and they do not.
    """
    with suppress(Exception), np.errstate(all="ignore"):  # the map may not take such a batch
        for trial in range(_TRIALS):
            repeated = _take(value, np.full(rows, trial % rows), rows)
            before = _hashes(_samples(repeated, rows), _INPUT_COLUMNS)
            after = {hashes.tobytes() for hashes in _hashes_in(function(repeated), rows)}
            if any(before[path].tobytes() not in after for path in paths):
                return False
        return True
    return False


def _arrays(value: Any, rows: int, path: Path = ()) -> Iterator[tuple[Path, Array]]:
    """Each array in a batch that has one entry for each row."""
    if isinstance(value, np.ndarray):
        if value.shape[:1] == (rows,) and value.size:
            yield path, value
    elif isinstance(value, Mapping | pd.DataFrame):
        for key, part in value.items():
            yield from _arrays(part, rows, (*path, key))
    elif isinstance(value, tuple) or (isinstance(value, list) and len(value) != rows):
        for place, part in enumerate(value):
            yield from _arrays(part, rows, (*path, place))
    elif isinstance(value, list | pd.Series) or is_tensor(value):
        yield from _arrays(as_array(value), rows, path)
        if isinstance(value, list):  # cells that happen to be equally long were stacked above
            yield from _arrays(object_array(value, rows), rows, (*path, "cells"))


def _take(value: Any, indices: Array, rows: int) -> Any:
    if isinstance(value, Mapping):
        return {key: _take(part, indices, rows) for key, part in value.items()}
    if isinstance(value, list) and len(value) == rows:
        return [value[index] for index in indices]
    if isinstance(value, list | tuple):
        return type(value)(_take(part, indices, rows) for part in value)
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.iloc[indices].set_axis(value.index)
    return value[indices] if tuple(getattr(value, "shape", ()))[:1] == (rows,) else value


def _hashes_in(value: Any, rows: int) -> list[Array]:
    return list(_hashes(_samples(value, rows), _SAMPLED_ELEMENTS).values())


def _samples(value: Any, rows: int) -> list[tuple[Path, Array]]:
    return [(path, _sample(array)) for path, array in _arrays(value, rows)]


def _sample(array: Array) -> Array:
    """A copy of the array, or of some elements of each row, in the same places for any array."""
    if array.size <= len(array) * _SAMPLED_ELEMENTS:
        return array.copy()
    grid = array.reshape(len(array), -1)
    spread = np.linspace(_INPUT_COLUMNS, grid.shape[1] - 1, _SAMPLED_ELEMENTS - _INPUT_COLUMNS)
    sample = grid[:, np.append(np.arange(_INPUT_COLUMNS), spread.astype(int))]
    return sample if array.ndim == 2 else sample[:, None]


def _columns(array: Array, limit: int) -> range:
    """The columns of a matrix that count by themselves too, since maps stack and pick them."""
    return range(min(array.shape[1], limit) if array.ndim == 2 and array.shape[1] > 1 else 0)


def _hashes(
    samples: list[tuple[Path, Array]], columns: int, skipped: Container[Path] = ()
) -> dict[Path, Array]:
    """A number for each row of each sample, and of a matrix's first `columns`."""
    hashes: dict[Path, Array] = {}
    for path, sample in samples:
        words = _words(sample.reshape(len(sample), -1))
        for n in _columns(sample, columns):
            if (*path, n) not in skipped:
                hashes[(*path, n)] = words[:, n] * _ODD_WEIGHTS[0]
        if path not in skipped:
            hashes[path] = words @ _ODD_WEIGHTS[: words.shape[1]]
    return hashes


def _words(grid: Array) -> Array:
    """A 64-bit number for each element. A cast leaves it as it is."""
    if grid.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return grid.astype(np.float32, order="C").view(np.uint32).astype(np.uint64)
    cells = np.fromiter(map(_cell_hash, grid.flat), np.int64, grid.size)
    return cells.view(np.uint64).reshape(grid.shape)


def _cell_hash(cell: Any) -> int:
    if isinstance(cell, str | bytes | int | float | np.generic):
        return hash(cell if cell == cell else None)
    return id(cell)
