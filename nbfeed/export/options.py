"""An export's arguments, checked before anything is read or written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal

from nbfeed.accumulators.check import MakeCheck
from nbfeed.findings import Ignore, accepted
from nbfeed.findings.arguments import flag, whole_number
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.wording import names, quote, quote_path
from nbfeed.schema.encodings import WRITTEN, Written
from nbfeed.schema.keys import key_of
from nbfeed.storage.names import MAX_SHARDS, ShardName, is_shard_of
from nbfeed.storage.store_paths import AnyPath, is_same_file
from nbfeed.storage.user_paths import file_to_write, is_path

EXACT: Final = "exact"  # nbfeed's own choice for a column: "raw" wherever it is float64

Encodings = Mapping[str, Written | Literal["exact"] | None]


@dataclass(frozen=True)
class Settings:
    """The validated arguments of an export."""

    path: AnyPath
    compression: str | None
    shards: int | None
    encodings: Encodings
    overwrite: bool
    accepted: Accepted
    rules: tuple[MakeCheck, ...] = ()


def validate_options(
    path: Any,
    compression: Any,
    shards: Any,
    encodings: Any,
    overwrite: Any,
    ignore: Ignore,
    filesystem: Any = None,
) -> Settings:
    if not is_path(path):
        raise TypeError(
            f"The first argument is the path to write, but got a {type(path).__name__}. "
            "Call write_tfrecord(path, x, y)."
        )
    target = file_to_write(path, filesystem, "train.tfrecord")
    if shards is not None and whole_number("shards", shards, 1) > MAX_SHARDS:
        raise ValueError(f"shards can be at most {MAX_SHARDS:,}, but got {shards:,}.")
    return Settings(
        target,
        _compression(compression, target.name),
        None if shards is None else int(shards),
        validate_encodings(encodings),
        flag("overwrite", overwrite),
        accepted(ignore),
    )


def _compression(compression: Any, name: str) -> str | None:
    normalised = compression.lower() if isinstance(compression, str) else compression
    if normalised == "infer":
        return "gzip" if name.lower().endswith(".gz") else None
    if normalised not in (None, "", "gzip", "zlib"):
        raise ValueError(
            f"compression must be None, 'gzip', 'zlib' or 'infer', but got {quote(compression)}."
        )
    return normalised or None


def validate_encodings(encodings: Any) -> dict[str, Written | None]:
    if encodings is None:
        return {}
    if not isinstance(encodings, Mapping):
        raise TypeError(
            f"encodings must be a dict such as {{'image': 'raw'}}, not {quote(encodings)}."
        )
    for key, encoding in encodings.items():
        if not isinstance(encoding, str | None) or encoding not in (*WRITTEN, None):
            raise ValueError(
                f"encodings gives {quote(encoding)} for {quote(key)}. The encodings are "
                f"{names(WRITTEN)}; None stores a column as a list."
            )
    return {key_of(key): encoding for key, encoding in encodings.items()}


def refuse_overwriting_input(out: AnyPath, inputs: Iterable[AnyPath]) -> None:
    """Raise if `out` is an input or a shard of one, as after a shell's glob with no output."""
    shard = ShardName.parse(out.name)
    for path in inputs if out.exists() else ():
        is_sibling = shard and is_shard_of(path.name, shard.export) and path.parent == out.parent
        if is_sibling or is_same_file(out, path):
            part = "a shard of " if is_sibling and path != out else ""
            raise ValueError(f"{quote_path(out)} is {part}the input itself. Name another output.")
