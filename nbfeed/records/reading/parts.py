"""Dividing a data set into parts for other processes: whole files, and ranges of large ones.

A part is a `Location`, and is read by the usual `Scan`. Nothing here knows a scheduler.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from nbfeed.findings import DataError, Finding
from nbfeed.records.codec.wire import Decoded
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.framing import stated_length
from nbfeed.records.reading.blocks import Block, Damage
from nbfeed.records.reading.byte_ranges import ByteRange
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.load import Loaded
from nbfeed.records.reading.location import Digest, Location
from nbfeed.records.reading.scan import Options, Scan
from nbfeed.storage.files import File, map_files
from nbfeed.storage.store_paths import AnyPath

Result = TypeVar("Result")

# Makes the calls, anywhere, and gives their results in order.
Run = Callable[[Sequence[Callable[[], Any]]], Sequence[Any]]

_PARTS_AT_ONCE = 1024  # which bounds the results that are held


def parts_of(location: Location, max_bytes: int) -> list[Location]:
    """The parts in order. A file that does not start with a record, such as gzip, stays whole."""

    def count_of(file: File) -> int:
        is_split = file.size > max_bytes and stated_length(file.first_bytes()) is not None
        return -(-file.size // max_bytes) if is_split else 1

    parts = []
    for whole, count in zip(location.each_file(), map_files(count_of, location.files), strict=True):
        if count == 1:
            parts.append(whole)
        else:
            step = -(-whole.size // count)
            parts += (whole.within(ByteRange(at, at + step)) for at in range(0, whole.size, step))
    return parts


def read_part(part: Location, options: Options, contents: Contents) -> Loaded:
    """Read one part with the types of the whole data set, whose damage was reported already."""

    def read(part: Location, options: Options) -> Loaded:
        return DataSet(part, options, None, quiet=True).load_under(contents)

    return _guessing_first(read, part, options)


def _guessing_first(
    read: Callable[[Location, Options], Result], part: Location, options: Options
) -> Result:
    """Read a part from a guessed first record, and after any error from the start of the file."""
    part = part.in_worker()
    if part.byte_range is not None and part.byte_range.start:
        guess = part.within(replace(part.byte_range, guesses=True))
        try:
            return read(guess, replace(options, on_error="raise"))
        except (DataError, SchemaMismatchError):
            pass
    return read(part, options)


class DistributedScan(Scan):
    """A scan whose parts `run` executes in other processes. It counts, and keeps no index."""

    def __init__(
        self, parts: list[Location], run: Run, location: Location, options: Options
    ) -> None:
        super().__init__(location, options, indexes=False)
        self._parts, self._run = parts, run

    def decoded(
        self, work: Callable[[Decoded, Block], Result], *, has_slow_caller: bool = False
    ) -> Iterator[Result]:
        """As in `Scan`. The results of `work` are pickled, so they should be small."""
        job = partial(_guessing_first, partial(_pass_through, work))
        for first in range(0, len(self._parts), _PARTS_AT_ONCE):
            parts = self._parts[first : first + _PARTS_AT_ONCE]
            passes = self._run([partial(job, part, self._options) for part in parts])
            for part, result in zip(parts, passes, strict=True):
                self._add(part, result)
                yield from result.results

    def _add(self, part: Location, result: "_PartResult") -> None:
        (path,) = part.paths
        if part.byte_range is None or not part.byte_range.start:
            self.digests[path] = Digest()
        digest = self.digests[path]
        digest.extend(result.digest.crc32, result.nbytes)
        digest.rows += result.digest.rows
        digest.is_damaged |= result.digest.is_damaged
        self.index.count += result.digest.rows
        self.index.bytes += result.nbytes
        self.warnings += result.warnings
        for damage in result.damage:
            self.note(path, damage)
        if digest.is_damaged and (part.byte_range is None or part.byte_range.stop >= part.size):
            self.damage.count_exactly(path, digest.rows, self._location.declared_rows.get(path))


@dataclass(frozen=True)
class _PartResult:
    results: list[Any]
    digest: Digest
    nbytes: int
    damage: list[Damage]
    warnings: list[Finding]


class _DamageRecordingScan(Scan):
    def __init__(self, location: Location, options: Options) -> None:
        super().__init__(location, options, indexes=False)
        self.noted: list[Damage] = []

    def note(self, path: AnyPath, damage: Damage) -> None:
        super().note(path, damage)
        self.noted.append(damage)


def _pass_through(
    work: Callable[[Decoded, Block], Any], part: Location, options: Options
) -> _PartResult:
    scan = _DamageRecordingScan(part, options)
    results = list(scan.decoded(work))
    (digest,) = scan.digests.values()
    return _PartResult(results, digest, scan.index.bytes, scan.noted, scan.warnings)
