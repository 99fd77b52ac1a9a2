"""What a command prints, and its exit code."""

import base64
import functools
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click
import numpy as np

from nbfeed.findings import DataError, DataWarning, Report
from nbfeed.findings.wording import printable
from nbfeed.views.cells import cell_of

# Advice is written for Python callers. Here it names the flags instead.
_FLAGS = {
    r"overwrite=True": "--overwrite",
    r"on_error='skip'": "--skip-damaged",
    r"encodings=\{(.+): 'raw'\}": r"--raw \1",
    r"raise max_record_bytes": "raise --max-record-bytes",
    r"raise max_keys": "raise --max-keys",
    r"read it with (pd\.read_\w+|np\.load)": "it is a table, so use nbfeed check or nbfeed export",
    r"^y names": "--target names",
    r"^encodings names": "--raw names",
    r"^ignore holds": "--ignore holds",
}
_WRONG_CALLS = (
    ValueError,
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


@dataclass(frozen=True)
class Outcome:
    text: str
    data: dict[str, Any]
    has_failed: bool = False


Work = Callable[..., Outcome]


def reported(report: Report, strict: bool = False) -> Outcome:
    has_warnings = any(found.severity == "warning" for found in report.findings)
    has_failed = not report.ok or (strict and has_warnings)
    return Outcome(with_flags(repr(report)), report.to_dict() | {"ok": not has_failed}, has_failed)


def command(work: Work) -> click.Command:
    """A command with `--json`, that prints `work`'s outcome or explains its failure."""

    @click.command()
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for machines.")
    @functools.wraps(work)
    def run(as_json: bool, **arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", DataWarning)
                warnings.showwarning = lambda message, *_, **__: say(
                    with_flags(str(message)), err=True
                )
                outcome = work(**arguments)
        except DataError as error:
            outcome = reported(Report(error.findings))
            say(json.dumps(outcome.data) if as_json else with_flags(str(error)), err=not as_json)
            sys.exit(1)
        except (ValueError, OSError) as error:
            is_ours = isinstance(error, OSError) and error.filename is None
            told = with_flags(
                getattr(error, "strerror", None) or str(error) if is_ours else str(error)
            )
            say(f"Error: {told}", err=True)
            if as_json:
                say(json.dumps({"ok": False, "error": told}))
            sys.exit(2 if isinstance(error, _WRONG_CALLS) else 1)
        say(json.dumps(outcome.data, allow_nan=False) if as_json else outcome.text)
        sys.exit(int(outcome.has_failed))

    return run


def together(*parameters: Callable[[Work], Work]) -> Callable[[Work], Work]:
    """Several of click's decorators as one."""
    return lambda work: functools.reduce(lambda so_far, add: add(so_far), parameters[::-1], work)


def with_flags(text: str) -> str:
    for python, flag in _FLAGS.items():
        text = re.sub(python, flag, text)
    return text


def say(text: str, err: bool = False) -> None:
    """Control characters are spelled out, and a reader that has left is no error."""
    stream = sys.stderr if err else sys.stdout
    lines = "\n".join(map(printable, text.rstrip("\n").split("\n")))
    encoding = stream.encoding or "utf-8"
    try:
        click.echo(lines.encode(encoding, "backslashreplace").decode(encoding), err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def json_value(value: Any, is_utc: bool) -> Any:
    """A cell in strict JSON: bytes as base64, and times, NaN and infinities as text."""
    if isinstance(value, np.ndarray | list):
        return [json_value(part, is_utc) for part in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else cell_of(value, is_utc).text
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
