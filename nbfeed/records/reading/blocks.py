"""One file as blocks of intact records, with the damage between them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from nbfeed.columns import Array
from nbfeed.columns.data import block_bytes
from nbfeed.findings.advice import Argument, Option
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, size
from nbfeed.records.codec import Codec, current_codec
from nbfeed.records.codec.wire import Stop
from nbfeed.records.framing import CRC_SIZE, FRAME_SIZE, HEADER, length_crc, stated_length
from nbfeed.records.protobuf import fields_of
from nbfeed.records.reading.detect import looks_like
from nbfeed.runtime.threads import closed, in_order
from nbfeed.storage.streams import Stream

_FIRST_WINDOW = 1 << 17
_OVERLAP = 1 << 16
_MIN_WINDOWS_FOR_THREADS = 4
_DAMAGED_HEAD = 4 << 20
_SEARCH_WINDOW = 1 << 20
_HEADER_WINDOW = 1 << 13
_MAX_SEARCH_BEFORE_RAISING = 64 << 20
_MAX_MESSAGE_BYTES = 1 << 31  # protobuf's own limit
_MAX_BLOCK_RECORDS = 1 << 15
_MAX_COUNTED_KEYS = 4096

_RESTORE = Text(
    "copy or write the file again; ", Option("on_error", "skip"), " reads the intact records"
)


@dataclass(frozen=True)
class Block:
    """Consecutive records. `edges` are positions in `data`, which starts at byte `offset`.

    `prepared` is what the thread that read the block has made of it, if anything.
    """

    data: bytes | memoryview
    edges: Array
    offset: int
    first_record: int
    is_compressed: bool = False
    prepared: Any = None

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    def record(self, at: int) -> bytes:
        """One record, in its frame."""
        return bytes(self.data[self.edges[at] : self.edges[at + 1]])


class DamageKind(NamedTuple):
    """What a code of damage says about the records at its place."""

    is_of_whole_file: bool = False  # so no one record is to blame
    is_cut: bool = False  # the data ends too early
    is_corrupt: bool = False  # bytes have changed, so any number of records may be hidden
    is_too_large: bool = False  # a higher limit would read it
    has_intact_frame: bool = False  # it counts among the records, but holds another message


_DAMAGE_KINDS = {
    "not-tfrecord": DamageKind(is_of_whole_file=True),
    "truncated-record": DamageKind(is_cut=True),
    "bad-checksum": DamageKind(is_corrupt=True),
    "over-limit": DamageKind(is_too_large=True),
    "not-example": DamageKind(has_intact_frame=True),
}


@dataclass(frozen=True)
class Damage:
    """A damaged place in a file. `lost` counts the records that it cost, or is None if unknown.

    `size` is the bytes from `offset` on that were passed over. It is None where `problem` says all
    that is known of them. After a loss of unknown number, `record` is too low.
    """

    code: str
    problem: str
    help: str
    record: int
    offset: int
    lost: int | None
    is_compressed: bool = False
    size: int | None = None

    @property
    def kind(self) -> DamageKind:
        return _DAMAGE_KINDS[self.code]


def read_blocks(
    stream: Stream,
    codec: Codec,
    limit: int,
    on_error: str,
    min_bytes: int,
    prepare: Callable[[Block], Any] | None = None,
    start: int = 0,
) -> Iterator[Block | Damage]:
    """Yield the file's blocks and damage in order, resuming after damage at the next record.

    `limit` bounds a record, and `min_bytes` is the smallest size to read at once. Reading begins
    at byte `start`. With `prepare`, a long plain file is read on threads, each of which passes its
    block to `prepare` while the bytes are in the processor's cache. The block's `first_record` is
    not known by then, and the result may be discarded.
    """
    tagged: Any = partial(replace, is_compressed=stream.compression is not None)
    offset = start
    if not offset and (refusal := _refusal(stream)) is not None:
        yield tagged(refusal)
        return
    record = good = 0
    wanted, window = _FIRST_WINDOW, 0
    while True:
        data = stream.window(offset, wanted)
        edges, stop = codec.scan(data, limit)
        yield from map(tagged, _blocks(data, edges, offset, record))
        used, is_last = int(edges[-1]), len(data) < wanted
        offset, record = offset + used, record + len(edges) - 1
        good += len(edges) - 1
        length = stated_length(data, used)
        if stop == Stop.NEEDS_MORE and is_last:
            yield from map(tagged, _damage_at_end(stream, len(data) - used, record, offset, good))
            return
        if stop == Stop.NEEDS_MORE:
            if not window and len(edges) > 1:
                keys = _key_count(data, HEADER.size, int(edges[1]) - CRC_SIZE)
                window = block_bytes(keys, minimum=min_bytes)
                if prepare is not None and stream.allows_threads:
                    step = min(window, used // (len(edges) - 1) * _MAX_BLOCK_RECORDS // 2)
                    for block in _intact_blocks(stream, codec, limit, offset, step, prepare):
                        yield replace(block, first_record=record)
                        offset = block.offset + int(block.edges[-1])
                        record, good = record + block.count, good + block.count
            wanted = max(window or wanted, (length or 0) + FRAME_SIZE + HEADER.size)
            continue
        if stop == Stop.TOO_LARGE and length is not None:
            # A small file can claim any length, and inflating that much could take hours.
            is_endless = stream.compression is not None and length > _MAX_MESSAGE_BYTES
            goes_on = on_error == "skip" or not is_endless
            damage = _too_large(stream, record, offset, length, limit, goes_on)
        else:
            max_search = _MAX_SEARCH_BEFORE_RAISING if on_error == "raise" else math.inf
            damage, goes_on = _damaged(stream, record, offset, length, max_search), True
        yield tagged(damage)
        if damage.size is None or not goes_on:
            return
        wanted, offset, record = _FIRST_WINDOW, offset + damage.size, record + 1


def _blocks(data: bytes | memoryview, edges: Array, offset: int, record: int) -> Iterator[Block]:
    for first in range(0, len(edges) - 1, _MAX_BLOCK_RECORDS):
        yield Block(data, edges[first : first + _MAX_BLOCK_RECORDS + 1], offset, record + first)


def _intact_blocks(
    stream: Stream,
    codec: Codec,
    limit: int,
    offset: int,
    step: int,
    prepare: Callable[[Block], Any],
) -> Iterator[Block]:
    """Blocks read on threads, from `offset` up to damage or a record longer than the overlap.

    Each thread takes the records that start in `step` bytes, and has to guess where the first one
    does. Its blocks count only if those before them end there.
    """

    def read(start: int) -> list[Block]:
        data = stream.window_on_thread(start, step + _OVERLAP)
        if (first := codec.next_header(data, 0)) is None:
            return []
        edges = codec.scan(data[first:], limit)[0] + first
        blocks = list(_blocks(data, edges[: edges.searchsorted(step) + 1], start, 0))
        with suppress(Exception):  # the caller meets it again in its turn, if the guess is right
            if len(blocks) == 1:  # more could take too much memory
                return [replace(blocks[0], prepared=prepare(blocks[0]))]
        return blocks

    if len(starts := range(offset, stream.size_on_disk, step)) < _MIN_WINDOWS_FOR_THREADS:
        return
    with closed(in_order(read, starts)) as windows:
        for blocks in windows:
            if not blocks or blocks[0].offset + blocks[0].edges[0] != offset:
                return
            offset = blocks[-1].offset + int(blocks[-1].edges[-1])
            yield from blocks


def _key_count(data: bytes, start: int, stop: int) -> int:
    """An estimate of the number of keys, if this payload is an Example."""
    features = next(fields_of(data, start, stop), None)
    entries = () if features is None else fields_of(data, features.body, min(features.end, stop))
    return sum(1 for _ in islice(entries, _MAX_COUNTED_KEYS))


def _refusal(stream: Stream) -> Damage | None:
    """Damage that says why this is not a TFRecord file, or None if it may be one."""
    head = stream.window(0, 512)
    if not head or stated_length(head) is not None or stream.flaws:
        return None
    guess = looks_like(head)
    if guess is None and len(head) < HEADER.size:
        return None  # cut inside its first header
    if guess is None:
        head = stream.window(0, _DAMAGED_HEAD)
        is_one_record = _matches_half(head, len(head) - FRAME_SIZE)
        if stream.flaws or is_one_record or next(headers_in(head), None):
            return None  # only its start is damaged
    what, advice = guess or ("", "check the path, and that the file was copied as binary data")
    wrapping = f", inside {stream.compression} compression" if stream.compression else ""
    problem = f"it looks like {what}" if what else "it does not start with a record's header"
    return Damage("not-tfrecord", problem + wrapping, advice, 0, 0, None)


def _damage_at_end(
    stream: Stream, left_over: int, record: int, offset: int, good: int
) -> Iterator[Damage]:
    advice = {
        "truncated-record": Text(
            "the writer may not have been closed, or a copy was cut short: ", _RESTORE
        ),
        "not-tfrecord": Text(
            "keep each zlib stream in a file of its own; ",
            Option("on_error", "skip"),
            " reads them all",
        ),
    }
    after = f", after {counted(good, 'good record')}"
    for flaw in stream.flaws:
        lost = None if flaw.loses_records else 0
        yield Damage(
            flaw.code, flaw.problem + after, advice.get(flaw.code, _RESTORE), record, offset, lost
        )
    if left_over and not any(flaw.loses_records for flaw in stream.flaws):
        problem = f"the file ends {counted(left_over, 'byte')} into it{after}"
        yield Damage("truncated-record", problem, advice["truncated-record"], record, offset, None)


def _too_large(
    stream: Stream, record: int, offset: int, length: int, limit: int, goes_on: bool
) -> Damage:
    problem = f"it is {size(length)} long, and the limit is {size(limit)}"
    advice = Text("if the file is really like that, raise ", Argument("max_record_bytes"))
    if not goes_on:
        advice += "; until then, checks do not read past it"
    taken = FRAME_SIZE + length
    is_cut = not stream.compression and offset + taken > stream.size_on_disk
    lost = 1 if goes_on and not is_cut else None
    return Damage("over-limit", problem, advice, record, offset, lost, size=taken)


def _damaged(
    stream: Stream, record: int, offset: int, length: int | None, max_search: float
) -> Damage:
    problem = f"its {'header' if length is None else 'payload'} fails its checksum"
    if (resumption := _resume(stream, offset, length, max_search)) is None:
        problem += f", and no record starts in the next {size(max_search)}"
        return Damage("bad-checksum", problem, _RESTORE, record, offset, None)
    resumed, is_next = resumption
    problem += f", and {counted(resumed - offset, 'byte')} cannot be read"
    lost = 1 if is_next else None
    return Damage("bad-checksum", problem, _RESTORE, record, offset, lost, size=resumed - offset)


def _resume(
    stream: Stream, damaged: int, length: int | None, max_search: float
) -> tuple[int, bool] | None:
    """The offset at which to resume, and whether it is known to be the very next record."""
    if length is not None:
        after = stream.window(damaged, FRAME_SIZE + length + HEADER.size)[FRAME_SIZE + length :]
        if len(after) < HEADER.size or stated_length(after) is not None:
            return damaged + FRAME_SIZE + length, True
    header, start = stream.window(damaged, HEADER.size), damaged + 1
    while start - damaged <= max_search:
        data = stream.window(start, _SEARCH_WINDOW)
        end = [len(data)] if len(data) < _SEARCH_WINDOW else []
        candidates = [start + at for at in islice(chain(headers_in(data), end), 1000)]
        # A payload may itself hold frames, so a header that the damaged one leads to comes first.
        for candidate in candidates:
            if _matches_half(header, candidate - damaged - FRAME_SIZE):
                return candidate, True
        if candidates:
            return candidates[0], False
        start += _SEARCH_WINDOW - HEADER.size + 1
    return None


def _matches_half(header: bytes, length: int) -> bool:
    """Whether a damaged header's length, or else its checksum, is that of this length."""
    stated, crc = HEADER.unpack_from(header)
    return length >= 0 and (stated == length or crc == length_crc(length))


def headers_in(data: bytes | memoryview) -> Iterator[int]:
    """The offsets in `data` that look like a record's header."""
    codec, start = current_codec(), 0
    while (at := codec.next_header(data, start)) is not None:
        yield at
        start = at + 1


def first_header(
    read: Callable[[int, int], bytes | memoryview], start: int, stop: int
) -> int | None:
    """The first offset in a range that looks like a header. `read` takes an offset and a size."""
    for offset in range(start, stop, _HEADER_WINDOW):
        data = read(offset, min(_HEADER_WINDOW, stop - offset) + HEADER.size - 1)
        if (at := next(headers_in(data), None)) is not None:
            return offset + at
    return None
