"""What a command prints, the HTML page of its report, and its exit code."""

import functools
import json
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from nbfeed.cli.advice import report_with_flags, with_flags
from nbfeed.findings import DataError, DataWarning, Report
from nbfeed.findings.errors import plain_message
from nbfeed.findings.model import text_of
from nbfeed.findings.wording import printable, quote_path
from nbfeed.storage.staging import replacing, require_writable
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import file_to_write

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
    """What a command prints: `text`, or `data` with `--json`."""

    text: str
    data: dict[str, Any]
    has_failed: bool = False


Work = Callable[..., Outcome]


def reported(report: Report, strict: bool = False) -> Outcome:
    has_warnings = any(problem.severity == "warning" for problem in report.findings)
    has_failed = not report.ok or (strict and has_warnings)
    return Outcome(
        repr(report_with_flags(report)), report.to_dict() | {"ok": not has_failed}, has_failed
    )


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
                    with_flags(plain_message(message) if isinstance(message, Warning) else message),
                    err=True,
                )
                outcome = work(**arguments)
        except DataError as error:
            outcome = reported(Report(error.findings))
            text = "\n".join(with_flags(text_of(finding)) for finding in error.findings)
            say(json.dumps(outcome.data) if as_json else text, err=not as_json)
            sys.exit(1)
        except (ValueError, OSError, ImportError) as error:
            message = with_flags(plain_message(error))
            say(f"Error: {message}", err=True)
            if as_json:
                say(json.dumps({"ok": False, "error": message}))
            sys.exit(2 if isinstance(error, _WRONG_CALLS) else 1)
        say(json.dumps(outcome.data, allow_nan=False) if as_json else outcome.text)
        sys.exit(int(outcome.has_failed))

    return run


def combined(*parameters: Callable[[Work], Work]) -> Callable[[Work], Work]:
    """Several of click's decorators as one."""
    return lambda work: functools.reduce(lambda so_far, add: add(so_far), parameters[::-1], work)


def repeatable(flag: str, metavar: str, description: str) -> Callable[[Work], Work]:
    """An option that can be passed several times."""
    return click.option(flag, metavar=metavar, multiple=True, help=f"{description} Repeatable.")


def say(text: str, err: bool = False) -> None:
    """Print text with control characters escaped. A closed pipe is no error; a full disk is."""
    stream = sys.stderr if err else sys.stdout
    lines = "\n".join(map(printable, text.rstrip("\n").split("\n")))
    encoding = stream.encoding or "utf-8"
    try:
        click.echo(lines.encode(encoding, "backslashreplace").decode(encoding), err=err)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or exit would flush again
        if not isinstance(error, BrokenPipeError):
            say(f"Error: the output could not be written: {error.strerror}.", err=True)
            sys.exit(1)


def page_path(html: str | None) -> AnyPath | None:
    """The path of `--html`. It is overwritten, so it must have a suffix that no data has."""
    if html is None:
        return None
    path = file_to_write(html, None, "report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html names {quote_path(path)}. End the name in .html.")
    require_writable(path, overwrite=True)
    return path


def report_outcome(report: Report, strict: bool, page: AnyPath | None) -> Outcome:
    if page is not None:
        with replacing(page) as file:
            file.write(report_with_flags(report).to_html().encode(errors="backslashreplace"))
    return reported(report, strict)


strict_option = click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
report_options = combined(
    strict_option,
    click.option("--html", metavar="PATH", help="Also write the report as one HTML file."),
)
