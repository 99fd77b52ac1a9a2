"""One pass over each data set."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from nbfeed.checks.driver import tallied
from nbfeed.columns import Table
from nbfeed.findings import Finding, raise_any, warn
from nbfeed.profiles.columns import Limits
from nbfeed.profiles.comparing.overlap import Outline, RowHashes
from nbfeed.profiles.measures import Name
from nbfeed.profiles.suspects import Expected
from nbfeed.profiles.tables import TableProfile, TableProfileTally, as_profiled
from nbfeed.sources.batches import BatchStream
from nbfeed.sources.joined import Joined
from nbfeed.sources.source import MemorySource, PartitionedSource, Source

# docs/profiles.md states these. A profile's are the same for any source, so that it is too.
_OF_A_PROFILE = Limits(categories=250_000)
_OF_A_STREAM = Limits(categories=1_000_000)
_IN_MEMORY = Limits(categories=None, buckets=1 << 19)


class SideTally:
    """A side's profile and row hashes. Index levels count only if they are named in `levels`."""

    def __init__(
        self,
        limits: Limits,
        hashed: tuple[str, ...],
        names_files: bool,
        expected: Mapping[str, Mapping[Name, Expected]] | None,
        levels: Collection[str] = (),
    ) -> None:
        self._levels = levels
        self.table = TableProfileTally(limits, expected)
        self.hashes = RowHashes(hashed, names_files)

    @property
    def rows(self) -> int:
        return self.table.rows

    def update(self, table: Table) -> None:
        self.table.update(table := as_profiled(table.without_index(keep=self._levels)))
        self.hashes.update(table)

    def merge(self, later: "SideTally", first_row: int = 0) -> None:
        self.table.merge(later.table, first_row)
        self.hashes.merge(later.hashes)

    def release_tables(self) -> None:
        """It holds no table."""


class Side:
    """A source that is read once. Its `outline` can be had before that."""

    def __init__(self, source: Source) -> None:
        self._given = source
        self.source = source if isinstance(source, PartitionedSource) else Joined(source)

    def outline(self) -> Outline:
        if isinstance(source := self.source, Joined):
            return Outline.of(source.first)
        outlines = (source.run_on(number, Outline.of) for number in range(source.partitions))
        return next((one for one in outlines if one.types), Outline({}, (), ()))

    def tally(
        self,
        hashed: tuple[str, ...] = (),
        names_files: bool = False,
        expected: Mapping[str, Mapping[Name, Expected]] | None = None,
        levels: Collection[str] = (),
    ) -> SideTally:
        limits = _IN_MEMORY if isinstance(self._given, MemorySource) else _OF_A_STREAM
        make = partial(SideTally, limits, hashed, names_files, expected, levels)
        return tallied(self.source, make)

    def profile(self, tally: TableProfileTally) -> TableProfile:
        given = self._given
        if isinstance(given, BatchStream) and not given.has_ended:
            return replace(tally.result(), left_out=(given.undrawn,))
        return tally.result()


def problems(source: Source, tally: TableProfileTally) -> list[Finding]:
    """The errors, and Dask's casts to text, which change the values that were tallied."""
    is_on_dask = isinstance(source, PartitionedSource)
    return [
        one for one in source.findings if is_on_dask or one.severity == "error"
    ] + tally.errors()


def profile_source(source: Source) -> TableProfile:
    side = Side(source)
    tally = tallied(side.source, partial(SideTally, _OF_A_PROFILE, (), False, None)).table
    raise_any(found := problems(source, tally))
    for one in found:
        warn(one)
    return side.profile(tally).shortened()
