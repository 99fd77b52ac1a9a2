"""The JSON file beside an export. docs/schema-file.md describes its format."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nbfeed.findings.wording import quote
from nbfeed.schema.fields import PLACE_OF, Encoding, Field, Form, Role, Schema
from nbfeed.schema.types import ColumnType

VERSIONS = (1, 2)

_ENCODINGS: dict[str | None, Encoding] = {None: None, "raw": "raw"}
# Version 2 has a place for these. A file that uses one is not applied, since it would be misread.
_RESERVED_ENCODINGS = ("tensor", "png", "jpeg", "sequence")


@dataclass(frozen=True)
class ShardEntry:
    """`crc32` covers the uncompressed bytes, and `head_crc32` the first 64 KiB on disk."""

    name: str
    rows: int
    bytes: int
    crc32: int
    head_crc32: int


@dataclass(frozen=True)
class SchemaFile:
    export: str
    compression: str | None
    schema: Schema
    shards: tuple[ShardEntry, ...]


def can_describe(schema: Schema) -> bool:
    """Whether this version of the format has words for the schema."""
    return all(field.encoding in _ENCODINGS for field in schema.fields)


def dumps(described: SchemaFile) -> str:
    schema = described.schema
    head = {
        "format": "nbfeed",
        "version": 2
        if schema.weights or any(f.classes or f.is_image for f in schema.fields)
        else 1,
        "export": described.export,
        "compression": described.compression,
        "x": schema.forms[Role.FEATURE],
        "y": schema.forms.get(Role.TARGET),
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


def loads(text: bytes) -> SchemaFile:
    """Raises KeyError, ValueError or TypeError where the text is no schema file."""
    data = json.loads(text)
    if data["version"] not in VERSIONS:
        raise ValueError(
            f"it has format version {quote(data['version'])}; upgrade nbfeed to read it"
        )
    fields = tuple(map(_column_from_json if data["version"] == 1 else _column_2, data["columns"]))
    forms: dict[Role, Form] = {Role.FEATURE: "array" if data["x"] == "array" else "dict"}
    if data["y"] == "array" or any(field.target for field in fields):
        forms[Role.TARGET] = "array" if data["y"] == "array" else "dict"
    if any(field.role is Role.WEIGHT for field in fields):
        forms[Role.WEIGHT] = "array"
    schema, roles = Schema(fields, forms), [field.role for field in fields]
    is_ordered = roles == sorted(roles, key=PLACE_OF.__getitem__)
    fits = all(roles.count(role) == 1 for role, form in forms.items() if form == "array")
    fits &= Role.TARGET in forms or Role.WEIGHT not in forms
    if len(set(schema)) < len(fields) or not is_ordered or not fits:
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
        "weight": field.role is Role.WEIGHT,
        "encoding": field.encoding,
        "gaps": held.has_missing,
        "zone": held.zone,
        "categories": categories,
        "ordered": held.ordered,
        "container": held.container,
        "content": "image" if field.is_image else None,
        "class_names": field.class_names,
    }
    given = {
        key: value for key, value in optional.items() if value is not None and value is not False
    }
    return {"key": field.key, "dtype": held.dtype, "shape": list(held.shape), **given}


def _column_2(entry: Any) -> Field:
    """A column of version 2, which adds entries to those of version 1."""
    key, entry = entry["key"], {**entry}
    if entry.get("encoding") in _RESERVED_ENCODINGS:
        what = f"is stored as {entry['encoding']!r}"
        raise ValueError(f"the column {quote(key)} {what}; upgrade nbfeed to read it")
    field, named = _column_from_json(entry), {**entry.get("class_names", {})}
    is_image = entry.get("content") == "image"
    are_names = all(isinstance(name, str) for name in named.values())
    if (is_image and field.dtype != "bytes") or not are_names:
        raise ValueError(f"the column {quote(key)} has no valid type")
    classes = tuple(sorted((int(label), name) for label, name in named.items()))
    role = Role.WEIGHT if entry.get("weight") else field.role
    return replace(field, role=role, classes=classes, is_image=is_image)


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
    encoding = _ENCODINGS[entry.get("encoding")]
    axes = shape[1:] if held.ragged else shape
    is_shape = all(type(n) is int and held.ragged <= n < 2**31 for n in axes) and len(shape) < 32
    is_dtype = held.is_string or (held.numpy.kind in "biufmM" and held.numpy.itemsize <= 8)
    if (
        not (isinstance(key, str) and is_shape and is_dtype)
        or (encoding and held.is_string)
        or (held.zone and held.numpy.kind != "M")
    ):
        raise ValueError(f"the column {quote(key)} has no valid type")
    if (categories := entry.get("categories")) is not None:
        decode = bytes.fromhex if held.dtype == "bytes" else float if held.is_float else None
        held = replace(held, categories=tuple(map(decode, categories) if decode else categories))
    return Field(key, held, Role.TARGET if entry.get("target") else Role.FEATURE, encoding)
