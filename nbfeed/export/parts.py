"""Writing one part of an export: consecutive rows, into one or more staged shards.

`write_part` needs nothing but its own tables, and returns a small `Part` that can be pickled. So
any scheduler can run it.
"""

import secrets
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from nbfeed.accumulators.check import MakeCheck
from nbfeed.checks.large_floats import NarrowColumns
from nbfeed.checks.suites import ExportChecks, Suite
from nbfeed.checks.types import Types
from nbfeed.columns import Rows, Table
from nbfeed.export.chunks import as_stored, chunks_of, refuse_large_rows, to_records, type_errors
from nbfeed.export.options import Encodings
from nbfeed.findings import Finding
from nbfeed.findings.wording import quote_path
from nbfeed.records.codec.wire import Kind
from nbfeed.records.encodings import kind_of_field
from nbfeed.runtime.progress import ProgressCallback, no_progress
from nbfeed.runtime.threads import OrderedPool
from nbfeed.schema.fields import Widen
from nbfeed.schema.types import common_type
from nbfeed.storage.shards import Packed, Shard, ShardWriter, Staged, pack
from nbfeed.storage.workspaces import discard_if_closed, is_open

_Encoded = tuple[int, Packed, ExportChecks]  # a chunk's shard number, records and checks


@dataclass(frozen=True)
class PartOptions:
    """How to write a part. `floats_are_safe` says that float32 is known to spoil no column."""

    encodings: Encodings
    rules: Sequence[MakeCheck] = ()
    widen: Widen = common_type
    floats_are_safe: bool = False


class Part:
    """The staged files of some consecutive rows, and what the checks have seen in those rows.

    `guessed_kinds` holds the kinds of list that were written for cells with no elements to go by.
    `is_copy` says that all rows were records already.
    """

    def __init__(self, options: PartOptions, shards: Sequence[Shard] = ()) -> None:
        self.types, self.rules = Types(options.widen), Suite(options.rules)
        self.checks, self.shards, self.staged = ExportChecks(), shards, list[Staged]()
        self.guessed_kinds: set[tuple[str, Kind]] = set()
        self.is_copy = True

    @classmethod
    def merged(cls, parts: Sequence["Part"], options: PartOptions) -> "Part":
        """A part with the checks of all `parts`."""
        if len(parts) == 1:
            return parts[0]
        whole = cls(options)
        for part in parts:
            whole.is_copy &= part.is_copy
            whole.rules.merge(part.rules, whole.types.rows)
            whole.checks.merge(part.checks, whole.types.rows)
            whole.types.merge(part.types, whole.types.rows)
        return whole

    @property
    def type_errors(self) -> list[Finding]:
        return type_errors(self.types.findings(), is_copy=self.is_copy)

    @property
    def has_errors(self) -> bool:
        return bool(self.type_errors) or self.checks.has_errors

    def add_types(self, table: Table) -> None:
        self.types.update(table)
        self.is_copy &= table.records is not None
        untyped = (field for field in table.schema.fields if field.type.dtype_is_placeholder)
        self.guessed_kinds |= {(field.name, kind_of_field(field)) for field in untyped}


def write_part(
    tables: Iterable[Table],
    shards: Sequence[Shard],
    options: PartOptions,
    progress: ProgressCallback = no_progress,
    expected_rows: int | None = None,
) -> Part:
    """Read, check, encode and write the tables. Errors in the data are returned in the part."""
    part, done = Part(options, shards), 0
    shard_ends = list(accumulate(shard.rows for shard in shards[:-1]))

    def write(chunks: Iterable[_Encoded]) -> None:
        nonlocal done
        for number, packed, checks in chunks:
            part.checks.merge(checks)
            if not part.checks.has_errors:  # after an error, rows are only checked and counted
                writer.write(number, packed)
            done += packed.rows
            progress(done, None if expected_rows is None else max(expected_rows, done))

    with ShardWriter(shards) as writer, OrderedPool[_Encoded]() as pool:
        for source_table in tables:
            table, first_row = as_stored(source_table, options.encodings), part.types.rows
            refuse_large_rows(table)
            part.rules.update(source_table)
            part.add_types(table)
            if part.type_errors:
                write(pool.all_results())
                part.checks.update(table)  # so that its other errors are reported too
                break
            for number, rows in _chunks_by_shard(table, first_row, shard_ends):
                pool.submit(partial(_encode, table, rows, number, shards[number], options))
                write(pool.due_results())
        write(pool.all_results())
        part.staged = writer.finish()
    part.rules.release_tables()
    return part


def _chunks_by_shard(table: Table, first_row: int, ends: list[int]) -> Iterator[tuple[int, Rows]]:
    """The shard number and the rows of each chunk. The last shard takes all rows past `ends`."""
    start = 0
    while start < table.rows:
        number = bisect_right(ends, first_row + start)
        stop = min(ends[number] - first_row, table.rows) if number < len(ends) else table.rows
        for rows in chunks_of(table, slice(start, stop)):
            yield number, rows
        start = stop


def _encode(table: Table, rows: Rows, number: int, shard: Shard, options: PartOptions) -> _Encoded:
    """Check, encode and compress one chunk, while its values are in the processor's cache."""
    chunk, checks = table.loaded(rows), ExportChecks()
    for check in checks.checks:
        if not (options.floats_are_safe and isinstance(check, NarrowColumns)):
            check.update(chunk)
    return number, pack(to_records(chunk), chunk.rows, shard.compression), checks


def attempt_shard(tables: Iterable[Table], shard: Shard, options: PartOptions) -> Part:
    """Write one shard under a random name, so that a scheduler may run this again, or twice."""
    if not is_open(folder := shard.path.parent):
        raise FileNotFoundError(
            f"A worker cannot see {quote_path(folder.parent)} as the client does. "
            "Export to a folder that all workers share."
        )
    attempt = folder / f"{shard.path.name}-{secrets.token_hex(8)}"
    try:
        return write_part(tables, [replace(shard, path=attempt)], options)
    finally:
        discard_if_closed(folder)
