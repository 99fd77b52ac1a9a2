"""An export from start to finish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from nbfeed.accumulators.check import MakeCheck
from nbfeed.checks.large_floats import lossy_columns
from nbfeed.checks.suites import ExportChecks, Suite
from nbfeed.checks.types import Types
from nbfeed.columns import Table
from nbfeed.columns.dense import ChunkData
from nbfeed.export import exact_floats
from nbfeed.export.options import Encodings, Settings
from nbfeed.export.parts import Part, Shard, attempt_shard, write_part
from nbfeed.export.result import ExportResult
from nbfeed.feed.outputs import Output
from nbfeed.findings import DataError, Finding, Report, finding, raise_any, warn
from nbfeed.findings.wording import quote_path
from nbfeed.records.codec import current_codec
from nbfeed.records.encodings import kind_of_field
from nbfeed.records.framing import as_cells
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options, Scan
from nbfeed.runtime.progress import Progress, ProgressCallback, progress_bar
from nbfeed.schema.fields import Schema
from nbfeed.schema.file import SchemaFile
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import PartitionedSource, RowSource, Source
from nbfeed.sources.streams import ArrowStream
from nbfeed.storage.commit import Commit
from nbfeed.storage.names import data_names
from nbfeed.storage.shards import Staged
from nbfeed.storage.store_paths import AnyPath

_OWN_RECORDS = Options(max_record_bytes=2**31, max_keys=2**31)

Written = list[tuple[list[Shard], Part]]


def export_and_warn(source: Source, settings: Settings, progress: Progress) -> ExportResult:
    exports = {settings.path: file_names(source, settings)}
    commit = Commit(settings.path, exports, settings.overwrite)
    with progress_bar(progress) as callback, commit.open():
        result = export(source, settings, callback, commit)
    for found in result.findings:
        if found.severity == "warning":
            warn(found)
    return result


def file_names(source: Source, settings: Settings) -> list[str]:
    """The names of the data files that an export of `source` will have."""
    count = source.partitions if isinstance(source, PartitionedSource) else settings.shards
    return data_names(settings.path.name, count)


def export(
    source: Source, settings: Settings, progress: ProgressCallback, commit: Commit
) -> ExportResult:
    """Write `source` and add its files to `commit`, which makes them appear when it ends."""
    folder = commit.folder_for(settings.path)
    written, whole, notes = _written_exactly(source, settings, folder, progress)
    schema, rows = whole.types.schema or Schema(()), whole.types.rows
    findings = whole.checks.findings(is_sharded=(settings.shards or len(written)) > 1)
    findings += whole.rules.findings()
    raise_any([*whole.type_errors, *findings])
    files = [one for shards, part in written for one in _with_right_kinds(shards, part, schema)]
    if len(files) < (settings.shards or 0):
        files = _split(files[0].path, _shards(settings, folder, rows))
    entries = [one.entry for one in files]
    progress(rows, rows)
    described = SchemaFile(settings.path.name, settings.compression, schema, tuple(entries))
    would_empty = commit.add(settings.path, [one.path for one in files], described)
    if would_empty and not isinstance(source, RowSource | Output):  # whose length the user can see
        raise DataError([_would_empty(settings.path)])
    return ExportResult(
        [settings.path.with_name(entry.name) for entry in entries],
        rows,
        sum(entry.bytes for entry in entries),
        Report(tuple(settings.accepted.sift([*source.findings, *findings, *notes]))).findings,
        current_codec().NAME,
        described,
    )


def _written_exactly(
    source: Source, settings: Settings, folder: AnyPath, progress: ProgressCallback
) -> tuple[Written, Part, list[Finding]]:
    """The staged parts, all of them as one, and a note for each column that had to be exact."""
    losses, stream = exact_floats.known_losses(source), None
    if isinstance(source, ArrowStream):
        losses, stream = _from_first_rows(source.scan())
    while True:
        encodings = exact_floats.with_exact(settings.encodings, losses, settings.accepted)
        attempt = replace(settings, encodings=encodings)
        if isinstance(source, PartitionedSource):
            written = _on_workers(source, attempt, folder, progress)
        else:
            written = _in_this_process(source, stream or source.scan(), attempt, folder, progress)
        whole = _merged([part for _, part in written], source, settings)
        schema, late = whole.types.schema or Schema(()), []
        if not (whole.type_errors or whole.checks.has_errors):
            late = settings.accepted.sift(whole.checks.losses())
        if not late:
            return written, whole, exact_floats.notes(losses, schema, encodings)
        raise_any(exact_floats.refusals(late, schema, encodings, can_retry=stream is None))
        losses = [*losses, *late]
        for staged in chain.from_iterable(part.staged for _, part in written):
            staged.path.unlink(missing_ok=True)


def _from_first_rows(tables: Iterator[Table]) -> tuple[list[Finding], Iterator[Table]]:
    """The losses that the start of a stream shows, and the whole stream again."""
    head = exact_floats.first_tables(tables)
    return lossy_columns(lambda: head), chain(head, tables)


def _would_empty(path: AnyPath) -> Finding:
    return finding(
        "no-rows",
        f"the data has no rows, and would replace the rows of {quote_path(path)}",
        "a stream gives its rows only once, so make a new one; or check any filter on the data. "
        "To leave the export empty, remove its files first",
        severity="error",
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
    source: Source,
    tables: Iterator[Table],
    settings: Settings,
    folder: AnyPath,
    progress: ProgressCallback,
) -> Written:
    expected = source.expected_rows
    shards = _shards(settings, folder, source.rows or 0)
    if source.rows is None and len(shards) > 1:  # even shards need the number of rows
        shards = [Shard(folder / "all", "", None)]
    encodings, rules = settings.encodings, settings.rules
    part = write_part(tables, shards, encodings, source.widen, progress, expected, rules)
    return [(shards, part)]


def _on_workers(
    source: PartitionedSource, settings: Settings, folder: AnyPath, progress: ProgressCallback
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
        progress(done := done + part.types.rows, None)

    jobs = [
        partial(_write_partition, shard, settings.encodings, settings.rules) for shard in shards
    ]
    return [([shard], part) for shard, part in zip(shards, source.run(jobs, count), strict=True)]


def _write_partition(
    shard: Shard, encodings: Encodings, rules: Sequence[MakeCheck], table: Table
) -> Part:
    return attempt_shard([table], shard, encodings, rules)


def _merged(parts: list[Part], source: Source, settings: Settings) -> Part:
    whole = Part(Types(source.widen), ExportChecks(), is_copy=all(part.is_copy for part in parts))
    whole.rules = Suite(settings.rules)
    for part in parts:
        whole.rules.merge(part.rules, whole.types.rows)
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
