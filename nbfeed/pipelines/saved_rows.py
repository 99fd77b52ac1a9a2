"""A copy of the rows in a long list, to undo what a dataset does to them in place."""

from collections.abc import Iterable
from itertools import chain
from operator import is_
from typing import Any
from zlib import crc32

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.libraries import current_view, is_instance
from nbfeed.findings.user_code import is_user_class

_MAX_DEPTH = 3
_VALUES = str, bytes, int, float, type(None), np.generic


class SavedRows:
    """The dicts, lists and arrays in `rows`, up to about `max_bytes`. It takes `nbytes`."""

    def __init__(self, rows: Iterable[Any], max_bytes: int) -> None:
        self._rows = list(rows)
        containers, arrays = _contents(self._rows)
        sizes = np.cumsum([0, *(8 * len(c) + 64 for c in containers), *(a.nbytes for a in arrays)])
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
            if (array := current_view(earlier_view)).tobytes() != data:
                array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)


def shallow_copy(container: Any) -> Any:
    return list(container) if isinstance(container, list) else dict(container)


def refill(container: Any, saved: Any) -> None:
    """Give a list or a dict its saved entries again, if they have changed."""
    if isinstance(container, list):
        if len(container) != len(saved) or not all(map(is_, container, saved)):
            container[:] = saved
    elif list(container) != list(saved) or not all(map(is_, container.values(), saved.values())):
        container.clear()
        container.update(saved)


def writable_array(value: Any) -> Array | None:
    """The array, or a view of the tensor, if it is in memory and can be written to.

    A view that is kept for later must be read through `current_view`.
    """
    if type(value) is not np.ndarray and is_instance(value, "torch", "Tensor"):
        try:
            value = value.numpy()
        except (TypeError, RuntimeError):  # a weight, a sparse tensor, or one on a GPU
            return None
    return value if type(value) is np.ndarray and value.flags.writeable else None


def _contents(rows: list[Any]) -> tuple[list[Any], list[Array]]:
    """The lists and dicts in the rows, and their arrays. It goes a level at a time, for speed."""
    containers: list[Any] = []
    arrays: list[Array] = []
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
    return hasattr(value, "__dict__") and is_user_class(kind) and not callable(value)
