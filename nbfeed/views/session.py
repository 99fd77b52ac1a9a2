"""The UI's requests about one subject, each answered with a result or an error."""

import json
import threading
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import Any, Literal

import numpy as np

from nbfeed.engine.feed import Pipeline
from nbfeed.export.options import settle
from nbfeed.findings import Ignore, Report, accepted
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.report import verdict
from nbfeed.findings.wording import counted, quote
from nbfeed.views.batches import Batch
from nbfeed.views.code import code_of, export_inputs
from nbfeed.views.diagnosis import Findings, finding_view
from nbfeed.views.estimate import Estimate, estimate, stored_table
from nbfeed.views.example import ExampleView
from nbfeed.views.exporting import ExportForm, ExportStatus, export_job, status_of
from nbfeed.views.feed_map import FeedMap
from nbfeed.views.grid import PAGE_COLUMNS, PAGE_ROWS, Page, page_of
from nbfeed.views.host_map import HostMap
from nbfeed.views.jobs import Job, error_text
from nbfeed.views.subject import Subject
from nbfeed.views.summaries import Detail, Summary, detail_of, summary_of

# A session answers only the requests of its own tabs, so the file viewer cannot write.
_REQUESTS = {
    "Data": ("state", "snapshot", "page", "summaries", "detail", "choose_target", "choose_host"),
    "Checks": ("findings", "mend", "undo"),
    "Batches": ("set_options", "batch", "feed_map", "host_map", "code"),
    "Example": ("example",),
    "Export": ("estimate", "set_raw", "export", "export_status", "cancel_export"),
    "Parse code": ("parse_code",),
}
WIDGET_TABS = ("Data", "Checks", "Batches", "Example", "Export")
VIEWER_TABS = ("Data", "Checks", "Example", "Parse code")

_FINDINGS_A_PAGE = 20
_LARGEST_SNAPSHOT_PART = 60_000
_PATIENCE_SECONDS = 0.1


@dataclass(frozen=True)
class State:
    """`revision` changes whenever what the tabs show does. Options are text, as they are typed."""

    revision: str
    tabs: tuple[str, ...]
    facts: list[str]
    noun: str
    rows: int
    level: Literal["error", "warning", "ok", "pending"]
    verdict: str
    problems: int
    working: str | None
    share: float | None
    options: dict[str, str | bool] | None
    mends: list[str]
    can_choose_target: bool
    hosts: int
    host: int


@dataclass(frozen=True)
class Snapshot:
    """The first paint, which needs no reply from the kernel."""

    state: State
    page: Page
    summaries: list[Summary]
    findings: Findings


class Session:
    def __init__(self, subject: Subject, tabs: tuple[str, ...], ignore: Ignore = ()) -> None:
        self.subject, self._tabs = subject, tabs
        self._ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self._accepted = accepted(self._ignore)
        self._form: ExportForm | None = None
        self._exported_from: list[str] = []
        self._export: Job[ExportStatus] | None = None
        self._lock = threading.Lock()

    def answer(self, method: Any, params: Any) -> dict[str, Any]:
        try:
            if not any(method in _REQUESTS[tab] for tab in self._tabs):
                raise ValueError(f"There is no request {quote(method)}.")
            with self._lock:
                return {"result": plain(getattr(self, method)(**params))}
        except Exception as error:  # the page is the only place where the user would see it
            return {"error": error_text(error)}

    def report(self) -> Report:
        """The findings so far."""
        return Report(tuple(self._accepted.sift(self.subject.findings())))

    def state(self, patience: float | None = _PATIENCE_SECONDS) -> State:
        """With no `patience`, the long work is not started."""
        subject, study = self.subject, self.subject.study
        is_over = study.is_over if patience is None else study.settles_within(min(patience, 1))
        findings = self.report().findings
        problems = [found for found in findings if found.severity != "info"]
        level: Any = problems[0].severity if problems else "ok" if is_over else "pending"
        told = (
            verdict(findings)
            if is_over
            else f"{verdict(problems)} so far"
            if problems
            else "Checking"
        )
        if study.error is not None:
            level, told = "error", f"The checks stopped: {error_text(study.error)}"
        return State(
            f"{subject.revision}{'' if is_over else '+'}",
            self._tabs,
            subject.facts(),
            subject.noun,
            subject.rows,
            level,
            told,
            len(problems),
            None if is_over else study.progress[0],
            None if is_over else study.progress[1],
            subject.options and {name: _typed(value) for name, value in subject.options.items()},
            [mend.label for mend in subject.mends],
            subject.can_choose_target,
            subject.hosts,
            subject.host,
        )

    def snapshot(self, is_complete: bool = False) -> Snapshot:
        """A complete one waits for the checks, and has the distributions."""
        if is_complete:
            self.subject.study.settles_within(None)
        page, findings = self.page(), self.findings()
        while _json_size(page) > _LARGEST_SNAPSHOT_PART and page.columns:
            kept = page.columns[: len(page.columns) // 2]
            page = replace(
                page,
                columns=kept,
                last_column=max(page.last_column - len(page.columns) + len(kept), 0),
            )
        while _json_size(findings) > _LARGEST_SNAPSHOT_PART // 2:
            findings = replace(findings, items=findings.items[: len(findings.items) // 2])
        summaries = self.summaries([column.id for column in page.columns]) if is_complete else []
        is_small = _json_size(summaries) <= _LARGEST_SNAPSHOT_PART // 2
        return Snapshot(self.state(None), page, summaries if is_small else [], findings)

    def page(
        self,
        start: int = 0,
        search: str = "",
        first_column: int = 0,
        rows: list[int] | None = None,
        leading: list[int] | None = None,
    ) -> Page:
        subject = self.subject
        subject.reach(start)
        wanted = range(start, start + PAGE_ROWS) if rows is None else rows[: 2 * PAGE_ROWS]
        shown = np.array([row for row in wanted if 0 <= row < subject.rows], np.int64)
        return page_of(
            subject.grid(),
            shown,
            labels=subject.labels(shown),
            search=search,
            leading=leading or (),
            first_column=whole_number("first_column", first_column, 0),
        )

    def summaries(self, columns: list[int]) -> list[Summary]:
        table = self.subject.table
        known = [n for n in columns[: 2 * PAGE_COLUMNS] if n < len(table.columns)]
        return [summary_of(table, n, self._sampled_from()) for n in known]

    def detail(self, column: int) -> Detail:
        if column >= len(self.subject.table.columns):
            raise ValueError("These records are not Examples, so they have no statistics.")
        return detail_of(self.subject.table, column, self._sampled_from())

    def choose_target(self, column: int, is_target: bool = True) -> State:
        self.subject.choose_target(column, is_target)
        return self.state()

    def choose_host(self, host: int) -> State:
        self.subject.choose_host(host)
        return self.state()

    def findings(self, start: int = 0) -> Findings:
        subject, listed = self.subject, self.report().findings
        can_mend = "Export" in self._tabs
        items = [
            finding_view(n, found, subject, can_mend)
            for n, found in enumerate(listed[start : start + _FINDINGS_A_PAGE], start)
        ]
        return Findings(items, len(listed))

    def mend(self, finding: int, label: str) -> State:
        listed = self.report().findings[finding : finding + 1]
        offers = [
            offer
            for found in listed
            for offer in self.subject.offers(found)
            if offer.label == label
        ]
        if not offers:
            raise ValueError("That finding has changed. Choose the mend again.")
        self.subject.set_mends([*self.subject.mends, offers[0].make()])
        return self.state()

    def undo(self) -> State:
        self.subject.set_mends(self.subject.mends[:-1])
        return self.state()

    def set_options(self, **changes: str | bool) -> State:
        self.subject.set_options({name: _untyped(name, value) for name, value in changes.items()})
        return self.state(0)

    def batch(self, number: int, start: int = 0, first_column: int = 0) -> Batch:
        return self.subject.batch(whole_number("The batch number", number, 0), start, first_column)

    def feed_map(self) -> FeedMap:
        return self.subject.feed_map()

    def host_map(self) -> HostMap | None:
        return self.subject.host_map()

    def example(self, row: int) -> ExampleView:
        self.subject.reach(row)
        if not 0 <= row < self.subject.rows:
            there = counted(self.subject.rows, self.subject.noun)
            raise ValueError(f"There is no {self.subject.noun} {row:,} among {there}.")
        return self.subject.example(row)

    def parse_code(self) -> str:
        return self.subject.parse_code()

    def code(self) -> str:
        """The export is in it only if it succeeded, and would still write the same."""
        form = self._form if self.export_status().phase == "done" else None
        if form is not None and export_inputs(self.subject, form) != self._exported_from:
            form = None
        return code_of(self.subject, form, self._ignore)

    def estimate(self, as_fed: bool) -> Estimate:
        return estimate(self._exported(as_fed), self.subject.raw)

    def set_raw(self, column: int, is_raw: bool) -> State:
        self.subject.set_raw(stored_table(self.subject.pipeline()).columns[column].key, is_raw)
        return self.state()

    def export(
        self, path: str, shards: str, compression: str, as_fed: bool, overwrite: bool
    ) -> ExportStatus:
        if self.export_status().phase != "running":
            count = _untyped("shards", shards)
            form = ExportForm(
                path.strip(), None if count == 1 else count, compression or None, as_fed, overwrite
            )
            encodings = dict.fromkeys(self.subject.raw, "raw")
            settings = settle(
                form.path, form.compression, form.shards, encodings, overwrite, self._ignore
            )
            self._export, self._form = export_job(settings, self._exported(as_fed)), form
            self._exported_from = export_inputs(self.subject, form)
            self._export.settles_within(_PATIENCE_SECONDS)
        return self.export_status()

    def export_status(self) -> ExportStatus:
        return status_of(self._export)

    def cancel_export(self) -> ExportStatus:
        if self._export is not None:
            self._export.cancel()
        return self.export_status()

    def _exported(self, as_fed: bool) -> Pipeline:
        pipeline = self.subject.pipeline()
        return pipeline if as_fed else replace(pipeline, plan=pipeline.plan.once())

    def _sampled_from(self) -> int | None:
        return self.subject.rows if self.subject.noun == "record" else None


def plain(reply: Any) -> Any:
    """A reply in JSON's types."""
    if isinstance(reply, list):
        return [plain(item) for item in reply]
    return (
        asdict(reply, dict_factory=_without_pictures)
        if is_dataclass(reply) and not isinstance(reply, type)
        else reply
    )


def _without_pictures(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Most cells have none, and a page has hundreds of cells."""
    return {name: v for name, v in fields if v is not None or name not in ("image", "spark")}


def _json_size(reply: Any) -> int:
    return len(json.dumps(plain(reply)))


def _typed(value: Any) -> str | bool:
    return value if isinstance(value, bool) else "" if value is None else str(value)


def _untyped(name: str, value: str | bool) -> Any:
    if isinstance(value, bool):
        return value
    digits = value.strip()
    if not digits and name in ("num_epochs", "seed", "shards"):
        return None
    most = 39 if name == "seed" else 9
    if not (digits.isdecimal() and len(digits) <= most):
        raise ValueError(
            f"{name} must be a whole number of at most {most} digits, but got {quote(value)}."
        )
    return int(digits)
