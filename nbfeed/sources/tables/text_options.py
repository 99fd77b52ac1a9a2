"""How a text table is written, as the command line's flags tell it."""

import re
from dataclasses import dataclass

USUAL_MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan")


@dataclass(frozen=True)
class TextOptions:
    """None is a flag that was not given. Giving one resolves the ambiguity that it is for."""

    sep: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    date_format: str | None = None
    na: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    encoding: str | None = None

    @property
    def has_time(self) -> bool:
        return re.search("%-?[HI]", self.date_format or "") is not None

    @property
    def missing(self) -> list[str]:
        return ["", *(self.na or USUAL_MISSING)]
