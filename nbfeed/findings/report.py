"""A set of findings, as an object, as text and as HTML."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

from nbfeed.findings import rendering
from nbfeed.findings.entries import entries_of
from nbfeed.findings.errors import DataError
from nbfeed.findings.model import Finding
from nbfeed.findings.summary import KeySummary
from nbfeed.findings.wording import counted, joined

_FINDINGS_PER_ENTRY, _SHOWN_KEYS = 10, 20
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
        Errors first, then warnings, then notes. Within each severity, the most serious come first.
    left_out : tuple of str
        What was not looked at: finding codes, or rows that were not drawn or could not be read.
    checked : tuple of str
        What was looked at.
    summary : dict
        For each key, after all steps, a dict of its `dtype`, `shape` and `role`. Where they apply,
        it also has `min`, `max`, `mean` and `std` of the finite values, the least and greatest
        `lengths` of an axis that varies, and a `note`. The first axis counts the rows of a batch,
        or else of the data.

    Examples
    --------
    >>> report = nbfeed.check({"age": [31, None, 27]})
    >>> report.ok, [(finding.code, finding.rows) for finding in report.findings]
    (True, [('missing-values', (1,))])
    """

    findings: tuple[Finding, ...] = ()
    left_out: tuple[str, ...] = ()
    checked: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    summary: Mapping[str, KeySummary] = field(default_factory=dict, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        ranked = (finding for entry in entries_of(self.findings) for finding in entry.findings)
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
        """Return the report in JSON's types: `ok`, `findings`, and the others if not empty."""
        listed = [
            {name: value for name, value in vars(finding).items() if not name.startswith("_")}
            | {"keys": list(finding.keys), "rows": list(finding.rows)}
            for finding in self.findings
        ]
        others = {
            "left_out": list(self.left_out),
            "checked": list(self.checked),
            "summary": {
                key: {name: _in_json(value) for name, value in entry.items()}
                for key, entry in self.summary.items()
            },
        }
        return {"ok": self.ok, "findings": listed} | {k: v for k, v in others.items() if v}

    def to_html(self) -> str:
        """Return the whole report as one page, with no script and no link to anything outside."""
        body = self._html(len(self.findings), len(self.summary))
        return _PAGE.format(title=headline(self), body=body)

    def __repr__(self) -> str:
        entries = [rendering.entry_text(e, _FINDINGS_PER_ENTRY) for e in entries_of(self.findings)]
        summary = ["", *rendering.summary_text(self.summary, _SHOWN_KEYS)] if self.summary else []
        return "\n".join([headline(self), *entries, *summary, *filter(None, [coverage(self, 10)])])

    def _repr_html_(self) -> str:
        return self._html(_FINDINGS_PER_ENTRY, _SHOWN_KEYS)

    def _html(self, findings_per_entry: int, keys: int) -> str:
        parts = [rendering.entry_html(e, findings_per_entry) for e in entries_of(self.findings)]
        parts.append(rendering.summary_html(self.summary, keys))
        if line := coverage(self, len(self.left_out)):
            parts.append(f"<div>{escape(line)}</div>")
        return f"<div><b>{headline(self)}</b>{''.join(parts)}{self._details()}</div>"

    def _details(self) -> str:
        """HTML that follows the findings."""
        return ""


def _in_json(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple):
        return list(value)
    return value if isinstance(value, int | str) else str(value)


def coverage(report: Report, limit: int) -> str:
    """One line on what was checked, and on at most `limit` things that were not."""
    sentences = [f"Checked: {joined(report.checked, 12)}."] if report.checked else []
    if report.left_out:
        sentences.append(f"Left out of the check: {joined(report.left_out, limit)}.")
    return " ".join(sentences)


def headline(report: Report) -> str:
    is_unchecked = any(what.startswith(UNCHECKED_MODEL) for what in report.left_out)
    return verdict(report.findings) + ("; the model is unchecked" if is_unchecked else "")


def verdict(findings: Iterable[Finding]) -> str:
    """`2 errors and 1 warning`, or `No problems found`."""
    counts = Counter(finding.severity for finding in findings)
    problems = [counted(counts[level], level) for level in ("error", "warning") if counts[level]]
    notes = [counted(counts["info"], "note")] if counts["info"] else []
    return joined(problems + notes) if problems else ", ".join(["No problems found", *notes])


def unread(findings: Iterable[Finding]) -> Report:
    """The report on data that could not be read, and why."""
    return Report(tuple(findings), ("all the values, since the data could not be read",))
