"""A set of findings, as an object, as text and as HTML."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from typing import Any

from nbfeed.findings.errors import DataError
from nbfeed.findings.model import Finding, row_lists
from nbfeed.findings.wording import at_rows, counted, joined

_RANK = {"error": 0, "warning": 1, "info": 2}
_COLOUR = {"error": "#d32f2f", "warning": "#e08600", "info": "#8a8a8a"}
_MAX_IN_A_NOTEBOOK = 50
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>nbfeed: {title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 14px/1.5 system-ui, sans-serif; margin: 24px; }}
body > div > b {{ display: block; font-size: 20px; margin-bottom: 12px; }}
code {{ background: #8882; border-radius: 3px; font-size: 13px; padding: 1px 4px; }}
summary {{ cursor: pointer; }}
</style>
</head>
<body>{body}</body>
</html>
"""

UNCHECKED_MODEL = "the model, as"  # in `left_out`, before the reason


@dataclass(frozen=True, repr=False)
class Report:
    """Everything that a check found. It shows as text or, in a notebook, as HTML.

    Attributes
    ----------
    findings : tuple of Finding
        Errors first, then warnings, then notes.
    left_out : tuple of str
        What was not looked at: finding codes, or rows that were not drawn or could not be read.
    checked : tuple of str
        What was looked at.

    Examples
    --------
    >>> report = nbfeed.check({"age": [31, None, 27]})
    >>> report.ok, [(finding.code, finding.rows) for finding in report.findings]
    (True, [('missing-values', (1,))])
    """

    findings: tuple[Finding, ...] = ()
    left_out: tuple[str, ...] = ()
    checked: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        ranked = sorted(self.findings, key=lambda finding: _RANK[finding.severity])
        object.__setattr__(self, "findings", tuple(ranked))

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
        return all(finding.severity != "error" for finding in self.findings)

    def raise_for_errors(self, strict: bool = False) -> None:
        """Raise `DataError` if there are errors.

        Parameters
        ----------
        strict : bool
            Whether warnings count too.
        """
        counting = ("error", "warning") if strict else ("error",)
        if raised := [finding for finding in self.findings if finding.severity in counting]:
            raise DataError(raised)

    def to_dict(self) -> dict[str, Any]:
        """Return the report in JSON's types: `ok`, `findings` and, if there is any, `left_out`."""
        listed = [
            {name: value for name, value in vars(finding).items() if not name.startswith("_")}
            | {"keys": list(finding.keys), "rows": list(finding.rows)}
            for finding in self.findings
        ]
        return {"ok": self.ok, "findings": listed} | (
            {"left_out": list(self.left_out)} if self.left_out else {}
        )

    def to_html(self) -> str:
        """Return the whole report as one page, with no script and no link to anything outside."""
        return _PAGE.format(title=headline(self), body=self._html(len(self.findings)))

    def __repr__(self) -> str:
        return "\n".join([headline(self), *map(str, self.findings), *self._notes(10)])

    def _repr_html_(self) -> str:
        return self._html(_MAX_IN_A_NOTEBOOK)

    def _html(self, most: int) -> str:
        # Inline styles only: JupyterLab's sanitiser drops style elements.
        items = list(map(_finding_html, self.findings[:most]))
        if (hidden := len(self.findings) - most) > 0:
            items.append(f"<div>{hidden:,} more are in <code>report.findings</code>.</div>")
        items += [f"<div>{escape(note)}</div>" for note in self._notes(len(self.left_out))]
        return f"<div><b>{headline(self)}</b>{''.join(items)}{self._details()}</div>"

    def _details(self) -> str:
        """HTML that follows the findings."""
        return ""

    def _notes(self, most: int) -> list[str]:
        notes = [f"Checked: {joined(self.checked, 10)}."] if self.checked else []
        if self.left_out:
            notes.append(f"Left out of the check: {joined(self.left_out, most)}.")
        return notes


def _finding_html(finding: Finding) -> str:
    rows = (
        ""
        if row_lists(finding) or not finding.rows
        else f" <small>({at_rows(finding.rows, max(finding.count, len(finding.rows)))})</small>"
    )
    return (
        f'<div style="border-left:3px solid {_COLOUR[finding.severity]};margin:6px 0;'
        f'padding:2px 10px;word-wrap:break-word;white-space:pre-wrap"><b>{finding.severity}</b> '
        f"<code>{finding.code}</code> "
        f"{escape(finding.message)}{rows}<br><i>help:</i> {escape(finding.help)}</div>"
    )


def headline(report: Report) -> str:
    is_unchecked = any(what.startswith(UNCHECKED_MODEL) for what in report.left_out)
    return verdict(report.findings) + "; the model is unchecked" * is_unchecked


def verdict(findings: Iterable[Finding]) -> str:
    """`2 errors and 1 warning`, or `No problems found`."""
    tally = Counter(finding.severity for finding in findings)
    problems = [counted(tally[level], level) for level in ("error", "warning") if tally[level]]
    notes = [counted(tally["info"], "note")] if tally["info"] else []
    return joined(problems + notes) if problems else ", ".join(["No problems found", *notes])


def unread(findings: Iterable[Finding]) -> Report:
    """The report on data that could not be read, and why."""
    return Report(tuple(findings), ("all the values, since the data could not be read",))
