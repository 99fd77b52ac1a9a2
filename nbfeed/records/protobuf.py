"""The fields of any protobuf message, found with no schema.

A message is a run of fields. Each starts with a tag, which holds the field's number and how its
value is laid out; nested messages, strings and packed lists then give their length.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

_MAX_VARINT_BYTES = 10
_MAX_TRIED_FIELDS = 1000
_MAX_USUAL_NUMBER = 10_000


class Layout(IntEnum):
    VARINT = 0
    EIGHT_BYTES = 1
    SIZED = 2
    FOUR_BYTES = 5


class WireField(NamedTuple):
    """One field's positions in the data. A length prefix lies between `after_tag` and `body`."""

    number: int
    layout: int
    start: int
    after_tag: int
    body: int
    end: int


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """A varint's value and end position. If it is unterminated, the end is past the data."""
    value = 0
    for count, byte in enumerate(data[start : start + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    return value, len(data) + 1


def fields_of(data: bytes, start: int, stop: int) -> Iterator[WireField]:
    while start < stop:
        tag, after_tag = read_varint(data, start)
        layout, body = tag & 7, after_tag
        if layout == Layout.SIZED:
            length, body = read_varint(data, after_tag)
            end = body + length
        elif layout == Layout.VARINT:
            end = read_varint(data, after_tag)[1]
        elif layout in (Layout.EIGHT_BYTES, Layout.FOUR_BYTES):
            end = after_tag + (8 if layout == Layout.EIGHT_BYTES else 4)
        else:  # a group has no length, so it is taken together with all that follows it
            end = stop
        yield WireField(tag >> 3, layout, start, after_tag, body, end)
        start = end


def looks_like_message(data: bytes, start: int, stop: int) -> bool:
    """Whether the bytes parse as a plausible message. Other bytes can do so by chance."""
    return start < stop and all(
        0 < field.number <= _MAX_USUAL_NUMBER
        and field.layout in tuple(Layout)
        and field.end <= stop
        for field in islice(fields_of(data, start, stop), _MAX_TRIED_FIELDS)
    )
