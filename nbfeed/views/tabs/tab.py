"""The base class of the tabs, and the state that every change replies with."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from nbfeed.findings import Finding
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Remedy
from nbfeed.findings.report import headline, verdict
from nbfeed.runtime.jobs import PATIENCE_SECONDS, error_text
from nbfeed.views.controls import FeedOptions
from nbfeed.views.explorer.filters import Query
from nbfeed.views.hidden_arrays import Reading
from nbfeed.views.model import list_keys
from nbfeed.views.preprocessing import needs_encoding
from nbfeed.views.recipe import Fix
from nbfeed.views.requests import TabName
from nbfeed.views.session import Session

_MAX_LIST_COLUMNS = 50


@dataclass(frozen=True)
class Preprocessing:
    """What the fix that encodes the table has done. `split` is like "80/20", or else empty."""

    note: str
    split: str


@dataclass(frozen=True)
class State:
    """What the header shows, and what the tabs need to know of each other."""

    revision: str  # changes whenever the tabs must ask again
    tabs: list[TabName]
    facts: list[str]
    noun: str
    rows: int
    last_row: int
    level: Literal["error", "warning", "ok", "pending"]
    verdict: str
    problems: int
    left_out: list[str]
    working: str | None
    share: float | None
    options: FeedOptions | None
    fixes: list[str]
    can_choose_target: bool
    hosts: int
    host: int
    can_choose_rows: bool
    query: Query  # shared by all views of one widget
    has_changed: bool
    exports: int
    is_exporting: bool
    lists: list[str]  # the keys that rows can be bucketed by
    can_stratify: bool
    can_skip_damage: bool
    reading: Reading | None
    offers_preprocessing: bool
    preprocessed: Preprocessing | None


class Tab:
    """Base class for a group of requests. A refresh makes new instances."""

    name: ClassVar[TabName | None] = None

    def __init__(self, session: Session) -> None:
        self.session = session

    @property
    def is_offered(self) -> bool:
        """Whether the input has anything for this tab to show."""
        return True

    def draws(self, finding: Finding) -> bool:
        """Whether the tab has a picture of the finding."""
        return False

    def saved_html(self) -> str:
        """What the tab last showed, if that is saved with the notebook."""
        return ""

    def add_fix(self, fix: Fix) -> State:
        return self.edit(fixes=(*self.session.edits.fixes, fix))

    def edit(self, **changes: Any) -> State:
        self.session.edit(**changes)
        return self.current_state()

    def current_state(self, seconds: float = PATIENCE_SECONDS) -> State:
        """Start the checks, wait up to `seconds` for them, and describe the session."""
        self.session.model.checks.job.finishes_within(seconds)
        return state_of(self.session)


def state_of(session: Session) -> State:
    model, job = session.model, session.model.checks.job
    is_over = job.is_over  # read first, so that the rows and the report are not older than this
    rows, report = model.rows, session.report()
    problems = [finding for finding in report.findings if finding.severity != "info"]
    level: Any = problems[0].severity if problems else "ok" if is_over else "pending"
    if job.error is not None:
        level, text = "error", f"The checks stopped: {error_text(job.error)}"
    elif is_over:
        text = headline(report)
    else:
        text = f"{verdict(problems)} so far" if problems else "Checking"
    working, share = (None, None) if is_over else job.progress
    stage = "checked" if is_over else "counted" if rows.is_counted else "opened"
    is_messy = any(map(needs_encoding, rows.table.schema.fields)) or any(
        Remedy.FILL in definition_of(finding).remedies for finding in problems
    )
    preprocessed, indices = None, rows.dataset_indices
    if (parts := model.feed.preprocessed) is not None:
        preprocessed = Preprocessing(parts.note, "/".join(map(str, parts.percents)))
    return State(
        revision=f"{session.revision} {stage}",
        tabs=[tab.name for tab in session.tabs.values() if tab.name and tab.is_offered],
        facts=rows.facts,
        noun=model.noun,
        rows=rows.count,
        last_row=rows.count - 1 if indices is None else int(indices.max(initial=0)),
        level=level,
        verdict=text,
        problems=len(problems),
        left_out=list(report.left_out),
        working=working,
        share=share,
        options=session.controls.fields,
        fixes=[fix.label for fix in session.edits.fixes],
        can_choose_target=model.editing.can_choose_target,
        hosts=model.host_count,
        host=session.edits.host,
        can_choose_rows=model.editing.can_choose_rows,
        query=session.query,
        has_changed=session.has_changed,
        exports=session.export_count,
        is_exporting=session.is_exporting,
        lists=list_keys(rows.table.schema, rows.steps)[:_MAX_LIST_COLUMNS],
        can_stratify=len(rows.table.schema.targets) == 1,
        can_skip_damage=model.editing.can_skip_damage(),
        reading=None if model.files is None else model.files.reading(),
        offers_preprocessing=model.editing.can_preprocess and is_messy,
        preprocessed=preprocessed,
    )
