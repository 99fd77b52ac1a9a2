"""The codec that uses the C kernel. Input that the kernel declines goes to the reference codec."""

import secrets
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.records import _kernel
from nbfeed.records.codec import reference
from nbfeed.records.codec.wire import (
    Decoded,
    Kind,
    Lists,
    Stop,
    Tensors,
    TooManyKeysError,
    WireColumn,
    is_foreign_key,
    varint,
)

NAME = "kernel"

_DECODED, _DECLINED, _TOO_MANY_KEYS = range(3)
_KINDS, _FLOAT = tuple(Kind), int(Kind.FLOAT)
_NO_STRINGS = np.zeros(1, np.int64)
_HASH_SEED = secrets.randbits(64)  # so that no file can hold keys chosen to collide


def encode(columns: list[WireColumn], rows: int) -> Any:
    specs = tuple(
        (
            b"\x0a" + varint(len(column.key)) + column.key + b"\x12",
            column.kind,
            column.values.itemsize,
            column.values,
            column.value_offsets,
            column.offsets,
            column.width,
            column.present,
            column.steps,
        )
        for column in columns
    )
    # Arrow's pool keeps freed pages for the next chunk, where malloc would fault them in anew.
    buffer, size = _kernel.encode(specs, rows, pa.allocate_buffer)
    return memoryview(buffer).cast("B")[:size]


def copy_ranges(data: memoryview, ranges: Array, into: Array) -> None:
    _kernel.copy_ranges(data, ranges, into)


def read_ranges(file: BinaryIO, ranges: Array, into: Array) -> bool:
    if not hasattr(_kernel, "read_ranges"):  # Windows has no pread
        return reference.read_ranges(file, ranges, into)
    return _kernel.read_ranges(file.fileno(), ranges, into)


def map_files(states: tuple[tuple[Any, ...], ...]) -> object | None:
    return _kernel.map_files(states) if hasattr(_kernel, "map_files") else None  # not on Windows


def read_maps(maps: object, ranges: Array, into: memoryview, are_records: bool) -> bool:
    return _kernel.read_maps(maps, ranges, into, are_records)


def next_header(data: Any, start: int) -> int | None:
    return _kernel.next_header(data, start)


def scan(data: Any, limit: int) -> tuple[Array, Stop]:
    edges, stop = _kernel.scan(data, min(limit, 2**63))
    return np.frombuffer(edges, np.int64), Stop(stop)


def decode(data: bytes, edges: Array, max_keys: int) -> Decoded:
    return decode_if_usual(data, edges, max_keys) or reference.decode(data, edges, max_keys)


def decode_if_usual(data: bytes, edges: Array, max_keys: int) -> Decoded | None:
    outcome, results = _kernel.decode(data, edges, min(max_keys, 2**31), _HASH_SEED)
    if outcome == _TOO_MANY_KEYS:
        raise TooManyKeysError
    try:
        columns = [_lists(*column) for column in results]
    except UnicodeDecodeError:
        return None
    if outcome == _DECLINED or any(is_foreign_key(lists.key, lists.kind) for lists in columns):
        return None
    return Decoded(len(edges) - 1, columns)


def read_tensors(data: Array, edges: Array) -> Tensors | None:
    if (result := _kernel.read_tensors(data, edges)) is None:
        return None
    table = np.frombuffer(result[1], np.int64).reshape(len(edges) - 1, -1)
    return Tensors(result[0], table[:, 0], table[:, 1], table[:, 2:])


def _lists(key: bytes, kind: int, records: int, width: int, is_wide: int, *buffers: bytes) -> Lists:
    dtype = np.float32 if kind == _FLOAT else np.int64 if is_wide else np.uint8
    values, name = np.frombuffer(buffers[2], dtype), key.decode()
    value_offsets = np.frombuffer(buffers[3], np.int64) if buffers[3] else _NO_STRINGS
    if buffers[0]:
        rows, offsets = np.frombuffer(buffers[0], np.int64), np.frombuffer(buffers[1], np.int64)
        steps = np.frombuffer(buffers[4], np.int64) if buffers[4] else None
        return Lists(name, _KINDS[kind], rows, offsets, values, value_offsets, steps)
    rows, offsets = _multiples(records, 1), _multiples(records + 1, width)
    return Lists(name, _KINDS[kind], rows, offsets, values, value_offsets, None, width)


@lru_cache(8)
def _multiples(count: int, step: int) -> Array:
    multiples = np.arange(count, dtype=np.int64) * step
    multiples.flags.writeable = False
    return multiples
