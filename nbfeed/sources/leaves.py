"""Anyone's batch as flat NumPy arrays. Frameworks are known by their methods, never imported."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from sys import getsizeof
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.batch import loose_array, object_array
from nbfeed.schema.keys import key_of, unused_key


@dataclass(frozen=True)
class Leaf:
    """An extra one is from a batch's third part, which is shown but is no column of its table."""

    key: str
    array: Array
    is_target: bool
    is_extra: bool = False

    @property
    def nbytes(self) -> int:
        cells = self.array.flat if self.array.dtype == object else ()
        return self.array.nbytes + sum(getattr(c, "nbytes", None) or getsizeof(c) for c in cells)


def split_batch(batch: Any) -> tuple[Any, Any]:
    """A batch's features and target. A third part, the sample weights, is left out."""
    if not is_structure(batch) or isinstance(batch, Mapping | pd.DataFrame) or len(batch) > 3:
        return batch, None
    return batch[0], batch[1] if len(batch) > 1 else None


def is_structure(value: Any) -> bool:
    """Whether it holds columns. A torch DataLoader gives its tuples as lists of tensors."""
    if isinstance(value, Mapping | pd.DataFrame):
        return True
    if not isinstance(value, list | tuple) or not value:
        return False
    if isinstance(value, tuple):
        return not all(isinstance(part, str | bytes | int | float) for part in value)
    return any(isinstance(part, Mapping) or hasattr(part, "detach") for part in value)


def leaves(batch: Any) -> list[Leaf]:
    features, target = split_batch(batch)
    found: dict[str, Leaf] = {}
    for side, default, is_target in ((features, "features", False), (target, "target", True)):
        for path, value in _walk(side, "") if side is not None else ():
            key = unused_key(path or default, found)
            found[key] = Leaf(key, as_array(value), is_target)
    return list(found.values())


def all_leaves(batch: Any) -> list[Leaf]:
    """With those of a third part, which Keras takes as sample weights."""
    found = leaves(batch)
    if split_batch(batch)[0] is not batch and len(batch) == 3 and batch[2] is not None:
        for path, value in _walk(batch[2], "weights"):
            key = unused_key(path, [leaf.key for leaf in found])
            found.append(Leaf(key, as_array(value), False, is_extra=True))
    return found


def without_extras(batch: Sequence[Leaf]) -> list[Leaf]:
    return [leaf for leaf in batch if not leaf.is_extra]


def row_count_of(batch: Sequence[Leaf]) -> int | None:
    """The length of most of its arrays, or None if it holds only single values."""
    lengths = Counter(len(leaf.array) for leaf in batch if leaf.array.ndim)
    return lengths.most_common(1)[0][0] if lengths else None


def stacked(batches: Sequence[Sequence[Leaf]]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """`(x, y)` holding the rows of all the batches. A key that a batch lacks is missing there."""
    batches = [[leaf for leaf in without_extras(one) if leaf.array.ndim] for one in batches]
    by_key = [{leaf.key: leaf.array for leaf in batch} for batch in batches]
    roles = {leaf.key: leaf.is_target for batch in batches for leaf in batch}
    sides: tuple[dict[str, Any], dict[str, Any]] = ({}, {})
    for key, is_target in roles.items():
        parts = [
            arrays.get(key, np.full(max(map(len, arrays.values()), default=0), None))
            for arrays in by_key
        ]
        is_uniform = len({(part.shape[1:], part.dtype) for part in parts}) == 1
        cells = (cell for part in parts for cell in part)
        sides[is_target][key] = (
            np.concatenate(parts) if is_uniform else object_array(cells, sum(map(len, parts)))
        )
    return sides[0], sides[1] or None


def first_rows(value: Any, count: int) -> Any:
    """The same structure, with the same kinds of tensor, cut to `count` rows."""
    if isinstance(value, Mapping):
        return {key: first_rows(part, count) for key, part in value.items()}
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.iloc[:count]
    if is_structure(value):
        parts = [first_rows(part, count) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if hasattr(value, "dense_shape"):  # a TensorFlow SparseTensor, which has no slicing
        kept = value.indices[:, 0] < count
        shape = [min(count, int(value.dense_shape[0])), *value.dense_shape[1:].numpy()]
        return type(value)(value.indices[kept], value.values[kept], shape)
    has_rows = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return value[:count] if has_rows else value


def _walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not is_structure(value):
        yield path, value
        return
    parts: Any = value.items() if hasattr(value, "items") else enumerate(value)
    for label, part in parts:
        yield from _walk(part, f"{path}/{key_of(label)}" if path else key_of(label))


def is_tensor(value: Any) -> bool:
    """Whether it is TensorFlow's or torch's."""
    return hasattr(value, "dense_shape") or hasattr(type(value), "numpy")


def as_array(value: Any) -> Array:
    if hasattr(value, "dense_shape"):
        rows, values = value.indices.numpy()[:, 0], value.values.numpy()
        count = int(value.dense_shape[0])
        return object_array((values[rows == row] for row in range(count)), count)
    if hasattr(value, "row_splits"):  # a TensorFlow RaggedTensor
        return object_array(iter(value.numpy()), int(value.nrows()))
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value
    try:
        return loose_array(value.numpy() if hasattr(value, "numpy") else value)
    except ValueError:  # lists of varying length
        return object_array(value, len(value))
