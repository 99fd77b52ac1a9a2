"""A report's entries and summary, as text and as HTML."""

from collections.abc import Mapping, Sequence
from html import escape

from nbfeed.findings.entries import Entry, cells_of
from nbfeed.findings.model import Finding, row_lists
from nbfeed.findings.summary import KeySummary, summary_rows
from nbfeed.findings.wording import at_rows, counted

_COLOUR = {"error": "#d32f2f", "warning": "#e08600", "info": "#8a8a8a"}
# Inline styles only: JupyterLab's sanitiser drops style elements.
_TABLE = '<table style="border-collapse:collapse;margin:4px 0;table-layout:auto">{}</table>'
_ROW = '<tr style="background-color:transparent">{}</tr>'
_CELL = '<td style="text-align:left;vertical-align:top;padding:0 14px 0 0">{}</td>'


def entry_text(entry: Entry, limit: int) -> str:
    first = entry.findings[0]
    if len(entry.findings) == 1:
        return str(first)
    lines = _aligned(list(map(cells_of, entry.findings[:limit]))) + _others(entry, limit)
    lines += [f"help: {text}" for text in entry.helps()]
    heading = f"{first.severity}[{first.code}]: {entry.heading}"
    return "\n".join([heading, *(f"  {line}" for line in lines)])


def entry_html(entry: Entry, limit: int) -> str:
    first = entry.findings[0]
    if len(entry.findings) == 1:
        body = (
            f'<span style="white-space:pre-wrap">{escape(first.message)}</span>{_rows(first)}<br>'
        )
    else:
        cells = [(cells_of(finding), _rows(finding)) for finding in entry.findings[:limit]]
        rows = [(escape(key), escape(problem) + rows) for (key, problem), rows in cells]
        others = "".join(f"{line}<br>" for line in _others(entry, limit))
        body = entry.heading + _table(rows) + others
    helps = "<br>".join(f"<i>help:</i> {escape(text)}" for text in entry.helps())
    return (
        f'<div style="border-left:3px solid {_COLOUR[first.severity]};margin:6px 0;'
        f'padding:2px 10px;word-wrap:break-word"><b>{first.severity}</b> '
        f"<code>{escape(first.code)}</code> {body}{helps}</div>"
    )


def summary_text(summary: Mapping[str, KeySummary], limit: int) -> list[str]:
    rows, hidden = summary_rows(summary, limit)
    return _aligned(rows) + _hidden_keys(hidden)


def summary_html(summary: Mapping[str, KeySummary], limit: int) -> str:
    rows, hidden = summary_rows(summary, limit)
    cells = [
        [
            f"<b>{escape(key)}</b>",
            f'<span style="opacity:0.7">{escape(kind)}</span>',
            *map(escape, rest),
        ]
        for key, kind, *rest in rows
    ]
    return _table(cells) + "".join(f"<div>{line}</div>" for line in _hidden_keys(hidden))


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width
        ).rstrip()
        for row in rows
    ]


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = (_ROW.format("".join(map(_CELL.format, row))) for row in rows)
    return _TABLE.format("".join(lines)) if rows else ""


def _others(entry: Entry, limit: int) -> list[str]:
    hidden = len(entry.findings) - limit
    return [f"and {hidden:,} more, which the report's findings list"] if hidden > 0 else []


def _hidden_keys(hidden: int) -> list[str]:
    return (
        [f"and {counted(hidden, 'more key')}, which the report's summary lists"] if hidden else []
    )


def _rows(finding: Finding) -> str:
    if row_lists(finding) or not finding.rows:
        return ""
    return f" <small>({at_rows(finding.rows, max(finding.count, len(finding.rows)))})</small>"
