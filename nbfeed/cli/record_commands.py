"""The commands for TFRecord files."""

from typing import Any

import click
import numpy as np

from nbfeed.cli.data_options import encoding_options, limit_options, open_records, skip_option
from nbfeed.cli.first_records import outlined, tabulated
from nbfeed.cli.output import Outcome, combined, command, reported, strict_option
from nbfeed.export.parquet import write_parquet
from nbfeed.findings import DataError, Report
from nbfeed.findings.wording import counted, quote_path
from nbfeed.records.reading.detect import is_record_file
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.reader import data_set_of
from nbfeed.sources.tables.formats import refuse_table_name
from nbfeed.storage.user_paths import file_to_write

_record_parameters = combined(
    click.argument("paths", metavar="PATH...", nargs=-1, required=True), limit_options
)


@command
@_record_parameters
@skip_option
@encoding_options
@click.option(
    "-n",
    "--rows",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    metavar="N",
    help="How many.",
)
def head(rows: int, **flags: Any) -> Outcome:
    """Show the first records."""
    data = data_set_of(open_records(**flags))
    try:
        loaded = data.load(keep=True, nrows=rows)
    except DataError as error:
        if error.findings[0].code != "not-example":
            raise
        first = data.records(np.arange(min(rows, data.index(rows - 1).count)))
        return outlined(first.values.to_pylist(), Report(error.findings))
    return tabulated(loaded)


@command
@_record_parameters
@skip_option
@encoding_options
def count(**flags: Any) -> Outcome:
    """Count the records, whichever proto they hold."""
    records = len(open_records(**flags))
    return Outcome(str(records), {"count": records})


@command
@_record_parameters
@skip_option
@encoding_options
def schema(**flags: Any) -> Outcome:
    """List the keys, with their types and shapes."""
    record_schema = open_records(**flags).schema
    attributes = ("name", "dtype", "shape", "gaps", "target", "raw")
    return Outcome(
        repr(record_schema),
        {"fields": [{name: getattr(f, name) for name in attributes} for f in record_schema.fields]},
    )


@command
@_record_parameters
@encoding_options
@strict_option
def verify(strict: bool, **flags: Any) -> Outcome:
    """Read everything, and report damage."""
    return reported(open_records(**flags).verify(), strict)


@command
@_record_parameters
@skip_option
@encoding_options
@click.option("--label-map", is_flag=True, help="Print the class names as a label map instead.")
@click.option("--key", metavar="COL", help="Label map: the column, if several have class names.")
def code(label_map: bool, key: str | None, **flags: Any) -> Outcome:
    """Print TensorFlow code that parses the files."""
    if key is not None and not label_map:
        raise ValueError("--key belongs to --label-map. Pass that too.")
    records = open_records(**flags)
    source = records.label_map(key) if label_map else records.parse_code()
    return Outcome(source, {"label_map" if label_map else "code": source})


@command
@_record_parameters
@skip_option
@encoding_options
@click.argument("out", type=click.Path(dir_okay=False))
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
def convert(out: str, overwrite: bool, **flags: Any) -> Outcome:
    """Write the records as one Parquet file, OUT."""
    records, path = open_records(**flags), file_to_write(out, None, "table.parquet")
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
