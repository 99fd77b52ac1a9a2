"""The first paint, which is saved with the notebook: as data, as script-free HTML and as text."""

import json
from dataclasses import dataclass, replace
from html import escape
from typing import Any

from nbfeed.findings import Report
from nbfeed.findings.entries import entries_of
from nbfeed.findings.rendering import entry_text
from nbfeed.findings.report import coverage
from nbfeed.views.cells import Cell
from nbfeed.views.explorer.explorer import Explored
from nbfeed.views.explorer.summaries import Summary
from nbfeed.views.grid import Page, PageColumn
from nbfeed.views.requests import to_json
from nbfeed.views.tabs.checks import Findings
from nbfeed.views.tabs.tab import State
from nbfeed.views.texts import RowText, preview

_MAX_PAGE_BYTES = 60_000
_MAX_ROWS, _MAX_COLUMNS, _MAX_FINDINGS, _MAX_CELL_LENGTH = 5, 12, 10, 40


@dataclass(frozen=True)
class Snapshot:
    """The replies that the UI needs for its first paint. It asks again for a page that is cut."""

    state: State
    explored: Explored
    page: Page
    summaries: list[Summary]
    findings: Findings
    texts: list[RowText]
    is_page_cut: bool = False


def bounded(snapshot: Snapshot) -> Snapshot:
    """The snapshot, with columns, findings and distributions dropped until it is small."""
    page, findings, summaries = snapshot.page, snapshot.findings, snapshot.summaries
    while _json_size(page) > _MAX_PAGE_BYTES and page.columns:
        kept = page.columns[: len(page.columns) // 2]
        last = max(page.last_column - len(page.columns) + len(kept), 0)
        page = replace(page, columns=kept, last_column=last)
    while _json_size(findings) > _MAX_PAGE_BYTES // 2 and findings.items:
        findings = replace(findings, items=findings.items[: len(findings.items) // 2])
    while _json_size(summaries) > _MAX_PAGE_BYTES // 2:
        summaries = summaries[: len(summaries) // 2]
    is_page_cut = page is not snapshot.page
    texts = list(map(preview, snapshot.texts))
    while _json_size(texts) > _MAX_PAGE_BYTES:
        texts.pop()
    return Snapshot(
        snapshot.state, snapshot.explored, page, summaries, findings, texts, is_page_cut
    )


def as_text(snapshot: Snapshot, report: Report) -> str:
    columns = [c for c in snapshot.page.columns if not c.is_derived][:_MAX_COLUMNS]
    lines = [f"nbfeed: {', '.join(snapshot.state.facts)}"]
    lines += [f"  {'y' if c.is_target else 'x'}  {c.key}: {c.type}" for c in columns]
    entries = entries_of(report.findings[:_MAX_FINDINGS])
    lines += filter(None, [_verdict(snapshot), _left_out(snapshot)])
    lines += (entry_text(entry, _MAX_FINDINGS)[:2000] for entry in entries)
    return "\n".join(lines)


def as_html(snapshot: Snapshot) -> str:
    """HTML with inline styles only, since JupyterLab's sanitiser drops style elements."""
    columns = snapshot.page.columns[:_MAX_COLUMNS]
    head = "".join(map(_heading, columns))
    body = "".join(
        f"<tr><th>{row}</th>{''.join(f'<td>{_cell(c.cells[index])}</td>' for c in columns)}</tr>"
        for index, row in enumerate((snapshot.page.numbers or snapshot.page.rows)[:_MAX_ROWS])
    )
    findings = "".join(
        f"<li><b>{finding.severity}</b> <code>{finding.code}</code> {escape(finding.message)}"
        f"<br><i>help:</i> {escape(finding.help)}</li>"
        for finding in snapshot.findings.items[:_MAX_FINDINGS]
    )
    facts = escape(" · ".join(snapshot.state.facts))
    left_out = f"<p>{escape(text)}</p>" if (text := _left_out(snapshot)) else ""
    return (
        f"<div><p><b>{escape(_verdict(snapshot))}</b> · {facts}</p>{left_out}<ul>{findings}</ul>"
        f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def _verdict(snapshot: Snapshot) -> str:
    if snapshot.state.working is not None:
        return f"{snapshot.state.verdict}; the widget's .report waits for all the checks"
    if snapshot.findings.total > _MAX_FINDINGS:
        return f"{snapshot.state.verdict}; the first {_MAX_FINDINGS} are listed"
    return snapshot.state.verdict


def _left_out(snapshot: Snapshot) -> str:
    """A sentence on what the verdict does not cover, or an empty string."""
    return coverage(Report(left_out=tuple(snapshot.state.left_out)), _MAX_FINDINGS)


def _heading(column: PageColumn) -> str:
    role = "target, " if column.is_target else "derived, " if column.is_derived else ""
    note = f'<span style="font-weight:normal;opacity:.7">{role}{escape(column.type)}</span>'
    return f"<th>{escape(column.key)}<br>{note}</th>"


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.image is not None and len(cell.image) < 1000:
        return f'<img src="{cell.image}" height="32" alt="image" style="image-rendering:pixelated">'
    return escape(cell.text[:_MAX_CELL_LENGTH] + ("…" if len(cell.text) > _MAX_CELL_LENGTH else ""))


def _json_size(reply: Any) -> int:
    return len(json.dumps(to_json(reply)))
