"""A set of findings, as an object, as text and as HTML."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

from nbfeed.findings.errors import DataError
from nbfeed.findings.model import Finding
from nbfeed.findings.wording import counted, joined

_RANK = {"error": 0, "warning": 1, "info": 2}
_COLOUR = {"error": "#d32f2f", "warning": "#e08600", "info": "#8a8a8a"}
_MOST_IN_HTML = 50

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

    Examples
    --------
    >>> report = nbfeed.check({"age": [31, None, 27]})
    >>> report.ok, [(finding.code, finding.rows) for finding in report.findings]
    (True, [('missing-values', (1,))])
    """

    findings: tuple[Finding, ...] = ()
    left_out: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        ranked = sorted(self.findings, key=lambda found: _RANK[found.severity])
        object.__setattr__(self, "findings", tuple(ranked))

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
        return all(found.severity != "error" for found in self.findings)

    def raise_for_errors(self, strict: bool = False) -> None:
        """Raise `DataError` if there are errors.

        Parameters
        ----------
        strict : bool
            Whether warnings count too.
        """
        counting = ("error", "warning") if strict else ("error",)
        if raised := [found for found in self.findings if found.severity in counting]:
            raise DataError(raised)

    def to_dict(self) -> dict[str, Any]:
        """Return the report in JSON's types: `ok`, `findings` and, if there is any, `left_out`."""
        listed = [
            {name: value for name, value in vars(found).items() if not name.startswith("_")}
            | {"keys": list(found.keys), "rows": list(found.rows)}
            for found in self.findings
        ]
        return {"ok": self.ok, "findings": listed} | (
            {"left_out": list(self.left_out)} if self.left_out else {}
        )

    def __repr__(self) -> str:
        return "\n".join([headline(self), *map(str, self.findings), *self._notes()])

    def _repr_html_(self) -> str:
        # Inline styles only: JupyterLab's sanitiser drops style elements.
        items = [
            f'<div style="border-left:3px solid {_COLOUR[found.severity]};margin:6px 0;'
            f'padding:2px 10px"><b>{found.severity}</b> <code>{found.code}</code> '
            f"{escape(found.message)}<br><i>help:</i> {escape(found.help)}</div>"
            for found in self.findings[:_MOST_IN_HTML]
        ]
        if (hidden := len(self.findings) - _MOST_IN_HTML) > 0:
            items.append(f"<div>{hidden:,} more are in <code>report.findings</code>.</div>")
        items += [f"<div>{escape(note)}</div>" for note in self._notes()]
        return f"<div><b>{headline(self)}</b>{''.join(items)}</div>"

    def _notes(self) -> list[str]:
        if not self.left_out:
            return []
        return [f"Left out of the check: {joined(self.left_out, 10)}."]


def headline(report: Report) -> str:
    is_unchecked = any(what.startswith(UNCHECKED_MODEL) for what in report.left_out)
    return verdict(report.findings) + "; the model is unchecked" * is_unchecked


def verdict(findings: Iterable[Finding]) -> str:
    """`2 errors and 1 warning`, or `No problems found`."""
    tally = Counter(found.severity for found in findings)
    problems = [counted(tally[level], level) for level in ("error", "warning") if tally[level]]
    notes = [counted(tally["info"], "note")] if tally["info"] else []
    return joined(problems + notes) if problems else ", ".join(["No problems found", *notes])


def unread(findings: Iterable[Finding]) -> Report:
    """The report on data that could not be read, and why."""
    return Report(tuple(findings), ("all the values, since the data could not be read",))
