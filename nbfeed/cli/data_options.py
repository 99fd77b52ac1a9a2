"""The flags for reading tables, images and TFRecord files, and the source that they describe."""

import re
from typing import Any

import click

from nbfeed.cli.output import combined, repeatable
from nbfeed.findings.wording import quote, quote_path
from nbfeed.records.reading.scan import Options
from nbfeed.schema.encodings import Raw, typed_raw
from nbfeed.sources.folders.images import Images
from nbfeed.sources.folders.listing import is_image_folder
from nbfeed.sources.inputs import as_source
from nbfeed.sources.reader import Records, open_tfrecord
from nbfeed.sources.source import Source
from nbfeed.sources.tables.formats import is_table_argument, open_table
from nbfeed.sources.tables.text_options import OPTION_NAMES, USUAL_MISSING, TextOptions, unfit_flags
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.remote.urls import without_secrets
from nbfeed.storage.user_paths import as_path

limit_options = combined(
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
skip_option = click.option("--skip-damaged", is_flag=True, help="Pass over damage, with a warning.")
encoding_options = combined(
    repeatable("--read-tensor", "KEY", "Holds serialised tensors."),
    repeatable(
        "--read-raw", "KEY=DTYPE:SHAPE", "Holds arrays' bytes, as in image=uint8:height,width,3."
    ),
    click.option("--infer", is_flag=True, help="Read as arrays what is sure to be arrays."),
    click.option("--read-split", metavar="NAME", help="A split of a TFDS folder or a data.yaml."),
)

# The flags that only TFRecord files take, each with its value when it is not given.
RECORD_FLAGS: dict[str, Any] = {
    "skip_damaged": False,
    "read_tensor": (),
    "read_raw": (),
    "infer": False,
    "read_split": None,
}

files_argument = click.argument("file", metavar="FILE...", nargs=-1, required=True)
target_option = repeatable("--target", "COL", "A target column.")
ignore_option = repeatable("--ignore", "CODE[:COL]", "A warning to accept.")
ANNOTATIONS_HELP = "Images: COCO JSON, a folder of VOC XML or YOLO labels, or a data.yaml."
MASKS_HELP = "Images: a folder of segmentation masks."
classes_option = repeatable("--classes", "NAME", "Images: a class, in the order of the labels.")
image_options = combined(
    click.option("--annotations", metavar="PATH", help=ANNOTATIONS_HELP),
    click.option("--masks", metavar="PATH", help=MASKS_HELP),
    classes_option,
)
reading_options = combined(
    click.option("--sep", metavar="CHAR", help="CSV: the separator, or \\t."),
    click.option(
        "--header/--no-header",
        default=None,
        help="CSV, Excel: whether the first row holds the names.",
    ),
    click.option(
        "--quotes/--no-quotes", default=None, help="CSV: whether quotes enclose cells, or are text."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark."),
    click.option(
        "--thousands",
        type=click.Choice([".", ",", " ", "'"]),
        metavar="CHAR",
        help="CSV: the mark between thousands: . , ' or a space.",
    ),
    click.option(
        "--skip-rows",
        type=click.IntRange(0, 10**9),
        metavar="N",
        help="CSV, Excel: lines above the header.",
    ),
    click.option(
        "--skip-footer",
        type=click.IntRange(0, 10**6),
        metavar="N",
        help="CSV, Excel: rows at the end.",
    ),
    repeatable("--date-format", "[COL=]FORMAT", "CSV: such as %d/%m/%Y, or year=%Y."),
    repeatable(
        "--na", "TEXT", f"CSV, Excel: a missing cell, instead of {', '.join(USUAL_MISSING)}."
    ),
    repeatable("--text", "COL", "CSV, Excel: keep as text."),
    click.option("--encoding", metavar="NAME", help="CSV and JSON: such as cp1252 or utf-16."),
    click.option("--sheet", metavar="NAME", help="Excel: the sheet to read."),
    skip_option,
    encoding_options,
    limit_options,
)


@cached_listings()
def source_of(paths: tuple[str, ...], targets: tuple[str, ...], flags: dict[str, Any]) -> Source:
    y = targets[0] if len(targets) == 1 else targets or None
    options = TextOptions(**{name: flags.pop(name) for name in OPTION_NAMES})
    for_images = {name: flags.pop(name) or None for name in ("annotations", "masks", "classes")}
    is_for_records = any(flags[name] for name in RECORD_FLAGS)
    if len(paths) == 1 and (any(for_images.values()) or is_image_folder(as_path(paths[0]))):
        split = flags.pop("read_split")
        if options.names_set() or any(flags.get(name) for name in RECORD_FLAGS):
            raise ValueError(
                "The flags for tables and TFRecord files do not apply to a folder of images. "
                "Leave them out."
            )
        return Images(paths[0], split=split, **for_images).source(y)
    if any(for_images.values()) or any(map(is_image_folder, map(as_path, paths))):
        raise ValueError("Images are read from one folder. Name the one that holds them all.")
    tables = [p for p in map(as_path, paths) if not flags["read_split"] and is_table_argument(p)]
    if tables and (len(paths) > 1 or is_for_records):
        raise ValueError(
            f"{quote_path(tables[0])} is a table. Several files at once, --skip-damaged, --infer "
            "and the --read flags are for TFRecord files only."
        )
    if tables:
        return open_table(tables[0], y, options)
    if options.names_set():
        raise unfit_flags(options.names_set(), quote_path(without_secrets(paths[0])))
    return as_source(open_records(paths, **flags), y)


def parse_ignore(entries: tuple[str, ...]) -> list[Any]:
    return [tuple(entry.split(":", 1)) if ":" in entry else entry for entry in entries]


def open_records(
    paths: tuple[str, ...],
    skip_damaged: bool = False,
    read_tensor: tuple[str, ...] = (),
    read_raw: tuple[str, ...] = (),
    infer: bool = False,
    read_split: str | None = None,
    **limits: Any,
) -> Records:
    encodings: dict[str, Any] = {
        **dict.fromkeys(read_tensor, "tensor"),
        **dict(map(_raw, read_raw)),
    }
    if infer and encodings:
        raise ValueError("--infer does not go with --read-tensor or --read-raw. Pass one kind.")
    return open_tfrecord(
        paths,
        on_error="skip" if skip_damaged else "raise",
        encodings="infer" if infer else encodings,
        split=read_split,
        **limits,
    )


def _raw(flag: str) -> tuple[str, Raw]:
    if (match := re.fullmatch(r"(.+)=([^=:]+):([^=]*)", flag, re.DOTALL)) is None:
        raise ValueError(
            f"--read-raw takes a key, a dtype and a shape, but got {quote(flag)}. "
            "Write --read-raw image=uint8:28,28."
        )
    return match[1], typed_raw(match[2], match[3])
