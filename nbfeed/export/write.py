"""An export from start to finish."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from nbfeed.columns import Table
from nbfeed.engine.batch_tables import mapped_tables
from nbfeed.engine.pipeline import Pipeline
from nbfeed.export.encodings import checked_schema
from nbfeed.export.options import Settings
from nbfeed.export.pieces import Piece, cut, encode, finite_rows, streamed
from nbfeed.export.progress import Listener
from nbfeed.export.result import ExportResult
from nbfeed.export.shard import Packed, write_shard
from nbfeed.export.sharing import even_shares, split_spool
from nbfeed.export.staging import publish, staged
from nbfeed.export.totals import Totals
from nbfeed.findings import Report, raise_any
from nbfeed.records.codec import current_codec
from nbfeed.records.naming import data_names
from nbfeed.records.schema import Schema
from nbfeed.records.schema_file import SchemaFile, ShardEntry
from nbfeed.records.threads import in_order


def export_feed(settings: Settings, pipeline: Pipeline, listener: Listener) -> ExportResult:
    total = finite_rows(pipeline)
    if pipeline.steps:
        return export_stream(settings, mapped_tables(pipeline), total, listener)
    schema = checked_schema(pipeline.table, settings.raw)
    totals = Totals(schema)
    with staged(settings.path, settings.overwrite) as folder:
        entries = []
        for number, (name, start, stop) in enumerate(even_shares(settings, total)):
            pieces = cut(pipeline.table, schema, pipeline.plan.runs(start, stop))
            parts = _packed(
                pieces, settings.compression, totals, lambda done: listener(done, total)
            )
            entries.append(write_shard(folder / str(number), name, settings.compression, parts))
        listener(total, total)
        return finish(settings, folder, totals, entries)


def export_stream(
    settings: Settings, tables: Iterable[Table], expected: int | None, listener: Listener
) -> ExportResult:
    """Export tables as they arrive. `expected` is a guess at their rows, for the listener."""
    totals, pieces = Totals(), streamed(tables, settings.raw)

    def report(done: int) -> None:
        listener(done, None if expected is None else max(expected, done))

    with staged(settings.path, settings.overwrite) as folder:
        if (settings.shards or 1) == 1:
            (name,) = data_names(settings.path.name, settings.shards)
            parts = _packed(pieces, settings.compression, totals, report)
            entries = [write_shard(folder / "0", name, settings.compression, parts)]
        else:  # even shards need the number of rows, which is known only at the end
            spooled = write_shard(folder / "all", "", None, _packed(pieces, None, totals, report))
            entries = split_spool(folder / "all", spooled.rows, settings)
        listener(totals.rows, totals.rows)
        return finish(settings, folder, totals, entries)


def finish(
    settings: Settings, folder: Path, totals: Totals, entries: list[ShardEntry]
) -> ExportResult:
    findings = totals.tallies.findings(is_sharded=len(entries) > 1)
    raise_any(findings)
    schema = Schema(()) if totals.schema is None else totals.schema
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


def _packed(
    pieces: Iterable[Piece],
    compression: str | None,
    totals: Totals,
    report: Callable[[int], object],
) -> Iterator[Packed]:
    for part in totals.passing(in_order(partial(encode, compression=compression), pieces)):
        yield part
        report(totals.rows)
