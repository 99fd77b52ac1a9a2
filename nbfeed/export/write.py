"""An export from start to finish."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nbfeed.checks.suites import ExportChecks
from nbfeed.checks.types import Types
from nbfeed.columns import Table
from nbfeed.columns.dense import ChunkData
from nbfeed.export.options import Encodings, Settings
from nbfeed.export.parts import Part, Shard, attempt_shard, write_part
from nbfeed.export.result import ExportResult
from nbfeed.findings import Finding, Report, finding, raise_any, warn
from nbfeed.findings.wording import quote_path
from nbfeed.progress import Listener, Progress, listening
from nbfeed.records.codec import current_codec
from nbfeed.records.encodings import kind_of_field
from nbfeed.records.framing import as_cells
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options, Scan
from nbfeed.schema.fields import Schema
from nbfeed.schema.file import SchemaFile
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import PartitionedSource, RowSource, Source
from nbfeed.storage.commit import Commit
from nbfeed.storage.names import data_names
from nbfeed.storage.shards import Staged
from nbfeed.storage.store_paths import AnyPath

_OWN_RECORDS = Options(max_record_bytes=2**31, max_keys=2**31)

Written = list[tuple[list[Shard], Part]]


def export_and_warn(source: Source, settings: Settings, progress: Progress) -> ExportResult:
    exports = {settings.path: file_names(source, settings)}
    commit = Commit(settings.path, exports, settings.overwrite)
    with listening(progress) as listener, commit.open():
        result = export(source, settings, listener, commit)
    for found in result.findings:
        if found.severity == "warning":
            warn(found)
    return result


def file_names(source: Source, settings: Settings) -> list[str]:
    """The names of the data files that an export of `source` will have."""
    count = source.partitions if isinstance(source, PartitionedSource) else settings.shards
    return data_names(settings.path.name, count)


def export(source: Source, settings: Settings, listener: Listener, commit: Commit) -> ExportResult:
    """Write `source` and add its files to `commit`, which makes them appear when it ends."""
    with commit.staged(settings.path) as folder:
        if isinstance(source, PartitionedSource):
            written = _on_workers(source, settings, folder, listener)
        else:
            written = _in_this_process(source, settings, folder, listener)
        whole = _merged([part for _, part in written], source)
        schema, rows = whole.types.schema or Schema(()), whole.types.rows
        findings = whole.checks.findings(is_sharded=(settings.shards or len(written)) > 1)
        raise_any([*whole.type_errors, *findings])
        files = [one for shards, part in written for one in _with_right_kinds(shards, part, schema)]
        if len(files) < (settings.shards or 0):
            files = _split(files[0].path, _shards(settings, folder, rows))
        entries = [one.entry for one in files]
        listener(rows, rows)
        described = SchemaFile(settings.path.name, settings.compression, schema, tuple(entries))
        has_emptied = commit.add(settings.path, [one.path for one in files], described)
        if has_emptied and not isinstance(source, RowSource):  # whose length the caller can see
            findings.append(_emptied(settings.path))
    return ExportResult(
        [settings.path.with_name(entry.name) for entry in entries],
        rows,
        sum(entry.bytes for entry in entries),
        Report(tuple(settings.accepted.sift([*source.findings, *findings]))).findings,
        current_codec().NAME,
        described,
    )


def _emptied(path: AnyPath) -> Finding:
    return finding(
        "no-rows",
        f"the data has no rows, and has replaced the rows of {quote_path(path)}",
        "a stream gives its rows only once, so make a new one; or check any filter on the data",
        severity="warning",
    )


def _shards(settings: Settings, folder: AnyPath, rows: int) -> list[Shard]:
    """Even runs of consecutive rows."""
    listed = data_names(settings.path.name, settings.shards)
    each, extra = divmod(rows, len(listed))
    return [
        Shard(folder / str(number), name, settings.compression, each + (number < extra))
        for number, name in enumerate(listed)
    ]


def _in_this_process(
    source: Source, settings: Settings, folder: AnyPath, listener: Listener
) -> Written:
    expected = source.expected_rows
    shards = _shards(settings, folder, source.rows or 0)
    if source.rows is None and len(shards) > 1:  # even shards need the number of rows
        shards = [Shard(folder / "all", "", None)]

    def on_rows(done: int) -> None:
        listener(done, None if expected is None else max(expected, done))

    return [(shards, write_part(source.scan(), shards, settings.encodings, source.widen, on_rows))]


def _on_workers(
    source: PartitionedSource, settings: Settings, folder: AnyPath, listener: Listener
) -> Written:
    if settings.shards not in (None, source.partitions):
        raise ValueError(
            f"Each of the {source.partitions:,} partitions becomes a shard, but "
            f"shards={settings.shards}. "
            f"Leave it out, or call .repartition(npartitions={settings.shards}) first."
        )
    shards, done = _shards(replace(settings, shards=source.partitions), folder, 0), 0

    def count(part: Part) -> None:
        nonlocal done
        listener(done := done + part.types.rows, None)

    jobs = [partial(_write_partition, shard, settings.encodings) for shard in shards]
    return [([shard], part) for shard, part in zip(shards, source.run(jobs, count), strict=True)]


def _write_partition(shard: Shard, encodings: Encodings, table: Table) -> Part:
    return attempt_shard([table], shard, encodings)


def _merged(parts: list[Part], source: Source) -> Part:
    whole = Part(Types(source.widen), ExportChecks(), is_copy=all(part.is_copy for part in parts))
    for part in parts:
        whole.checks.merge(part.checks, whole.types.rows)
        whole.types.merge(part.types, whole.types.rows)
    return whole


def _with_right_kinds(shards: list[Shard], part: Part, schema: Schema) -> list[Staged]:
    """TensorFlow refuses an empty list of the wrong kind, so a wrong guess is written again."""
    if all(kind == kind_of_field(schema[key]) for key, kind in part.guesses if key in schema):
        return part.staged
    files = []
    for shard, (path, entry) in zip(shards, part.staged, strict=True):
        data = DataSet(Location([path], True), _OWN_RECORDS, None)
        tables = RecordSource(data, contents=Contents(schema, entry.rows, entry.bytes, ())).scan()
        files += attempt_shard((replace(t, records=None) for t in tables), shard, {}).staged
        path.unlink(missing_ok=True)
    return files


def _split(spool: AnyPath, shards: list[Shard]) -> list[Staged]:
    def tables() -> Iterator[Table]:
        for _, block in Scan(Location([spool], True), _OWN_RECORDS).blocks():
            records = ChunkData(as_cells(block.data, block.edges))
            yield Table(Schema(()), (), slice(0, block.count), records)

    return write_part(tables(), shards, {}).staged
