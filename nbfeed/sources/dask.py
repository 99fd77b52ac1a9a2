"""A Dask DataFrame's partitions. Only this module and those named `dask_*` import Dask."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise

from nbfeed.columns import Table
from nbfeed.columns.libraries import is_dask
from nbfeed.findings import DataError, Report, raise_any
from nbfeed.findings.symptoms import without
from nbfeed.schema.keys import key_of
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

_UNSUPPORTED = (
    "Only check, profile, compare and write_tfrecord take a Dask DataFrame, as x. "
    "Here, pass rows that fit in memory, such as .head(10_000) or .compute()."
)


class DaskSource(PartitionedSource):
    """A Dask DataFrame as a source, with a table for each partition."""

    def __init__(self, x: Any, y: Any) -> None:
        if not is_dask(x):
            raise TypeError(_UNSUPPORTED)
        self._frames = {"features": x} | ({"target": y} if is_dask(y) else {})
        self._cast = {key: cast_in_memory(frame) for key, frame in self._frames.items()}
        self._integers = integer_dtypes(x), integer_dtypes(y) if is_dask(y) else {}
        computed = _projected(with_exact_integers([*self._frames.values()]))
        self._computed = dict(zip(self._frames, computed, strict=True))
        try:
            features, *target_parts = (
                f.to_delayed(optimize_graph=False) for f in self._computed.values()
            )
        except UnicodeDecodeError:
            cast = (pair for side in self._cast.values() for pair in side.items())
            if keys := dict.fromkeys(key_of(label) for label, kind in cast if kind == "bytes"):
                raise DataError(cast_finding(k, "bytes", has_failed=True) for k in keys) from None
            raise
        targets = target_parts[0] if target_parts else [y] * len(features)
        if len(targets) != len(features) or not (is_dask(y) or names_columns(y)):
            raise TypeError(
                "With a Dask DataFrame, y names its columns, or is Dask data with the same "
                "partitions. Assign the target to a column of x, and pass that column's name."
            )
        self._pairs, self.partitions = list(zip(features, targets, strict=True)), len(features)

    def scan(self) -> Iterator[Table]:
        raise TypeError(_UNSUPPORTED)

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
        findings = (
            cast_findings(frame, self._cast[key], key) for key, frame in self._frames.items()
        )
        self.findings = tuple(dict.fromkeys(chain.from_iterable(findings)))

    def run(
        self, jobs: Sequence[Callable[[Table], Result]], on_done: Callable[[Result], None]
    ) -> list[Result]:
        """All results. Raises if Dask has turned cells to text, which must not be stored."""
        results = super().run(jobs, on_done)
        raise_any(self.findings)
        return results

    def run_on(self, partition: int, job: Callable[[Table], Result]) -> Result:
        results: dict[int, Result] = {}
        call = partial(_apply, self._integers), job, *self._pairs[partition]
        run_calls([call], results.__setitem__)
        return results[0]

    def review(self, report: Report) -> Report:
        symptoms = {("numbers-as-text", key) for problem in self.findings for key in problem.keys}
        return replace(report, findings=(*self.findings, *without(report.findings, symptoms)))


def _apply(
    integers: tuple[IntegerDtypes, IntegerDtypes], job: Callable[[Table], Result], x: Any, y: Any
) -> Result:
    return job(collect(*map(restore_integers, (x, y), integers)))


def _projected(frames: list[Any]) -> list[Any]:
    """The same rows in the same partitions, read from no more columns than they need.

    Dask's whole optimiser would also join small partitions, and differently in x and in y. Its
    first stage, `simplify`, pushes the choice of columns down to the files and leaves partitions
    alone.
    """
    try:
        simplified = _simplified(frames)
        has_same_parts = [f.npartitions for f in simplified] == [f.npartitions for f in frames]
    except Exception:  # Dask's optimiser fails on some frames that it can compute
        return frames
    is_shared = len(frames) == 1 or _unrepeatable(simplified) <= _unrepeatable(frames)
    return simplified if has_same_parts and is_shared else frames


def _simplified(frames: list[Any]) -> list[Any]:
    """Simplify the frames as the inputs of one step, so that they go on sharing their work."""
    labels = dict.fromkeys(label for frame in frames for label in frame.expr.columns)
    first, *others = frames
    both = first.map_partitions(
        _never_run, *others, meta=pd.DataFrame(columns=list(labels)), align_dataframes=False
    )
    return list(map(new_collection, both.simplify().expr.args))


def _never_run(*parts: Any) -> None:
    raise AssertionError


def _unrepeatable(frames: list[Any]) -> Counter[type]:
    """Steps that may give other rows, or another order, when run once for x and again for y."""
    steps = {step._name: step for frame in frames for step in frame.expr.walk()}
    return Counter(
        type(step)
        for step in steps.values()
        if step.dependencies()
        and (not isinstance(step, Blockwise) or any(map(callable, step.operands)))
    )
