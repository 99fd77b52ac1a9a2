"""An export from start to finish: `_export` has the steps, and `write_part` the loop over rows.

Rows are written twice in three cases. An export of files or of a mapped feed starts again if it
meets large floats. The shards of a stream of unknown length are cut from one file at its end. A
part that held only empty lists is rewritten if a later part shows another type.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from nbfeed.columns import Table
from nbfeed.columns.dense import ChunkData
from nbfeed.export import exact_floats
from nbfeed.export.options import Settings
from nbfeed.export.parts import Part, PartOptions, attempt_shard, write_part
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
from nbfeed.storage.commit import Commit
from nbfeed.storage.names import data_names, part_name
from nbfeed.storage.shards import Shard, Staged
from nbfeed.storage.store_paths import AnyPath

_NO_LIMITS = Options(max_record_bytes=2**31, max_keys=2**31)  # for reading staged files again


def export_and_warn(source: Source, settings: Settings, progress: Progress) -> ExportResult:
    """Export one source, and issue the warnings among its findings."""
    with progress_bar(progress) as callback:
        (result,) = export_together([(settings.path, source)], settings, callback)
    for problem in result.findings:
        if problem.severity == "warning":
            warn(problem)
    return result


def export_together(
    exports: Sequence[tuple[AnyPath, Source]],
    settings: Settings,
    progress: ProgressCallback,
    before_commit: Callable[[], None] = lambda: None,
) -> list[ExportResult]:
    """Export the parts of a split named `settings.path`, or that path alone, in one commit.

    All are written before any appears: a new part beside an old one could share its rows.
    """
    totals, results = [source.expected_rows or 0 for _, source in exports], []

    def report(number: int, done: int, total: int | None) -> None:
        others = sum(totals) - totals[number]
        progress(sum(totals[:number]) + done, None if total is None else others + total)

    names = {path: data_names(path.name, _shard_count(rows, settings)) for path, rows in exports}
    with Commit(settings.path, names, settings.overwrite).open() as commit:
        for number, (path, source) in enumerate(exports):
            callback = partial(report, number) if len(exports) > 1 else progress
            results.append(_export(source, replace(settings, path=path), callback, commit))
        before_commit()
    return results


def part_path(path: AnyPath, name: str) -> AnyPath:
    """The path of a split's part: `data.tfrecord.gz` gives `data-train.tfrecord.gz`."""
    return path.with_name(part_name(path.name, name))


def _export(
    source: Source, settings: Settings, progress: ProgressCallback, commit: Commit
) -> ExportResult:
    """Write `source` to hidden files and add them to `commit`, which publishes them as it ends."""
    # Open the input, and see which float64 columns must be stored exactly.
    folder = commit.folder_for(settings.path)
    verdict, stream = exact_floats.judge_before_export(source)
    losses = verdict.losses

    # Plan the shards. Even shards need the number of rows, so without it they are cut at the end.
    shards = _plan_shards(settings, folder, _shard_count(source, settings), source.rows or 0)
    if source.rows is None and len(shards) > 1 and not isinstance(source, PartitionedSource):
        shards = [Shard(folder / "all", "", None)]

    # Read, check, encode and write the rows: again, if they show more columns to store exactly.
    while True:
        encodings = exact_floats.with_exact(settings.encodings, losses, settings.accepted)
        options = PartOptions(encodings, settings.rules, floats_are_safe=verdict.is_safe)
        if isinstance(source, PartitionedSource):
            parts = _write_on_workers(source, shards, options, progress)
        else:
            tables, options = stream or source.scan(), replace(options, widen=source.widen)
            parts = [write_part(tables, shards, options, progress, source.expected_rows)]
        whole = Part.merged(parts, options)
        schema, rows = whole.types.schema or Schema(()), whole.types.rows
        if whole.has_errors or not (late := settings.accepted.sift(whole.checks.losses())):
            break
        raise_any(exact_floats.refusals(late, schema, encodings, can_retry=stream is None))
        losses = [*losses, *late]
        for staged in chain.from_iterable(part.staged for part in parts):
            staged.path.unlink(missing_ok=True)
    findings = whole.checks.findings(is_sharded=(settings.shards or len(parts)) > 1)
    findings += whole.rules.findings()
    raise_any([*whole.type_errors, *findings])

    # Finish the files that depend on all rows.
    files = [staged for part in parts for staged in _with_final_kinds(part, schema)]
    if len(files) < (settings.shards or 0):
        shards = _plan_shards(settings, folder, settings.shards, rows)
        # Every row has been counted, but a callback that cancels must still be heard.
        files = _cut_into_shards(files[0], shards, lambda *_: progress(rows, rows))
    progress(rows, rows)

    # Hand them to the commit.
    entries = tuple(staged.entry for staged in files)
    schema_file = SchemaFile(settings.path.name, settings.compression, schema, entries)
    would_empty = commit.add(settings.path, [staged.path for staged in files], schema_file)
    if would_empty and not isinstance(source, RowSource | Output):  # whose length the user can see
        raise DataError([_would_empty(settings.path)])
    findings = [*source.findings, *findings, *exact_floats.notes(losses, schema, encodings)]
    return ExportResult(
        [settings.path.with_name(entry.name) for entry in entries],
        rows,
        sum(entry.bytes for entry in entries),
        Report(tuple(settings.accepted.sift(findings))).findings,
        current_codec().NAME,
        schema_file,
    )


def _shard_count(source: Source, settings: Settings) -> int | None:
    """The number of shards, or None for a single file under the export's own name."""
    if not isinstance(source, PartitionedSource):
        return settings.shards
    if settings.shards not in (None, source.partitions):
        raise ValueError(
            f"Each of the {source.partitions:,} partitions becomes a shard, but "
            f"shards={settings.shards}. "
            f"Leave it out, or call .repartition(npartitions={settings.shards}) first."
        )
    return source.partitions


def _plan_shards(settings: Settings, folder: AnyPath, count: int | None, rows: int) -> list[Shard]:
    """Shards in `folder` that divide `rows` into even runs of consecutive rows."""
    names = data_names(settings.path.name, count)
    each, extra = divmod(rows, len(names))
    return [
        Shard(folder / str(number), name, settings.compression, each + (number < extra))
        for number, name in enumerate(names)
    ]


def _write_on_workers(
    source: PartitionedSource, shards: list[Shard], options: PartOptions, progress: ProgressCallback
) -> list[Part]:
    """Write each partition as one shard, wherever its rows are."""
    done = 0

    def count_rows(part: Part) -> None:
        nonlocal done
        progress(done := done + part.types.rows, None)

    return source.run([partial(_write_partition, shard, options) for shard in shards], count_rows)


def _write_partition(shard: Shard, options: PartOptions, table: Table) -> Part:
    return attempt_shard([table], shard, options)


def _with_final_kinds(part: Part, schema: Schema) -> list[Staged]:
    """The part's files, rewritten if they hold empty lists of a kind that TensorFlow refuses."""
    if all(kind == kind_of_field(schema[key]) for key, kind in part.guessed_kinds if key in schema):
        return part.staged
    files = []
    for shard, (path, entry) in zip(part.shards, part.staged, strict=True):
        data = DataSet(Location([path], is_one_named_file=True), _NO_LIMITS, None)
        tables = RecordSource(data, contents=Contents(schema, entry.rows, entry.bytes, ())).scan()
        decoded = (replace(table, records=None) for table in tables)
        files += attempt_shard(decoded, shard, PartOptions({})).staged
        path.unlink(missing_ok=True)
    return files


def _cut_into_shards(
    whole: Staged, shards: list[Shard], progress: ProgressCallback
) -> list[Staged]:
    def tables() -> Iterator[Table]:
        for _, block in Scan(Location([whole.path], is_one_named_file=True), _NO_LIMITS).blocks():
            records = ChunkData(as_cells(block.data, block.edges))
            yield Table(Schema(()), (), slice(0, block.count), records)

    return write_part(tables(), shards, PartOptions({}), progress).staged


def _would_empty(path: AnyPath) -> Finding:
    return finding(
        "no-rows",
        f"the data has no rows, and would replace the rows of {quote_path(path)}",
        "a stream gives its rows only once, so make a new one; or check any filter on the data. "
        "To leave the export empty, remove its files first",
        severity="error",
    )
