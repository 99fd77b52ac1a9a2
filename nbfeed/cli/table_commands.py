"""`check` and `export`, for table files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nbfeed import api
from nbfeed.cli.output import Outcome, command, reported, together
from nbfeed.columns import collect
from nbfeed.engine.feed import pipeline_of
from nbfeed.export.options import validate_options
from nbfeed.export.parts import check_parts
from nbfeed.export.progress import listening
from nbfeed.export.result import written
from nbfeed.export.write import export_feed, export_stream
from nbfeed.findings import DataError, Report, accepted, warn
from nbfeed.tables.opening import open_table, refuse_table_name
from nbfeed.tables.text_options import USUAL_MISSING, TextOptions

_takes_a_table = together(
    click.argument("file", type=click.Path(path_type=Path)),
    click.option("--target", metavar="COL", multiple=True, help="A target column. Repeatable."),
    click.option(
        "--ignore", metavar="CODE[:COL]", multiple=True, help="A warning to accept. Repeatable."
    ),
    click.option("--sep", metavar="CHAR", help="CSV: the separator, or \\t."),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark."),
    click.option(
        "--skip-rows",
        type=click.IntRange(0, 10**9),
        metavar="N",
        help="CSV: lines above the header.",
    ),
    click.option("--date-format", metavar="FORMAT", help="CSV: such as %d/%m/%Y."),
    click.option(
        "--na",
        metavar="TEXT",
        multiple=True,
        help=f"CSV: a missing cell, instead of {', '.join(USUAL_MISSING)}. Repeatable.",
    ),
    click.option("--text", metavar="COL", multiple=True, help="CSV: keep as text. Repeatable."),
    click.option(
        "--encoding", metavar="NAME", help="CSV and JSON Lines: utf-8, utf-16 or latin-1."
    ),
)


@command
@_takes_a_table
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
def check(
    file: Path, target: tuple[str, ...], ignore: tuple[str, ...], strict: bool, **flags: Any
) -> Outcome:
    """Report what is wrong with a table.

    FILE is CSV, TSV, Parquet (or a folder of it), Arrow, JSON Lines or npz.
    """
    sift, y = accepted(_ignored(ignore)).sift, _y(target)
    try:
        opened = open_table(file, TextOptions(**flags))
        report = (
            api.check(opened.whole, y) if opened.parts is None else check_parts(opened.parts, y)
        )
        told = {(found.code, found.keys) for found in opened.findings}
        told |= {("numbers-as-text", (key,)) for key in flags["text"]}
        others = [
            f
            for f in report.findings
            if (f.code, f.keys) not in told and f.code not in opened.checked_codes
        ]
        report = replace(report, findings=(*opened.findings, *others))
    except DataError as error:
        report = Report(error.findings)
    return reported(replace(report, findings=tuple(sift(report.findings))), strict)


@command
@_takes_a_table
@click.argument("out", type=click.Path())
@click.option("--shards", type=click.IntRange(1), metavar="N", help="Split the rows over N files.")
@click.option(
    "--compression",
    type=click.Choice(["infer", "none", "gzip", "zlib"], case_sensitive=False),
    default="infer",
    help="infer goes by a .gz ending.",
)
@click.option("--raw", metavar="COL", multiple=True, help="Store exactly, as bytes. Repeatable.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export of this name.")
def export(
    file: Path,
    out: str,
    target: tuple[str, ...],
    ignore: tuple[str, ...],
    shards: int | None,
    compression: str,
    raw: tuple[str, ...],
    overwrite: bool,
    **flags: Any,
) -> Outcome:
    """Write a table as TFRecord files of Examples.

    FILE is CSV, TSV, Parquet (or a folder of it), Arrow, JSON Lines or npz.
    """
    chosen, y = None if compression == "none" else compression, _y(target)
    settings = validate_options(
        out, chosen, shards, dict.fromkeys(raw, "raw"), overwrite, _ignored(ignore)
    )
    refuse_table_name(settings.path, "TFRecord")
    if file.exists() and settings.path.exists() and file.samefile(settings.path):
        raise ValueError(f"{out!r} is the input itself. Choose another name.")
    opened = open_table(file, TextOptions(**flags))
    with listening(None) as listener:
        if opened.parts is None:
            result = export_feed(settings, pipeline_of(opened.whole, y), listener)
        else:
            tables = (collect(part, y) for part in opened.parts)
            result = export_stream(settings, tables, opened.rows, listener)
    report = Report((*settings.accepted.sift(opened.findings), *result.findings))
    for found in report.findings:
        if found.severity == "warning":
            warn(found)
    files = {"paths": list(map(str, result.paths)), "rows": result.rows, "bytes": result.bytes}
    return Outcome(f"Wrote {written(result)}.", report.to_dict() | files | {"codec": result.codec})


def _y(targets: tuple[str, ...]) -> str | tuple[str, ...] | None:
    return targets[0] if len(targets) == 1 else targets or None


def _ignored(given: tuple[str, ...]) -> list[Any]:
    return [tuple(entry.split(":", 1)) if ":" in entry else entry for entry in given]


COMMANDS = (check, export)
