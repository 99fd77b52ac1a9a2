"""Noticing that a map has put a batch's rows in another order.

Weights and a filter's mask pair with rows by position, so such a map would give them to other
rows. It is noticed by an array that comes out with the rows it went in with, rearranged.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.batch import object_array
from nbfeed.sources.leaves import as_array, is_tensor

Path = tuple[Any, ...]

_SAMPLED_ELEMENTS = 64
_TRIALS = 32
_ODD_WEIGHTS = pd.util.hash_array(np.arange(_SAMPLED_ELEMENTS)) | np.uint64(1)


class RowOrderWatch:
    """Compares one map's input with its output, batch by batch."""

    def __init__(self) -> None:
        self._changed: set[Path] = set()  # arrays whose values the map changes; they tell nothing

    def call(self, function: Callable[[Any], Any], value: Any, rows: int) -> tuple[Any, bool]:
        """Return `function(value)`, and whether it has reordered the rows."""
        before = {
            path: _row_hashes(array)
            for path, array in _arrays(value, rows)
            if path not in self._changed
        }
        result = function(value)
        if not before:
            return result, False
        moved = self._moved(before, _hashes_in(result, rows))
        if not moved:
            return result, False
        if _keeps_values(function, value, rows, moved):
            return result, True
        self._changed.update(moved)
        return result, False

    def _moved(self, before: dict[Path, Array], after: list[Array]) -> list[Path]:
        """The arrays that were rearranged, if no other array shows that the rows stayed."""
        unmoved = {hashes.tobytes() for hashes in after}
        others = [path for path, hashes in before.items() if hashes.tobytes() not in unmoved]
        if not others:
            return []
        by_content = {np.sort(hashes).tobytes(): hashes for hashes in after}
        matches = {path: by_content.get(np.sort(before[path]).tobytes()) for path in others}
        self._changed.update(path for path, match in matches.items() if match is None)
        moved = {path: match for path, match in matches.items() if match is not None}
        if not moved:
            return []
        # Shuffling one column, as for permutation importance, makes rows that did not go in.
        old = {path: hashes for path, hashes in before.items() if path not in self._changed}
        old_rows, new_rows = (zip(*side.values(), strict=True) for side in (old, old | moved))
        return list(moved) if sorted(old_rows) == sorted(new_rows) else []


def _keeps_values(function: Callable[[Any], Any], value: Any, rows: int, paths: list[Path]) -> bool:
    """Whether batches that repeat one row come out with these arrays unchanged.

    Swapping two classes, or label noise, can look like a new order by chance. Reordering leaves
    such a batch as it is, and they do not.
    """
    with suppress(Exception), np.errstate(all="ignore"):  # the map may not take such a batch
        for trial in range(_TRIALS):
            repeated = _take(value, np.full(rows, trial % rows), rows)
            before = [_row_hashes(a) for path, a in _arrays(repeated, rows) if path in paths]
            after = {hashes.tobytes() for hashes in _hashes_in(function(repeated), rows)}
            if any(hashes.tobytes() not in after for hashes in before):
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
    return [_row_hashes(array) for _, array in _arrays(value, rows)]


def _row_hashes(array: Array) -> Array:
    """A number for each row, from a sample of its elements. A cast leaves it as it is."""
    grid = array.reshape(len(array), -1)
    if grid.shape[1] > _SAMPLED_ELEMENTS:
        grid = grid[:, np.linspace(0, grid.shape[1] - 1, _SAMPLED_ELEMENTS, dtype=int)]
    if grid.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            words = grid.astype(np.float32).view(np.uint32).astype(np.uint64)
    else:
        cells = np.fromiter(map(_cell_hash, grid.flat), np.int64, grid.size)
        words = cells.view(np.uint64).reshape(grid.shape)
    return np.asarray(words @ _ODD_WEIGHTS[: grid.shape[1]])


def _cell_hash(cell: Any) -> int:
    if isinstance(cell, str | bytes | int | float | np.generic):
        return hash(cell if cell == cell else None)
    return id(cell)
