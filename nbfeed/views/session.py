"""The UI's requests about one subject, each answered with a result or an error."""

import json
import threading
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import Any

import numpy as np

from nbfeed.checks.classes import as_fed
from nbfeed.feed.feed import Feed, feed_of
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import DataError, Ignore, Report, accepted
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote
from nbfeed.views.code import ExportForm, code_of
from nbfeed.views.controls import Controls, from_field
from nbfeed.views.fixes import raw_fix
from nbfeed.views.grid import PAGE_COLUMNS, PAGE_ROWS, Page, page_of
from nbfeed.views.jobs import PATIENCE_SECONDS, error_text
from nbfeed.views.state import State, state_of
from nbfeed.views.subjects.data import SourceSubject
from nbfeed.views.subjects.files import FileSubject
from nbfeed.views.subjects.function import DrawnSubject, FunctionSubject
from nbfeed.views.subjects.subject import Subject
from nbfeed.views.tabs.batches import Batch, kept_batch, pipeline_batch
from nbfeed.views.tabs.checks import Findings, finding_view
from nbfeed.views.tabs.estimate import Estimate, estimate, stored_table
from nbfeed.views.tabs.example import ExampleView, fed_row_view, record_view, row_view, table_view
from nbfeed.views.tabs.export import Exporter, ExportStatus
from nbfeed.views.tabs.feed_map import FeedMap, pipeline_map, stacked_map
from nbfeed.views.tabs.host_map import HostMap, host_map
from nbfeed.views.tabs.summaries import Detail, Summary, detail_of, summary_of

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
    def __init__(
        self, subject: Subject, controls: Controls, tabs: tuple[str, ...], ignore: Ignore = ()
    ) -> None:
        self.subject, self._controls, self._tabs = subject, controls, tabs
        self._ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self._accepted = accepted(self._ignore)
        self._exporter = Exporter(subject, controls, self._ignore)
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
        subject, options = self.subject, self._controls.options
        findings = (report := subject.report()).findings
        if isinstance(subject, SourceSubject) and subject.is_feed and options is not None:
            findings = tuple(as_fed(findings, options["shuffle"]))
        return replace(report, findings=tuple(self._accepted.sift(findings)))

    def feed(self) -> Feed | None:
        """As the controls now stand, or None where there can be none."""
        if self._drawn is not None:
            return None
        self.subject.reach(self.subject.rows)
        try:
            return feed_of(self._pipeline())
        except DataError:
            return None

    def state(self) -> State:
        """Starts the long work, and waits a moment for it."""
        self.subject.job.finishes_within(PATIENCE_SECONDS)
        return self._state_now()

    def snapshot(self, is_complete: bool = False) -> Snapshot:
        """A complete one waits for the checks, and has the distributions."""
        if is_complete:
            self.subject.job.finishes_within(None)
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
        return [summary_of(table, n, self._sampled_from) for n in known]

    def detail(self, column: int) -> Detail:
        if column >= len(self.subject.table.columns):
            raise ValueError("These records were not read as Examples, so they have no statistics.")
        return detail_of(self.subject.table, column, self._sampled_from)

    def choose_target(self, column: int, is_target: bool = True) -> State:
        schema = self.subject.table.schema
        key = schema.fields[column].name
        others = tuple(other for other in schema.targets if other != key)
        if not self.subject.can_choose_target:
            raise ValueError("The target is fixed here. Pass another y to inspect.")
        self.subject.set_targets(key if is_target else others or None)
        return self.state()

    def choose_host(self, host: int) -> State:
        if not isinstance(self.subject, FunctionSubject):
            raise ValueError("Only an input function has hosts.")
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
        self._controls.change({name: from_field(name, value) for name, value in changes.items()})
        self.subject.job.start()
        return self._state_now()

    def batch(self, number: int, start: int = 0, first_column: int = 0) -> Batch:
        place = whole_number("The batch number", number, 0), start, first_column
        if (drawn := self._drawn) is not None:
            return kept_batch(drawn.kept, drawn.is_all, *place)
        return pipeline_batch(self._pipeline(), *place)

    def feed_map(self) -> FeedMap:
        if (drawn := self._drawn) is not None:
            return stacked_map(drawn.table, drawn.sizes)
        return pipeline_map(self._pipeline())

    def host_map(self) -> HostMap | None:
        shares = self.subject.audit.shares if isinstance(self.subject, FunctionSubject) else None
        return host_map(shares) if shares is not None and len(shares.rows) > 1 else None

    def example(self, row: int) -> ExampleView:
        self.subject.reach(row)
        if not 0 <= row < self.subject.rows:
            there = counted(self.subject.rows, self.subject.noun)
            raise ValueError(f"There is no {self.subject.noun} {row:,} among {there}.")
        subject, encodings = self.subject, self.subject.encodings
        if isinstance(subject, FileSubject):
            return record_view(row, subject.record(row))
        if self._drawn is not None:
            return table_view(subject.table, row, row, encodings)
        if isinstance(subject, DrawnSubject):
            return fed_row_view(self._pipeline(), subject.sizes, row, encodings)
        return row_view(self._pipeline(), row, encodings)

    def parse_code(self) -> str:
        if not isinstance(self.subject, FileSubject):
            raise ValueError("Parse code comes with an export.")
        return self.subject.parse_code()

    def code(self) -> str:
        return code_of(self.subject, self._controls, self._exporter.standing_form(), self._ignore)

    def estimate(self, as_fed: bool) -> Estimate:
        return estimate(self._exporter.pipeline(as_fed), self.subject.encodings)

    def set_raw(self, column: int, is_raw: bool) -> State:
        field = stored_table(self._pipeline()).schema.fields[column]
        others = [f for f in self.subject.fixes if not (f.encoding and f.encoding[0] == field.name)]
        self.subject.set_fixes(others + [raw_fix(field.name, is_raw)] * (is_raw != field.raw))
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
        return state_of(self.subject, self._controls, self._tabs, self.report)

    def _pipeline(self) -> Pipeline:
        return self._controls.apply(self.subject.pipeline())

    @property
    def _drawn(self) -> DrawnSubject | None:
        """The subject, if the batches that it has kept are all there is of it."""
        subject = self.subject
        return subject if isinstance(subject, DrawnSubject) and subject.feed is None else None

    @property
    def _sampled_from(self) -> int | None:
        """The number of rows in all, where the subject's table may hold only some of them."""
        subject = self.subject
        is_all = subject.table.rows == subject.rows and not isinstance(subject, FileSubject)
        return None if is_all else subject.rows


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


def json_size(reply: Any) -> int:
    return len(json.dumps(plain(reply)))
