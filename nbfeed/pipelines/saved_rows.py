"""Copies of the rows in a long list or a frame, to undo what a dataset does to them in place."""

from collections.abc import Iterable
from itertools import chain
from operator import is_
from types import SimpleNamespace
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.images import has_pixels
from nbfeed.columns.libraries import current_view, is_instance, is_pillow_image
from nbfeed.findings.user_code import is_user_class

_MAX_DEPTH = 3
_VALUES = str, bytes, int, float, type(None), np.generic


class SavedRows:
    """The dicts, lists, arrays and images in `rows`, up to about `max_bytes`. It takes `nbytes`."""

    def __init__(self, rows: Iterable[Any], max_bytes: int) -> None:
        self._rows = list(rows)
        containers, arrays = _contents(self._rows)
        sizes = np.cumsum([0, *(8 * len(c) + 64 for c in containers), *map(_nbytes, arrays)])
        kept = int(np.searchsorted(sizes, max_bytes, "right")) - 1
        self.nbytes = int(sizes[max(kept, 0)])
        self._containers = [(c, shallow_copy(c)) for c in containers[: max(kept, 0)]]
        self._arrays = [(a, a.tobytes()) for a in arrays[: max(kept - len(containers), 0)]]

    def checksum(self) -> int:
        """A number that changes with the rows' contents."""
        containers, arrays = _contents(self._rows)
        values = (v for c in containers for v in (c.values() if isinstance(c, dict) else c))
        plain = repr([*map(len, containers), *(v for v in values if isinstance(v, _VALUES))])
        return crc32(b"".join(array.tobytes() for array in arrays), crc32(ascii(plain).encode()))

    def restore(self) -> None:
        for container, saved in self._containers:
            refill(container, saved)
        for earlier_view, data in self._arrays:
            array: Any = current_view(earlier_view)
            if array.tobytes() == data:
                continue
            if is_pillow_image(array):
                array.frombytes(data)
            else:
                array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)


class SavedFrame:
    """A pandas DataFrame or Series, of which a copy is kept if it fits in `max_bytes`."""

    def __init__(self, frame: Any, max_bytes: int) -> None:
        self._frame, nbytes = frame, int(np.sum(frame.memory_usage()))
        self._saved: Any = frame.copy() if nbytes <= max_bytes else None
        self.nbytes = 0 if self._saved is None else nbytes

    def checksum(self, rows: list[int]) -> int:
        """A number that changes with the floats at `rows`. A counter of visits is not data."""
        part: Any = pd.DataFrame(self._frame.iloc[[r for r in rows if r < len(self._frame)]])
        return crc32(part.select_dtypes("floating").to_numpy(float, na_value=np.nan).tobytes())

    def object_columns(self) -> dict[Any, Array]:
        """The columns whose cells may be arrays or lists, which a copy of the frame shares."""
        columns = pd.DataFrame(self._frame).items()
        return {key: column.to_numpy() for key, column in columns if column.dtype == object}

    def restore(self) -> None:
        if self._saved is not None and not _are_equal(self._frame, self._saved):
            self._frame.__setstate__(self._saved.__getstate__())


def _are_equal(frame: Any, saved: Any) -> bool:
    try:
        return bool(frame.equals(saved))
    except (TypeError, ValueError, RuntimeError):  # cells, such as tensors, with no plain equality
        return False


def _nbytes(cell: Any) -> int:
    if is_pillow_image(cell):
        return int(cell.width * cell.height * len(cell.getbands()))
    return int(cell.nbytes)


def shallow_copy(container: Any) -> Any:
    return list(container) if isinstance(container, list) else dict(container)


def refill(container: Any, saved: Any) -> None:
    """Give a list, a set or a dict its saved entries again, if they have changed."""
    if isinstance(container, list):
        if len(container) != len(saved) or not all(map(is_, container, saved)):
            container[:] = saved
        return
    if isinstance(container, set):
        is_same = container == saved
    else:
        is_same = list(container) == list(saved) and all(
            map(is_, container.values(), saved.values())
        )
    if not is_same:
        container.clear()
        container.update(saved)


def writable_array(value: Any) -> Array | None:
    """The array, or a view of the tensor, if it is in memory and can be written to.

    A view that is kept for later must be read through `current_view`.
    """
    if isinstance(value, np.memmap) and value.mode == "c":  # whose writes stay in memory
        value = np.asarray(value)
    elif type(value) is not np.ndarray and is_instance(value, "torch", "Tensor"):
        try:
            value = value.numpy()
        except (TypeError, RuntimeError):  # a weight, a sparse tensor, or one on a GPU
            return None
    return value if type(value) is np.ndarray and value.flags.writeable else None


def _contents(rows: list[Any]) -> tuple[list[Any], list[Any]]:
    """The rows' lists and dicts, and their arrays and images. It goes by level, for speed."""
    containers: list[Any] = []
    arrays: list[Any] = []
    level = rows
    for _ in range(_MAX_DEPTH):
        below: list[Iterable[Any]] = []
        for kind in set(map(type, level)):
            if issubclass(kind, _VALUES):
                continue
            values: list[Any] = [value for value in level if type(value) is kind]
            if issubclass(kind, list | tuple):
                containers += values if issubclass(kind, list) else []
                below += (
                    v for v in values if v and (kind is not list or not isinstance(v[0], _VALUES))
                )
            elif is_pillow_image(values[0]):
                loaded = list(filter(has_pixels, values))
                containers += map(vars, loaded)  # where `thumbnail` puts new pixels
                arrays += loaded
            elif issubclass(kind, dict) or _is_record(kind, values[0]):
                containers += (
                    dicts := values if issubclass(kind, dict) else list(map(vars, values))
                )
                below += (fields.values() for fields in dicts)
            else:
                views = map(writable_array, values)
                arrays += (
                    array for array in views if array is not None and not array.dtype.hasobject
                )
        level = list(chain.from_iterable(below))
    return containers, arrays


def _is_record(kind: type, value: Any) -> bool:
    is_plain = kind is SimpleNamespace or is_user_class(kind)
    return is_plain and hasattr(value, "__dict__") and not callable(value)
