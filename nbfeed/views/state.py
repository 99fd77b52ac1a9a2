"""What the header shows, and all that the tabs need to know of each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from nbfeed.findings import Report
from nbfeed.findings.report import verdict
from nbfeed.views.forms import to_field
from nbfeed.views.jobs import error_text
from nbfeed.views.subject import Subject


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
    fixes: list[str]
    can_choose_target: bool
    hosts: int
    host: int


def state_of(subject: Subject, tabs: tuple[str, ...], report: Callable[[], Report]) -> State:
    study = subject.study
    is_over = study.is_over  # before the report, which must not be older than this
    findings = report().findings
    problems = [found for found in findings if found.severity != "info"]
    level: Any = problems[0].severity if problems else "ok" if is_over else "pending"
    if study.error is not None:
        level, told = "error", f"The checks stopped: {error_text(study.error)}"
    elif is_over:
        told = verdict(findings)
    else:
        told = f"{verdict(problems)} so far" if problems else "Checking"
    working, share = (None, None) if is_over else study.progress
    return State(
        f"{subject.revision}{'' if is_over else '+'}",
        tabs,
        subject.facts(),
        subject.noun,
        subject.rows,
        level,
        told,
        len(problems),
        working,
        share,
        subject.options and {name: to_field(value) for name, value in subject.options.items()},
        [fix.label for fix in subject.fixes],
        subject.can_choose_target,
        subject.hosts,
        subject.host,
    )
