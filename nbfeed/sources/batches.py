"""Any framework's batch as flat NumPy arrays. Frameworks are recognised, never imported."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import lru_cache
from operator import attrgetter
from sys import getsizeof
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.batch import loose_array, object_array
from nbfeed.schema.fields import PLACE_OF, Form, Role
from nbfeed.schema.keys import key_of, unused_key

Name = tuple[Role, str]
Arrays = dict[Name, Array]

BARE_KEYS = {Role.FEATURE: "features", Role.TARGET: "target", Role.WEIGHT: "weights"}


@dataclass
class FlatBatch:
    """A batch's arrays by role and key. A third part, such as sample weights, has Role.WEIGHT.

    `forms` says whether each part was a dict or one array. `others` has the values that are not
    arrays of rows, such as a number for the whole batch. `row_name` is that of an array that is
    known to have one entry for each row. Those in `transposed` came with their rows second.
    """

    arrays: Arrays = field(default_factory=dict)
    forms: dict[Role, Form] = field(default_factory=dict)
    others: dict[Name, Any] = field(default_factory=dict)
    row_name: Name | None = None
    transposed: tuple[Name, ...] = ()

    @property
    def rows(self) -> int:
        """The length of most features. A length that a target has too is preferred."""
        if len(lengths := set(map(len, self.arrays.values()))) <= 1:
            return max(lengths, default=0)
        if self.row_name in self.arrays:
            return len(self.arrays[self.row_name])
        features = Counter(len(a) for (role, _), a in self.arrays.items() if role is Role.FEATURE)
        targets = {len(a) for (role, _), a in self.arrays.items() if role is Role.TARGET}
        ranked = [length for length, _ in features.most_common()] or sorted(lengths)
        return next((length for length in ranked if length in targets), ranked[0])

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        return sum(array.nbytes + _object_bytes(array) for array in self.arrays.values())

    def all_arrays(self) -> Arrays:
        """Its arrays, and its other values as arrays too, to show them."""
        others = {name: as_array(value) for name, value in self.others.items()}
        return dict(sorted((self.arrays | others).items(), key=lambda item: PLACE_OF[item[0][0]]))


class Flattener:
    """Flattens the batches of one pipeline. A part that is one array is named by `bare_keys`.

    A list may hold one entry for each row, or several columns. `batch_size` helps to tell.
    Without `copies`, arrays share the batch's memory, and tensors on a GPU are not read.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        bare_keys: Mapping[Role, str] = BARE_KEYS,
        *,
        copies: bool = True,
    ) -> None:
        self._batch_size, self._bare_keys, self._copies = batch_size, bare_keys, copies
        self._row_lists: set[Name] = set()  # remembered, since a last batch may be short
        self._first: FlatBatch | None = None

    def __call__(self, batch: Any) -> FlatBatch:
        """The batch's arrays."""
        if self._batch_size and type(batch) is list and self._is_list_of_rows(batch):
            return stack_rows(batch)
        flat = self.of_parts(parts_of(batch), self._batch_size)
        if self._batch_size:
            first = self._first = self._first or _row_axes(flat.arrays, self._batch_size)
            flat.row_name, flat.transposed = first.row_name, first.transposed
            for name in flat.arrays.keys() & flat.transposed:
                flat.arrays[name] = flat.arrays[name].swapaxes(0, 1)
        return flat

    def of_parts(
        self, parts: Sequence[Any], rows: int | None, uncopied: Container[int] = ()
    ) -> FlatBatch:
        """Flatten features, target and third part. `uncopied` has the ids of arrays to keep."""
        batch = FlatBatch()
        rows = rows or next(filter(None, map(_length, parts)), None)
        for role, part in zip(BARE_KEYS, parts, strict=False):
            if part is None and role is not Role.FEATURE:
                continue
            if role is Role.FEATURE and type(part) is dict and _is_flat(part):  # the usual case
                arrays = [
                    a.copy() if self._copies and id(a) not in uncopied else a for a in part.values()
                ]
                batch.arrays.update(zip(_feature_names(*part), arrays, strict=True))
                batch.forms[role] = "dict"
                continue
            prefix = self._bare_keys[role] if role is Role.WEIGHT else ""
            batch.forms[role] = "dict"
            for path, value in self._walk(part, role, prefix, rows):
                if path == prefix:
                    path, batch.forms[role] = self._bare_keys[role], "array"
                if any((other, path) in batch.arrays for other in batch.forms):
                    path = unused_key(path, {key for _, key in batch.arrays})
                if (array := value if id(value) in uncopied else self._rows_in(value)) is None:
                    batch.others[role, path] = value
                else:
                    batch.arrays[role, path] = array
        return batch

    def _rows_in(self, value: Any) -> Array | None:
        if isinstance(value, np.ma.MaskedArray) and value.ndim:
            return object_array(value.tolist(), len(value))
        if not (is_tensor(value) or hasattr(value, "__array__")):
            return None
        try:
            array = as_array(value) if self._copies else _shared_array(value)
        except (TypeError, ValueError, RuntimeError):  # such as a sparse or a symbolic tensor
            return None
        return array if array.ndim else None

    def _is_list_of_rows(self, batch: list[Any]) -> bool:
        """Whether a collate function has returned the rows as they were."""
        are_alike = len(set(map(type, batch))) == 1 and _has_fields(batch[0])
        return are_alike and self._lists_rows(batch, (Role.FEATURE, "/"), self._batch_size)

    def _walk(
        self, value: Any, role: Role, path: str, rows: int | None
    ) -> Iterator[tuple[str, Any]]:
        if not _has_fields(value):
            yield path, value
        elif isinstance(value, Sequence) and self._lists_rows(value, (role, path), rows):
            if value and all(isinstance(row, Mapping) for row in value):
                for (_, key), array in stack_rows(value).arrays.items():
                    yield _child(path, key), array
            else:
                yield path, _stacked(list(map(_copied, value)))
        else:
            for label, part in _fields(value):
                yield from self._walk(part, role, _child(path, label), rows)

    def _lists_rows(self, value: Sequence[Any], name: Name, rows: int | None) -> bool:
        if name in self._row_lists:
            return True
        lengths = {_length(array) for entry in value for array in _arrays_in(entry)}
        if not lengths:  # plain values, or lists of those
            return not any(isinstance(entry, tuple) for entry in value) or len(value) == rows
        if len(value) != rows:
            return rows is None and len(lengths) > 1 and not isinstance(value, tuple)
        # With as many entries as rows, and as many rows in each, only the container can tell.
        is_torch = all(hasattr(entry, "detach") for entry in value)
        by_container = isinstance(value, tuple) == is_torch and not isinstance(value[0], Mapping)
        if lengths != {rows} or by_container:
            self._row_lists.add(name)
        return name in self._row_lists


def _row_axes(arrays: Arrays, rows: int) -> FlatBatch:
    """Where a full batch has its rows. `pad_sequence` puts them on the second axis by default."""
    labels = {len(array) for array in arrays.values() if array.ndim == 1}
    transposed = tuple(
        name
        for name, array in arrays.items()
        if array.shape[1:2] == (rows,) and len(array) not in (rows, *labels)
    )
    row_names = (name for name, a in arrays.items() if len(a) == rows or name in transposed)
    return FlatBatch(row_name=next(row_names, None), transposed=transposed)


def parts_of(batch: Any) -> Sequence[Any]:
    """A batch's features, and its target and third part if it has those.

    A torch DataLoader gives its tuples as lists.
    """
    if not isinstance(batch, list | tuple) or not 0 < len(batch) <= len(Role):
        return [batch]
    if isinstance(batch, tuple):
        is_data = all(isinstance(part, str | bytes | int | float) for part in batch)
    else:
        is_data = not any(hasattr(array, "detach") for array in _arrays_in(batch)) and not any(
            isinstance(part, Mapping) for part in batch
        )
    return [batch] if is_data else batch


def split_batch(batch: Any) -> tuple[Any, Any]:
    """A batch's features, and its target or None."""
    features, target, *_ = *parts_of(batch), None
    return features, target


def stack_rows(rows: Iterable[Any]) -> FlatBatch:
    """Single rows as a batch. A key that a row lacks is missing there.

    Each row is copied as it comes, since a generator may fill the same array again.
    """
    batch, cells, count = FlatBatch(), dict[Name, dict[int, Any]](), 0
    for count, row in enumerate(rows, 1):
        is_tuple = isinstance(row, tuple) or (isinstance(row, list) and any(map(_is_part, row)))
        parts = row if is_tuple and len(row) <= len(Role) else [tuple(row) if is_tuple else row]
        batch.forms.setdefault(Role.FEATURE, "dict")
        for role, part in zip(BARE_KEYS, parts, strict=False):
            prefix = BARE_KEYS[role] if role is Role.WEIGHT else ""
            for path, value in _cells(part, prefix):
                batch.forms[role] = "array" if path == prefix else "dict"
                cells.setdefault((role, path or BARE_KEYS[role]), {})[count] = _copied(value)
    for (role, key), values in cells.items():
        key = unused_key(key, {key for _, key in batch.arrays})
        batch.arrays[role, key] = _stacked([values.get(row) for row in range(1, count + 1)])
    return batch


def first_rows(value: Any, count: int) -> Any:
    """The same structure, with the same kinds of tensor, cut to `count` rows."""
    if isinstance(value, Mapping):
        return {key: first_rows(part, count) for key, part in value.items()}
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.iloc[:count]
    if isinstance(value, list | tuple) and (
        parts_of(value) is value or (isinstance(value, tuple) and list(_arrays_in(value)))
    ):
        parts = [first_rows(part, count) for part in value]
        return getattr(value, "_make", type(value))(parts)
    if hasattr(value, "dense_shape"):  # a TensorFlow SparseTensor, which has no slicing
        kept = value.indices[:, 0] < count
        shape = [min(count, int(value.dense_shape[0])), *value.dense_shape[1:].numpy()]
        return type(value)(value.indices[kept], value.values[kept], shape)
    return value[:count] if isinstance(value, list | tuple) or _length(value) else value


def is_tensor(value: Any) -> bool:
    """Whether it is a TensorFlow or a torch tensor."""
    return hasattr(value, "dense_shape") or hasattr(type(value), "numpy")


def as_array(value: Any) -> Array:
    """A NumPy copy of a tensor, an array or a list. Rows of varying length become objects."""
    if hasattr(value, "detach"):
        return np.array(from_torch(value))
    if hasattr(value, "dense_shape"):
        rows, values = value.indices.numpy()[:, 0], value.values.numpy()
        if len(value.dense_shape) == 1:
            return np.asarray(values)
        count = int(value.dense_shape[0])
        return object_array((values[rows == row] for row in range(count)), count)
    if hasattr(value, "row_splits"):  # a TensorFlow RaggedTensor
        return object_array(iter(value.numpy()), int(value.nrows()))
    try:
        return loose_array(value.numpy() if hasattr(value, "numpy") else value)
    except ValueError:  # lists of varying length
        return object_array(value, len(value))


def from_torch(tensor: Any) -> Any:
    """A torch tensor as an array, which may share its memory. NumPy has no bfloat16."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def _shared_array(value: Any) -> Array:
    if hasattr(value, "detach") and "bfloat" not in str(value.dtype):
        return np.asarray(value.detach().numpy())  # which raises for a tensor on a GPU
    return value if isinstance(value, np.ndarray) else as_array(value)


def _copied(value: Any) -> Any:
    if is_tensor(value) or hasattr(value, "__array_interface__"):
        return as_array(value)[()]
    return list(value) if type(value) is list else value


def _stacked(cells: Sequence[Any]) -> Array:
    """One array of these cells. It holds objects unless they are alike, so no value changes."""
    kinds = {
        (type(cell), getattr(cell, "dtype", None), getattr(cell, "shape", ())) for cell in cells
    }
    if len(kinds) == 1 and isinstance(cells[0], np.ndarray | np.number | np.bool_ | float | int):
        array = np.array(cells)
        if array.dtype.kind != "f" or not isinstance(cells[0], int):
            return array
    return object_array(cells, len(cells))


def _is_part(value: Any) -> bool:
    """Whether a list that holds this is a row's features and target, and not one cell."""
    return isinstance(value, Mapping) or is_tensor(value) or _length(value) is not None


def _cells(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The values in one row. A list is a single cell."""
    if isinstance(value, list) or not _has_fields(value):
        yield path, value
    else:
        for label, part in _fields(value):
            yield from _cells(part, _child(path, label))


def _has_fields(value: Any) -> bool:
    if isinstance(value, tuple):
        return not hasattr(value, "batch_sizes")  # torch's PackedSequence has no row axis
    return isinstance(value, list | Mapping | pd.DataFrame) or is_dataclass(type(value))


def _fields(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return enumerate(value)
    return value.items() if isinstance(value, Mapping | pd.DataFrame) else vars(value).items()


def _arrays_in(value: Any) -> Iterator[Any]:
    if _has_fields(value):
        for _, part in _fields(value):
            yield from _arrays_in(part)
    elif hasattr(value, "shape"):
        yield value


def _length(value: Any) -> int | None:
    shape: Any = getattr(value, "shape", ())
    return shape[0] if len(shape) else None


def _child(path: str, label: Any) -> str:
    return f"{path}/{key_of(label)}" if path else key_of(label)


def _is_flat(part: dict[Any, Any]) -> bool:
    is_plain = set(map(type, part.values())) == {np.ndarray} and set(map(type, part)) == {str}
    return is_plain and all(map(attrgetter("ndim"), part.values()))


@lru_cache(8)
def _feature_names(*keys: str) -> list[Name]:
    return [(Role.FEATURE, key) for key in keys]


def _object_bytes(array: Array) -> int:
    """About how many bytes the objects in an object array take."""
    if array.dtype.kind != "O" or not array.size:
        return 0
    cells = array.flat[:: max(array.size // 8, 1)]
    return sum(getattr(c, "nbytes", None) or getsizeof(c) for c in cells) * array.size // len(cells)
