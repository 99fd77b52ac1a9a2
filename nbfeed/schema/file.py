"""The JSON file beside an export. docs/schema-file.md describes its format."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nbfeed.findings.wording import quote
from nbfeed.schema.encodings import MAX_AXES, WRITTEN, Packing, can_hold, is_number
from nbfeed.schema.fields import PLACE_OF, Field, Form, Role, Schema, as_steps
from nbfeed.schema.types import ColumnType

VERSION = 2
PROFILE_FORMAT = "nbfeed profile"  # the "format" entry of the other JSON file that nbfeed writes


@dataclass(frozen=True)
class ShardEntry:
    """One data file of an export.

    `crc32` covers the uncompressed bytes, and `head_crc32` the first 64 KiB on disk.
    """

    name: str
    rows: int
    bytes: int
    crc32: int
    head_crc32: int


@dataclass(frozen=True)
class SchemaFile:
    """The contents of a schema file. For a part of a split, `split` is the split's export name."""

    export: str
    compression: str | None
    schema: Schema
    shards: tuple[ShardEntry, ...]
    split: str | None = None


def dumps(schema_file: SchemaFile) -> str:
    schema = schema_file.schema
    head = {
        "format": "nbfeed",
        "version": VERSION,
        "export": schema_file.export,
        "compression": schema_file.compression,
        "x": schema.forms[Role.FEATURE],
        "y": schema.forms.get(Role.TARGET),
    }
    if schema_file.split is not None:
        head["split"] = schema_file.split
    lists = {
        "columns": map(_column_to_json, schema.fields),
        "shards": map(vars, schema_file.shards),
    }
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in head.items()]
    for key, entries in lists.items():  # one entry per line, for readability
        body = ",\n".join(f"    {json.dumps(entry, allow_nan=False)}" for entry in entries)
        lines.append(f'  "{key}": [\n{body}\n  ]')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def loads(text: bytes) -> SchemaFile:
    """Parse a schema file. Raises KeyError, ValueError or TypeError if it is invalid."""
    data = json.loads(text)
    if data["version"] not in range(1, VERSION + 1):
        raise ValueError(
            f"it has format version {quote(data['version'])}; upgrade nbfeed to read it"
        )
    fields = tuple(
        map(_read_column_v1 if data["version"] == 1 else _read_column_v2, data["columns"])
    )
    for field in fields:
        if not _is_valid(field):
            raise ValueError(f"the column {quote(field.key)} has no valid type")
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
    split = None if data.get("split") is None else str(data["split"])
    return SchemaFile(str(data["export"]), data["compression"], schema, shards, split)


def _column_to_json(field: Field) -> dict[str, Any]:
    column_type = field.type
    categories: Any = column_type.categories
    if categories is not None and column_type.dtype == "bytes":
        categories = [value.hex() for value in categories]
    elif categories is not None and column_type.is_float:  # as text, since JSON has no infinity
        stored = np.array(categories, column_type.numpy)
        with np.errstate(over="ignore"):
            stored = stored if field.is_exact else stored.astype(np.float32)
        categories = [repr(value) for value in stored.tolist()]
    optional = {
        "target": field.target,
        "weight": field.role is Role.WEIGHT,
        "name": None if field.name == field.key else field.name,
        "encoding": "packed" if field.is_packed else field.encoding,
        "packing": asdict(field.encoding) if isinstance(field.encoding, Packing) else None,
        "gaps": column_type.has_missing,
        "zone": column_type.zone,
        "categories": categories,
        "ordered": column_type.ordered,
        "container": column_type.container,
        "content": field.content,
        "class_names": field.class_names,
    }
    present = {
        key: value for key, value in optional.items() if value is not None and value is not False
    }
    return {
        "key": field.key,
        "dtype": column_type.dtype,
        "shape": list(column_type.shape),
        **present,
    }


def _read_column_v1(entry: Any) -> Field:
    column_type = ColumnType(
        str(entry["dtype"]),
        tuple(entry["shape"]),
        bool(entry.get("gaps")),
        entry.get("zone"),
        ordered=bool(entry.get("ordered")),
        container=None if "container" not in entry else str(entry["container"]),
    )
    if (categories := entry.get("categories")) is not None:
        if column_type.dtype == "bytes":
            categories = map(bytes.fromhex, categories)
        elif column_type.is_float:
            categories = map(float, categories)
        column_type = replace(column_type, categories=tuple(categories))
    role = Role.TARGET if entry.get("target") else Role.FEATURE
    return Field(entry["key"], column_type, role, entry.get("encoding"))


def _read_column_v2(entry: Any) -> Field:
    """A column of version 2, which adds entries to those of version 1."""
    field, class_names = _read_column_v1(entry), {**entry.get("class_names", {})}
    if entry.get("encoding") not in (None, "packed", *WRITTEN):
        what = f"is stored as {quote(field.encoding)}"
        raise ValueError(f"the column {quote(field.key)} {what}; upgrade nbfeed to read it")
    if field.encoding == "sequence":
        field = replace(field, type=as_steps(field.type))
    elif entry.get("encoding") == "packed":
        packing = Packing(**{**entry["packing"], "axes": tuple(entry["packing"]["axes"])})
        column_type = replace(field.type, is_nested=packing.cell_type(field.dtype).is_nested)
        field = replace(field, type=column_type, encoding=packing)
    if "name" in entry:
        field = replace(field, name=entry["name"], stored_key=field.key)
    classes = tuple(sorted((int(label), name) for label, name in class_names.items()))
    content = entry["content"] if isinstance(entry.get("content"), str) else None
    role = Role.WEIGHT if entry.get("weight") else field.role
    return replace(field, role=role, classes=classes, content=content)


def _is_valid(field: Field) -> bool:
    column_type, texts = field.type, (field.name, field.key, *dict(field.classes).values())
    # With an empty axis, a flat list could not tell the length of the axis that varies.
    min_length = 1 if column_type.ragged and field.encoding in (None, "raw") else 0
    return (
        all(isinstance(text, str) for text in texts)
        and all(
            n is None or (type(n) is int and min_length <= n < 2**31) for n in column_type.shape
        )
        and len(column_type.shape) <= MAX_AXES
        and (column_type.is_string or column_type.is_time or is_number(column_type.numpy))
        and (not column_type.zone or column_type.numpy.kind == "M")
        and (not field.content or column_type.dtype == "bytes")
        and _fits_encoding(field)
    )


def _fits_encoding(field: Field) -> bool:
    column_type, encoding = field.type, field.encoding
    if encoding == "jpeg":
        return column_type.dtype == "bytes" and not column_type.shape
    if not isinstance(encoding, Packing):
        return encoding in (None, *WRITTEN) and can_hold(encoding, column_type)
    return (
        encoding.values in ("list", "bytes", "zlib", "png")
        and encoding.levels in (0, 1, 2)
        and all(isinstance(axis, str | None) or 0 <= axis < 2**31 for axis in encoding.axes)
        and encoding.is_readable
        and len(column_type.shape) == encoding.levels + len(encoding.axes)
        and (encoding.values == "list" or is_number(column_type.numpy))
    )
