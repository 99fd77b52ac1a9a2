"""Batches that someone else's code makes: an input function on each host, or a pipeline."""

from typing import Any

from nbfeed.estimator.hosts import Cluster
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, Report, raise_any
from nbfeed.findings.report import unread
from nbfeed.findings.wording import counted
from nbfeed.pipelines.checking import CheckResult, check_drawn, random_state_kept_for
from nbfeed.pipelines.input_fns.check import audit, check_input_fn
from nbfeed.pipelines.input_fns.sampling import KEPT_BYTES
from nbfeed.runtime.jobs import Job
from nbfeed.sources.batches import BatchStream
from nbfeed.sources.leaves import Leaf, row_count_of, stacked
from nbfeed.sources.memory import collect
from nbfeed.views.checker import Checker
from nbfeed.views.recipe import Named, definitions
from nbfeed.views.subjects.subject import Script, Subject, key_facts

INPUT_FN_OPTIONS = dict(check_input_fn.__kwdefaults__ or {})

_NOT_FOR_THE_CLUSTER = ("model_fn", "steps")


class DrawnSubject(Subject):
    """`table` holds the batches that were `kept`, end to end. With `feed`, any batch can be had."""

    kept: list[list[Leaf]]
    is_all: bool
    feed: FeedSpec | None = None

    @property
    def sizes(self) -> list[int]:
        return [row_count_of(batch) or 0 for batch in self.kept]

    def facts(self) -> list[str]:
        batches = counted(len(self.kept), "batch", "batches")
        return [f"{counted(self.rows, 'row')} from {batches}", *key_facts(self.table)]

    def spec(self) -> FeedSpec:
        if self.feed is None:
            raise_any(found for found in self.report().findings if found.code == "input-fn-failed")
            raise ValueError(
                "Only a Feed can be exported, and these batches come from something else. "
                "Pass their data to nbfeed.write_tfrecord instead."
            )
        return self.feed


class PipelineSubject(DrawnSubject):
    """A `tf.data.Dataset` or a `DataLoader`. The batches that are shown are those checked."""

    def __init__(self, given: Named, y: Any, steps: int, checker: Checker) -> None:
        self._given, self.checker, self.kept, room = given, checker, [], KEPT_BYTES
        stream = BatchStream(given.value, y, steps).skipping_errors()
        # This runs on the caller's thread, since the user's code may depend on its state.
        try:
            for batch in stream.batches():
                self.kept.append(batch)
                if (room := room - sum(leaf.nbytes for leaf in batch)) < 0:
                    break
            with random_state_kept_for(checker.model):
                result = check_drawn(
                    given.value, y, stream, self.kept, checker.model, checker.loss, checker.rules
                )
        except DataError as error:
            result = CheckResult(unread(error.findings))
        self.table, self.is_all = stream.table_of(self.kept), stream.has_ended
        self.job, self.chain = Job(lambda _: result.report), result.chain
        self.job.wait()

    def report(self) -> Report:
        return self.job.result or Report()

    def script(self) -> Script:
        return Script(definitions([self._given]), self._given.name, is_feed=True)


class FunctionSubject(DrawnSubject):
    """One host's batches are on show."""

    def __init__(
        self, function: Named, params: Named, options: dict[str, Any], checker: Checker
    ) -> None:
        self._function, self._params, self.checker = function, params, checker
        self._cluster = {key: options.get(key, usual) for key, usual in INPUT_FN_OPTIONS.items()}
        rest = {key: self._cluster.pop(key) for key in _NOT_FOR_THE_CLUSTER}
        # This runs on the caller's thread, since the user's function may depend on its state.
        self.audit = audit(
            function.value,
            Cluster.of(params.value, **self._cluster),
            keep=True,
            rules=checker.rules,
            **rest,
        )
        self.job = Job(lambda _: self.audit)
        self.job.wait()
        self.choose_host(0)

    @property
    def part(self) -> str | None:
        hosts = len(self.audit.runs)
        return f"host {self.host} alone, one of {hosts:,} hosts" if hosts > 1 else None

    def choose_host(self, host: int) -> None:
        run, self.host = self.audit.runs[host], host
        self.kept, self.feed = run.kept, run.spec
        self.is_all = run.has_ended and len(run.kept) == len(run.sizes)
        self.table = collect(*stacked(run.kept))
        self.revision += 1

    def report(self) -> Report:
        return Report(tuple(self.audit.findings), self.audit.left_out)

    def has_rows(self, found: Finding) -> bool:
        return False  # they are source rows, and the table holds batches

    def facts(self) -> list[str]:
        return [counted(len(self.audit.runs), "host"), *super().facts()]

    def script(self) -> Script:
        named = [self._function, *([] if self._params.value is None else [self._params])]
        given = [one.name for one in named]
        given += [
            f"{k}={_literal(v)}" for k, v in self._cluster.items() if v != INPUT_FN_OPTIONS[k]
        ]
        call = f"nbfeed.call_input_fn({', '.join(given)}, host={self.host})"
        # A seed that was drawn at random must be written out.
        options = self.feed.plan.options if self.feed and self.feed.plan.shuffle else None
        return Script(definitions(named), call, True, options)


def drawn_only(subject: Subject) -> DrawnSubject | None:
    """The subject, if the batches that it has kept are all there is of it."""
    return subject if isinstance(subject, DrawnSubject) and subject.feed is None else None


def _literal(value: Any) -> str:
    return repr(value.item() if hasattr(value, "item") else value)
