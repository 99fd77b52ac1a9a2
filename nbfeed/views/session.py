"""A session: the state that the tabs share, and the dispatch of requests to them."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from nbfeed.checks.classes import judged_by_shuffle
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Ignore, Report, accepted
from nbfeed.findings.wording import quote
from nbfeed.kinds.text import TextOptions
from nbfeed.runtime.jobs import CELL_IS_RUNNING, Job, error_text
from nbfeed.views.checker import Checker, order_report
from nbfeed.views.controls import Controls
from nbfeed.views.explorer.explorer import Explorer
from nbfeed.views.explorer.filters import NO_QUERY
from nbfeed.views.idle import CellThread
from nbfeed.views.model import BuildModel, Edits, ViewModel
from nbfeed.views.recipe import StoreAccess
from nbfeed.views.requests import requests_of, to_json

TabType = TypeVar("TabType")


class Session:
    """One widget, or one set of files in the viewer.

    `open_input` reads the user's input, and is called again on a refresh. A session answers only
    the requests of its `tab_types`. One that `is_shared` between users also refuses all edits.
    With `runs_pipeline`, `open_input` runs the user's code, so it must not overlap a cell.
    """

    model: ViewModel
    edits: Edits
    has_changed: bool
    _build: BuildModel

    def __init__(
        self,
        open_input: Callable[[], BuildModel],
        tab_types: Sequence[type],
        controls: Controls,
        checker: Checker,
        access: StoreAccess,
        ignore: Ignore = (),
        *,
        is_shared: bool = False,
        runs_pipeline: bool = False,
    ) -> None:
        self.open_input, self._tab_types, self.is_shared = open_input, tab_types, is_shared
        self._runs_pipeline = runs_pipeline
        self._requests = {
            name: (tab_type, request)
            for tab_type in tab_types
            for name, request in requests_of(tab_type).items()
        }
        self.controls, self.checker, self.access = controls, checker, access
        self.ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self.accepted = accepted(self.ignore, checker.rules.codes)
        self.lock, self.query = threading.Lock(), NO_QUERY
        self.cell_thread = CellThread()
        self._explorer: Explorer | None = None
        self._order: tuple[FeedSpec, Report] | None = None
        self._open(open_input())

    def answer(self, method: Any, params: Any, has_code_run: bool = False) -> dict[str, Any]:
        """The result of a request, or its error. `has_code_run` means a cell has just run."""
        try:
            if str(method) not in self._requests:
                raise ValueError(f"There is no request {quote(method)}.")
            tab_type, request = self._requests[method]
            arguments = request.parse(params)
            with self.lock:
                is_thorough = has_code_run or request.verifies_data
                self.has_changed = self.has_changed or self.model.has_changed(is_thorough)
                if self.has_changed and request.needs_data:
                    return {"error": "The data has changed. Refresh the view.", "has_changed": True}
                return {"result": to_json(request.method(self.tabs[tab_type], **arguments))}
        except Exception as error:  # the page is the only place where the user would see it
            return {"error": error_text(error)}

    def tab(self, tab_type: type[TabType]) -> TabType:
        tab: TabType = self.tabs[tab_type]
        return tab

    def edit(self, **changes: Any) -> None:
        """Replace fields of `edits`, and build the view model again."""
        if self.is_shared:
            raise ValueError("The viewer changes nothing. Open the file in a notebook for that.")
        self._require_idle_model()
        edits, earlier = replace(self.edits, **changes), self.model
        self.model, self.edits, self.revision = self._build(edits), edits, secrets.token_hex(4)
        earlier.checks.job.cancel()

    def refresh(self) -> None:
        """Read the input again. The edits were made for the old data, so they are dropped."""
        self._require_idle_model()
        if self._runs_pipeline and _is_beside_a_cell():
            raise ValueError("The running cell may be using the pipeline. Try again after it.")
        self.show(self.open_input())

    def show(self, build: BuildModel) -> None:
        """Show a new result of `open_input`, with no edits."""
        earlier = self.model
        self._open(build)
        earlier.checks.job.cancel()

    def close(self) -> None:
        """Cancel the checks and the searches."""
        self.model.checks.job.cancel()
        if self._explorer is not None:
            self._explorer.close()

    @property
    def version(self) -> object:
        """A value that changes with any request that other views of this session must hear of."""
        return self.revision, self.controls.fields, self.query, self.export_count

    @property
    def is_exporting(self) -> bool:
        return self.export_job is not None and not self.export_job.is_over

    @property
    def explorer(self) -> Explorer:
        """The cached searches and distributions of the rows that are shown now."""
        if self._explorer is None or self._explorer.rows is not self.model.rows:
            if self._explorer is not None:
                self._explorer.close()
            self._explorer = Explorer(self.model, self.report, self.checker.tokenizer)
        return self._explorer

    def spec(self) -> FeedSpec:
        """The feed, with the Batches tab's options."""
        return self.controls.apply(self.model.feed.spec())

    def single_pass(self) -> FeedSpec:
        """The feed as an export of each row once goes through it."""
        batched, original = self.spec().plan, self.model.feed.spec()
        # The user's Feed keeps its own buckets, replica and skip, as it does in `code`.
        plan = replace(original.plan.unshuffled(), batch_size=batched.batch_size, seed=batched.seed)
        return replace(original, plan=plan)

    def report(self) -> Report:
        """The findings so far, including those about the Batches tab's shuffle."""
        checks, options = self.model.checks, self.controls.options
        findings = (report := checks.result.report).findings
        if checks.is_of_feed and options is not None:
            findings = tuple(judged_by_shuffle(findings, options["shuffle"]))
        if options is not None and options["shuffle"] and checks.job.is_over:
            with suppress(ValueError):  # there is no feed, and the tabs say why
                spec = self.spec()
                if self._order is None or self._order[0] is not spec:
                    self._order = spec, order_report(spec)
                report = replace(report, left_out=report.left_out + self._order[1].left_out)
                findings += self._order[1].findings
        return replace(report, findings=tuple(self.accepted.sift(findings)))

    def text_options(self, starts: Sequence[int]) -> TextOptions:
        """How to show a row as text, with the findings so far."""
        return TextOptions(self.checker.tokenizer, self.report().findings, starts)

    def _open(self, build: BuildModel) -> None:
        self.model, self._build, self.edits = build(Edits()), build, Edits()
        self.revision, self.has_changed = secrets.token_hex(4), False
        self.export_job: Job[Any] | None = None
        self.export_count = 0
        self.tabs: dict[type, Any] = {tab_type: tab_type(self) for tab_type in self._tab_types}

    def _require_idle_model(self) -> None:
        if self.checker.model is not None and _is_beside_a_cell():
            raise ValueError("The running cell may be using the model. Try again after it.")


def _is_beside_a_cell() -> bool:
    return CELL_IS_RUNNING.is_set() and threading.current_thread() is not threading.main_thread()
