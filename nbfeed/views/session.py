"""The UI's requests about one subject, each answered with a result or an error."""

import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from nbfeed.checks.classes import as_fed
from nbfeed.columns import Array
from nbfeed.export.options import validate_encodings
from nbfeed.feed.feed import Feed, feed_of
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Ignore, Report, accepted
from nbfeed.findings.codes import Code
from nbfeed.findings.wording import counted, quote
from nbfeed.records.encodings.choice import with_encoding
from nbfeed.runtime.jobs import CELL_IS_RUNNING, PATIENCE_SECONDS, error_text
from nbfeed.schema.encodings import typed_raw, written_for
from nbfeed.views.checker import OrderCheck
from nbfeed.views.code import code_of
from nbfeed.views.controls import Controls, from_field
from nbfeed.views.explorer.explorer import Explored, Explorer, Given
from nbfeed.views.explorer.query import Query
from nbfeed.views.fixes import encoding_fix
from nbfeed.views.grid import by_handle
from nbfeed.views.hidden_arrays import RawPreview
from nbfeed.views.snapshot import Snapshot, bounded, plain
from nbfeed.views.state import State, state_of
from nbfeed.views.static import as_html
from nbfeed.views.subjects.data import SourceSubject
from nbfeed.views.subjects.drawn import DrawnSubject, FunctionSubject, drawn_only
from nbfeed.views.subjects.files import FileSubject
from nbfeed.views.subjects.records import RecordsSubject
from nbfeed.views.subjects.subject import Subject
from nbfeed.views.tabs.batch_requests import BatchRequests
from nbfeed.views.tabs.chain import chain_view
from nbfeed.views.tabs.checks import Findings, finding_view
from nbfeed.views.tabs.estimate import sample_output
from nbfeed.views.tabs.example import (
    ExampleView,
    fed_row_view,
    nearest_fed,
    record_view,
    row_view,
    table_view,
)
from nbfeed.views.tabs.export import Exporter

_OF_THE_EXPLORER = ("page", "locate", "cell", "summaries", "detail", "gallery", "heads")
_OF_THE_BATCHES = ("batch", "batch_cell", "batch_gallery", "feed_map", "host_map")
_OF_THE_EXPORTER = ("estimate", "export", "export_status", "cancel_export")
# A session answers only the requests of its own tabs, so the file viewer cannot write.
REQUESTS = {
    "Data": (
        *_OF_THE_EXPLORER,
        "state",
        "snapshot",
        "explore",
        "choose_target",
        "choose_host",
        "preview_raw",
    ),
    "Checks": ("findings", "fix", "undo"),
    "Batches": (
        *_OF_THE_BATCHES,
        *("set_options", "code", "choose_rows", "refresh", "static", "skip_damage", "read_arrays"),
    ),
    "Example": ("example",),
    "Export": (*_OF_THE_EXPORTER, "set_encoding"),
    "Parse code": ("parse_code",),
}
WIDGET_TABS = ("Data", "Checks", "Batches", "Example", "Export")
VIEWER_TABS = ("Data", "Checks", "Example", "Parse code")

_NEED_NO_DATA = ("state", "refresh", "export_status", "cancel_export")
_BUILD_ON_THE_DATA = ("fix", "choose_rows", "choose_target", "export")
_CHECK_AGAIN = (
    "fix",
    "undo",
    "choose_rows",
    "choose_target",
    "set_encoding",
    "read_arrays",
    "refresh",
)

FINDINGS_A_PAGE = 20


class Session:
    """`open_subject` is called again on a refresh."""

    def __init__(
        self,
        open_subject: Callable[[], Subject],
        controls: Controls,
        tabs: tuple[str, ...],
        ignore: Ignore = (),
        rule_codes: Iterable[Code] = (),
    ) -> None:
        self._feed: tuple[FeedSpec, Feed] | None = None
        self._open_subject, self._controls, self._tabs = open_subject, controls, tabs
        self._ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self._accepted = accepted(self._ignore, rule_codes)
        self._lock = threading.Lock()
        self._query, self._has_changed = Query(), False
        self._kept_explorer: Explorer | None = None
        self._order_check = OrderCheck()
        self._open()

    def answer(self, method: Any, params: Any, has_code_run: bool = False) -> dict[str, Any]:
        """`has_code_run` says that the user's code has run since the last request."""
        try:
            if not any(method in REQUESTS[tab] for tab in self._tabs):
                raise ValueError(f"There is no request {quote(method)}.")
            is_beside_a_cell = (
                CELL_IS_RUNNING.is_set()
                and threading.current_thread() is not threading.main_thread()
            )
            if self.has_model and method in _CHECK_AGAIN and is_beside_a_cell:
                raise ValueError("The running cell may be using the model. Try again after it.")
            with self._lock:
                is_thorough = has_code_run or method in _BUILD_ON_THE_DATA
                self._has_changed = self._has_changed or self.subject.has_changed(is_thorough)
                if self._has_changed and method not in _NEED_NO_DATA:
                    return {"error": "The data has changed. Refresh the view.", "has_changed": True}
                if method == "page":
                    self.subject.reach(params.get("start", 0))
                return {"result": plain(getattr(self._handler(method), method)(**params))}
        except Exception as error:  # the page is the only place where the user would see it
            return {"error": error_text(error)}

    @property
    def version(self) -> object:
        """It differs after any request that another view of this session must hear of."""
        shown = self._opening, self.subject.revision, self._controls.fields, self._query
        return *shown, self._exporter.count

    def close(self) -> None:
        """Stops the work that is under way."""
        self.subject.job.cancel()
        if self._kept_explorer is not None:
            self._kept_explorer.close()

    @property
    def has_model(self) -> bool:
        return self.subject.checker.model is not None

    def selection(self) -> Array:
        self.subject.job.finishes_within(None)  # a filter may be that of a finding
        with self._lock:
            return self._explorer.positions(self._query)

    def report(self) -> Report:
        """The findings so far."""
        subject, options = self.subject, self._controls.options
        findings = (report := subject.report()).findings
        if isinstance(subject, SourceSubject) and subject.is_feed and options is not None:
            findings = tuple(as_fed(findings, options["shuffle"]))
        if options is not None and options["shuffle"] and subject.job.is_over:
            order = self._order_check.report(self._spec)
            report = replace(report, left_out=report.left_out + order.left_out)
            findings += order.findings
        return replace(report, findings=tuple(self._accepted.sift(findings)))

    def feed(self) -> Feed | None:
        """As the controls now stand, or None where there can be none."""
        if drawn_only(self.subject) is not None:
            return None
        self.subject.reach(self.subject.rows)
        try:
            spec = self._spec()
        except DataError:
            return None
        # One feed for as long as nothing changes, so that a loop over epochs moves on.
        if self._feed is None or self._feed[0] is not spec:
            self._feed = spec, feed_of(spec)
        return self._feed[1]

    def state(self) -> State:
        """Starts the long work, and waits a moment for it."""
        self.subject.job.finishes_within(PATIENCE_SECONDS)
        return self._state_now()

    def snapshot(self, is_complete: bool = False) -> Snapshot:
        """The first paint. A complete one waits for the checks, and has the distributions."""
        if is_complete:
            self.subject.job.finishes_within(None)
        explored, page = self._explorer.explore(None), self._explorer.page()
        summaries = self._explorer.summaries([c.handle for c in page.columns if is_complete])
        return bounded(Snapshot(self._state_now(), explored, page, summaries, self.findings()))

    def static(self) -> str:
        """The first paint as plain HTML, for a notebook that is opened with no kernel."""
        return as_html(self.snapshot())

    def refresh(self) -> State:
        """Starts over on the data as it is now. The fixes were made for the old, so they go."""
        earlier = self.subject
        self._open()
        earlier.job.cancel()
        return self.state()

    def explore(self, query: Given, abandoned: Given = None) -> Explored:
        explored = self._explorer.explore(query, abandoned)
        if "Batches" in self._tabs:  # the viewer's sessions are shared between its users
            self._query = explored.query
        return explored

    def choose_rows(self, query: Given, is_kept: bool) -> State:
        if not self.subject.can_choose_rows:
            raise ValueError("These rows are batches that were drawn. Choose rows in their source.")
        self._spec()  # raises while the columns do not line up
        wanted = Query.of(query)
        self.subject.set_fixes([*self.subject.fixes, self._explorer.choice(wanted, is_kept)])
        self._query = replace(wanted, filters=())
        return self.state()

    def choose_target(self, column: int | str, is_target: bool = True) -> State:
        schema, columns = self.subject.table.schema, by_handle(self.subject.table)
        key = columns[column].key if isinstance(column, str) else schema.fields[column].name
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
        can_fix, columns = "Export" in self._tabs, by_handle(subject.table)
        start = min(start, max(len(listed) - 1, 0) // FINDINGS_A_PAGE * FINDINGS_A_PAGE)
        items = [
            finding_view(n, found, subject, columns, can_fix)
            for n, found in enumerate(listed[start : start + FINDINGS_A_PAGE], start)
        ]
        chain = None if subject.chain is None else chain_view(subject.chain)
        return Findings(items, len(listed), start, chain)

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

    def skip_damage(self) -> State:
        if (fix := self.subject.damage_fix) is not None:
            self.subject.set_fixes([*self.subject.fixes, fix])
        return self.state()

    def preview_raw(
        self, row: int, column: str, dtype: str, shape: str, start: int = 0
    ) -> RawPreview:
        if not isinstance(self.subject, FileSubject) or not 0 <= row < self.subject.rows:
            raise ValueError("Only the bytes of a TFRecord file can be read as an array.")
        return self.subject.preview_raw(row, column, dtype, shape, start)

    def read_arrays(self, column: str | None = None, dtype: str = "", shape: str = "") -> State:
        """One column as a `Raw`, or else all that has been recognised."""
        if not isinstance(subject := self.subject, RecordsSubject):
            raise ValueError("Only the bytes of a TFRecord file can be read as an array.")
        typed = None if column is None else {subject.key_of_bytes(column): typed_raw(dtype, shape)}
        subject.set_fixes([*subject.fixes, subject.reading_fix(typed)])
        return self.state()

    def undo(self) -> State:
        self.subject.set_fixes(self.subject.fixes[:-1])
        return self.state()

    def set_options(self, **changes: str | bool) -> State:
        typed = {name: from_field(name, value) for name, value in changes.items()}
        self._controls.change(typed, self.subject.spec)
        self.subject.job.start()
        return self._state_now()

    def example(self, row: int, is_backwards: bool = False) -> ExampleView:
        """For a row that is not in the feed, the next that is, or the one before."""
        self.subject.reach(row)
        if not 0 <= row < self.subject.rows:
            there = counted(self.subject.rows, self.subject.noun)
            raise ValueError(f"There is no {self.subject.noun} {row:,} among {there}.")
        subject, encodings = self.subject, self._exporter.stored_encodings()
        if isinstance(subject, FileSubject):
            return record_view(row, subject.record(row))
        if drawn_only(self.subject) is not None:
            return table_view(subject.table, row, row, encodings)
        if isinstance(subject, DrawnSubject):
            return fed_row_view(self._spec(), subject.sizes, row, encodings)
        spec = self._spec()
        return row_view(spec, nearest_fed(spec, row, is_backwards), encodings)

    def parse_code(self) -> str:
        if not isinstance(self.subject, FileSubject):
            raise ValueError("Parse code comes with an export.")
        return self.subject.parse_code()

    def code(self) -> str:
        form, has_keys = self._exporter.standing_form(), self._exporter.was_given_keys
        return code_of(self.subject, self._controls, form, self._ignore, has_keys)

    def set_encoding(self, column: str, encoding: str | None) -> State:
        found = by_handle(sample_output(self._spec().once()).table)[column]
        chosen = validate_encodings({found.key: encoding})[found.key]
        with_encoding(found, chosen)  # which raises if it does not fit
        others = [f for f in self.subject.fixes if not (f.encoding and f.encoding[0] == found.key)]
        is_new = chosen != written_for(found.field.encoding, found.type)
        self.subject.set_fixes(others + [encoding_fix(found.key, chosen)] * is_new)
        return self.state()

    def _handler(self, method: str) -> object:
        if method in _OF_THE_EXPLORER:
            return self._explorer
        if method in _OF_THE_BATCHES:
            return self._batches
        return self._exporter if method in _OF_THE_EXPORTER else self

    def _state_now(self) -> State:
        return state_of(
            self.subject,
            self._controls,
            self._tabs,
            self.report,
            self._exporter,
            opening=self._opening,
            query=self._query,
            has_changed=self._has_changed,
        )

    def _open(self) -> None:
        self.subject = self._open_subject()
        self._opening, self._has_changed = secrets.token_hex(4), False
        self._batches = BatchRequests(self.subject, self._controls)
        self._exporter = Exporter(self.subject, self._controls, self._ignore)

    @property
    def _explorer(self) -> Explorer:
        kept = self._kept_explorer
        if kept is None or not kept.is_for(self.subject):
            if kept is not None:
                kept.close()
            kept = self._kept_explorer = Explorer(self.subject, self.report)
        return kept

    def _spec(self) -> FeedSpec:
        return self._controls.apply(self.subject.spec())
