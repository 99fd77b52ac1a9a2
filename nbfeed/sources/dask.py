"""A Dask DataFrame's partitions. Only this module and those named `dask_*` import Dask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from nbfeed.columns import Table
from nbfeed.columns.libraries import is_dask
from nbfeed.findings import DataError, Report, raise_any
from nbfeed.schema.keys import key_of
from nbfeed.sources.dask_columns import projected
from nbfeed.sources.dask_integers import (
    IntegerDtypes,
    integer_dtypes,
    restore_integers,
    with_exact_integers,
)
from nbfeed.sources.dask_tasks import run_calls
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
    "Only check, profile, compare and write_tfrecord take a Dask DataFrame, as x. "
    "Here, pass rows that fit in memory, such as .head(10_000) or .compute()."
)


class DaskSource(PartitionedSource):
    def __init__(self, x: Any, y: Any) -> None:
        if not is_dask(x):
            raise TypeError(_NOT_HERE)
        self._frames = {"features": x} | ({"target": y} if is_dask(y) else {})
        self._cast = {key: cast_in_memory(frame) for key, frame in self._frames.items()}
        self._integers = integer_dtypes(x), integer_dtypes(y) if is_dask(y) else {}
        computed = projected(with_exact_integers([*self._frames.values()]))
        self._computed = dict(zip(self._frames, computed, strict=True))
        try:
            features, *of_y = (f.to_delayed(optimize_graph=False) for f in self._computed.values())
        except UnicodeDecodeError:
            cast = (pair for side in self._cast.values() for pair in side.items())
            if found := [
                cast_finding(key_of(k), kind, True) for k, kind in cast if kind == "bytes"
            ]:
                raise DataError(dict.fromkeys(found)) from None
            raise
        targets = of_y[0] if of_y else [y] * len(features)
        if len(targets) != len(features) or not (is_dask(y) or names_columns(y)):
            raise TypeError(
                "With a Dask DataFrame, y names its columns, or is Dask data with the same "
                "partitions. Assign the target to a column of x, and pass that column's name."
            )
        self._pairs, self.partitions = list(zip(features, targets, strict=True)), len(features)

    def scan(self) -> Iterator[Table]:
        raise TypeError(_NOT_HERE)

    def deliver(
        self, jobs: Sequence[Callable[[Table], Result]], receive: Callable[[int, Result], None]
    ) -> None:
        apply = partial(_apply, self._integers)
        calls = [(apply, job, *pair) for job, pair in zip(jobs, self._pairs, strict=True)]
        probes = [(k, part) for k, f in self._computed.items() for part in parts_before_casts(f)]

        def on_result(number: int, result: Any) -> None:
            if number < self.partitions:
                receive(number, result)
            else:
                key, _ = probes[number - self.partitions]
                self._cast[key] = {**self._cast[key], **result}

        run_calls([*calls, *((not_text, part) for _, part in probes)], on_result)
        found = (cast_findings(frame, self._cast[key], key) for key, frame in self._frames.items())
        self.findings = tuple(dict.fromkeys(chain.from_iterable(found)))

    def run(
        self, jobs: Sequence[Callable[[Table], Result]], on_done: Callable[[Result], None]
    ) -> list[Result]:
        """Raises if Dask has turned cells to text, so that an export does not store that text."""
        results = super().run(jobs, on_done)
        raise_any(self.findings)
        return results

    def run_on(self, partition: int, job: Callable[[Table], Result]) -> Result:
        results: dict[int, Result] = {}
        call = partial(_apply, self._integers), job, *self._pairs[partition]
        run_calls([call], results.__setitem__)
        return results[0]

    def review(self, report: Report) -> Report:
        told = {("numbers-as-text", found.keys) for found in self.findings}  # of the same cause
        others = (found for found in report.findings if (found.code, found.keys) not in told)
        return replace(report, findings=(*self.findings, *others))


def _apply(
    integers: tuple[IntegerDtypes, IntegerDtypes], job: Callable[[Table], Result], x: Any, y: Any
) -> Result:
    return job(collect(*map(restore_integers, (x, y), integers)))
