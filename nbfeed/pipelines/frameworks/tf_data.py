"""A `tf.data.Dataset`."""

from collections.abc import Iterator
from typing import Any

from nbfeed.pipelines.pipeline import Pipeline

_ENDLESS = -1


def stages_of(dataset: Any, kind: str) -> Iterator[Any]:
    """The stages that have `kind` in their class names, from the last one back."""
    if kind in type(dataset).__name__:
        yield dataset
    for earlier in getattr(dataset, "_inputs", tuple)():
        yield from stages_of(earlier, kind)


class TfPipeline(Pipeline):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._cardinality = int(dataset.cardinality())
        self.is_endless = self._cardinality == _ENDLESS
        buffers = [int(stage._buffer_size) for stage in stages_of(dataset, "Shuffle")]
        self.shuffles = any(size != 1 for size in buffers)
        self.shuffle_buffer = max((size for size in buffers if size > 0), default=None)

    @classmethod
    def matches(cls, value: Any) -> bool:
        return hasattr(type(value), "as_numpy_iterator") and hasattr(type(value), "cardinality")

    @property
    def length(self) -> int | None:
        return self._cardinality if self._cardinality >= 0 else None

    @property
    def shards(self) -> list[tuple[int, int]]:
        return [(int(s._num_shards), int(s._index)) for s in stages_of(self.value, "Shard")]
