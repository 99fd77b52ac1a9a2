"""`Feed`, the public face of a pipeline."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from nbfeed.checks import stops_batching
from nbfeed.columns import Array, collect
from nbfeed.engine.padding import Padding
from nbfeed.engine.pipeline import MapStep, Pipeline
from nbfeed.engine.plan import make_plan
from nbfeed.engine.tensors import require
from nbfeed.findings import raise_any, warn
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, names, quote

_SAME_ORDER = (
    "This shuffled feed has now been iterated twice, in the same order both times. "
    "For a new order in each epoch, iterate feed.epoch(n), or pass num_epochs."
)


class Feed:
    """Batches of `x`, or of `(x, y)`, in an order that can be reproduced.

    `x` may be another feed, whose rows, maps and padding then run under the options given here.

    >>> feed = Feed({"a": [1, 2, 3]}, [0, 1, 0], batch_size=2)
    >>> feed.batch(1)
    ({'a': array([3])}, array([0]))
    """

    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        batch_size: int = 128,
        num_epochs: int | None = 1,
        shuffle: bool = False,
        seed: int | None = None,
        drop_remainder: bool = False,
    ) -> None:
        given = pipeline_of(x, y)
        plan = make_plan(
            given.table.rows,
            batch_size=batch_size,
            num_epochs=num_epochs,
            shuffle=shuffle,
            seed=seed,
            drop_remainder=drop_remainder,
        )
        raise_any(stops_batching(given.table))
        plan = replace(plan, source=given.plan.source, first_epoch=given.plan.first_epoch)
        self._pipeline, self._passes = replace(given, plan=plan), 0

    @property
    def seed(self) -> int:
        """The seed that was given, or the one that was drawn."""
        return self._pipeline.plan.seed

    def __iter__(self) -> Iterator[Any]:
        plan = self._pipeline.plan
        last = plan.batches
        for number, (_, batch) in enumerate(self._pipeline.batches(), 1):
            if number == last:
                self._passes += 1
                if self._passes == 2 and plan.shuffle:
                    warn(_SAME_ORDER)
            yield batch

    def __len__(self) -> int:
        if (batches := self._pipeline.plan.batches) is None:
            raise TypeError(
                "An endless feed has no length. Use len(feed.epoch(0)) for one epoch's."
            )
        return batches

    def __bool__(self) -> bool:
        return self._pipeline.plan.batches != 0

    def __repr__(self) -> str:
        table, plan = self._pipeline.table, self._pipeline.plan
        batches = (
            "endless batches" if plan.batches is None else counted(len(self), "batch", "batches")
        )
        parts = [
            counted(len(plan.source), "row"),
            counted(len(table.features), "feature"),
            *([f"target {names(table.layout.targets)}"] if table.targets else []),
            f"{batches} of {plan.batch_size:,}",
            *([f"shuffled with seed {plan.seed}"] if plan.shuffle else []),
            *map(str, self._pipeline.steps),
        ]
        return f"<Feed: {', '.join(parts)}>"

    def rows(self, k: int) -> Array:
        """The source positions of batch `k`. A negative `k` counts from the end."""
        return self._pipeline.plan.rows(self._number(k))

    def batch(self, k: int) -> Any:
        """Batch `k`, as iteration yields it, with no replay of those before it."""
        rows = self.rows(k)
        return self._pipeline.finish(self._pipeline.source_batch(rows), self._number(k), rows)

    def epoch(self, n: int) -> "Feed":
        """The one-epoch feed of epoch `n`."""
        return self._with(plan=self._pipeline.plan.epoch(whole_number("n", n, 0)))

    def shard(self, count: int, index: int) -> "Feed":
        """Every `count`-th source row from row `index` on, split off before shuffling."""
        count, index = whole_number("count", count, 1), whole_number("index", index, 0)
        if index >= count:
            raise ValueError(f"index must be below count, but got shard({count}, {index}).")
        return self._with(plan=self._pipeline.plan.shard(count, index))

    def map(self, f: Callable[..., Any]) -> "Feed":
        """Replace each batch by `f(features)` or `f(features, target)`."""
        if not callable(f):
            raise TypeError(f"map takes a function, but got {quote(f)}.")
        return self._with(steps=(*self._pipeline.steps, MapStep(f)))

    def pad(self, values: Mapping[str, Any], length: int | None = None) -> "Feed":
        """Fill each named column up to `length`, or the batch's longest, and add `<key>_mask`."""
        steps = self._pipeline.steps
        is_mapped = any(isinstance(step, MapStep) for step in steps)
        padding = Padding.planned(values, length, self._pipeline.table, is_mapped)
        return self._with(steps=(*steps, padding))

    def to_keras(self) -> Any:
        """A `PyDataset` for `model.fit`, reshuffled each epoch, with float32 for float64."""
        require("keras", "keras tensorflow")
        from nbfeed.engine.keras_adapter import KerasFeed

        return KerasFeed(self.epoch, self._target_key)

    def to_torch(self) -> Any:
        """A dataset for `DataLoader(..., batch_size=None)`, on the same terms as `to_keras`."""
        require("torch", "torch")
        from nbfeed.engine.torch_adapter import TorchFeed

        return TorchFeed(self.epoch, self._target_key)

    @property
    def _target_key(self) -> str:
        table = self._pipeline.table
        return table.layout.targets[0] if table.bare_y else "target"

    def _number(self, k: int) -> int:
        k, batches = whole_number("k", k, None), self._pipeline.plan.batches
        if batches is None and k < 0:
            raise IndexError(f"There is no batch {k}: an endless feed has no end to count from.")
        if batches is not None and not -batches <= k < batches:
            raise IndexError(
                f"There is no batch {k}: the feed has {counted(batches, 'batch', 'batches')}, "
                "numbered from 0."
            )
        return k if batches is None else k % batches

    def _with(self, **changes: Any) -> "Feed":
        return feed_of(replace(self._pipeline, **changes))


def feed_of(pipeline: Pipeline) -> Feed:
    """A feed on a table that has been checked already."""
    feed = Feed.__new__(Feed)
    feed._pipeline, feed._passes = pipeline, 0
    return feed


def pipeline_of(x: Any, y: Any = None) -> Pipeline:
    """A feed's own pipeline, or else one pass over `x` and `y`, which may be broken."""
    if not isinstance(x, Feed):
        table = collect(x, y)
        return Pipeline(table, make_plan(table.rows))
    if y is not None:
        raise TypeError("A Feed already holds its targets. Pass y to Feed(x, y) instead.")
    return x._pipeline
