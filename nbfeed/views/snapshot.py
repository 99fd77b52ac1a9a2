"""Replies in JSON's types, and the first paint, which is saved with the notebook."""

import json
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import Any

from nbfeed.views.explorer.explorer import Explored
from nbfeed.views.explorer.summaries import Summary
from nbfeed.views.grid import Page
from nbfeed.views.state import State
from nbfeed.views.tabs.checks import Findings

_LARGEST_PAGE = 60_000


@dataclass(frozen=True)
class Snapshot:
    """The first paint, which needs no reply from the kernel."""

    state: State
    explored: Explored
    page: Page
    summaries: list[Summary]
    findings: Findings


def bounded(snapshot: Snapshot) -> Snapshot:
    """The snapshot, with columns, findings and distributions dropped until it is small."""
    page, findings, summaries = snapshot.page, snapshot.findings, snapshot.summaries
    while _json_size(page) > _LARGEST_PAGE and page.columns:
        kept = page.columns[: len(page.columns) // 2]
        last = max(page.last_column - len(page.columns) + len(kept), 0)
        page = replace(page, columns=kept, last_column=last)
    while _json_size(findings) > _LARGEST_PAGE // 2:
        findings = replace(findings, items=findings.items[: len(findings.items) // 2])
    while _json_size(summaries) > _LARGEST_PAGE // 2:
        summaries = summaries[: len(summaries) // 2]
    return replace(snapshot, page=page, summaries=summaries, findings=findings)


def plain(reply: Any) -> Any:
    """A reply in JSON's types."""
    if isinstance(reply, list):
        return [plain(item) for item in reply]
    return (
        asdict(reply, dict_factory=_without_empty_fields)
        if is_dataclass(reply) and not isinstance(reply, type)
        else reply
    )


def _without_empty_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leaves out a cell's empty optional fields, since a page has hundreds of cells."""
    return {
        name: v
        for name, v in fields
        if v is not None or name not in ("image", "spark", "class_name")
    }


def _json_size(reply: Any) -> int:
    return len(json.dumps(plain(reply)))
