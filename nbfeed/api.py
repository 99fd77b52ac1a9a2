"""The public functions that take several kinds of input. They only choose who does the work."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from nbfeed.audit.compare import compare_tables
from nbfeed.checks import check_table, errors_of
from nbfeed.checks.classes import as_fed
from nbfeed.columns import Table, collect
from nbfeed.columns.collect import key_of
from nbfeed.columns.streams import arrow_parts, is_dask, names_columns
from nbfeed.engine.feed import Feed, pipeline_of
from nbfeed.engine.hosts import call_input_fn
from nbfeed.engine.leaves import leaves, stacked
from nbfeed.export.options import raw_keys, settle
from nbfeed.export.parts import check_parts
from nbfeed.export.pieces import checked_schema, cut, mapped_tables, streamed, table_of_batch
from nbfeed.export.progress import Progress, listening
from nbfeed.export.result import ExportResult
from nbfeed.export.write import examples_of, export_feed, export_stream, finite_rows
from nbfeed.findings import Ignore, Report, accepted, raise_any, warn
from nbfeed.records.reader import Records, as_data, open_tfrecord

_COMPARED_BATCHES = 1000


def check(x: Any, y: Any = None, *, ignore: Ignore = ()) -> Report:
    """Report everything about data, a `Feed`, an Arrow stream or a Dask DataFrame.

    Bad data does not raise. `ignore` holds codes, or `(code, key)` pairs, of accepted warnings.

    >>> check({"age": [31, 45, 27]}, [0, 1]).findings[0].code
    'length-mismatch'
    """
    sift = accepted(ignore).sift
    if is_dask(x):
        from nbfeed.export.on_dask import check_dask

        report = check_dask(x, y)
    elif _is_stream(x, y):
        report = check_parts(arrow_parts(x, x.schema), y)
    else:
        pipeline = pipeline_of(x, y)
        findings = check_table(pipeline.table)
        report = Report(
            tuple(as_fed(findings, pipeline.plan.shuffle) if isinstance(x, Feed) else findings)
        )
    return replace(report, findings=tuple(sift(report.findings)))


def to_examples(
    x: Any, y: Any = None, *, encodings: Mapping[str, str] | None = None
) -> Iterator[Any]:
    """One Example for each row of data or of a `Feed`, as `write_tfrecord` would store it."""
    raw, pipeline = raw_keys(encodings), pipeline_of(x, y)
    total = finite_rows(pipeline)
    if pipeline.steps:
        return examples_of(streamed(mapped_tables(pipeline), raw))
    schema = checked_schema(pipeline.table, raw)
    raise_any(errors_of(pipeline.table, raw))
    return examples_of(cut(pipeline.table, schema, pipeline.plan.runs(0, total)))


def write_tfrecord(
    path: Any,
    x: Any,
    y: Any = None,
    *,
    compression: str | None = "infer",
    shards: int | None = None,
    encodings: Mapping[str, str] | None = None,
    overwrite: bool = False,
    progress: Progress = None,
    ignore: Ignore = (),
) -> ExportResult:
    """Write data or a `Feed` as TFRecord files of Examples, with a schema file beside them.

    An error leaves no output, and an earlier export whole. Warnings are shown, and returned
    with the result.
    """
    settings = settle(path, compression, shards, encodings, overwrite, ignore)
    with listening(progress) as listener:
        if is_dask(x):
            from nbfeed.export.on_dask import export_dask

            result = export_dask(settings, x, y, listener)
        elif _is_stream(x, y):
            tables = (collect(part, y) for part in arrow_parts(x, x.schema))
            result = export_stream(settings, tables, None, listener)
        else:
            result = export_feed(settings, pipeline_of(x, y), listener)
    for found in result.findings:
        if found.severity == "warning":
            warn(found)
    return result


def compare(train: Any, other: Any, *, id: str | None = None) -> Report:
    """Report how `other` differs from `train`, and rows that are in both.

    Each is data, a tuple `(x, y)`, a `Feed`, a TFRecord path or an input function. With `id`,
    overlap goes by that column, exactly.
    """
    return compare_tables(_table_of(train), _table_of(other), None if id is None else key_of(id))


def _is_stream(x: Any, y: Any) -> bool:
    return isinstance(x, pa.RecordBatchReader) and names_columns(y)


def _table_of(given: Any) -> Table:
    if names_files(given) or isinstance(given, Records):
        records = given if isinstance(given, Records) else open_tfrecord(given)
        return collect(*as_data(records))
    is_function = callable(given)
    if is_function:
        try:
            given = call_input_fn(given)
        except (KeyError, AttributeError) as error:
            error.add_note(
                "compare passes no params. Give it lambda: call_input_fn(input_fn, ...)."
            )
            raise
    if is_function and not isinstance(given, Feed):
        return collect(*stacked([leaves(batch) for batch in islice(given, _COMPARED_BATCHES)]))
    pipeline = (
        pipeline_of(*given) if isinstance(given, tuple) and len(given) == 2 else pipeline_of(given)
    )
    if pipeline.steps:
        once = replace(pipeline, plan=pipeline.plan.once())
        x, y = stacked([leaves(batch) for _, batch in once.batches()])
        is_bare = y is not None and list(y) == ["target"]
        return table_of_batch((x, y["target"] if y and is_bare else y), pipeline.table)
    return pipeline.table.picked(pipeline.plan.source)


def names_files(given: Any) -> bool:
    """Whether this is a path or a list of paths. A list of other text is data."""
    if isinstance(given, list) and given:
        return all(
            isinstance(one, os.PathLike) or (isinstance(one, str) and os.path.isfile(one))
            for one in given
        )
    return isinstance(given, str | os.PathLike)
