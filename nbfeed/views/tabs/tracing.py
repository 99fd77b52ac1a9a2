"""What the Steps and Epochs tabs share: running the pipeline with no side effects."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from html import escape
from typing import Any, Literal, TypeVar

from nbfeed.findings import DataError, Finding, raise_any
from nbfeed.findings.codes import Severity
from nbfeed.findings.errors import explain
from nbfeed.findings.user_code import user_traceback
from nbfeed.pipelines.feeds.tracing import FeedPipeline
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.tracing.history import History
from nbfeed.pipelines.watchdog import DEFAULT_TIMEOUT, TimedOut
from nbfeed.runtime.jobs import CELL_IS_RUNNING, PATIENCE_SECONDS
from nbfeed.views.cells import clipped, clipped_lines
from nbfeed.views.session import Session
from nbfeed.views.tabs.tab import Tab

Result = TypeVar("Result")
Waiting = Literal["cell", "pipeline"]

_KEPT_RUNS = 3
LEFT_CELL = '<td style="text-align:left">'  # for the saved HTML, which can have no style sheet


@dataclass(frozen=True)
class Remark:
    """A finding, beside the picture that shows it."""

    code: str
    severity: Severity
    message: str
    help: str

    @classmethod
    def of(cls, finding: Finding) -> "Remark":
        return cls(
            finding.code,
            finding.severity,
            clipped_lines(finding.message),
            clipped(finding.help, 1000),
        )

    def as_html(self) -> str:
        return f"<p><b>{self.severity}</b> <code>{self.code}</code> {escape(self.message)}</p>"


class TracingTab(Tab):
    """Base class for a tab that runs the pipeline again. The last few runs are kept."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._runs: dict[Hashable, tuple[Any, Future[Any]]] = {}

    def forget(self) -> None:
        """Drop the kept runs."""
        while self._runs:
            self._runs.popitem()[1][1].cancel()

    def traced(self, key: Hashable, work: Callable[[Pipeline], Result]) -> Result | Waiting:
        """The result of `work` on the pipeline, or else what that is waiting for."""
        session = self.session
        pipeline = session.model.pipeline
        value = session.spec() if pipeline is None else pipeline.value
        if key not in self._runs or self._runs[key][0] is not value:
            timeout = DEFAULT_TIMEOUT if pipeline is None else pipeline.watchdog.seconds
            self._runs[key] = (
                value,
                session.cell_thread.submit(
                    lambda: _guarded(
                        FeedPipeline(value) if pipeline is None else pipeline.renewed(),
                        work,
                        timeout,
                    )
                ),
            )
            for old in list(self._runs)[:-_KEPT_RUNS]:
                self._runs.pop(old)[1].cancel()
        future: Future[Result] = self._runs[key][1]
        return waiting_for(future) or future.result()


def waiting_for(future: "Future[Any]") -> Waiting | None:
    """Wait briefly for work on the cells' thread, and say what keeps it if it is not done."""
    if wait([future], PATIENCE_SECONDS).done:
        return None
    return "cell" if CELL_IS_RUNNING.is_set() else "pipeline"


def harmless_history(pipeline: Pipeline, *, calls_set_epoch: bool = True) -> History:
    """The pipeline's history, unless reading so many rows would change the user's data."""
    raise_any(pipeline.preflight())
    return pipeline.history(calls_set_epoch=calls_set_epoch)


def _guarded(pipeline: Pipeline, work: Callable[[Pipeline], Result], timeout: float) -> Result:
    try:
        with pipeline.guarded(timeout):
            return pipeline.watchdog.call(work, pipeline)
    except TimedOut as error:
        message = f"The pipeline did not give these batches within {timeout:g} s."
        if not isinstance(pipeline, FeedPipeline):  # `inspect` takes no timeout for a feed
            message += " If it is only slow, pass a larger timeout to inspect."
        raise ValueError(message + user_traceback(error)) from None
    except DataError:
        raise
    except BaseException as error:  # such as a call of sys.exit, which must not end the kernel
        raise ValueError(f"The pipeline raised {explain(error)}") from None
