"""Reading each side of a comparison in one pass, for its profile and its row hashes."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from nbfeed.checks.driver import accumulate
from nbfeed.checks.matrices import is_matrix, is_sequence
from nbfeed.columns import ColumnData, Table
from nbfeed.findings import Finding, raise_any, warn
from nbfeed.profiles.columns import Limits
from nbfeed.profiles.comparing.overlap import Identity, Outline, RowHashes
from nbfeed.profiles.comparing.windows import WindowHashes
from nbfeed.profiles.measures import Name
from nbfeed.profiles.precision import rounded_to_float32
from nbfeed.profiles.suspects import Expected
from nbfeed.profiles.tables import TableAccumulator, TableProfile, as_profiled
from nbfeed.sources.joined import Joined
from nbfeed.sources.source import MemorySource, PartitionedSource, Source

# docs/profiles.md states these. A profile has fixed limits, so it does not depend on its source.
_PROFILE_LIMITS = Limits(categories=250_000)
_STREAM_LIMITS = Limits(categories=1_000_000)
_MEMORY_LIMITS = Limits(categories=None, buckets=1 << 19)


class SideAccumulator:
    """Builds a side's profile and row hashes. Index levels count only if they are in `levels`."""

    def __init__(
        self,
        limits: Limits,
        identity: Identity,
        expected: Mapping[str, Mapping[Name, Expected]] | None,
        levels: Collection[str] = (),
    ) -> None:
        self._levels, self._rounded = levels, identity.rounded
        self.table = TableAccumulator(limits, expected)
        self.hashes = RowHashes(identity.keys, identity.is_by_content)
        self.windows = WindowHashes(is_training=expected is None)

    @property
    def rows(self) -> int:
        return self.table.rows

    def update(self, table: Table) -> None:
        self.table.update(table := as_profiled(table.without_index(keep=self._levels)))
        self.hashes.update(table := rounded_to_float32(table, self._rounded))
        if self.hashes.keys:
            self.windows.update(table)

    def merge(self, later: "SideAccumulator", first_row: int = 0) -> None:
        self.table.merge(later.table, first_row)
        self.hashes.merge(later.hashes)
        self.windows.merge(later.windows)

    def release_tables(self) -> None:
        """Do nothing, since no table is kept."""


class Side:
    """One side of a comparison: a source that is read only once."""

    def __init__(self, source: Source) -> None:
        self._original = source
        self.source = source if isinstance(source, PartitionedSource) else Joined(source)

    def outline(self) -> Outline:
        """The columns of the first rows. This does not use up a stream."""
        if isinstance(source := self.source, Joined):
            return Outline.of(source.first)
        outlines = (source.run_on(number, Outline.of) for number in range(source.partitions))
        return next((outline for outline in outlines if outline.types), Outline({}, (), ()))

    def matrices(self) -> dict[str, ColumnData]:
        """Its feature matrices, if it is in memory and so their types are final."""
        if not isinstance(self._original, MemorySource):
            return {}
        table = self._original.outline.storable()
        keys = Counter(column.key for column in table.columns)
        return {
            column.key: column.data
            for column in table.columns
            if is_matrix(column.type)
            and not is_sequence(column.key, keys)
            and keys[column.key] == 1
        }

    def accumulate(
        self,
        identity: Identity,
        expected: Mapping[str, Mapping[Name, Expected]] | None,
        levels: Collection[str],
        in_memory: Collection[str],
        wide: Collection[str],
    ) -> SideAccumulator:
        """Read all rows. The arguments are those of `SideAccumulator` and `Limits`."""
        limits = _MEMORY_LIMITS if isinstance(self._original, MemorySource) else _STREAM_LIMITS
        limits = limits._replace(in_memory=frozenset(in_memory), wide=frozenset(wide))
        make = partial(SideAccumulator, limits, identity, expected, levels)
        return accumulate(self.source, make)

    def profile(self, accumulator: TableAccumulator) -> TableProfile:
        """The result of `accumulator`, with a note of any batches that were not read."""
        return replace(accumulator.result(), left_out=self._original.unread)


def problems(source: Source, accumulator: TableAccumulator) -> list[Finding]:
    """The errors in `source` and `accumulator`, and Dask's casts to text, which change values."""
    is_on_dask = isinstance(source, PartitionedSource)
    return [
        problem for problem in source.findings if is_on_dask or problem.severity == "error"
    ] + accumulator.errors()


def profile_source(source: Source) -> TableProfile:
    """The profile of `source`, in the reduced form that is saved. Raises on broken data."""
    side = Side(source)
    make = partial(SideAccumulator, _PROFILE_LIMITS, Identity(), expected=None)
    accumulator = accumulate(side.source, make).table
    raise_any(findings := problems(source, accumulator))
    for problem in findings:
        warn(problem)
    return side.profile(accumulator).shortened()
