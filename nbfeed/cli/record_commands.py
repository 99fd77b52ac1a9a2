"""The commands for TFRecord files."""

from pathlib import Path
from typing import Any

import click

from nbfeed.cli.first_records import outlined, tabulated
from nbfeed.cli.output import Outcome, command, reported, together
from nbfeed.export.progress import listening
from nbfeed.findings import DataError, Report
from nbfeed.findings.wording import counted, quote_path
from nbfeed.records.locate import is_record_file
from nbfeed.records.reader import Records, data_set_of, open_tfrecord
from nbfeed.records.scan import Options
from nbfeed.tables.opening import refuse_table_name
from nbfeed.tables.to_parquet import write_parquet

_takes_records = together(
    click.argument("paths", metavar="PATH...", nargs=-1, required=True),
    click.option(
        "--max-record-bytes",
        type=click.IntRange(0),
        default=Options.max_record_bytes,
        metavar="N",
        help="The largest record to read.",
    ),
    click.option(
        "--max-keys",
        type=click.IntRange(0),
        default=Options.max_keys,
        metavar="N",
        help="The most distinct keys to read.",
    ),
)
_skips = click.option("--skip-damaged", is_flag=True, help="Pass over damage, with a warning.")


def _open(paths: tuple[str, ...], skip_damaged: bool = False, **limits: Any) -> Records:
    return open_tfrecord(paths, on_error="skip" if skip_damaged else "raise", **limits)


@command
@_takes_records
@_skips
@click.option(
    "-n",
    "--rows",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    metavar="N",
    help="How many.",
)
def head(rows: int, **where: Any) -> Outcome:
    """Show the first records."""
    data = data_set_of(_open(**where))
    try:
        loaded = data.load(keep=True, nrows=rows)
    except DataError as error:
        if error.findings[0].code != "not-example":
            raise
        return outlined(data.first_records(rows), Report(error.findings))
    return tabulated(loaded)


@command
@_takes_records
@_skips
def count(**where: Any) -> Outcome:
    """Count the records, whichever proto they hold."""
    records = len(_open(**where))
    return Outcome(str(records), {"count": records})


@command
@_takes_records
@_skips
def schema(**where: Any) -> Outcome:
    """List the keys, with their types and shapes."""
    found = _open(**where).schema
    told = ("name", "dtype", "shape", "gaps", "target", "raw")
    return Outcome(
        repr(found), {"fields": [{name: getattr(f, name) for name in told} for f in found.fields]}
    )


@command
@_takes_records
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
def verify(strict: bool, **where: Any) -> Outcome:
    """Read everything, and report damage."""
    return reported(_open(**where).verify(), strict)


@command
@_takes_records
@_skips
def code(**where: Any) -> Outcome:
    """Print TensorFlow code that parses the files."""
    source = _open(**where).parse_code()
    return Outcome(source, {"code": source})


@command
@_takes_records
@_skips
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
def convert(out: Path, overwrite: bool, **where: Any) -> Outcome:
    """Write the records as one Parquet file, OUT."""
    records = _open(**where)
    if out.is_file() and is_record_file(out):
        raise ValueError(
            f"{quote_path(out)} is a TFRecord file. The last argument is the Parquet file to write."
        )
    refuse_table_name(out, "Parquet")
    with listening(None) as listener:
        rows = write_parquet(out, data_set_of(records), overwrite, listener)
    return Outcome(
        f"Wrote {counted(rows, 'row')} to {quote_path(out)}.",
        {"ok": True, "path": str(out), "rows": rows},
    )


COMMANDS = (head, count, schema, verify, code, convert)
