"""The state of the user's objects, saved so that a check can put it back.

Drawing batches moves random generators, counts epochs, shuffles lists in place and opens files.
A snapshot follows the attributes of datasets, samplers and transforms to find all of that.
"""

import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.libraries import current_view, is_instance
from nbfeed.findings.user_code import is_user_class, is_user_file
from nbfeed.pipelines.saved_rows import (
    SavedFrame,
    SavedRows,
    refill,
    shallow_copy,
    writable_array,
)

_MAX_OBJECTS, _MAX_DEPTH, _MAX_ENTRIES = 20_000, 10, 64
_MAX_FIELDS = 8  # a longer list or dict may hold rows
_PLAIN = str, bytes, int, float, type(None), type, ModuleType

Children = Iterator[tuple[str, Any, bool]]


class Snapshot:
    """What can be reached from `roots`.

    Arrays, frames and lists of rows are saved whole, up to `max_bytes` in all. Beyond that only
    their `rows` are.

    `generators` has the random generators by their paths, such as `dataset.transform.rng`,
    `lengths` the length of each list and array, and `functions` each Python function.
    """

    def __init__(
        self, roots: Mapping[str, Any], rows: Sequence[int] = (), max_bytes: int = 0
    ) -> None:
        self.generators: dict[str, Any] = {}
        self.lengths: set[int] = set()
        self.functions: list[FunctionType] = []
        self._rows, self._room = list(rows), max_bytes
        self._lists: dict[str, SavedRows] = {}
        self._frames: dict[str, SavedFrame] = {}
        self._undo: list[Callable[[], object]] = []
        self._arrays: dict[str, tuple[Array, Any, Array]] = {}
        seen: set[tuple[int, bool]] = set()
        queue = deque((path, value, True, 0) for path, value in roots.items())
        while queue and len(seen) < _MAX_OBJECTS:
            path, value, is_owned, depth = queue.popleft()
            if isinstance(value, _PLAIN) or depth > _MAX_DEPTH or (id(value), is_owned) in seen:
                continue
            seen.add((id(value), is_owned))
            children = self._visit(path, value, is_owned=is_owned, is_root=not depth)
            queue += ((*child, depth + 1) for child in children)

    def data_hashes(self, min_length: int) -> dict[str, int]:
        """A checksum of what the saved rows hold now, for whatever looks like the data itself."""
        hashes = {path: rows.checksum() for path, rows in self._lists.items()}
        hashes |= {path: frame.checksum(self._rows) for path, frame in self._frames.items()}
        return hashes | {
            path: crc32(array[rows].tobytes())
            for path, array, rows, _ in self._current_arrays()
            if array.ndim > 1 or array.dtype.kind == "f"  # a counter of visits is not data
            if len(array) >= min_length
        }

    def restore(self) -> None:
        """Put back whatever has changed."""
        for undo in self._undo:
            undo()
        for _, array, rows, saved in self._current_arrays():
            if not _have_same_bytes(array[rows], saved):
                array[rows] = saved

    def _current_arrays(self) -> Iterator[tuple[str, Array, Any, Array]]:
        for path, (array, rows, saved) in self._arrays.items():
            yield path, np.atleast_1d(current_view(array)), rows, saved

    def _visit(self, path: str, value: Any, *, is_owned: bool, is_root: bool) -> Children:
        """Save one object. Of what only globals lead to, just generators and data are saved."""
        if is_generator(value):
            if not any(value is known for known in self.generators.values()):
                self.generators[path] = value
                self._undo.append(partial(_set_state, value, _state(value)))
        elif _has_state_variable(value):
            self._undo.append(partial(value.state.assign, value.state.numpy().copy()))
        elif (array := writable_array(value)) is not None:
            self._save_array(path, array)
        elif isinstance(value, pd.DataFrame | pd.Series):
            self._save_frame(path, value)
        elif isinstance(value, list | tuple | dict):
            self.lengths.add(len(value))
            if is_owned and not isinstance(value, tuple):
                self._undo.append(partial(refill, value, shallow_copy(value)))
            if len(value) > _MAX_FIELDS:
                self._save_rows(path, list(value.values()) if isinstance(value, dict) else value)
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            for key, entry in islice(entries, _MAX_ENTRIES):
                yield f"{path}[{key!r}]", entry, is_owned
        elif isinstance(value, set):  # which may list the rows of a cache that is restored
            self._undo.append(partial(refill, value, set(value)))
        elif isinstance(value, MethodType):
            yield path, value.__self__, is_owned
        elif isinstance(value, partial):
            yield from ((path, part, is_owned) for part in (value.func, value.args, value.keywords))
        elif isinstance(value, FunctionType):
            self.functions.append(value)
            yield from ((name, used, False) for name, used in _variables(value).items())
        elif _is_followed(value, is_root=is_root):
            if is_owned:
                self._undo.append(partial(refill, vars(value), vars(value).copy()))
            yield from ((f"{path}.{name}", part, is_owned) for name, part in vars(value).items())
            for kind in filter(is_user_class, type(value).__mro__):
                yield from ((f"{path}.{name}", part, False) for name, part in vars(kind).items())

    def _save_rows(self, path: str, entries: Sequence[Any] | Array) -> None:
        if self._rows:
            picked = (entries[row] for row in self._rows if row < len(entries))
            self._lists[path] = saved = SavedRows(picked, sys.maxsize)
        elif self._room > 0:
            saved = SavedRows(entries, self._room)
        else:
            return
        self._room -= saved.nbytes
        self._undo.append(saved.restore)

    def _save_array(self, path: str, view: Array) -> None:
        self.lengths.add(len(array := np.atleast_1d(view)))
        is_whole = array.nbytes <= self._room
        rows = slice(None) if is_whole else [row for row in self._rows if row < len(array)]
        self._arrays[path] = view, rows, (saved := array[rows].copy())
        self._room -= saved.nbytes
        if array.dtype == object and array.ndim == 1:
            self._save_rows(f"{path}[...]", array)

    def _save_frame(self, path: str, frame: Any) -> None:
        self.lengths.add(len(frame))
        saved = SavedFrame(frame, self._room)
        if self._rows:
            self._frames[path] = saved
        self._room -= saved.nbytes
        self._undo.append(saved.restore)
        for key, cells in saved.object_columns().items():
            self._save_rows(f"{path}[{key!r}]" if frame.ndim > 1 else f"{path}[...]", cells)


def is_generator(value: Any) -> bool:
    """Whether it is a random generator of Python, NumPy or torch that has a state."""
    if isinstance(value, random.Random):
        return not isinstance(value, random.SystemRandom)
    is_numpy = isinstance(value, np.random.Generator | np.random.RandomState)
    return is_numpy or is_instance(value, "torch", "Generator")


def _has_state_variable(value: Any) -> bool:
    is_keras = is_instance(value, "keras.random", "SeedGenerator")
    return is_keras or is_instance(value, "tensorflow.python.ops.stateful_random_ops", "Generator")


def global_generators() -> dict[str, Any]:
    """The generators behind the functions of `random`, `np.random` and torch, by those names."""
    generators = {"random": vars(random)["_inst"], "np.random": np.random.mtrand._rand}
    torch = sys.modules.get("torch")
    return generators if torch is None else generators | {"torch": torch.default_generator}


def state_hash(generator: Any) -> bytes:
    """A generator's state as bytes, to compare between processes."""
    state = _state(generator)
    return bytes(state.numpy()) if hasattr(state, "numpy") else pickle.dumps(state)


def reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that a function's code refers to."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _have_same_bytes(first: Array, second: Array) -> bool:
    step = max((8 << 20) * len(first) // max(first.nbytes, 1), 1)  # so that copies stay small
    parts = (slice(start, start + step) for start in range(0, len(first), step))
    return all(first[part].tobytes() == second[part].tobytes() for part in parts)


def _variables(function: FunctionType) -> dict[str, Any]:
    """What a function of the user's can reach by name."""
    if not is_user_file(function.__code__.co_filename):
        return {}
    scope = function.__globals__
    variables = {name: scope[name] for name in sorted(names_in(function.__code__) & scope.keys())}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            variables[name] = cell.cell_contents
    return variables


def _is_followed(value: Any, *, is_root: bool) -> bool:
    """Libraries' objects, such as connections, are left alone, but for datasets and transforms."""
    if not isinstance(getattr(value, "__dict__", None), dict):
        return False
    if type(value).__module__.startswith("nbfeed."):  # a feed's adapters keep their own count
        return False
    is_part = any(is_instance(value, "torch.utils.data", name) for name in ("Dataset", "Sampler"))
    is_plain = isinstance(value, SimpleNamespace) or is_user_class(type(value))
    return is_root or is_part or is_plain or callable(value)
