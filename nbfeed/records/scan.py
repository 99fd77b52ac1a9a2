"""One pass through a data set's files: blocks out, and a log of all that was wrong."""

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
from nbfeed.records.damage import DamageLog, describe
from nbfeed.records.foreign import not_example
from nbfeed.records.index import Index
from nbfeed.records.location import Digest, Location, signature_of
from nbfeed.records.streams import Stream
from nbfeed.records.threads import in_order
from nbfeed.records.wire import Decoded, TooManyKeysError

Result = TypeVar("Result")
_Item = tuple[Path, Digest, Block]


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
        self._has_schema_file = any(export.schema is not None for export in location.exports)
        self.damage = DamageLog()
        self.digests: dict[Path, Digest] = {}
        self.index = Index()

    def blocks(self) -> Iterator[tuple[Path, Block]]:
        for path, digest, block in self._blocks():
            digest.extend(*self._fingerprint(block))
            yield path, block

    def decoded(self, work: Callable[[Decoded], Result]) -> Iterator[Result]:
        """`work` on each block's Examples, run on threads."""

        def decode(item: _Item) -> tuple[Path, Digest, tuple[int, int], Damage | None, Result]:
            path, digest, block = item
            try:
                decoded = self._codec.decode(block.data, block.edges, self._options.max_keys)
            except TooManyKeysError:
                raise self.too_many_keys() from None
            rejection = not_example(block, decoded.rejected) if decoded.rejected else None
            return path, digest, self._fingerprint(block), rejection, work(decoded)

        for path, digest, fingerprint, rejection, result in in_order(decode, self._blocks()):
            digest.extend(*fingerprint)
            if rejection is not None:
                self.note(path, rejection)
            yield result

    def too_many_keys(self) -> DataError:
        message = f"{self._location.label} has more than {self._options.max_keys:,} distinct keys"
        advice = "if the file is really like that, raise max_keys"
        return DataError([finding("over-limit", message, advice)])

    def note(self, path: Path, damage: Damage) -> None:
        if self._options.on_error == "raise":
            raise DataError([describe(path, damage)])
        self.damage.add(path, damage)

    def _blocks(self) -> Iterator[_Item]:
        """Each with its file's digest, to which the caller adds the block's fingerprint."""
        done = 0
        for path in self._location.paths:
            with open_unchanged(self._location, path) as file:
                stream, digest = Stream(file), Digest()
                for block in self._blocks_of(path, stream, digest):
                    if self._options.watch is not None:
                        self._options.watch(done + stream.position_on_disk, self.index)
                    yield path, digest, block
                    if self._nrows is not None and self.index.count >= self._nrows:
                        return
                done += stream.size_on_disk

    def _blocks_of(self, path: Path, stream: Stream, digest: Digest) -> Iterator[Block]:
        for item in read_blocks(stream, self._codec, self._options.max_record_bytes):
            if isinstance(item, Damage):
                digest.is_damaged = True
                self.note(path, item)
                if item.code == "over-limit" and self._options.on_error == "report":
                    break  # going on could mean inflating without end
                continue
            if self._nrows is not None:
                item = replace(item, edges=item.edges[: self._nrows - self.index.count + 1])
            digest.rows += item.count
            self.index.add(path, item)
            yield item
        self.digests[path] = digest
        if digest.is_damaged:
            self.damage.count_exactly(path, digest.rows, self._location.declared_rows(path))

    def _fingerprint(self, block: Block) -> tuple[int, int]:
        """The CRC-32 and the size of its records, where a schema file has one to compare."""
        records = memoryview(block.data)[block.edges[0] : block.edges[-1]]
        return (isal_zlib.crc32(records), len(records)) if self._has_schema_file else (0, 0)
