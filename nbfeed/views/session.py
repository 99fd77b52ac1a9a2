"""The UI's requests about one subject, each answered with a result or an error."""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.findings import Ignore, Report, accepted
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote
from nbfeed.views.batches import Batch
from nbfeed.views.code import code_of
from nbfeed.views.diagnosis import Findings, finding_view
from nbfeed.views.estimate import Estimate, estimate, stored_table
from nbfeed.views.example import ExampleView
from nbfeed.views.exporter import Exporter
from nbfeed.views.exporting import ExportForm, ExportStatus
from nbfeed.views.feed_map import FeedMap
from nbfeed.views.forms import from_field
from nbfeed.views.grid import PAGE_COLUMNS, PAGE_ROWS, Page, page_of
from nbfeed.views.host_map import HostMap
from nbfeed.views.jobs import PATIENCE_SECONDS, error_text
from nbfeed.views.replies import json_size, plain
from nbfeed.views.state import State, state_of
from nbfeed.views.subject import Subject
from nbfeed.views.summaries import Detail, Summary, detail_of, summary_of

# A session answers only the requests of its own tabs, so the file viewer cannot write.
REQUESTS = {
    "Data": ("state", "snapshot", "page", "summaries", "detail", "choose_target", "choose_host"),
    "Checks": ("findings", "fix", "undo"),
    "Batches": ("set_options", "batch", "feed_map", "host_map", "code"),
    "Example": ("example",),
    "Export": ("estimate", "set_raw", "export", "export_status", "cancel_export"),
    "Parse code": ("parse_code",),
}
WIDGET_TABS = ("Data", "Checks", "Batches", "Example", "Export")
VIEWER_TABS = ("Data", "Checks", "Example", "Parse code")

FINDINGS_A_PAGE = 20
_LARGEST_SNAPSHOT_PART = 60_000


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
        self._exporter = Exporter(subject, self._ignore)
        self._lock = threading.Lock()

    def answer(self, method: Any, params: Any) -> dict[str, Any]:
        try:
            if not any(method in REQUESTS[tab] for tab in self._tabs):
                raise ValueError(f"There is no request {quote(method)}.")
            with self._lock:
                return {"result": plain(getattr(self, method)(**params))}
        except Exception as error:  # the page is the only place where the user would see it
            return {"error": error_text(error)}

    def report(self) -> Report:
        """The findings so far."""
        return Report(tuple(self._accepted.sift(self.subject.findings())))

    def state(self) -> State:
        """Starts the long work, and waits a moment for it."""
        self.subject.study.finishes_within(PATIENCE_SECONDS)
        return self._state_now()

    def snapshot(self, is_complete: bool = False) -> Snapshot:
        """A complete one waits for the checks, and has the distributions."""
        if is_complete:
            self.subject.study.finishes_within(None)
        page, findings = self.page(), self.findings()
        while json_size(page) > _LARGEST_SNAPSHOT_PART and page.columns:
            kept = page.columns[: len(page.columns) // 2]
            page = replace(
                page,
                columns=kept,
                last_column=max(page.last_column - len(page.columns) + len(kept), 0),
            )
        while json_size(findings) > _LARGEST_SNAPSHOT_PART // 2:
            findings = replace(findings, items=findings.items[: len(findings.items) // 2])
        summaries = self.summaries([column.id for column in page.columns]) if is_complete else []
        is_small = json_size(summaries) <= _LARGEST_SNAPSHOT_PART // 2
        return Snapshot(self._state_now(), page, summaries if is_small else [], findings)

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
        return [summary_of(table, n, self.subject.sampled_from) for n in known]

    def detail(self, column: int) -> Detail:
        if column >= len(self.subject.table.columns):
            raise ValueError("These records are not Examples, so they have no statistics.")
        return detail_of(self.subject.table, column, self.subject.sampled_from)

    def choose_target(self, column: int, is_target: bool = True) -> State:
        self.subject.choose_target(column, is_target)
        return self.state()

    def choose_host(self, host: int) -> State:
        self.subject.choose_host(host)
        return self.state()

    def findings(self, start: int = 0) -> Findings:
        subject, listed = self.subject, self.report().findings
        can_fix = "Export" in self._tabs
        items = [
            finding_view(n, found, subject, can_fix)
            for n, found in enumerate(listed[start : start + FINDINGS_A_PAGE], start)
        ]
        return Findings(items, len(listed))

    def fix(self, finding: int, label: str) -> State:
        listed = self.report().findings[finding : finding + 1]
        offers = [
            offer
            for found in listed
            for offer in self.subject.offers(found)
            if offer.label == label
        ]
        if not offers:
            raise ValueError("That finding has changed. Choose the fix again.")
        self.subject.set_fixes([*self.subject.fixes, offers[0].make()])
        return self.state()

    def undo(self) -> State:
        self.subject.set_fixes(self.subject.fixes[:-1])
        return self.state()

    def set_options(self, **changes: str | bool) -> State:
        self.subject.set_options({name: from_field(name, value) for name, value in changes.items()})
        self.subject.study.start()
        return self._state_now()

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
        return code_of(self.subject, self._exporter.standing_form(), self._ignore)

    def estimate(self, as_fed: bool) -> Estimate:
        return estimate(self._exporter.pipeline(as_fed), self.subject.raw)

    def set_raw(self, column: int, is_raw: bool) -> State:
        self.subject.set_raw(stored_table(self.subject.pipeline()).columns[column].key, is_raw)
        return self.state()

    def export(
        self, path: str, shards: str, compression: str, as_fed: bool, overwrite: bool
    ) -> ExportStatus:
        count = None if (typed := from_field("shards", shards)) == 1 else typed
        self._exporter.start(
            ExportForm(path.strip(), count, compression or None, as_fed, overwrite)
        )
        return self._exporter.status

    def export_status(self) -> ExportStatus:
        return self._exporter.status

    def cancel_export(self) -> ExportStatus:
        self._exporter.cancel()
        return self._exporter.status

    def _state_now(self) -> State:
        return state_of(self.subject, self._tabs, self.report)
