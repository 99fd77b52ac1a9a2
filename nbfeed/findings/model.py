"""One statement about the data."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "info"]

SHOWN_ROWS = 5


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

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}]: {self.message}\n  help: {self.help}"
