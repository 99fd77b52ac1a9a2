"""The JSON file beside an export. docs/schema-file.md describes its format."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from nbfeed.columns import ColumnType
from nbfeed.columns.to_frames import category_values, to_pandas
from nbfeed.findings.wording import quote
from nbfeed.records.naming import schema_names
from nbfeed.records.restore import no_rows
from nbfeed.records.schema import Field, Schema

VERSION = 1

_HEAD_BYTES = 1 << 16
_LARGEST_FILE = 256 << 20


@dataclass(frozen=True)
class ShardEntry:
    """`crc32` covers the uncompressed bytes, and `head_crc32` the first 64 KiB on disk."""

    name: str
    rows: int
    bytes: int
    crc32: int
    head_crc32: int

    def resembles(self, path: Path) -> bool:
        """The quick test, for a reader that does not go through the whole file."""
        return path.stat().st_size == self.bytes and head_crc32(path) == self.head_crc32


@dataclass(frozen=True)
class SchemaFile:
    export: str
    compression: str | None
    schema: Schema
    shards: tuple[ShardEntry, ...]


class UnreadableSchemaError(Exception):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def head_crc32(path: Path) -> int:
    with path.open("rb") as file:
        return isal_zlib.crc32(file.read(_HEAD_BYTES))


def dumps(described: SchemaFile) -> str:
    schema = described.schema
    head = {
        "format": "nbfeed",
        "version": VERSION,
        "export": described.export,
        "compression": described.compression,
        "x": "array" if schema.bare_x else "dict",
        "y": ("array" if schema.bare_y else "dict") if schema.layout.targets else None,
    }
    lists = {
        "columns": map(_column_to_json, schema.fields),
        "shards": map(asdict, described.shards),
    }
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in head.items()]
    for key, entries in lists.items():  # one entry a line, to be read at a glance
        body = ",\n".join(f"    {json.dumps(entry, allow_nan=False)}" for entry in entries)
        lines.append(f'  "{key}": [\n{body}\n  ]')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def find(folder: Path, export: str) -> tuple[Path, SchemaFile | None]:
    """Where this export's schema file is or belongs, and what it says if it is there."""
    usual, spare = (folder / name for name in schema_names(export))
    for path in (spare, usual):
        if (described := _load(path)) is not None:
            if described.export == export:
                return path, described
            if path == usual:
                return spare, None
    return usual, None


def _load(path: Path) -> SchemaFile | None:
    try:
        if not path.is_file():
            return None
    except OSError:  # the name is too long for there to be such a file
        return None
    try:
        if path.resolve().parent != path.parent.resolve():
            raise ValueError("it is a link to another folder")
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is larger than 256 MiB")
        return _from_json(json.loads(path.read_bytes()))
    except KeyError as error:
        raise UnreadableSchemaError(path, f"it has no entry {error}") from None
    except (
        OSError,
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
        pa.ArrowException,
    ) as error:
        raise UnreadableSchemaError(path, str(error)[:200]) from None


def _from_json(data: Any) -> SchemaFile:
    if data["version"] != VERSION:
        raise ValueError(
            f"it has format version {quote(data['version'])}; upgrade nbfeed to read it"
        )
    fields = tuple(map(_column_from_json, data["columns"]))
    schema = Schema(fields, data["x"] == "array", data["y"] == "array")
    layout = schema.layout
    is_ordered = tuple(schema) == layout.features + layout.targets
    bare_sides = [
        side
        for side, bare in ((layout.features, schema.bare_x), (layout.targets, schema.bare_y))
        if bare
    ]
    if len(set(schema)) < len(fields) or not is_ordered or any(len(s) != 1 for s in bare_sides):
        raise ValueError("its columns do not fit its x and y")
    shards = tuple(
        ShardEntry(
            str(s["name"]), *(int(s[key]) for key in ("rows", "bytes", "crc32", "head_crc32"))
        )
        for s in data["shards"]
    )
    return SchemaFile(str(data["export"]), data["compression"], schema, shards)


def _column_to_json(field: Field) -> dict[str, Any]:
    held = field.type
    categories: Any = held.categories
    if categories is not None and held.dtype == "bytes":
        categories = [value.hex() for value in categories]
    elif categories is not None and held.is_float:  # as text, since JSON has no infinity
        stored = np.array(categories, held.numpy)
        with np.errstate(over="ignore"):
            stored = stored if field.raw else stored.astype(np.float32)
        categories = [repr(value) for value in stored.tolist()]
    optional = {
        "target": field.target,
        "encoding": "raw" if field.raw else None,
        "gaps": held.has_missing,
        "zone": held.zone,
        "categories": categories,
        "ordered": held.ordered,
        "container": held.container,
    }
    given = {
        key: value for key, value in optional.items() if value is not None and value is not False
    }
    return {"key": field.key, "dtype": held.dtype, "shape": list(held.shape), **given}


def _column_from_json(entry: Any) -> Field:
    key, shape = entry["key"], tuple(entry["shape"])
    held = ColumnType(
        str(entry["dtype"]),
        shape,
        bool(entry.get("gaps")),
        entry.get("zone"),
        ordered=bool(entry.get("ordered")),
        container=None if "container" not in entry else str(entry["container"]),
    )
    raw = {None: False, "raw": True}[entry.get("encoding")]
    axes = shape[1:] if held.ragged else shape
    is_shape = all(type(n) is int and held.ragged <= n < 2**31 for n in axes) and len(shape) < 32
    is_dtype = held.is_string or (held.numpy.kind in "biufmM" and held.numpy.itemsize <= 8)
    if (
        not (isinstance(key, str) and is_shape and is_dtype)
        or (raw and held.is_string)
        or (held.zone and held.numpy.kind != "M")
    ):
        raise ValueError(f"the column {quote(key)} has no valid type")
    if (categories := entry.get("categories")) is not None:
        decode = bytes.fromhex if held.dtype == "bytes" else float if held.is_float else None
        held = replace(held, categories=tuple(map(decode, categories) if decode else categories))
        category_values(held)
    field = Field(key, key, held, bool(entry.get("target")), raw)
    if held.zone or held.container or held.categories:
        # Better to learn now than mid-read that a zone or a container cannot be built.
        to_pandas(no_rows(Schema((field,))))
    return field
