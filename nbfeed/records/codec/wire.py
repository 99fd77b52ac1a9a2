"""The inputs and outputs of both codecs: columns of an Example's three kinds of list."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from nbfeed.columns import Array


class Kind(IntEnum):
    """A Feature's list, by its field number."""

    NONE = 0
    BYTES = 1
    FLOAT = 2
    INT64 = 3

    @property
    def field_name(self) -> str:
        return f"{self.name.lower()}_list"


class Stop(IntEnum):
    """Why a scan of frames ended."""

    NEEDS_MORE = 0
    BAD_HEADER = 1
    BAD_PAYLOAD = 2
    TOO_LARGE = 3


class WireColumn(NamedTuple):
    """A column to encode. Rows are laid out as in a `Chunk`.

    `values` is float32, int64, or uint8: small integers, or bytes cut at `value_offsets`.
    With `steps` it is a feature list, and the records are SequenceExamples: `offsets` or `width`
    then marks lists, and `steps` groups those into rows.
    """

    key: bytes
    kind: Kind
    values: Array
    value_offsets: Array | None
    offsets: Array | None
    width: int
    present: Array | None
    steps: Array | None = None


class Lists(NamedTuple):
    """The decoded lists of one key and one kind. Only the records in `rows` have one.

    A SequenceExample's feature list has `steps`, which group the lists into records. Integers
    may come as uint8. `width` is set where the codec noticed that all lists have that length.
    """

    key: str
    kind: Kind
    rows: Array
    offsets: Array
    values: Array
    value_offsets: Array
    steps: Array | None = None
    width: int | None = None


class Tensors(NamedTuple):
    """Serialised tensors of one dtype and rank: where each one's content lies, and its shape."""

    dtype_number: int
    starts: Array
    sizes: Array
    shapes: Array


@dataclass(frozen=True)
class Decoded:
    """A decoded block. `rows` counts its Examples, and `rejected` locates its other records."""

    rows: int
    columns: list[Lists]
    rejected: list[int] = field(default_factory=list)


class TooManyKeysError(Exception):
    """The records have more distinct keys than `max_keys`."""


def varint(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def is_foreign_key(key: str, kind: Kind) -> bool:
    """Whether an apparent key is really an entry of an Example nested in another message."""
    return kind == Kind.NONE and key.startswith("\n")
