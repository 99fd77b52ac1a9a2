"""Findings for the Checks tab, with a picture where one says it faster."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nbfeed.checks.structure import usual_length
from nbfeed.columns import Column
from nbfeed.findings import Finding
from nbfeed.findings.codes import Severity
from nbfeed.views.cells import clipped, shown_label
from nbfeed.views.explorer.filters import finding_key, handles_of
from nbfeed.views.subjects.subject import Subject
from nbfeed.views.tabs.chain import ChainPart

_MAX_DRAWN_KEYS = 16


@dataclass(frozen=True)
class DrawnKey:
    key: str
    is_target: bool
    rows: int
    is_marked: bool


@dataclass(frozen=True)
class FindingView:
    """`key` names it in a filter, and `columns` holds handles.

    `undrawn` counts x's and y's other keys.
    """

    position: int
    key: str
    code: str
    severity: Severity
    message: str
    help: str
    count: int
    rows: list[int]
    columns: list[str]
    drawn: list[DrawnKey]
    undrawn: tuple[int, int]
    fixes: list[str]


@dataclass(frozen=True)
class Findings:
    items: list[FindingView]
    total: int
    start: int
    chain: list[ChainPart] | None


def finding_view(
    position: int, found: Finding, subject: Subject, columns: Mapping[str, Column], can_fix: bool
) -> FindingView:
    table, keys = subject.table, set(found.keys)
    drawn, undrawn = [], [0, 0]
    if found.code in ("length-mismatch", "key-clash"):
        usual = usual_length(table)
        for is_target, side in enumerate((table.features, table.targets)):
            listed = [
                DrawnKey(
                    shown_label(column.key),
                    bool(is_target),
                    column.data.length,
                    column.key in keys
                    and (found.code == "key-clash" or column.data.length != usual),
                )
                for column in side
                if column.has_rows
            ]
            by_interest = sorted(range(len(listed)), key=lambda n: not listed[n].is_marked)
            drawn += [listed[n] for n in sorted(by_interest[:_MAX_DRAWN_KEYS])]
            undrawn[is_target] = max(len(listed) - _MAX_DRAWN_KEYS, 0)
    return FindingView(
        position,
        finding_key(found),
        found.code,
        found.severity,
        clipped(found.message, 1000),
        clipped(found.help, 1000),
        found.count,
        subject.numbers(np.array(found.rows, np.int64)).tolist() if subject.has_rows(found) else [],
        handles_of(found, columns) + subject.other_columns(found),
        drawn,
        (undrawn[0], undrawn[1]),
        [offer.label for offer in subject.offers(found)] if can_fix else [],
    )
