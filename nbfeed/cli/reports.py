"""The flags of the commands that judge data: `--strict`, and `--html` for a page of the report."""

import click

from nbfeed.cli.advice import report_with_flags
from nbfeed.cli.output import Outcome, reported, together
from nbfeed.findings import Report
from nbfeed.findings.wording import quote_path
from nbfeed.storage.staging import replacing, require_writable
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import file_to_write

has_strict = click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
reports = together(
    has_strict,
    click.option("--html", metavar="PATH", help="Also write the report as one HTML file."),
)


def page_path(html: str | None) -> AnyPath | None:
    """A page replaces the last run's, so its name must be one that no data has."""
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
