"""Pickling arrays that lie in a `numpy.memmap` as references to the file.

NumPy pickles their values, so each worker process would get a copy of the whole file. A reference
is used only where the file holds just what the array does, and it refuses a file that has changed.
"""

import copy
import mmap
import os
import zlib
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nbfeed.columns import Array, ColumnData, Table

_SAMPLES, _SAMPLE_BYTES, _COMPARED_BYTES = 64, 1024, 1 << 22
_ADVICE = (
    "A pickle refers to a memmap's file, and holds no copy. Make the feed and pickle it again."
)


class PicklesMemmaps:
    """A mixin that pickles the memory-mapped arrays among its attributes as references."""

    def __getstate__(self) -> dict[str, Any]:
        references = _References()
        return {name: references.within(value) for name, value in vars(self).items()}

    # The copy module would otherwise go through `__getstate__` too.
    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = memo[id(self)] = object.__new__(type(self))
        vars(copied).update(copy.deepcopy(vars(self), memo))
        return copied


@dataclass(frozen=True, eq=False)
class _Call:
    """An object that is unpickled as `function(*arguments)`."""

    function: Any
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class _References:
    """The references of one pickle. Views of a memmap share one, so its file opens once."""

    def __init__(self) -> None:
        self._files: dict[int, _Call | None] = {}

    def within(self, value: Any) -> Any:
        """What to pickle in place of `value`, which is left as it is."""
        if isinstance(value, Table):
            return replace(value, data=tuple(map(self.within, value.data)))
        if isinstance(value, ColumnData):
            copied = copy.copy(value)
            vars(copied).update(self.within(vars(copied)))
            return copied
        if type(value) in (dict, OrderedDict):
            return type(value)((key, self.within(part)) for key, part in value.items())
        if type(value) in (list, tuple) and _holds_arrays(value):
            return type(value)(map(self.within, value))
        if type(value) not in (np.ndarray, np.memmap):
            return value
        if value.dtype == object and _holds_arrays(value.flat):
            cells = np.fromiter(map(self.within, value.flat), object, value.size)
            return cells.reshape(value.shape)
        return self._view(value) or value

    def _view(self, array: Array) -> _Call | None:
        if not array.size or (whole := _memmap_behind(array)) is None:
            return None
        if id(whole) not in self._files:
            self._files[id(whole)] = self._file(whole)
        if (file := self._files[id(whole)]) is None:
            return None
        start = array.ctypes.data - whole.ctypes.data
        return _Call(np.ndarray, (array.shape, array.dtype, file, start, array.strides))

    def _file(self, whole: Any) -> _Call | None:
        """A reference to the file of a memmap, or None if no file is known to hold its values."""
        if whole.mode == "c" or whole.filename is None:
            return None
        place = os.path.realpath(whole.filename), whole.offset, whole.nbytes
        with suppress(OSError, ValueError):  # the file is gone, or a shorter one has its name
            if whole.mode != "r":
                whole.flush()  # so that the next write changes the file's time
            mapped = _open(*place)
            is_same = (os.stat(place[0]).st_ino, place[0]) == self._mapped(whole.ctypes.data)
            if is_same or _are_equal(mapped, np.ndarray(whole.nbytes, np.uint8, whole.ravel("K"))):
                return _Call(_reopen, (*place, _fingerprint(place[0], mapped)))
        return None

    def _mapped(self, address: int) -> tuple[int, str] | None:
        """The inode and path of the file at an address. A memmap's own name may be stale."""
        return next((file for span, file in self._mappings if address in span), None)

    @cached_property
    def _mappings(self) -> list[tuple[range, tuple[int, str]]]:
        """The address range, inode and path of each mapped file. It is empty except on Linux."""
        mappings = []
        with suppress(OSError), open("/proc/self/maps", "rb") as lines:
            for line in lines:
                span, _, _, _, inode, *path = line.rstrip(b"\n").split(None, 5)
                start, stop = (int(end, 16) for end in span.split(b"-"))
                mappings.append((range(start, stop), (int(inode), os.fsdecode(b"".join(path)))))
        return mappings


def _holds_arrays(cells: Any) -> bool:
    return not {np.ndarray, np.memmap}.isdisjoint(map(type, cells))


def _memmap_behind(array: Any) -> Any:
    """The memmap that opened the file. Its slices inherit an `offset` that is wrong for them."""
    while (base := getattr(array, "base", None)) is not None:
        if isinstance(base, mmap.mmap):
            return array if isinstance(array, np.memmap) else None
        array = base
    return None


def _are_equal(first: Array, second: Array) -> bool:
    parts = (slice(at, at + _COMPARED_BYTES) for at in range(0, len(first), _COMPARED_BYTES))
    return all(np.array_equal(first[part], second[part]) for part in parts)


def _open(path: str, offset: int, nbytes: int) -> Array:
    return np.memmap(path, np.uint8, "r", offset, (nbytes,))


def _fingerprint(path: str, mapped: Array) -> tuple[int, int, int]:
    """A file's size and time, and a checksum of some bytes, since the time is coarse."""
    status, checksum = os.stat(path), 0
    for at in range(0, len(mapped), max(len(mapped) // _SAMPLES, _SAMPLE_BYTES)):
        checksum = zlib.crc32(mapped[at : at + _SAMPLE_BYTES].tobytes(), checksum)
    return status.st_size, status.st_mtime_ns, checksum


def _reopen(path: str, offset: int, nbytes: int, fingerprint: tuple[int, int, int]) -> Array:
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path} is not there to reopen. {_ADVICE}")
    if os.path.getsize(path) == fingerprint[0]:
        mapped = _open(path, offset, nbytes)
        if _fingerprint(path, mapped) == fingerprint:
            return mapped
    raise OSError(f"{path} has changed since it was pickled. {_ADVICE}")
