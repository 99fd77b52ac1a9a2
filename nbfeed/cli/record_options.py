"""The flags for reading TFRecord files."""

import re
from typing import Any

import click

from nbfeed.cli.output import together
from nbfeed.findings.wording import quote
from nbfeed.records.reading.scan import Options
from nbfeed.schema.encodings import Raw, typed_raw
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
unpacks = together(
    click.option(
        "--read-tensor", metavar="KEY", multiple=True, help="Holds serialised tensors. Repeatable."
    ),
    click.option(
        "--read-raw",
        metavar="KEY=DTYPE:SHAPE",
        multiple=True,
        help="Holds arrays' bytes, as in image=uint8:height,width,3. Repeatable.",
    ),
    click.option("--infer", is_flag=True, help="Read as arrays what is sure to be arrays."),
    click.option("--read-split", metavar="NAME", help="A split of a TensorFlow Datasets folder."),
)


def open_records(
    paths: tuple[str, ...],
    skip_damaged: bool = False,
    read_tensor: tuple[str, ...] = (),
    read_raw: tuple[str, ...] = (),
    infer: bool = False,
    read_split: str | None = None,
    **limits: Any,
) -> Records:
    given: dict[str, Any] = {**dict.fromkeys(read_tensor, "tensor"), **dict(map(_raw, read_raw))}
    if infer and given:
        raise ValueError("--infer does not go with --read-tensor or --read-raw. Pass one kind.")
    return open_tfrecord(
        paths,
        on_error="skip" if skip_damaged else "raise",
        encodings="infer" if infer else given,
        split=read_split,
        **limits,
    )


def _raw(given: str) -> tuple[str, Raw]:
    if (match := re.fullmatch(r"(.+)=([^=:]+):([^=]*)", given, re.DOTALL)) is None:
        raise ValueError(
            f"--read-raw takes a key, a dtype and a shape, but got {quote(given)}. "
            "Write --read-raw image=uint8:28,28."
        )
    return match[1], typed_raw(match[2], match[3])
