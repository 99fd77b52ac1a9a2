"""An export from start to finish."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from nbfeed.columns import Table
from nbfeed.engine.feed import Pipeline
from nbfeed.export.account import Account
from nbfeed.export.options import Settings
from nbfeed.export.pieces import Piece, checked_schema, cut, encode, mapped_tables, streamed
from nbfeed.export.progress import Listener
from nbfeed.export.result import ExportResult
from nbfeed.export.shard import Packed, pack, write_shard
from nbfeed.export.staging import publish, staged
from nbfeed.findings import Report, raise_any
from nbfeed.records.blocks import Block, read_blocks
from nbfeed.records.codec import current_codec
from nbfeed.records.framing import payloads
from nbfeed.records.messages import Example
from nbfeed.records.naming import data_names
from nbfeed.records.schema import Schema
from nbfeed.records.schema_file import SchemaFile, ShardEntry
from nbfeed.records.streams import Stream
from nbfeed.records.threads import in_order


def export_feed(settings: Settings, pipeline: Pipeline, listener: Listener) -> ExportResult:
    total = finite_rows(pipeline)
    if pipeline.steps:
        return export_stream(settings, mapped_tables(pipeline), total, listener)
    schema = checked_schema(pipeline.table, settings.raw)
    account = Account(schema)
    with staged(settings.path, settings.overwrite) as folder:
        entries = []
        for number, (name, start, stop) in enumerate(_shares(settings, total)):
            pieces = cut(pipeline.table, schema, pipeline.plan.runs(start, stop))
            parts = _packed(
                pieces, settings.compression, account, lambda done: listener(done, total)
            )
            entries.append(write_shard(folder / str(number), name, settings.compression, parts))
        listener(total, total)
        return finish(settings, folder, account, entries)


def export_stream(
    settings: Settings, tables: Iterable[Table], expected: int | None, listener: Listener
) -> ExportResult:
    """Export tables as they arrive. `expected` is a guess at their rows, for the listener."""
    account, pieces = Account(), streamed(tables, settings.raw)

    def report(done: int) -> None:
        listener(done, None if expected is None else max(expected, done))

    with staged(settings.path, settings.overwrite) as folder:
        if (settings.shards or 1) == 1:
            (name,) = data_names(settings.path.name, settings.shards)
            parts = _packed(pieces, settings.compression, account, report)
            entries = [write_shard(folder / "0", name, settings.compression, parts)]
        else:  # even shards need the number of rows, which is known only at the end
            spooled = write_shard(folder / "all", "", None, _packed(pieces, None, account, report))
            entries = _split(folder, spooled.rows, settings)
        listener(account.rows, account.rows)
        return finish(settings, folder, account, entries)


def finish(
    settings: Settings, folder: Path, account: Account, entries: list[ShardEntry]
) -> ExportResult:
    findings = account.tallies.findings(is_sharded=len(entries) > 1)
    raise_any(findings)
    schema = Schema(()) if account.schema is None else account.schema
    described = SchemaFile(settings.path.name, settings.compression, schema, tuple(entries))
    publish(settings.path, folder, described, settings.overwrite)
    return ExportResult(
        [settings.path.with_name(entry.name) for entry in entries],
        sum(entry.rows for entry in entries),
        sum(entry.bytes for entry in entries),
        Report(tuple(settings.accepted.sift(findings))).findings,
        current_codec().NAME,
        described,
    )


def examples_of(pieces: Iterable[Piece]) -> Iterator[Any]:
    for piece in pieces:
        encoded, account = encode(piece, None), Account()
        account.add(piece.schema, encoded.tallies, encoded.packed.rows, piece.first_row)
        raise_any(account.tallies.findings())
        data = bytes(encoded.packed.records)
        yield from map(Example.FromString, payloads(data, current_codec().scan(data, len(data))[0]))


def finite_rows(pipeline: Pipeline) -> int:
    if (total := pipeline.plan.total_rows) is None:
        raise ValueError(
            "An endless feed cannot be exported. Pass feed.epoch(0), or set num_epochs."
        )
    return total


def _shares(settings: Settings, total: int) -> Iterator[tuple[str, int, int]]:
    """Each file's name, and where its run of rows starts and stops."""
    names = data_names(settings.path.name, settings.shards)
    each, extra = divmod(total, len(names))
    cuts = [number * each + min(number, extra) for number in range(len(names) + 1)]
    return ((name, *span) for name, span in zip(names, pairwise(cuts), strict=True))


def _packed(
    pieces: Iterable[Piece],
    compression: str | None,
    account: Account,
    report: Callable[[int], object],
) -> Iterator[Packed]:
    for part in account.passing(in_order(partial(encode, compression=compression), pieces)):
        yield part
        report(account.rows)


def _split(folder: Path, total: int, settings: Settings) -> list[ShardEntry]:
    with (folder / "all").open("rb") as file:
        blocks = read_blocks(Stream(file), current_codec(), 2**31)
        data, edges = memoryview(b""), [0]

        def take(wanted: int) -> Iterator[tuple[memoryview, int]]:
            nonlocal data, edges
            while wanted:
                if len(edges) == 1:
                    if not isinstance(block := next(blocks), Block):
                        raise OSError(
                            f"The disk changed the export's temporary file: {block.problem}."
                        )
                    data, edges = memoryview(block.data), block.edges.tolist()
                count = min(wanted, len(edges) - 1)
                yield data[edges[0] : edges[count]], count
                edges, wanted = edges[count:], wanted - count

        return [
            write_shard(
                folder / str(number),
                name,
                settings.compression,
                in_order(
                    lambda run: pack(run[0], run[1], settings.compression), take(stop - start)
                ),
            )
            for number, (name, start, stop) in enumerate(_shares(settings, total))
        ]
