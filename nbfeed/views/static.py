"""The widget's first paint as script-free HTML and as text, for hosts that cannot run it."""

from html import escape

from nbfeed.findings import Report
from nbfeed.views.cells import Cell
from nbfeed.views.snapshot import Snapshot

_ROWS = 5
_COLUMNS = 12
_FINDINGS = 10
_LONGEST_CELL = 40


def as_text(snapshot: Snapshot, report: Report) -> str:
    columns = [c for c in snapshot.page.columns if not c.is_derived][:_COLUMNS]
    lines = [f"nbfeed: {', '.join(snapshot.state.facts)}"]
    lines += [f"  {'y' if c.is_target else 'x'}  {c.key}: {c.type}" for c in columns]
    lines += [_verdict(snapshot), *(str(found)[:1000] for found in report.findings[:_FINDINGS])]
    return "\n".join(lines)


def as_html(snapshot: Snapshot) -> str:
    """Inline styles only: JupyterLab's sanitiser drops style elements."""
    columns = snapshot.page.columns[:_COLUMNS]
    head = "".join(
        f'<th>{escape(column.key)}<br><span style="font-weight:normal;opacity:.7">'
        f"{'target, ' * column.is_target}{'derived, ' * column.is_derived}"
        f"{escape(column.type)}</span></th>"
        for column in columns
    )
    body = "".join(
        f"<tr><th>{row}</th>{''.join(f'<td>{_cell(c.cells[at])}</td>' for c in columns)}</tr>"
        for at, row in enumerate(snapshot.page.rows[:_ROWS])
    )
    findings = "".join(
        f"<li><b>{found.severity}</b> <code>{found.code}</code> {escape(found.message)}"
        f"<br><i>help:</i> {escape(found.help)}</li>"
        for found in snapshot.findings.items[:_FINDINGS]
    )
    facts = escape(" · ".join(snapshot.state.facts))
    return (
        f"<div><p><b>{escape(_verdict(snapshot))}</b> · {facts}</p><ul>{findings}</ul>"
        f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def _verdict(snapshot: Snapshot) -> str:
    state = snapshot.state
    if state.working is not None:
        return f"{state.verdict}; the widget's .report waits for all the checks"
    more = snapshot.findings.total > _FINDINGS
    return state.verdict + f"; the first {_FINDINGS} are listed" * more


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.image is not None and len(cell.image) < 1000:
        return f'<img src="{cell.image}" height="32" alt="image" style="image-rendering:pixelated">'
    return escape(cell.text[:_LONGEST_CELL] + "…" * (len(cell.text) > _LONGEST_CELL))
