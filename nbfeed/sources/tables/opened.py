"""What every kind of table file is once it is open."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.columns import Table
from nbfeed.findings import DataError, Finding, Report, finding
from nbfeed.findings.wording import printable, quote_path
from nbfeed.sources.memory import collect
from nbfeed.sources.streams import ArrowStream
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.store_paths import AnyPath


@dataclass(frozen=True)
class Opened:
    """Either `parts`, a stream of Arrow tables, or `whole`, a dict of columns.

    `checked_codes` holds the codes that the reader has looked for itself, and `meant_as_text`
    the columns that the user wants so.
    """

    parts: Iterator[Any] | None = None
    whole: dict[str, Any] | None = None
    rows: int | None = None
    findings: tuple[Finding, ...] = ()
    checked_codes: tuple[str, ...] = ()
    meant_as_text: tuple[str, ...] = ()


class TableFile(ArrowStream):
    def __init__(self, opened: Opened, y: Any) -> None:
        super().__init__(opened.parts or iter(()), y)
        self._opened, self.findings = replace(opened, parts=None), opened.findings

    @property
    def rows(self) -> int | None:
        return self._opened.rows

    def scan(self) -> Iterator[Table]:
        return super().scan() if self._opened.whole is None else iter([self.load()])

    def load(self) -> Table:
        whole = self._opened.whole
        return super().load() if whole is None else collect(whole, self._y)

    def review(self, report: Report) -> Report:
        told = {(found.code, found.keys) for found in self.findings}
        told |= {("numbers-as-text", (key,)) for key in self._opened.meant_as_text}
        others = (
            found
            for found in report.findings
            if (found.code, found.keys) not in told and found.code not in self._opened.checked_codes
        )
        return replace(report, findings=(*self.findings, *others))


def misread(path: AnyPath, problem: str, advice: str, keys: Iterable[str] = ()) -> Finding:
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
