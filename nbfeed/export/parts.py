"""Writing one part of an export: consecutive rows, into one or more staged shards.

`write_part` needs nothing but its own tables, and returns a small `Part` that can be pickled. So
any scheduler can run it.
"""

import secrets
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby

from nbfeed.accumulators.check import MakeCheck
from nbfeed.checks.suites import ExportChecks, Suite
from nbfeed.checks.types import Types
from nbfeed.columns import Rows, Table
from nbfeed.columns.data import row_count
from nbfeed.export.chunks import as_stored, chunks_of, encode, refuse_large_rows, type_errors
from nbfeed.export.options import Encodings
from nbfeed.findings import Finding
from nbfeed.findings.wording import quote_path
from nbfeed.records.codec.wire import Kind
from nbfeed.records.encodings import kind_of_field
from nbfeed.runtime.progress import ProgressCallback, no_progress
from nbfeed.runtime.threads import in_order
from nbfeed.schema.fields import Widen
from nbfeed.schema.types import common_type
from nbfeed.storage.remote.transfers import Uploads
from nbfeed.storage.shards import Packed, Staged, pack, write_shard
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.workspaces import discard_if_closed, is_open


@dataclass(frozen=True)
class Shard:
    """`path` is in the staging folder. The last shard of a part takes whatever rows are left."""

    path: AnyPath
    name: str
    compression: str | None
    rows: int = 0


@dataclass
class Part:
    """`guesses` holds the kinds of list that were written for cells with no elements to go by."""

    types: Types
    checks: ExportChecks = field(default_factory=ExportChecks)
    staged: list[Staged] = field(default_factory=list)
    guesses: set[tuple[str, Kind]] = field(default_factory=set)
    is_copy: bool = True
    rules: Suite = field(default_factory=Suite)

    @property
    def type_errors(self) -> list[Finding]:
        return type_errors(self.types.findings(), self.is_copy)


def write_part(
    tables: Iterable[Table],
    shards: Sequence[Shard],
    encodings: Encodings,
    widen: Widen = common_type,
    progress: ProgressCallback = no_progress,
    expected_rows: int | None = None,
    rules: Sequence[MakeCheck] = (),
) -> Part:
    """Errors in the data come back in the part."""
    part, unfit = Part(Types(widen), rules=Suite(rules)), list[Table]()

    def sound_tables() -> Iterator[Table]:
        for source_table in tables:
            refuse_large_rows(table := as_stored(source_table, encodings))
            part.rules.update(source_table)
            part.types.update(table)
            part.is_copy &= table.records is not None
            if part.type_errors:
                unfit.append(table)
                return
            guessed = (one for one in table.schema.fields if one.type.dtype_is_placeholder)
            part.guesses |= {(one.name, kind_of_field(one)) for one in guessed}
            yield table

    def work(piece: tuple[int, Table, Rows]) -> tuple[int, Packed, ExportChecks]:
        number, table, rows = piece
        records, checks = encode(table, rows)
        return number, pack(records, row_count(rows), shards[number].compression), checks

    def passing() -> Iterator[tuple[int, Packed]]:
        """After an error nothing is written, but the count goes on."""
        done = 0
        for number, packed, checks in in_order(work, _cut(sound_tables(), shards)):
            part.checks.merge(checks)
            if not part.checks.has_errors:
                yield number, packed
            done += packed.rows
            progress(done, None if expected_rows is None else max(expected_rows, done))

    with Uploads() as uploads:

        def write(shard: Shard, pieces: Iterable[Packed]) -> Staged:
            return write_shard(shard.path, shard.name, shard.compression, pieces, uploads)

        written = {
            number: write(shards[number], (packed for _, packed in pieces))
            for number, pieces in groupby(passing(), lambda piece: piece[0])
        }
        part.staged = [written.get(n) or write(shard, ()) for n, shard in enumerate(shards)]
    for table in unfit:  # so that its other errors come at once too
        part.checks.update(table)
    part.rules.release_tables()
    return part


def _cut(tables: Iterable[Table], shards: Sequence[Shard]) -> Iterator[tuple[int, Table, Rows]]:
    """Pieces of the tables, each after its shard's number."""
    ends, done = list(accumulate(shard.rows for shard in shards[:-1])), 0
    for table in tables:
        start = 0
        while start < table.rows:
            number = bisect_right(ends, done)
            room = ends[number] - done if number < len(ends) else table.rows
            stop = min(start + room, table.rows)
            yield from ((number, table, rows) for rows in chunks_of(table, slice(start, stop)))
            done, start = done + stop - start, stop


def attempt_shard(
    tables: Iterable[Table], shard: Shard, encodings: Encodings, rules: Sequence[MakeCheck] = ()
) -> Part:
    """Under a name of its own, so it is safe to run this again, or twice at the same time."""
    if not is_open(folder := shard.path.parent):
        raise FileNotFoundError(
            f"A worker cannot see {quote_path(folder.parent)} as the client does. "
            "Export to a folder that all workers share."
        )
    attempt = folder / f"{shard.path.name}-{secrets.token_hex(8)}"
    try:
        return write_part(tables, [replace(shard, path=attempt)], encodings, rules=rules)
    finally:
        discard_if_closed(folder)
