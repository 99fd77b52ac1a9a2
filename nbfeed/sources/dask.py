"""A Dask DataFrame's partitions. Only this module and `dask_text` import Dask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback

from nbfeed.columns import Table
from nbfeed.columns.libraries import is_dask
from nbfeed.findings import DataError, Report
from nbfeed.schema.keys import key_of
from nbfeed.sources.dask_text import (
    cast_finding,
    cast_findings,
    cast_in_memory,
    not_text,
    parts_before_casts,
)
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
        self._frames = {"features": x} | ({"target": y} if is_dask(y) else {})
        self._cast = {key: cast_in_memory(frame) for key, frame in self._frames.items()}
        try:
            # Dask's optimiser would join small partitions, and differently in x and in y.
            features = x.to_delayed(optimize_graph=False)
            targets = y.to_delayed(optimize_graph=False) if is_dask(y) else [y] * len(features)
        except UnicodeDecodeError:
            cast = (pair for side in self._cast.values() for pair in side.items())
            if found := [
                cast_finding(key_of(k), kind, True) for k, kind in cast if kind == "bytes"
            ]:
                raise DataError(dict.fromkeys(found)) from None
            raise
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
        probes = [
            (key, dask.delayed(not_text)(part))
            for key, frame in self._frames.items()
            for part in parts_before_casts(frame)
        ]
        results = _computed(tasks, [probe for _, probe in probes], on_done)
        for (key, _), cast in zip(probes, results[len(tasks) :], strict=True):
            self._cast[key] = {**self._cast[key], **cast}
        found = (cast_findings(frame, self._cast[key], key) for key, frame in self._frames.items())
        self.findings = tuple(dict.fromkeys(chain.from_iterable(found)))
        return results[: len(tasks)]

    def review(self, report: Report) -> Report:
        told = {("numbers-as-text", found.keys) for found in self.findings}  # of the same cause
        others = (found for found in report.findings if (found.code, found.keys) not in told)
        return replace(report, findings=(*self.findings, *others))


def _computed(tasks: list[Any], extras: list[Any], on_done: Callable[[Any], None]) -> list[Any]:
    """The results of both lists, in order. `on_done` hears only of the first."""
    client: Any = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "gather"):
        keys = {task.key for task in tasks}
        with Callback(posttask=lambda key, done, *_: on_done(done) if key in keys else None):
            return list(dask.compute(*tasks, *extras))

    from distributed import as_completed

    futures = client.compute(tasks + extras)
    keys = {future.key for future in futures[: len(tasks)]}
    try:
        results = {}
        for future in as_completed(futures):
            results[future.key] = future.result()
            if future.key in keys:
                on_done(results[future.key])
        return [results[future.key] for future in futures]
    finally:
        client.cancel(futures)


def _apply(job: Callable[[Table], Result], x: Any, y: Any) -> Result:
    return job(collect(x, y))
