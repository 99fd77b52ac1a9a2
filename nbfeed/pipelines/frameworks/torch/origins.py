"""Where a torch dataset's rows come from, through `Subset`s and wrappers."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.batch import object_array
from nbfeed.columns.data import spread_rows
from nbfeed.pipelines.frameworks.torch.loader import flat_indices, inner_datasets, is_a, sampler_of
from nbfeed.sources.batches import as_array, is_tensor
from nbfeed.stats.hashes import array_hashes

_SAMPLED_ROWS = 64
_FILE_NAME = re.compile(r".*\w\.[A-Za-z]\w{1,4}")


@dataclass(frozen=True)
class Origin:
    """The rows `positions` of a dataset are the rows `indices` of `base`."""

    base: Any
    positions: Array
    indices: Array


def origins_of(dataset: Any, indices: Array, positions: Array | None = None) -> Iterator[Origin]:
    """The origins of the dataset's rows at `indices`."""
    positions = indices if positions is None else positions
    if is_a(dataset, "Subset"):
        yield from origins_of(dataset.dataset, as_array(dataset.indices)[indices], positions)
    elif is_a(dataset, "ConcatDataset"):
        starts = np.array([0, *dataset.cumulative_sizes])
        for part, start, stop in zip(dataset.datasets, starts, starts[1:], strict=False):
            inside = (start <= indices) & (indices < stop)
            yield from origins_of(part, indices[inside] - start, positions[inside])
    elif _only_transforms(dataset):
        yield from origins_of(inner_datasets(dataset)[1], indices, positions)
    else:
        yield Origin(dataset, positions, indices)


def base_rows(dataset: Any, indices: Sequence[Any]) -> list[int]:
    """The rows of the innermost datasets that these indices or lists of indices read."""
    flat = flat_indices(indices)
    if not all(isinstance(index, int | np.integer) for index in flat):
        return []
    origins = origins_of(dataset, np.array(flat, np.int64))
    return [int(row) for origin in origins for row in origin.indices]


def sampled_rows(loader: Any) -> Array | None:
    """The indices that the loader can read, or None if its sampler does not show them."""
    sampler, rows = sampler_of(loader), len(loader.dataset)
    if is_a(sampler, "SubsetRandomSampler"):
        return np.unique(as_array(sampler.indices))
    if is_a(sampler, "WeightedRandomSampler"):
        return np.flatnonzero(as_array(sampler.weights)[:rows])
    if is_a(sampler, "SequentialSampler", "RandomSampler"):
        return np.arange(min(len(sampler.data_source), rows))
    if not hasattr(sampler, "__len__"):
        return None
    indices = np.unique(np.concatenate([np.zeros(0, int), *map(np.ravel, sampler)]))
    return indices if indices.dtype.kind in "iu" else None


def have_same_rows(first: Any, second: Any) -> bool:
    """Whether two datasets are one, or hold the same data under different transforms."""
    if first is second:
        return True
    if type(first) is not type(second) or len(first) != len(second):
        return False
    columns, others = _columns(first), _columns(second)
    if columns.keys() != others.keys() or _paths(first) != _paths(second):
        return False
    if not all(_are_equal(column, others[name]) for name, column in columns.items()):
        return False
    return any(map(_tells_rows_apart, columns.values()))  # equal labels alone do not


def row_keys(first: Any, second: Any, *, only_files: bool) -> Iterator[tuple[Array, Array]]:
    """For each attribute that tells rows apart in both datasets, a hash of each one's rows."""
    if _paths(first) != _paths(second):  # a file name may then stand for another file
        return
    ours, theirs = _plain_columns(first), _plain_columns(second)
    for name in ours.keys() & theirs.keys():
        if (not only_files or _is_file_name(ours[name][0])) and _tells_rows_apart(ours[name]):
            yield array_hashes(ours[name]), array_hashes(theirs[name])


def _is_file_name(cell: Any) -> bool:
    """Whether it is a name with a suffix, or a tuple that has one, as `ImageFolder` keeps."""
    if isinstance(cell, tuple):
        return any(map(_is_file_name, cell))
    return isinstance(cell, str | os.PathLike) and _FILE_NAME.fullmatch(str(cell)) is not None


def _plain_columns(dataset: Any) -> dict[Any, Array]:
    """Its arrays of rows, and its columns of text."""
    columns: dict[Any, Array] = {}
    for name, value in _columns(dataset).items():
        if isinstance(value, pd.DataFrame):
            columns |= {(name, key): column.to_numpy(object) for key, column in value.items()}
        elif isinstance(value, list | tuple | pd.Series):
            columns[name] = object_array(value, len(value))
        elif isinstance(value, np.ndarray) and not isinstance(value, np.memmap):
            columns[name] = value.astype(object) if value.dtype.kind == "U" else np.asarray(value)
        elif is_tensor(value):
            with suppress(TypeError, RuntimeError):  # NumPy has no view of such a tensor
                columns[name] = np.asarray(value)
    cell_types = str, os.PathLike, tuple, np.ndarray
    return {
        name: array
        for name, array in columns.items()
        if len(array) and isinstance(array[0], cell_types)
    }


def _only_transforms(dataset: Any) -> bool:
    """Whether it wraps a dataset of its own length, and has no list of rows of its own."""
    inner = inner_datasets(dataset)[1:2]
    if not inner or is_a(inner[0], "IterableDataset") or not hasattr(dataset, "__len__"):
        return False
    return len(inner[0]) == len(dataset) and not _columns(dataset)


def _columns(dataset: Any) -> dict[str, Any]:
    """The attributes that have one entry for each row."""
    values = dict(getattr(dataset, "__dict__", {}))
    values |= {f"tensors[{n}]": tensor for n, tensor in enumerate(values.get("tensors", ()))}
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, list | tuple | pd.DataFrame | pd.Series)
        or (
            getattr(value, "shape", ()) != () and not hasattr(value, "toarray")
        )  # SciPy's have no len
        if len(value) == len(dataset)
    }


def _paths(dataset: Any) -> set[str]:
    texts = (
        v for v in getattr(dataset, "__dict__", {}).values() if isinstance(v, str | os.PathLike)
    )
    return {os.path.abspath(text) for text in texts if os.path.exists(text)}


def _sample(column: Any) -> list[Any]:
    rows = spread_rows(len(column), _SAMPLED_ROWS).tolist()
    cells = column.to_numpy() if isinstance(column, pd.DataFrame | pd.Series) else column
    return [as_array(cells[row]) if is_tensor(cells[row]) else cells[row] for row in rows]


def _are_equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    try:
        np.testing.assert_equal(_sample(first), _sample(second))
    except (AssertionError, ValueError, RuntimeError):
        return False
    return True


def _tells_rows_apart(column: Any) -> bool:
    cells = _sample(column)
    first = cells[0] if cells else 0
    is_number = isinstance(first, Integral) or getattr(first, "shape", None) == ()
    if is_number and not isinstance(first, str):
        return False
    keys = {cell.tobytes() if isinstance(cell, np.ndarray) else repr(cell) for cell in cells}
    return 2 * len(keys) > len(cells)
