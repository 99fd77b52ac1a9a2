"""A Dask DataFrame's partitions as parts. Only this module imports Dask."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback

from nbfeed.columns import Table, collect
from nbfeed.columns.streams import is_dask, names_columns
from nbfeed.export.options import Settings
from nbfeed.export.parts import Part, examine, merge_parts, report_of, write_part
from nbfeed.export.progress import Listener
from nbfeed.export.result import ExportResult
from nbfeed.export.staging import staged
from nbfeed.export.write import finish
from nbfeed.findings import Report, raise_any
from nbfeed.records.naming import data_names

Step = Callable[[Table], Part]


def check_dask(x: Any, y: Any) -> Report:
    pairs = _partitions(x, y)
    return report_of(_run(pairs, [examine] * len(pairs), lambda _: None))


def export_dask(settings: Settings, x: Any, y: Any, listener: Listener) -> ExportResult:
    pairs = _partitions(x, y)
    if settings.shards not in (None, len(pairs)):
        raise ValueError(
            f"Each of the {len(pairs):,} partitions becomes a shard, but "
            f"shards={settings.shards}. "
            f"Leave it out, or call .repartition(npartitions={settings.shards}) first."
        )
    names, written = data_names(settings.path.name, len(pairs)), 0

    def count(part: Part) -> None:
        nonlocal written
        written += part.rows
        listener(written, None)

    with staged(settings.path, settings.overwrite) as folder:
        steps = [
            partial(write_part, settings=settings, folder=folder, number=number, name=name)
            for number, name in enumerate(names)
        ]
        parts = _run(pairs, steps, count)
        totals, findings = merge_parts(parts)
        raise_any([*findings, *totals.tallies.findings()])
        listener(totals.rows, totals.rows)
        return finish(settings, folder, totals, [part.entry for part in parts if part.entry])


def _apply(step: Step, x: Any, y: Any) -> Part:
    return step(collect(x, y))


def _partitions(x: Any, y: Any) -> list[tuple[Any, Any]]:
    # Dask's optimiser would join small partitions, and differently in x and in y.
    features = x.to_delayed(optimize_graph=False)
    targets = y.to_delayed(optimize_graph=False) if is_dask(y) else [y] * len(features)
    if len(targets) != len(features) or not (is_dask(y) or names_columns(y)):
        raise TypeError(
            "With a Dask DataFrame, y names its columns, or is Dask data with the same partitions. "
            "Assign the target to a column of x, and pass that column's name."
        )
    return list(zip(features, targets, strict=True))


def _run(
    pairs: list[tuple[Any, Any]], steps: Sequence[Step], on_done: Callable[[Part], None]
) -> list[Part]:
    tasks = [dask.delayed(_apply)(step, *pair) for step, pair in zip(steps, pairs, strict=True)]
    client: Any = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "gather"):
        keys = {task.key for task in tasks}
        with Callback(posttask=lambda key, result, *_: on_done(result) if key in keys else None):
            return list(dask.compute(*tasks))

    from distributed import as_completed

    futures = client.compute(tasks)
    try:
        parts = {}
        for future in as_completed(futures):
            parts[future.key] = future.result()
            on_done(parts[future.key])
        return [parts[future.key] for future in futures]
    finally:
        client.cancel(futures)
