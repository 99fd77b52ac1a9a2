"""A Dask DataFrame's partitions. Only this module imports Dask."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback

from nbfeed.columns import Table
from nbfeed.columns.libraries import is_dask
from nbfeed.sources.memory import collect, names_columns
from nbfeed.sources.source import PartitionedSource, Result

_NOT_HERE = (
    "Only check and write_tfrecord take a Dask DataFrame, as x. "
    "Here, pass rows that fit in memory, such as .head(10_000) or .compute()."
)


class DaskSource(PartitionedSource):
    def __init__(self, x: Any, y: Any) -> None:
        if not is_dask(x):
            raise TypeError(_NOT_HERE)
        # Dask's optimiser would join small partitions, and differently in x and in y.
        features = x.to_delayed(optimize_graph=False)
        targets = y.to_delayed(optimize_graph=False) if is_dask(y) else [y] * len(features)
        if len(targets) != len(features) or not (is_dask(y) or names_columns(y)):
            raise TypeError(
                "With a Dask DataFrame, y names its columns, or is Dask data with the same "
                "partitions. Assign the target to a column of x, and pass that column's name."
            )
        self._pairs, self.partitions = list(zip(features, targets, strict=True)), len(features)

    def scan(self) -> Iterator[Table]:
        raise TypeError(_NOT_HERE)

    def run(
        self, jobs: Sequence[Callable[[Table], Result]], on_done: Callable[[Result], None]
    ) -> list[Result]:
        paired = zip(jobs, self._pairs, strict=True)
        tasks = [dask.delayed(_apply)(job, *pair) for job, pair in paired]
        client: Any = getattr(get_scheduler(), "__self__", None)
        if not hasattr(client, "gather"):
            keys = {task.key for task in tasks}
            with Callback(posttask=lambda key, done, *_: on_done(done) if key in keys else None):
                return list(dask.compute(*tasks))

        from distributed import as_completed

        futures = client.compute(tasks)
        try:
            results = {}
            for future in as_completed(futures):
                results[future.key] = future.result()
                on_done(results[future.key])
            return [results[future.key] for future in futures]
        finally:
            client.cancel(futures)


def _apply(job: Callable[[Table], Result], x: Any, y: Any) -> Result:
    return job(collect(x, y))
