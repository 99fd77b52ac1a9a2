"""Intact records that are no Examples, and what they look like instead."""

import re
from itertools import islice

from nbfeed.records.codec.reference import kind_of, parse
from nbfeed.records.framing import payload_of
from nbfeed.records.protobuf import Layout, fields_of, looks_like_message
from nbfeed.records.reading.blocks import Block, Damage

_MAX_TRIED_BYTES = 1 << 20
_MAX_TRIED_FIELDS = 8
_TEXT = re.compile(r"(?!\s)[^\x00-\x08\x0b\x0c\x0e-\x1f\ufffd]*")


def not_example(block: Block, positions: list[int]) -> Damage:
    guess = _guess(payload_of(block.record(positions[0])))
    return Damage(
        "not-example",
        "it is neither an Example nor a SequenceExample" + (f", but {guess}" if guess else ""),
        "such records are intact, but need their own reader; the Example tab and "
        "`nbfeed head` show what they hold",
        block.first_record + positions[0],
        block.offset + int(block.edges[positions[0]]),
        len(positions),
        block.is_compressed,
    )


def is_example(data: bytes, start: int, stop: int) -> bool:
    """Whether these bytes are plainly an Example: it has features, and each has a list."""
    if stop - start > _MAX_TRIED_BYTES or (parsed := parse(data[start:stop])) is None:
        return False
    features, feature_lists = parsed
    return bool(features) and not feature_lists and all(map(kind_of, features.values()))


def is_text(data: bytes, start: int, stop: int) -> bool:
    """UTF-8 with no control codes, nor a leading line feed, which is a message's usual tag."""
    return (
        stop - start <= _MAX_TRIED_BYTES
        and _TEXT.fullmatch(data[start:stop].decode(errors="replace")) is not None
    )


def _guess(payload: bytes) -> str | None:
    if is_text(payload, 0, len(payload)):
        return "text"
    if not looks_like_message(payload, 0, len(payload)):
        return None
    if b"brain.Event:" in payload[:64]:
        return "the start of a TensorBoard event log"
    for field in islice(fields_of(payload, 0, len(payload)), _MAX_TRIED_FIELDS):
        if field.layout == Layout.SIZED and is_example(payload, field.body, field.end):
            return f"a message that holds Examples in its field {field.number}"
    return "seems to be another protobuf message"
