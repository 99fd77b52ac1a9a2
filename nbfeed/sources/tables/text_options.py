"""How a text table is written, as the command line's flags state it."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

from nbfeed.findings.advice import Value
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names
from nbfeed.storage.store_paths import AnyPath

USUAL_MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan")


def unknown_encoding(name: str | None) -> ValueError:
    return ValueError(Text("--encoding ", Value(str(name)), " is unknown. Try cp1252 or utf-16."))


def unfit_flags(options: Collection[str], path: str) -> ValueError:
    """The error for options that the format of the file at the quoted `path` does not take."""
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(options))
    return ValueError(f"These flags do not apply to {path}: {flags}. Leave them out.")


@dataclass(frozen=True)
class TextOptions:
    """The flags for text tables, each of which resolves an ambiguity. None means not passed."""

    sep: str | None = None
    quotes: bool | None = None
    header: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    date_format: str | None = None
    na: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    is_python: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.thousands is not None and self.thousands == self.decimal:
            raise ValueError(f"--decimal and --thousands are both {self.decimal!r}. Change one.")

    def names_set(self) -> set[str]:
        """The names of the options that differ from their defaults."""
        return {name for name in OPTION_NAMES if getattr(self, name) != getattr(TextOptions, name)}

    def require_text_columns(self, keys: Collection[str]) -> None:
        """Raise if --text names a column that is not among `keys`."""
        if unknown := sorted(set(self.text) - set(keys)):
            known = names(filter(None, keys))
            raise ValueError(f"--text names {names(unknown)}, but the columns are {known}.")

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the flags state or imply."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    @property
    def missing(self) -> list[str]:
        return ["", *(self.na or USUAL_MISSING)]

    def advice(
        self,
        path: AnyPath,
        flags: str,
        reader: str = "read_csv",
        otherwise: str = "",
        **pandas: Any,
    ) -> str:
        """The flags to pass or, in Python, which has none, the line that reads the file.

        `otherwise` says how to change that line for the file's other reading.
        """
        if not (self.is_python and pandas):
            return flags
        arguments = ", ".join([repr(str(path)), *(f"{k}={v!r}" for k, v in pandas.items())])
        line = f"load it yourself and pass the DataFrame, as in pd.{reader}({arguments})"
        return f"{line}; {otherwise}" if otherwise else line


OPTION_NAMES = tuple(option.name for option in fields(TextOptions) if option.compare)
