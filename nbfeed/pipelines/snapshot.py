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
from operator import is_
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from zlib import crc32

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.libraries import is_instance
from nbfeed.findings.user_code import is_user_class, is_user_file

_MAX_OBJECTS, _MAX_DEPTH, _MAX_ENTRIES = 20_000, 10, 64
_MAX_BYTES, _MAX_FIELDS = 64 << 20, 8
_PLAIN = str, bytes, int, float, type(None), type, ModuleType

Children = Iterator[tuple[str, Any, bool]]


class Snapshot:
    """What can be reached from `roots`.

    Of an array over `max_array_bytes` only `rows` are saved, and of a long list only those entries.

    `generators` has the random generators by their paths, such as `dataset.transform.rng`, and
    `lengths` the length of each list and array.
    """

    def __init__(
        self, roots: Mapping[str, Any], rows: Sequence[int] = (), max_array_bytes: int = 0
    ) -> None:
        self.generators: dict[str, Any] = {}
        self.lengths: set[int] = set()
        self._rows, self._room, self._max_array_bytes = list(rows), _MAX_BYTES, max_array_bytes
        self._row_paths: tuple[str, ...] = ()  # of the list entries that are rows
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
        """A checksum of what the saved rows hold now, for arrays that look like the data itself."""
        return {
            path: crc32(array[rows].tobytes())
            for path, (array, rows, _) in self._arrays.items()
            if array.ndim > 1 or array.dtype.kind == "f"  # a counter of visits is not data
            if len(array) >= min_length or path.startswith(self._row_paths)
        }

    def restore(self) -> None:
        """Put back whatever has changed."""
        for undo in self._undo:
            undo()
        for array, rows, saved in self._arrays.values():
            if array[rows].tobytes() != saved.tobytes():
                array[rows] = saved

    def _visit(self, path: str, value: Any, *, is_owned: bool, is_root: bool) -> Children:
        """Save one object. Of what only a function's globals lead to, just generators are saved."""
        if is_generator(value):
            if not any(value is known for known in self.generators.values()):
                self.generators[path] = value
                self._undo.append(partial(_set_state, value, _state(value)))
        elif (array := _writable_array(value)) is not None:
            self.lengths.add(len(array))
            if is_owned:
                self._save_array(path, array)
        elif isinstance(value, list | tuple | dict):
            self.lengths.add(len(value))
            if is_owned and not isinstance(value, tuple):
                saved = list(value) if isinstance(value, list) else dict(value)
                self._undo.append(partial(_refill, value, saved))
            yield from (
                (f"{path}[{key!r}]", entry, is_owned) for key, entry in self._entries(path, value)
            )
        elif isinstance(value, MethodType):
            yield path, value.__self__, is_owned
        elif isinstance(value, partial):
            yield from ((path, part, is_owned) for part in (value.func, value.args, value.keywords))
        elif isinstance(value, FunctionType):
            yield from ((name, used, False) for name, used in _variables(value).items())
        elif _is_followed(value, is_root=is_root):
            if is_owned:
                self._undo.append(partial(_refill, vars(value), vars(value).copy()))
            yield from ((f"{path}.{name}", part, is_owned) for name, part in vars(value).items())
            for kind in filter(is_user_class, type(value).__mro__):
                yield from ((f"{path}.{name}", part, False) for name, part in vars(kind).items())
        elif hasattr(value, "iloc"):
            self.lengths.add(len(value))

    def _entries(self, path: str, value: Any) -> Iterator[tuple[Any, Any]]:
        if isinstance(value, dict):
            return islice(value.items(), _MAX_ENTRIES)
        rows = [row for row in self._rows if row < len(value)]
        if len(value) > _MAX_FIELDS:
            self._row_paths += tuple(f"{path}[{row}]" for row in rows)
        places = sorted({*range(min(len(value), _MAX_ENTRIES)), *rows})
        return ((place, value[place]) for place in places)

    def _save_array(self, path: str, array: Array) -> None:
        limit = self._room if path.startswith(self._row_paths) else self._max_array_bytes
        is_whole = array.nbytes <= min(limit, self._room)
        rows = slice(None) if is_whole else [row for row in self._rows if row < len(array)]
        self._arrays[path] = array, rows, (saved := array[rows].copy())
        self._room -= saved.nbytes


def is_generator(value: Any) -> bool:
    """Whether it is a random generator of Python, NumPy or torch that has a state."""
    if isinstance(value, random.Random):
        return not isinstance(value, random.SystemRandom)
    is_numpy = isinstance(value, np.random.Generator | np.random.RandomState)
    return is_numpy or is_instance(value, "torch", "Generator")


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


def _refill(container: Any, saved: Any) -> None:
    if isinstance(container, list):
        if len(container) != len(saved) or not all(map(is_, container, saved)):
            container[:] = saved
    elif list(container) != list(saved) or not all(map(is_, container.values(), saved.values())):
        container.clear()
        container.update(saved)


def _writable_array(value: Any) -> Array | None:
    if is_instance(value, "torch", "Tensor"):
        try:
            value = value.numpy()
        except (TypeError, RuntimeError):  # a weight, a sparse tensor, or one on a GPU
            return None
    is_in_memory = type(value) is np.ndarray and value.flags.writeable
    return np.atleast_1d(value) if is_in_memory else None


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
