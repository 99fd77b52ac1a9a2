"""The commands for TFRecord files."""

from typing import Any

import click
import numpy as np

from nbfeed.cli.first_records import outlined, tabulated
from nbfeed.cli.output import Outcome, command, reported, together
from nbfeed.cli.record_options import has_limits, open_records, skips, unpacks
from nbfeed.cli.reports import has_strict
from nbfeed.export.parquet import write_parquet
from nbfeed.findings import DataError, Report
from nbfeed.findings.wording import counted, quote_path
from nbfeed.records.reading.detect import is_record_file
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.reader import data_set_of
from nbfeed.sources.tables.formats import refuse_table_name
from nbfeed.storage.user_paths import file_to_write

_takes_records = together(
    click.argument("paths", metavar="PATH...", nargs=-1, required=True), has_limits
)


@command
@_takes_records
@skips
@unpacks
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
    data = data_set_of(open_records(**where))
    try:
        loaded = data.load(keep=True, nrows=rows)
    except DataError as error:
        if error.findings[0].code != "not-example":
            raise
        first = data.records(np.arange(min(rows, data.index(rows - 1).count)))
        return outlined(first.values.to_pylist(), Report(error.findings))
    return tabulated(loaded)


@command
@_takes_records
@skips
@unpacks
def count(**where: Any) -> Outcome:
    """Count the records, whichever proto they hold."""
    records = len(open_records(**where))
    return Outcome(str(records), {"count": records})


@command
@_takes_records
@skips
@unpacks
def schema(**where: Any) -> Outcome:
    """List the keys, with their types and shapes."""
    found = open_records(**where).schema
    told = ("name", "dtype", "shape", "gaps", "target", "raw")
    return Outcome(
        repr(found), {"fields": [{name: getattr(f, name) for name in told} for f in found.fields]}
    )


@command
@_takes_records
@unpacks
@has_strict
def verify(strict: bool, **where: Any) -> Outcome:
    """Read everything, and report damage."""
    return reported(open_records(**where).verify(), strict)


@command
@_takes_records
@skips
@unpacks
@click.option("--label-map", is_flag=True, help="Print the class names as a label map instead.")
def code(label_map: bool, **where: Any) -> Outcome:
    """Print TensorFlow code that parses the files."""
    records = open_records(**where)
    source = records.label_map() if label_map else records.parse_code()
    return Outcome(source, {"label_map" if label_map else "code": source})


@command
@_takes_records
@skips
@unpacks
@click.argument("out", type=click.Path(dir_okay=False))
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
def convert(out: str, overwrite: bool, **where: Any) -> Outcome:
    """Write the records as one Parquet file, OUT."""
    records, path = open_records(**where), file_to_write(out, None, "table.parquet")
    if path.is_file() and is_record_file(path):
        raise ValueError(
            f"{quote_path(path)} is a TFRecord file. "
            "The last argument is the Parquet file to write."
        )
    refuse_table_name(path, "Parquet")
    with progress_bar() as progress:
        rows = write_parquet(path, data_set_of(records), overwrite, progress)
    return Outcome(
        f"Wrote {counted(rows, 'row')} to {quote_path(path)}.",
        {"ok": True, "path": str(path), "rows": rows},
    )


COMMANDS = (head, count, schema, verify, code, convert)
