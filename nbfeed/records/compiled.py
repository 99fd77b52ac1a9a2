"""The codec on the C kernel. Whatever the kernel declines goes to the reference."""

import secrets
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.records import _kernel, reference
from nbfeed.records.wire import (
    VALUE_DTYPES,
    Decoded,
    Kind,
    Lists,
    Stop,
    TooManyKeysError,
    WireColumn,
    is_foreign_key,
    varint,
)

NAME = "kernel"

_DECODED, _DECLINED, _TOO_MANY_KEYS = range(3)
_HASH_SEED = secrets.randbits(64)  # so that no file can hold keys chosen to collide


def encode(columns: list[WireColumn], rows: int) -> Any:
    described = tuple(
        (
            b"\x0a" + varint(len(column.key)) + column.key + b"\x12",
            column.kind,
            column.values.itemsize,
            column.values,
            column.value_offsets,
            column.offsets,
            column.width,
            column.present,
        )
        for column in columns
    )
    return memoryview(_kernel.encode(described, rows))


def scan(data: bytes, limit: int) -> tuple[Array, Stop]:
    edges, stop = _kernel.scan(data, min(limit, 2**63))
    return np.frombuffer(edges, np.int64), Stop(stop)


def decode(data: bytes, edges: Array, max_keys: int) -> Decoded:
    return decode_if_usual(data, edges, max_keys) or reference.decode(data, edges, max_keys)


def decode_if_usual(data: bytes, edges: Array, max_keys: int) -> Decoded | None:
    outcome, found = _kernel.decode(data, edges, min(max_keys, 2**31), _HASH_SEED)
    if outcome == _TOO_MANY_KEYS:
        raise TooManyKeysError
    try:
        columns = [
            Lists(
                key.decode(),
                Kind(kind),
                np.frombuffer(rows, np.int64),
                np.frombuffer(offsets, np.int64),
                np.frombuffer(values, VALUE_DTYPES[kind]),
                np.frombuffer(value_offsets, np.int64),
            )
            for key, kind, rows, offsets, values, value_offsets in found
        ]
    except UnicodeDecodeError:
        return None
    if outcome == _DECLINED or any(is_foreign_key(lists.key, lists.kind) for lists in columns):
        return None
    return Decoded(len(edges) - 1, columns)
