"""`check` and `export`, for table files and TFRecord files."""

from dataclasses import replace
from typing import Any

import click

from nbfeed.checks.driver import check_input
from nbfeed.cli.data_options import (
    files_argument,
    ignore_option,
    image_options,
    parse_ignore,
    reading_options,
    source_of,
    target_option,
)
from nbfeed.cli.exports import export_split, exported, split_paths
from nbfeed.cli.output import (
    Outcome,
    combined,
    command,
    page_path,
    repeatable,
    report_options,
    report_outcome,
)
from nbfeed.export.chunks import rows_to_store
from nbfeed.export.options import refuse_overwriting_input, validate_options
from nbfeed.export.write import export_and_warn
from nbfeed.feed.plan import make_plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import accepted
from nbfeed.findings.wording import quote
from nbfeed.schema.encodings import WRITTEN
from nbfeed.sources.split_folders import one_split
from nbfeed.sources.tables.formats import FORMATS, is_table_argument, refuse_table_name
from nbfeed.storage.user_paths import as_path

_data_parameters = combined(
    files_argument, target_option, ignore_option, image_options, reading_options
)


@command
@_data_parameters
@report_options
def check(
    file: tuple[str, ...],
    target: tuple[str, ...],
    ignore: tuple[str, ...],
    strict: bool,
    html: str | None,
    **flags: Any,
) -> Outcome:
    """Report what is wrong with a table, or with TFRecord files and their values."""
    sift = accepted(parse_ignore(ignore)).sift
    page = page_path(html)
    report = check_input(lambda: source_of(file, target, flags))
    return report_outcome(replace(report, findings=tuple(sift(report.findings))), strict, page)


@command
@_data_parameters
@click.argument("out", type=click.Path())
@click.option("--shards", type=click.IntRange(1), metavar="N", help="Split the rows over N files.")
@click.option(
    "--compression",
    type=click.Choice(["infer", "none", "gzip", "zlib"], case_sensitive=False),
    default="infer",
    help="infer goes by a .gz suffix.",
)
@repeatable("--raw", "COL", "Store exactly, as bytes.")
@repeatable("--tensor", "COL", "Store as tensors.")
@repeatable("--png", "COL", "Store pixels as PNG.")
@repeatable("--jpeg", "COL", "Store pixels as JPEG.")
@repeatable("--sequence", "COL", "Store as a feature list.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export of this name.")
@click.option("--shuffle", is_flag=True, help="Write the rows in a random order.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Fixes that order, and a split.")
@repeatable("--split", "NAME=FRACTION", "A part, such as train=0.8.")
@click.option(
    "--stratify", metavar="COL", help="Split: each part gets these classes in proportion."
)
@click.option("--group", metavar="COL", help="Split: equal values stay in one part.")
@click.option("--order-by", metavar="COL", help="Split: the first part gets the least values.")
def export(
    file: tuple[str, ...],
    out: str,
    target: tuple[str, ...],
    ignore: tuple[str, ...],
    shards: int | None,
    compression: str,
    overwrite: bool,
    shuffle: bool,
    seed: int | None,
    split: tuple[str, ...],
    **flags: Any,
) -> Outcome:
    """Write a table as TFRecord files of Examples, or reshard TFRecord files byte for byte."""
    method, encodings = None if compression == "none" else compression, _encodings(flags)
    settings = validate_options(out, method, shards, encodings, overwrite, parse_ignore(ignore))
    refuse_table_name(settings.path, "TFRecord")
    refuse_overwriting_input(settings.path, map(as_path, file))
    if seed is not None and not (shuffle or split):
        raise ValueError("--seed fixes --shuffle and --split. Pass one of them, or leave it out.")
    split_options = {name: flags.pop(name) for name in ("stratify", "group", "order_by")}
    if len(file) == 1 and not any(flags[name] for name in ("read_split", "annotations", "masks")):
        one_split(
            path := as_path(file[0]), prefers_parquet=path.is_dir() and is_table_argument(path)
        )
    if split:
        fractions = split_paths(settings.path, split, file)
        rows = source_of(file, target, flags).row_source()
        return export_split(rows, fractions, settings, shuffle, seed, split_options)
    if any(split_options.values()):
        raise ValueError("--stratify, --group and --order-by belong to --split. Pass that too.")
    source = source_of(file, target, flags)
    if shuffle:
        rows = source.row_source()
        plan = make_plan(rows.rows, shuffle=True, seed=seed)
        source = rows_to_store(FeedSpec(rows, plan), settings.encodings)
    result = export_and_warn(source, settings, None)
    return exported([result])


def _encodings(flags: dict[str, Any]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for encoding in WRITTEN:
        for key in flags.pop(encoding):
            if chosen.setdefault(key, encoding) != encoding:
                raise ValueError(
                    f"--{chosen[key]} and --{encoding} both name {quote(key)}. Keep one."
                )
    return chosen


COMMANDS = (check, export)

for _command in COMMANDS:
    _command.help = (
        f"{_command.help}\n\nFILE is a table ({', '.join(entry.name for entry in FORMATS)}), a "
        "folder of Parquet files, TFRecord files, or a folder of images."
    )
