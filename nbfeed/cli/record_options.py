"""The flags for reading TFRecord files."""

from typing import Any

import click

from nbfeed.cli.output import together
from nbfeed.records.reading.scan import Options
from nbfeed.sources.reader import Records, open_tfrecord

has_limits = together(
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
skips = click.option("--skip-damaged", is_flag=True, help="Pass over damage, with a warning.")


def open_records(paths: tuple[str, ...], skip_damaged: bool = False, **limits: Any) -> Records:
    return open_tfrecord(paths, on_error="skip" if skip_damaged else "raise", **limits)
