"""One pass through a data set's files: blocks out, and an account of all that was wrong."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

from isal import isal_zlib

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote_path
from nbfeed.records.blocks import Block, Damage, read_blocks
from nbfeed.records.codec import current_codec
from nbfeed.records.foreign import not_example
from nbfeed.records.index import Index
from nbfeed.records.ledger import Ledger, describe
from nbfeed.records.location import Digest, Location, signature_of
from nbfeed.records.streams import Stream
from nbfeed.records.threads import in_order
from nbfeed.records.wire import Decoded, TooManyKeysError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    """`watch` hears of each block: the bytes read from disk so far, and the index so far."""

    on_error: Literal["raise", "skip", "report"] = "raise"
    max_record_bytes: int = 1 << 30
    max_keys: int = 100_000
    watch: Callable[[int, Index], None] | None = None


def open_unchanged(location: Location, path: Path) -> BinaryIO:
    file = path.open("rb")
    if signature_of(os.fstat(file.fileno())) != location.signatures[path]:
        file.close()
        raise changed(path)
    return file


def changed(path: Path) -> DataError:
    message = f"{quote_path(path)} changed while it was being read"
    return DataError([finding("mixed-export", message, "read it again once its writer is done")])


class Scan:
    """It can be run once. With `nrows`, it stops after that many records."""

    def __init__(self, location: Location, options: Options, nrows: int | None = None) -> None:
        self._location, self._options, self._nrows = location, options, nrows
        self._codec = current_codec()
        self.ledger = Ledger()
        self.digests: dict[Path, Digest] = {}
        self.index = Index()

    def blocks(self) -> Iterator[tuple[Path, Block]]:
        done = 0
        for path in self._location.paths:
            with open_unchanged(self._location, path) as file:
                stream = Stream(file)
                for block in self._blocks_of(path, stream):
                    if self._options.watch is not None:
                        self._options.watch(done + stream.position_on_disk, self.index)
                    yield path, block
                    if self._nrows is not None and self.index.count >= self._nrows:
                        return
                done += stream.size_on_disk

    def decoded(self, work: Callable[[Decoded], Result]) -> Iterator[Result]:
        """`work` on each block's Examples, run on threads."""

        def decode(item: tuple[Path, Block]) -> tuple[Path, Damage | None, Result]:
            path, block = item
            try:
                decoded = self._codec.decode(block.data, block.edges, self._options.max_keys)
            except TooManyKeysError:
                raise self.too_many_keys() from None
            rejection = not_example(block, decoded.rejected) if decoded.rejected else None
            return path, rejection, work(decoded)

        for path, rejection, result in in_order(decode, self.blocks()):
            if rejection is not None:
                self.note(path, rejection)
            yield result

    def too_many_keys(self) -> DataError:
        message = f"{self._location.label} has more than {self._options.max_keys:,} distinct keys"
        advice = "if the file is really like that, raise max_keys"
        return DataError([finding("over-limit", message, advice)])

    def _blocks_of(self, path: Path, stream: Stream) -> Iterator[Block]:
        rows = crc32 = 0
        is_damaged = False
        is_declared = self._location.declared is not None or len(self._location.exports) > 1
        for item in read_blocks(stream, self._codec, self._options.max_record_bytes):
            if isinstance(item, Damage):
                is_damaged = True
                self.note(path, item)
                if item.code == "over-limit" and self._options.on_error == "report":
                    break  # going on could mean inflating without end
                continue
            if self._nrows is not None:
                item = replace(item, edges=item.edges[: self._nrows - self.index.count + 1])
            if is_declared:
                crc32 = isal_zlib.crc32(
                    memoryview(item.data)[item.edges[0] : item.edges[-1]], crc32
                )
            rows += item.count
            self.index.add(path, item)
            yield item
        self.digests[path] = Digest(rows, crc32, is_damaged)
        if is_damaged:
            self.ledger.settle(path, rows, self._location.declared_rows(path))

    def note(self, path: Path, damage: Damage) -> None:
        if self._options.on_error == "raise":
            raise DataError([describe(path, damage)])
        self.ledger.add(path, damage)
