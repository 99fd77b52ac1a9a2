"""What every kind of table file is once it is open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.wording import printable, quote_path


@dataclass(frozen=True)
class Opened:
    """Either `parts`, a stream of Arrow tables, or `whole`, a dict of columns.

    `checked_codes` holds the codes that the reader has looked for itself.
    """

    parts: Iterator[Any] | None = None
    whole: dict[str, Any] | None = None
    rows: int | None = None
    findings: tuple[Finding, ...] = ()
    checked_codes: tuple[str, ...] = ()


def misread(path: Path, problem: str, advice: str, keys: Sequence[str] = ()) -> Finding:
    return finding(
        "misread-table", f"in {quote_path(path)}, {problem}", advice, keys=keys, severity="error"
    )


@contextmanager
def explained(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about the file into a finding."""
    try:
        yield
    except (DataError, FileNotFoundError, PermissionError):
        raise
    except errors as error:
        problem = f"the data cannot be read as {kind}: {printable(str(error)[:300])}"
        raise DataError(
            [misread(path, problem, f"check that the file is whole, and really is {kind}")]
        ) from None
