"""An input function, run for each host, with one host's batches on show."""

from typing import Any

import numpy as np

from nbfeed.audit.input_fn import audit, check_input_fn
from nbfeed.columns import collect
from nbfeed.columns.chunk import starts_of
from nbfeed.engine.batch_tables import finished_rows
from nbfeed.engine.feed import Feed, feed_of
from nbfeed.engine.hosts import Cluster
from nbfeed.engine.leaves import stacked
from nbfeed.engine.pipeline import Pipeline
from nbfeed.findings import Finding, raise_any
from nbfeed.findings.wording import counted
from nbfeed.views.batches import Batch, kept_batch
from nbfeed.views.example import ExampleView, table_view
from nbfeed.views.feed_map import FeedMap, stacked_map
from nbfeed.views.host_map import HostMap, host_map
from nbfeed.views.jobs import Job
from nbfeed.views.recipe import Named, stand_in_notes
from nbfeed.views.subject import Script, Subject, key_facts, options_of

DEFAULTS = dict(check_input_fn.__kwdefaults__ or {})

_NOT_FOR_THE_CLUSTER = ("model_fn", "steps")


class FunctionSubject(Subject):
    def __init__(self, function: Named, params: Named, options: dict[str, Any]) -> None:
        self._function, self._params = function, params
        self._cluster = {key: options.get(key, usual) for key, usual in DEFAULTS.items()}
        rest = {key: self._cluster.pop(key) for key in _NOT_FOR_THE_CLUSTER}
        # Here and not on a thread: the user's function may depend on this thread's state.
        self._audit = audit(
            function.value, Cluster.of(params.value, **self._cluster), keep=True, **rest
        )
        self.study = Job(lambda _: self._audit)
        self.study.wait()
        self.hosts = len(self._audit.runs)
        self.choose_host(0)

    def choose_host(self, host: int) -> None:
        self._run, self.host = self._audit.runs[host], host
        self.table = collect(*stacked(self._run.kept))
        self.revision += 1

    def findings(self) -> list[Finding]:
        return self._audit.findings

    def row_numbers(self, found: Finding) -> list[int]:
        return []  # they are source rows, and the table holds batches

    def facts(self) -> list[str]:
        run = self._run
        shown = f"{counted(self.rows, 'row')} from {counted(len(run.kept), 'batch', 'batches')}"
        return [counted(self.hosts, "host"), shown, *key_facts(self.table)]

    def source(self) -> Pipeline:
        if self._run.pipeline is None:
            raise_any(found for found in self.findings() if found.code == "input-fn-failed")
            raise ValueError(
                "Only a Feed can be exported, and this input function returns something else. "
                "Pass its data to nbfeed.write_tfrecord instead."
            )
        return self._run.pipeline

    def feed(self) -> Feed | None:
        return None if self._run.pipeline is None else feed_of(self._run.pipeline)

    def script(self) -> Script:
        named = [self._function, *([] if self._params.value is None else [self._params])]
        given = [one.name for one in named]
        given += [f"{k}={_literal(v)}" for k, v in self._cluster.items() if v != DEFAULTS[k]]
        call = f"nbfeed.call_input_fn({', '.join(given)}, host={self.host})"
        pipeline = self._run.pipeline  # whose seed may have been drawn, and must then be told
        options = options_of(pipeline.plan) if pipeline and pipeline.plan.shuffle else None
        return Script(stand_in_notes(named), call, options, is_feed=True)

    def batch(self, number: int, start: int, first_column: int) -> Batch:
        if self._run.pipeline is not None:
            return super().batch(number, start, first_column)
        return kept_batch(self._run, number, start, first_column)

    def feed_map(self) -> FeedMap:
        if self._run.pipeline is not None:
            return super().feed_map()
        return stacked_map(
            self.table, [size or 0 for size in self._run.sizes[: len(self._run.kept)]]
        )

    def host_map(self) -> HostMap | None:
        shares = self._audit.shares
        return host_map(shares) if shares is not None and self.hosts > 1 else None

    def example(self, row: int) -> ExampleView:
        if (pipeline := self._run.pipeline) is None:
            return table_view(self.table, row, row, self.raw)
        starts = starts_of([size or 0 for size in self._run.sizes])
        number = int(np.searchsorted(starts, row, "right")) - 1
        rows, at = pipeline.plan.rows(number), row - int(starts[number])
        if pipeline.steps:
            return table_view(finished_rows(pipeline, rows, number), at, row, self.raw)
        return table_view(pipeline.table, int(rows[at]), row, self.raw)


def _literal(value: Any) -> str:
    return repr(value.item() if hasattr(value, "item") else value)
