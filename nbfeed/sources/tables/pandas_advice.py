"""The pandas call that reads a refused table, for Python, where nbfeed has no flags.

A refusal names the options of its likeliest reading. The file is surveyed again with those, and
with those of any further refusal, so that the call settles every doubt and not only the first.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from isal import igzip

from nbfeed.findings import DataError, Finding
from nbfeed.findings.model import help_of
from nbfeed.findings.text import Part, Text, parts_of
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath

LOAD_IT = "load it yourself and pass the DataFrame"
_MAX_SURVEYS = 8


class Survey(Protocol):
    """What a reader knows of a file that it accepts."""

    def pandas_call(self) -> str: ...


SomeSurvey = TypeVar("SomeSurvey", bound=Survey)


@dataclass(frozen=True)
class _Reading(Part):
    flags: str
    options: TextOptions
    otherwise: str

    def __str__(self) -> str:
        return f"{LOAD_IT}; or, on the command line, {self.flags}"


def advice(options: TextOptions, flags: str, otherwise: str = "", **changes: Any) -> str:
    """A refusal's help: the `flags` or, in Python, the options with these `changes`.

    `otherwise` says how to change the pandas call for the file's other reading.
    """
    if not (options.is_python and changes):
        return flags
    return Text(_Reading(flags, replace(options, **changes), otherwise))


def surveyed(survey: Callable[[TextOptions], SomeSurvey], options: TextOptions) -> SomeSurvey:
    """The survey of a file, or its refusal with a pandas call as the help."""
    try:
        return survey(options)
    except DataError as error:
        refusals = latest = error.findings
        notes: list[str] = []
        for _ in range(_MAX_SURVEYS):
            if (reading := _reading_of(latest)) is None:
                break
            notes.append(reading.otherwise)
            try:
                call = survey(reading.options).pandas_call()
            except DataError as later:
                latest = later.findings
                continue
            line = "; ".join([f"{LOAD_IT}, as in {call}", *filter(None, dict.fromkeys(notes))])
            raise DataError(
                replace(f, help=line) if _reading_of([f]) else f for f in refusals
            ) from None
        raise


def _reading_of(findings: Iterable[Finding]) -> _Reading | None:
    parts = (part for problem in findings for part in parts_of(help_of(problem)))
    return next((part for part in parts if isinstance(part, _Reading)), None)


def call_of(reader: str, path: AnyPath, *, has_empty_rows: bool = False, **arguments: Any) -> str:
    listed = ", ".join([repr(str(path)), *(f"{k}={v!r}" for k, v in arguments.items())])
    return f"pd.{reader}({listed})" + (".dropna(how='all')" if has_empty_rows else "")


def suggested_encoding(file: File) -> tuple[str, str]:
    """The encoding to suggest for text that is not UTF-8, and a caveat if that is a guess."""
    with file.open() as stored:
        data: Any = igzip.IGzipFile(fileobj=stored) if file.path.suffix.lower() == ".gz" else stored
        marked = json.detect_encoding(data.read(4))  # which knows the byte-order marks
    if marked.startswith("utf-8"):
        return "cp1252", "if the file has another encoding than Excel's cp1252, name that"
    return marked, ""
