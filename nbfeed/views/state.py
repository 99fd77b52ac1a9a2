"""What the header shows, and all that the tabs need to know of each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from nbfeed.findings import Report
from nbfeed.findings.report import headline, verdict
from nbfeed.runtime.jobs import error_text
from nbfeed.views.controls import Controls
from nbfeed.views.explorer.query import Query
from nbfeed.views.hidden_arrays import Reading
from nbfeed.views.subjects.drawn import FunctionSubject
from nbfeed.views.subjects.subject import Subject
from nbfeed.views.tabs.export import Exporter

_MAX_LISTS = 50


@dataclass(frozen=True)
class State:
    """`revision` changes whenever what the tabs show does. Options are text, as they are typed.

    `query` is the explorer's, which the views of one widget share. `lists` are the keys that
    rows can be bucketed by.
    """

    revision: str
    tabs: tuple[str, ...]
    facts: list[str]
    noun: str
    rows: int
    level: Literal["error", "warning", "ok", "pending"]
    verdict: str
    problems: int
    left_out: list[str]
    working: str | None
    share: float | None
    options: dict[str, str | bool] | None
    fixes: list[str]
    can_choose_target: bool
    hosts: int
    host: int
    can_choose_rows: bool
    query: Query
    has_changed: bool
    exports: int
    is_exporting: bool
    lists: list[str]
    can_stratify: bool
    can_skip_damage: bool
    reading: Reading | None


def state_of(
    subject: Subject,
    controls: Controls,
    tabs: tuple[str, ...],
    report: Callable[[], Report],
    exporter: Exporter,
    *,
    opening: str,
    query: Query,
    has_changed: bool,
) -> State:
    """`opening` tells this reading of the data from any other."""
    job = subject.job
    is_over = job.is_over  # before the report, which must not be older than this
    findings, left_out = (so_far := report()).findings, so_far.left_out
    problems = [found for found in findings if found.severity != "info"]
    level: Any = problems[0].severity if problems else "ok" if is_over else "pending"
    if job.error is not None:
        level, text = "error", f"The checks stopped: {error_text(job.error)}"
    elif is_over:
        text = headline(so_far)
    else:
        text = f"{verdict(problems)} so far" if problems else "Checking"
    working, share = (None, None) if is_over else job.progress
    hosts, host = 1, 0
    if isinstance(subject, FunctionSubject):
        hosts, host = len(subject.audit.runs), subject.host
    return State(
        f"{opening}.{subject.revision}{'' if is_over else '+'}",
        tabs,
        subject.facts(),
        subject.noun,
        subject.rows,
        level,
        text,
        len(problems),
        list(left_out),
        working,
        share,
        controls.fields,
        [fix.label for fix in subject.fixes],
        subject.can_choose_target,
        hosts,
        host,
        subject.can_choose_rows,
        query,
        has_changed,
        exporter.count,
        exporter.is_running,
        [field.name for field in subject.table.schema.fields if field.type.ragged][:_MAX_LISTS],
        len(subject.table.schema.targets) == 1,
        subject.damage_fix is not None,
        subject.reading(),
    )
