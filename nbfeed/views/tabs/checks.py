"""Findings for the Checks tab, with a picture where one says it faster."""

from dataclasses import dataclass

from nbfeed.checks.structure import usual_length
from nbfeed.findings import Finding
from nbfeed.findings.model import Severity
from nbfeed.views.cells import clipped
from nbfeed.views.grid import shown_key
from nbfeed.views.subjects.subject import Subject

_MOST_DRAWN_KEYS = 16


@dataclass(frozen=True)
class DrawnKey:
    key: str
    is_target: bool
    rows: int
    is_marked: bool


@dataclass(frozen=True)
class FindingView:
    """`columns` holds the ids of the finding's columns. `undrawn` counts x's and y's other keys."""

    position: int
    code: str
    severity: Severity
    message: str
    help: str
    count: int
    rows: list[int]
    columns: list[int]
    drawn: list[DrawnKey]
    undrawn: tuple[int, int]
    fixes: list[str]


@dataclass(frozen=True)
class Findings:
    items: list[FindingView]
    total: int


def finding_view(position: int, found: Finding, subject: Subject, can_fix: bool) -> FindingView:
    table, keys = subject.table, set(found.keys)
    drawn, undrawn = [], [0, 0]
    if found.code in ("length-mismatch", "key-clash"):
        usual = usual_length(table)
        for is_target, side in enumerate((table.features, table.targets)):
            listed = [
                DrawnKey(
                    shown_key(column.key),
                    bool(is_target),
                    column.data.length,
                    column.key in keys
                    and (found.code == "key-clash" or column.data.length != usual),
                )
                for column in side
                if column.has_rows
            ]
            by_interest = sorted(range(len(listed)), key=lambda n: not listed[n].is_marked)
            drawn += [listed[n] for n in sorted(by_interest[:_MOST_DRAWN_KEYS])]
            undrawn[is_target] = max(len(listed) - _MOST_DRAWN_KEYS, 0)
    return FindingView(
        position,
        found.code,
        found.severity,
        clipped(found.message, 1000),
        clipped(found.help, 1000),
        found.count,
        subject.row_numbers(found),
        [n for n, column in enumerate(table.columns) if column.key in keys][:_MOST_DRAWN_KEYS],
        drawn,
        (undrawn[0], undrawn[1]),
        [offer.label for offer in subject.offers(found)] if can_fix else [],
    )
