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
    return report_of(_run(x, y, [examine] * x.npartitions, lambda _: None))


def export_dask(settings: Settings, x: Any, y: Any, listener: Listener) -> ExportResult:
    if settings.shards not in (None, x.npartitions):
        raise ValueError(
            f"Each of the {x.npartitions:,} partitions becomes a shard, but "
            f"shards={settings.shards}. "
            f"Leave it out, or call .repartition(npartitions={settings.shards}) first."
        )
    names, written = data_names(settings.path.name, x.npartitions), 0

    def count(part: Part) -> None:
        nonlocal written
        written += part.rows
        listener(written, None)

    with staged(settings.path, settings.overwrite) as folder:
        steps = [
            partial(write_part, settings=settings, folder=folder, number=number, name=name)
            for number, name in enumerate(names)
        ]
        parts = _run(x, y, steps, count)
        account, findings = merge_parts(parts)
        raise_any([*findings, *account.tallies.findings()])
        listener(account.rows, account.rows)
        return finish(settings, folder, account, [part.entry for part in parts if part.entry])


def _apply(step: Step, x: Any, y: Any) -> Part:
    return step(collect(x, y))


def _tasks(x: Any, y: Any, steps: Sequence[Step]) -> list[Any]:
    if is_dask(y) and y.npartitions == x.npartitions:
        targets = y.to_delayed()
    elif not is_dask(y) and names_columns(y):
        targets = [y] * x.npartitions
    else:
        raise TypeError(
            "With a Dask DataFrame, y names its columns, or is Dask data with the same partitions. "
            "Assign the target to a column of x, and pass that column's name."
        )
    return [
        dask.delayed(_apply)(*each) for each in zip(steps, x.to_delayed(), targets, strict=True)
    ]


def _run(x: Any, y: Any, steps: Sequence[Step], on_done: Callable[[Part], None]) -> list[Part]:
    tasks = _tasks(x, y, steps)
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
