"""Whether a `tf.data.Dataset` or a `DataLoader` is meant to shuffle, and with what buffer."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from nbfeed.columns.libraries import is_instance
from nbfeed.sources.leaves import Leaf, row_count_of

_COMPARED_BATCHES = 4


def stages_of(dataset: Any, kind: str) -> Iterator[Any]:
    """The stages of a `tf.data` pipeline that have `kind` in their names, from the last back."""
    if hasattr(dataset, "cardinality"):
        if kind in type(dataset).__name__:
            yield dataset
        for earlier in getattr(dataset, "_inputs", tuple)():
            yield from stages_of(earlier, kind)


def largest_buffer(dataset: Any) -> int | None:
    return max(filter(None, _shuffle_buffers(dataset)), default=None)


def _shuffle_buffers(dataset: Any) -> Iterator[int | None]:
    """The buffer size of each shuffle, or None where the stage does not give it."""
    for stage in stages_of(dataset, "Shuffle"):
        size: Any = getattr(stage, "_buffer_size", None)
        yield max(int(size), 0) if hasattr(size, "numpy") else None


class ShuffleProbe:
    """It keeps hashes of one pass, to tell whether a second pass comes in another order."""

    def __init__(self, y: Any) -> None:
        self._named = {key for key in (y if isinstance(y, tuple) else [y]) if isinstance(key, str)}
        self._labels: list[int] = []
        self._first_rows: list[int] = []

    def add(self, batch: list[Leaf]) -> None:
        if len(self._labels) < _COMPARED_BATCHES:
            rows = row_count_of(batch) or 0
            arrays = [leaf.array for leaf in batch if leaf.array.shape[:1] == (rows,)]
            self._first_rows += [_hash(a[row : row + 1] for a in arrays) for row in range(rows)]
        self._labels.append(_hash(f.array for f in batch if f.is_target or f.key in self._named))

    def is_shuffled(self, pipeline: Any, again: Callable[[], Iterable[list[Leaf]]]) -> bool:
        """Changed features alone are no sign of a shuffle, as they may be augmented at random."""
        if any(size != 1 for size in _shuffle_buffers(pipeline)):
            return True
        samplers = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")
        if any(
            is_instance(getattr(pipeline, "sampler", None), "torch.utils.data", s) for s in samplers
        ):
            return True
        second = ShuffleProbe(tuple(self._named))
        try:
            for at, batch in enumerate(islice(again(), len(self._labels))):
                second.add(batch)
                if second._labels[at] != self._labels[at]:
                    return True
                if at + 1 == min(_COMPARED_BATCHES, len(self._labels)):
                    if second._first_rows == self._first_rows:
                        return False
                    moved = zip(self._first_rows, second._first_rows, strict=False)
                    if {new for old, new in moved if new != old} & set(self._first_rows):
                        return True
        except Exception:  # some pipelines can be read only once
            return False
        return False


def _hash(arrays: Iterable[Any]) -> int:
    return hash(tuple(repr(a.tolist()) if a.dtype.kind == "O" else a.tobytes() for a in arrays))
