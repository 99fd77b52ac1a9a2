"""The codec on protobuf. It defines the right answer, and runs where the kernel is not built."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of
from nbfeed.records.codec.wire import (
    Decoded,
    Kind,
    Lists,
    Stop,
    TooManyKeysError,
    WireColumn,
    is_foreign_key,
)
from nbfeed.records.framing import (
    CRC_SIZE,
    FRAME_SIZE,
    HEADER,
    frame,
    masked_crc,
    payloads,
    stated_length,
)
from nbfeed.records.messages import Example, PlainExample, PlainSequenceExample, SequenceExample

NAME = "reference"

_SEARCH_STEP = 1 << 13
_KINDS = {None: Kind.NONE} | {kind.field_name: kind for kind in Kind}


def encode(columns: list[WireColumn], rows: int) -> bytes:
    """Framed records, with the keys in the order given."""
    prepared = [(column, column.kind.field_name, _cells(column, rows)) for column in columns]
    records = []
    for row in range(rows):
        example = PlainSequenceExample()  # with no feature lists, it has an Example's bytes
        example.context.SetInParent()
        for column, field_name, cells in prepared:
            if (cell := cells[row]) is None:
                continue
            if column.steps is None:
                _fill(example.context.feature.add(key=column.key).value, field_name, cell)
                continue
            steps = example.feature_lists.feature_list.add(key=column.key).value
            steps.SetInParent()
            for step in cell:
                _fill(steps.feature.add(), field_name, step)
        records.append(frame(example.SerializeToString()))
    return b"".join(records)


def _fill(feature: Any, field_name: str, cell: Any) -> None:
    values = getattr(feature, field_name)
    values.SetInParent()
    values.value.extend(cell if isinstance(cell, list) else cell.tolist())


def _cells(column: WireColumn, rows: int) -> list[Any]:
    values: Any = column.values.view(np.uint32) if column.kind == Kind.FLOAT else column.values
    if column.value_offsets is not None:
        values = [values[a:b].tobytes() for a, b in pairwise(column.value_offsets.tolist())]
    lists = rows if column.steps is None else column.steps[rows]
    bounds = np.arange(lists + 1) * column.width if column.offsets is None else column.offsets
    cells = [values[start:stop] for start, stop in pairwise(bounds.tolist())]
    if column.steps is not None:
        cells = [cells[start:stop] for start, stop in pairwise(column.steps.tolist())]
    if column.present is None:
        return cells
    return [
        cell if is_present else None for cell, is_present in zip(cells, column.present, strict=True)
    ]


def copy_ranges(data: memoryview, ranges: Array, into: Array) -> None:
    """As `read_ranges`, from bytes in memory."""
    buffer = into.data
    for start, stop, place in ranges.tolist():
        buffer[place : place + stop - start] = data[start:stop]


def read_ranges(file: BinaryIO, ranges: Array, into: Array) -> bool:
    """Copy byte ranges of the file, and return whether it was long enough for all.

    Each row of `ranges` is a start and a stop in the file, and an offset in `into`.
    """
    buffer = into.data
    for start, stop, place in ranges.tolist():
        file.seek(start)
        while start < stop:
            if not (count := file.readinto(buffer[place : place + stop - start])):  # type: ignore[attr-defined]
                return False
            start, place = start + count, place + count
    return True


def map_files(states: tuple[tuple[Any, ...], ...]) -> object | None:
    """Decline, since Python cannot survive reading a map whose file has shrunk."""
    return None


def read_maps(maps: object, ranges: Array, into: memoryview, are_records: bool) -> bool:
    """Decline, as `map_files` does."""
    return False


def next_header(data: Any, start: int) -> int | None:
    """The first offset from `start` on that holds the intact header of a record under 4 GiB."""
    for offset in range(start, len(data), _SEARCH_STEP):
        zero = np.frombuffer(data, np.uint8)[offset : offset + _SEARCH_STEP + HEADER.size - 1] == 0
        four_zeros = zero[:-3] & zero[1:-2] & zero[2:-1] & zero[3:]
        # A length's upper half is zero, and its checksum is not.
        for at in (offset + np.flatnonzero(four_zeros[4:-4] & ~four_zeros[8:])).tolist():
            if stated_length(data, at) is not None:
                return int(at)
    return None


def scan(data: Any, limit: int) -> tuple[Array, Stop]:
    """The edges of the intact records at the start of `data`, and why there are no more."""
    data, edges, stop = bytes(data), [0], Stop.NEEDS_MORE
    while stop == Stop.NEEDS_MORE and len(data) - (at := edges[-1]) >= HEADER.size:
        if (length := stated_length(data, at)) is None:
            stop = Stop.BAD_HEADER
        elif length > limit:
            stop = Stop.TOO_LARGE
        elif (end := at + FRAME_SIZE + length) > len(data):
            break
        elif masked_crc(data[at + HEADER.size : end - CRC_SIZE]) != int.from_bytes(
            data[end - CRC_SIZE : end], "little"
        ):
            stop = Stop.BAD_PAYLOAD
        else:
            edges.append(end)
    return np.array(edges, np.int64), stop


def parse(payload: bytes) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """A record's features and feature lists, or None if it is no Example or SequenceExample."""
    message = PlainSequenceExample()
    try:
        try:
            message.ParseFromString(payload)
            entries, list_entries = message.context.feature, message.feature_lists.feature_list
        except DecodeError:  # field 2 may be an Example's unknown field
            message = PlainExample.FromString(payload)
            entries, list_entries = message.features.feature, ()
        features = {entry.key.decode(): entry.value for entry in entries}
        feature_lists = {entry.key.decode(): entry.value.feature for entry in list_entries}
    except (DecodeError, UnicodeDecodeError):
        return None
    if not features and not feature_lists:
        size = message.ByteSize()
        message.DiscardUnknownFields()
        return None if message.ByteSize() != size else ({}, {})
    if any(is_foreign_key(key, kind_of(feature)) for key, feature in features.items()):
        return None
    if any(not steps and is_foreign_key(key, Kind.NONE) for key, steps in feature_lists.items()):
        return None
    return features, feature_lists


def kind_of(feature: Any) -> Kind:
    return _KINDS[feature.WhichOneof("kind")]


def values_of(feature: Any, kind: Kind) -> Any:
    return getattr(feature, kind.field_name).value if kind else ()


@dataclass
class _ListsBuilder:
    rows: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)

    def add(self, row: int, features: Any, kind: Kind) -> None:
        self.rows.append(row)
        self.steps.append(len(features))
        for feature in features:
            values = values_of(feature, kind)
            self.lengths.append(len(values))
            self.values.extend(values)

    def lists(self, key: str, kind: Kind, is_sequence: bool) -> Lists:
        value_offsets = np.zeros(1, np.int64)
        values: Array
        if kind == Kind.FLOAT:
            values = np.array(self.values, np.uint32).view(np.float32)
        elif kind == Kind.INT64:
            values = np.array(self.values, np.int64)
        else:
            values = np.frombuffer(b"".join(self.values), np.uint8)
        if kind == Kind.BYTES:
            value_offsets = starts_of([len(value) for value in self.values])
        steps = starts_of(self.steps) if is_sequence else None
        rows = np.array(self.rows, np.int64)
        return Lists(key, kind, rows, starts_of(self.lengths), values, value_offsets, steps)


def decode(data: bytes, edges: Array, max_keys: int) -> Decoded:
    builders: dict[tuple[str, Kind, bool], _ListsBuilder] = defaultdict(_ListsBuilder)
    keys: set[str] = set()
    row, rejected = 0, []
    for position, payload in enumerate(payloads(data, edges)):
        if (parsed := parse(payload)) is None:
            rejected.append(position)
            continue
        features, feature_lists = parsed
        keys.update(features, feature_lists)
        if len(keys) > max_keys:
            raise TooManyKeysError
        for key, feature in features.items():
            builders[key, kind_of(feature), False].add(row, [feature], kind_of(feature))
        for key, steps in feature_lists.items():
            filled = {kind_of(step) for step in steps if values_of(step, kind_of(step))}
            for kind in sorted(filled) or [max(map(kind_of, steps), default=Kind.NONE)]:
                builders[key, kind, True].add(row, steps, kind)
        row += 1
    return Decoded(row, [builder.lists(*name) for name, builder in builders.items()], rejected)


def read_tensors(data: Array, edges: Array) -> None:
    """Always None, so that the tensor encoding falls back to protobuf."""


def to_message(payload: bytes) -> Any:
    """A record as an Example or a SequenceExample, or None if it is neither."""
    if (parsed := parse(payload)) is None:
        return None
    try:
        return (SequenceExample if parsed[1] else Example).FromString(payload)
    except DecodeError:
        return None
