"""One statement about the data."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "info"]

SHOWN_ROWS = 5


@dataclass(frozen=True)
class Finding:
    """A problem or a remark, with its next step.

    `count` is how many rows (or keys, or records) it concerns, and `rows` holds
    the positions of the first few.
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
