"""One statement about the data."""

from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]

SHOWN_ROWS = 5


@dataclass(frozen=True)
class Mark:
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
    _marks: tuple[Mark, ...] = field(default=(), repr=False, compare=False, kw_only=True)

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}]: {self.message}\n  help: {self.help}"


def marks_of(found: Finding) -> tuple[Mark, ...]:
    return found._marks
