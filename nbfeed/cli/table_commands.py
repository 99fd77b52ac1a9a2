"""`check` and `export`, for table files and TFRecord files."""

from dataclasses import fields, replace
from typing import Any

import click

from nbfeed.checks.driver import check_input
from nbfeed.cli.exports import export_split, exported, split_paths
from nbfeed.cli.output import Outcome, command, reported, together
from nbfeed.cli.record_options import has_limits, open_records, skips
from nbfeed.export.options import refuse_own_input, validate_options
from nbfeed.export.pieces import rows_to_store
from nbfeed.export.write import export_and_warn
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.plan import make_plan
from nbfeed.findings import accepted
from nbfeed.findings.wording import quote_path
from nbfeed.sources.folders.images import Images
from nbfeed.sources.folders.listing import is_image_folder
from nbfeed.sources.inputs import as_source
from nbfeed.sources.source import Source
from nbfeed.sources.tables.opening import holds_a_table, open_table, refuse_table_name
from nbfeed.sources.tables.text_options import USUAL_MISSING, TextOptions
from nbfeed.storage.given import as_path
from nbfeed.storage.remote.listings import remembering
from nbfeed.storage.remote.urls import without_secrets

_takes_data = together(
    click.argument("file", metavar="FILE...", nargs=-1, required=True),
    click.option("--target", metavar="COL", multiple=True, help="A target column. Repeatable."),
    click.option(
        "--ignore", metavar="CODE[:COL]", multiple=True, help="A warning to accept. Repeatable."
    ),
    click.option(
        "--annotations", metavar="PATH", help="Images: a COCO JSON file, or a folder of VOC XML."
    ),
    click.option("--sep", metavar="CHAR", help="CSV: the separator, or \\t."),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark."),
    click.option(
        "--skip-rows",
        type=click.IntRange(0, 10**9),
        metavar="N",
        help="CSV: lines above the header.",
    ),
    click.option(
        "--skip-footer", type=click.IntRange(0, 10**6), metavar="N", help="CSV: rows at the end."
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
        "--encoding", metavar="NAME", help="CSV and JSON Lines: such as cp1252 or utf-16."
    ),
    skips,
    has_limits,
)


@command
@_takes_data
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
def check(
    file: tuple[str, ...],
    target: tuple[str, ...],
    ignore: tuple[str, ...],
    strict: bool,
    **flags: Any,
) -> Outcome:
    """Report what is wrong with a table, or with TFRecord files and their values.

    FILE is CSV, TSV, Parquet (or a folder of it), Arrow, JSON Lines, npz, TFRecord files, or a
    folder of images.
    """
    sift = accepted(_ignored(ignore)).sift
    report = check_input(lambda: _source(file, target, flags))
    return reported(replace(report, findings=tuple(sift(report.findings))), strict)


@command
@_takes_data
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
@click.option("--shuffle", is_flag=True, help="Write the rows in a random order.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Fixes that order, and a split.")
@click.option(
    "--split", metavar="NAME=FRACTION", multiple=True, help="A part, such as train=0.8. Repeatable."
)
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
    raw: tuple[str, ...],
    overwrite: bool,
    shuffle: bool,
    seed: int | None,
    split: tuple[str, ...],
    **flags: Any,
) -> Outcome:
    """Write a table as TFRecord files of Examples, or reshard TFRecord files byte for byte.

    FILE is CSV, TSV, Parquet (or a folder of it), Arrow, JSON Lines, npz, TFRecord files, or a
    folder of images.
    """
    chosen, encodings = None if compression == "none" else compression, dict.fromkeys(raw, "raw")
    settings = validate_options(out, chosen, shards, encodings, overwrite, _ignored(ignore))
    refuse_table_name(settings.path, "TFRecord")
    refuse_own_input(settings.path, map(as_path, file))
    if seed is not None and not (shuffle or split):
        raise ValueError("--seed fixes --shuffle and --split. Pass one of them, or leave it out.")
    by = {name: flags.pop(name) for name in ("stratify", "group", "order_by")}
    if split:
        fractions = split_paths(settings.path, split, file)
        rows = _source(file, target, flags).row_source()
        return export_split(rows, fractions, settings, shuffle, seed, by)
    if any(by.values()):
        raise ValueError("--stratify, --group and --order-by belong to --split. Pass that too.")
    source = _source(file, target, flags)
    if shuffle:
        rows = source.row_source()
        plan = make_plan(rows.rows, shuffle=True, seed=seed)
        source = rows_to_store(Pipeline(rows, plan), settings.encodings)
    result = export_and_warn(source, settings, None)
    return exported([result])


@remembering()
def _source(paths: tuple[str, ...], targets: tuple[str, ...], flags: dict[str, Any]) -> Source:
    y = targets[0] if len(targets) == 1 else targets or None
    options = TextOptions(**{f.name: flags.pop(f.name) for f in fields(TextOptions) if f.compare})
    annotations = flags.pop("annotations")
    if len(paths) == 1 and (annotations is not None or is_image_folder(as_path(paths[0]))):
        if options != TextOptions() or flags["skip_damaged"]:
            raise ValueError(
                "The flags for CSV, TSV and TFRecord files do not apply to a folder of images. "
                "Leave them out."
            )
        return Images(paths[0], annotations).source(y)
    if annotations is not None or any(map(is_image_folder, map(as_path, paths))):
        raise ValueError("Images are read from one folder. Name the one that holds them all.")
    tables = [path for path in map(as_path, paths) if holds_a_table(path)]
    if tables and (len(paths) > 1 or flags["skip_damaged"]):
        raise ValueError(
            f"{quote_path(tables[0])} is a table. Several files at once, and --skip-damaged, are "
            "for TFRecord files only."
        )
    if tables:
        return open_table(tables[0], y, options)
    if options != TextOptions():
        shown = quote_path(without_secrets(paths[0]))
        raise ValueError(f"The flags for CSV and TSV do not apply to {shown}. Leave them out.")
    return as_source(open_records(paths, **flags), y)


def _ignored(given: tuple[str, ...]) -> list[Any]:
    return [tuple(entry.split(":", 1)) if ":" in entry else entry for entry in given]


COMMANDS = (check, export)
