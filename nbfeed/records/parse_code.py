"""Generating TensorFlow code that parses a schema. Keys and paths enter only through `repr`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from nbfeed.records import image_code
from nbfeed.records.encodings import encoding_of
from nbfeed.records.reading.detect import compression_in
from nbfeed.schema.fields import Field, Role, Schema
from nbfeed.schema.keys import unused_key
from nbfeed.storage.files import files_at, map_files
from nbfeed.storage.paths import shown_path
from nbfeed.storage.store_paths import AnyPath

Files = Sequence[tuple[AnyPath, str | None]]  # each file, with its compression

_KEYS_PRESENT = """
def keys_present(record):
    # TensorFlow's Example parser cannot tell a missing list from an empty one.
    def fields(messages, name, *wanted):
        types = [tf.string] * len(wanted)
        return tf.io.decode_proto(messages, "tensorflow." + name, list(wanted), types).values

    (features,) = fields(record, "Example", "features")
    (entries,) = fields(tf.strings.reduce_join(features), "Features", "feature")
    keys, lists = fields(entries, "Features.FeatureEntry", "key", "value")
    keys, lists = (tf.strings.reduce_join(part, axis=1) for part in (keys, lists))
    return keys[lists != ""]

"""
_UNITS = {
    "Y": "years",
    "M": "months",
    "W": "weeks",
    "D": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}


@dataclass
class _Parts:
    specs: dict[str, str] = field(default_factory=dict)
    sequence_specs: dict[str, str] = field(default_factory=dict)
    features: list[tuple[str, str]] = field(default_factory=list)
    targets: list[tuple[str, str]] = field(default_factory=list)
    weights: str | None = None
    needs_keys: bool = False


def parse_code(
    schema: Schema, files: Files | Mapping[str, Files], mixed: Sequence[str] = ()
) -> str:
    """Code that reads `files`, or the files of each named part of a split.

    `mixed` are keys left out because their kind of list varies.
    """
    parts, taken = _Parts(), set(schema)
    untyped = [column.name for column in schema.fields if column.dtype == "null"]
    for column in schema.fields:
        if column.dtype == "null":
            continue
        spec, value, others = encoding_of(column).parse_code(column)
        value = image_code.decoded(column, value)
        (parts.sequence_specs if column.is_feature_list else parts.specs)[column.key] = spec
        for key, other in others:  # unless it is a column too
            parts.specs.setdefault(key, other)
        if column.name == schema.weights:
            parts.weights = value
        else:
            (parts.targets if column.target else parts.features).append((column.name, value))
        if column.type.has_missing and not column.is_feature_list:
            taken.add(mask := unused_key(f"{column.name}_present", taken))
            parts.features.append((mask, _presence(column, parts)))
    parts.features += image_code.stacked_boxes(schema)

    lines = ["import tensorflow as tf", ""]
    if untyped:
        lines += [f"ALWAYS_MISSING = {untyped!r}  # no type is known, so they are not parsed", ""]
    if mixed:
        lines += [f"MIXED_KINDS = {list(mixed)!r}  # no one type fits, so they are not parsed", ""]
    if len(untyped) == len(schema):  # TensorFlow has no dataset whose elements hold nothing
        lines += ["# There is nothing to parse.", *_datasets(files, "records")]
        return "\n".join(lines) + "\n"
    lines += [_time_comment(column) for column in schema.fields if column.type.is_time]
    lines += image_code.class_names(schema)
    lines += _block("SPEC = {", _entries(parts.specs), "}")
    if parts.sequence_specs:
        lines += _block("SEQUENCE_SPEC = {", _entries(parts.sequence_specs), "}")
    lines += ["", *(_KEYS_PRESENT.splitlines() if parts.needs_keys else []), ""]
    lines += image_code.helpers(schema)
    lines += [*_parse_function(schema, parts), "", ""]
    lines += _datasets(files, "records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)")
    lines += image_code.resizing_hint(schema) + _batching_hint(schema)
    return "\n".join(lines) + "\n"


def _time_comment(column: Field) -> str:
    column_type = column.type
    code, step = np.datetime_data(column_type.numpy)
    unit = _UNITS.get(code, f"[{code}]")
    unit = unit if step == 1 else f"steps of {step} {unit}"
    if column_type.numpy.kind == "m":
        return f"# {column.key!r} is a duration in {unit}."
    origin = f"UTC; its zone was {column_type.zone!r}" if column_type.zone else "in no stated zone"
    return f"# {column.key!r} counts {unit} since 1970-01-01 {origin}."


def _batching_hint(schema: Schema) -> list[str]:
    # A missing feature list is parsed as one of no steps.
    if not any(c.type.ragged or (c.is_feature_list and c.type.has_missing) for c in schema.fields):
        return []
    # Lists of lists are parsed as ragged tensors, which padded_batch refuses.
    is_nested = any(column.type.is_nested for column in schema.fields)
    method = "ragged_batch" if is_nested else "padded_batch"
    return ["", "# Lengths vary, so batch() would fail. Use:", f"# dataset = dataset.{method}(32)"]


def _entries(specs: dict[str, str]) -> list[str]:
    return [f"{key!r}: {spec}" for key, spec in specs.items()]


def _block(opening: str, entries: Sequence[str], closing: str, indent: str = "") -> list[str]:
    return [indent + opening, *(f"{indent}    {entry}," for entry in entries), indent + closing]


def _presence(column: Field, parts: _Parts) -> str:
    is_list = column.encoding is None or (column.is_packed and column.type.is_nested)
    if not (is_list and (column.type.ragged or column.type.width == 0)):
        return f"tf.size(example[{column.key!r}]) > 0"
    parts.needs_keys = True
    return f"tf.reduce_any(keys == {column.key!r})"


def _parse_function(schema: Schema, parts: _Parts) -> Iterator[str]:
    if any("or_default(" in value[:20] for _, value in parts.features + parts.targets):
        yield "def or_default(values, shape):"
        yield "    default = tf.zeros(shape, values.dtype)"
        yield (
            "    return tf.cond(tf.size(values) > 0, lambda: tf.reshape(values, shape), "
            "lambda: default)"
        )
        yield from ("", "")
    yield "def parse(record):"
    if parts.sequence_specs:
        yield (
            "    example, sequences = tf.io.parse_single_sequence_example(record, SPEC, "
            "SEQUENCE_SPEC)"
        )
    else:
        yield "    example = tf.io.parse_single_example(record, SPEC)"
    if parts.needs_keys:
        yield "    keys = keys_present(record)"
    entries = [f"{name!r}: {value}" for name, value in parts.features]
    yield from _block("features = {", entries, "}", "    ")
    if not parts.targets:
        yield "    return features"
        return
    if schema.forms[Role.TARGET] == "array":
        yield f"    target = {parts.targets[0][1]}"
    else:
        yield from _block("target = {", [f"{n!r}: {v}" for n, v in parts.targets], "}", "    ")
    yield "    return features, target" + (f", {parts.weights}" if parts.weights else "")


def _datasets(files: Files | Mapping[str, Files], parsed: str) -> Iterator[str]:
    """The lines that define `dataset`. For a split, it is the first of the `datasets`."""
    if not isinstance(files, Mapping):
        yield from (*_records(files), f"dataset = {parsed}")
        return
    yield "datasets = {}"
    for part, part_files in files.items():
        yield from (*_records(part_files), f"datasets[{part!r}] = {parsed}", "")
    yield f"dataset = datasets[{next(iter(files))!r}]"


def _records(files: Files) -> Iterator[str]:
    for number, (compression, run) in enumerate(groupby(files, lambda file: file[1])):
        yield from _block("paths = [", [repr(str(path)) for path, _ in run], "]")
        option = f", compression_type={compression.upper()!r}" if compression else ""
        records = f"tf.data.TFRecordDataset(paths{option})"
        yield f"records = records.concatenate({records})" if number else f"records = {records}"


def code_for(
    paths: Sequence[AnyPath],
    schema: Schema,
    shown_from: Path | None = None,
    mixed: Sequence[str] = (),
) -> str:
    """Parse code for files, with paths relative to `shown_from` if it is given."""
    compressions = map_files(compression_in, files_at(paths))
    files = [(shown_path(p, shown_from), c) for p, c in zip(paths, compressions, strict=True)]
    return parse_code(schema, files, mixed)
