"""The `Finding` class, and access to its private attributes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from nbfeed.findings.codes import Code, Severity
from nbfeed.findings.text import Part, Text, parts_of, rewritten
from nbfeed.findings.wording import RowList

SHOWN_ROWS = 5


@dataclass(frozen=True)
class Location:
    """Where a finding is, exactly enough to find all its rows and to fix them.

    `column` is a position in the matrix under `key`. `values` are the offending ones, and `instead`
    is what they should read. With `bounds`, all outside of those offends, but for the `values`.
    """

    key: str
    column: int | None = None
    values: tuple[Any, ...] = ()
    instead: Any = None
    bounds: tuple[float, float] | None = None
    rows: tuple[int, ...] = ()  # all of them, where no values could pick them out


@dataclass(frozen=True)
class Finding:
    """A problem or a remark, with its next step.

    Attributes
    ----------
    code : str
        Its stable name, such as `missing-values`, which `ignore` takes.
    severity : {"error", "warning", "info"}
        An error stops an export.
    keys : tuple of str
        The columns that it concerns.
    message : str
        What is wrong.
    help : str
        What to do about it.
    count : int
        How many rows, keys or records it concerns.
    rows : tuple of int
        The positions of the first five rows.
    """

    code: str
    severity: Severity
    keys: tuple[str, ...]
    message: str
    help: str
    count: int = 0
    rows: tuple[int, ...] = ()
    _locations: tuple[Location, ...] = field(default=(), repr=False, compare=False, kw_only=True)
    _definition: Code | None = field(default=None, repr=False, compare=False, kw_only=True)
    _stage: int | None = field(default=None, repr=False, compare=False, kw_only=True)
    _message: str = field(default="", repr=False, compare=False, kw_only=True)
    _help: str = field(default="", repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        # Users get plain strings. The parts stay beside them, until `replace` changes the text.
        for name in ("message", "help"):
            text = getattr(self, name)
            if isinstance(text, Text) or text != getattr(self, f"_{name}"):
                object.__setattr__(self, f"_{name}", text)
                object.__setattr__(self, name, str(text))

    def __str__(self) -> str:
        return str(text_of(self))


def locations_of(finding: Finding) -> tuple[Location, ...]:
    return finding._locations


def at_stage(finding: Finding, stage: int) -> Finding:
    """The finding, with the id of the pipeline's stage or the feed's step that introduced it."""
    return replace(finding, _stage=stage)


def stage_of(finding: Finding) -> int | None:
    return finding._stage


def message_of(finding: Finding) -> str:
    """The message with its parts, to build a longer one from."""
    return finding._message


def help_of(finding: Finding) -> str:
    """The help with its parts, to build a longer one from."""
    return finding._help


def text_of(finding: Finding) -> Text:
    """The whole finding as it is printed, with its parts."""
    label = f"{finding.severity}[{finding.code}]: "
    return Text(label, finding._message, "\n  help: ", finding._help)


def row_lists(finding: Finding) -> list[RowList]:
    """The rows that the message names."""
    return [part for part in parts_of(finding._message) if isinstance(part, RowList)]


def reworded(finding: Finding, rewrite: Callable[[Part], str | Part]) -> Finding:
    """The finding, with `rewrite(part)` in place of each part of its message and help."""
    message, advice = rewritten(finding._message, rewrite), rewritten(finding._help, rewrite)
    return replace(finding, message=message, help=advice)
