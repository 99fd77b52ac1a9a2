"""The interface of a file format, and the source that reads a file through it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.columns import Array, Table
from nbfeed.findings import DataError, Finding, Report, finding
from nbfeed.findings.advice import Value
from nbfeed.findings.text import Text
from nbfeed.findings.wording import printable, quote_path
from nbfeed.sources.memory import collect
from nbfeed.sources.streams import ArrowStream
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.store_paths import AnyPath


@dataclass(frozen=True)
class TableContents:
    """What a format's reader returns: `parts`, a stream of Arrow tables, or `columns`.

    `columns` is a dict, or one array. `checked_codes` holds the codes that the reader has looked
    for itself, and `meant_as_text` the columns that the user has asked to keep as text.
    """

    parts: Iterator[Any] | None = None
    columns: dict[str, Any] | Array | None = None
    rows: int | None = None
    findings: tuple[Finding, ...] = ()
    checked_codes: tuple[str, ...] = ()
    meant_as_text: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileFormat:
    """An entry of the registry in `formats.py`.

    `suffixes` are in lower case, with the usual one first. `options` names the `TextOptions` that
    `open` takes from the command line, which refuses the others.
    """

    name: str
    suffixes: tuple[str, ...]
    open: Callable[[AnyPath, TextOptions], TableContents]
    options: tuple[str, ...] = ()


class TableFile(ArrowStream):
    """A table file as a source, which can be read once.

    `flags` names the options that its format takes, and is None in Python.
    """

    def __init__(
        self, path: AnyPath, contents: TableContents, y: Any, flags: tuple[str, ...] | None = None
    ) -> None:
        super().__init__(contents.parts or iter(()), y)
        self._contents = replace(contents, parts=None, columns=None)
        self._columns, self.findings = contents.columns, contents.findings
        self.table_path, self._flags = path.absolute(), flags

    @property
    def rows(self) -> int | None:
        return self._contents.rows

    def scan(self) -> Iterator[Table]:
        return super().scan() if self._columns is None else iter([self.load()])

    def load(self) -> Table:
        if self._columns is None:
            return super().load()
        table = collect(self._columns, self._y)
        for column in table.columns:
            fault = column.data.fault
            if self._flags is not None and fault and fault.code == "mixed-types":
                advice = Text("give its cells one type in the file")
                if "text" in self._flags:
                    advice += "; or name the text that marks a missing value with --na; or pass "
                    advice += Text("--text ", Value(column.key))
                column.data.fault = replace(fault, help=advice)
        return table

    def __getstate__(self) -> dict[str, Any]:
        """Drop the columns too. The feed has them, and pickles a mapped file as its path."""
        return super().__getstate__() | {"_columns": None}

    def review(self, report: Report) -> Report:
        known = {(problem.code, problem.keys) for problem in self.findings}
        known |= {("numbers-as-text", (key,)) for key in self._contents.meant_as_text}
        others = (
            problem
            for problem in report.findings
            if (problem.code, problem.keys) not in known
            and problem.code not in self._contents.checked_codes
        )
        return replace(report, findings=(*self.findings, *others))


def misread(path: AnyPath, problem: str, advice: str, keys: Iterable[str] = ()) -> Finding:
    """The error for a file that cannot be read as one unambiguous table."""
    return finding(
        "misread-table", f"in {quote_path(path)}, {problem}", advice, keys=keys, severity="error"
    )


@contextmanager
def explained(path: AnyPath, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about the file into a finding."""
    try:
        yield
    except (DataError, FileNotFoundError, PermissionError, StoreError):
        raise
    except errors as error:
        problem = f"the data cannot be read as {kind}: {printable(str(error)[:300])}"
        raise DataError(
            [misread(path, problem, f"check that the file is whole, and really is {kind}")]
        ) from None
