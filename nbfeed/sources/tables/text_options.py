"""How a text table is written, as the command line's flags state it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, fields

from nbfeed.findings.advice import Value
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names

USUAL_MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan")
_WITH_COLUMN = re.compile(r"(?s)(.*)=(?=%|$)")


def unknown_encoding(name: str | None) -> ValueError:
    return ValueError(Text("--encoding ", Value(str(name)), " is unknown. Try cp1252 or utf-16."))


def unfit_flags(options: Collection[str], path: str) -> ValueError:
    """The error for options that the format of the file at the quoted `path` does not take."""
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(options))
    return ValueError(f"These flags do not apply to {path}: {flags}. Leave them out.")


@dataclass(frozen=True)
class TextOptions:
    """The flags for text tables, each of which resolves an ambiguity. None means not passed.

    `units_line` has no flag. It is a line below the header that a pandas call is to skip.
    """

    sep: str | None = None
    quotes: bool | None = None
    header: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    date_format: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    is_python: bool = field(default=False, compare=False)
    units_line: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        if self.thousands is not None and self.thousands == self.decimal:
            raise ValueError(f"--decimal and --thousands are both {self.decimal!r}. Change one.")

    def names_set(self) -> set[str]:
        """The names of the options that differ from their defaults."""
        return {name for name in OPTION_NAMES if getattr(self, name) != getattr(TextOptions, name)}

    def require_columns(self, keys: Collection[str]) -> None:
        """Raise if --text or --date-format names a column that is not among `keys`."""
        starts = tuple(f"{key}=" for key in keys)
        unmatched = (entry for entry in self.date_format if not entry.startswith(starts))
        dated = {match[1] for entry in unmatched if (match := _WITH_COLUMN.match(entry))}
        for flag, unknown in (("--text", set(self.text) - set(keys)), ("--date-format", dated)):
            if unknown:
                known = names(filter(None, keys))
                raise ValueError(
                    f"{flag} names {names(sorted(unknown))}, but the columns are {known}."
                )

    def own_date_format(self, key: str) -> str | None:
        """The format that --date-format COL=FORMAT gives to this column."""
        own = [entry for entry in self.date_format if entry.startswith(f"{key}=")]
        return own[-1][len(key) + 1 :] if own else None

    def date_format_of(self, key: str) -> str | None:
        """The column's own format, or else the one for all columns."""
        shared = [entry for entry in self.date_format if not _WITH_COLUMN.match(entry)]
        own = self.own_date_format(key)
        return shared[-1] if own is None and shared else own

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the flags state or imply."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    @property
    def missing(self) -> list[str]:
        return ["", *(self.na or USUAL_MISSING)]


OPTION_NAMES = tuple(option.name for option in fields(TextOptions) if option.compare)
