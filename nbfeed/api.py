"""The public functions that take several kinds of input. They only choose who does the work."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from nbfeed.audit.compare import compare_tables
from nbfeed.audit.sides import table_of
from nbfeed.checks import check_table
from nbfeed.checks.classes import as_fed
from nbfeed.columns import collect
from nbfeed.columns.collect import key_of
from nbfeed.columns.streams import arrow_parts, is_dask, names_columns
from nbfeed.engine.feed import Feed, pipeline_of
from nbfeed.export.encodings import raw_keys
from nbfeed.export.examples import examples_of
from nbfeed.export.options import validate_options
from nbfeed.export.parts import check_parts
from nbfeed.export.progress import Progress, listening
from nbfeed.export.result import ExportResult
from nbfeed.export.write import export_feed, export_stream
from nbfeed.findings import Ignore, Report, accepted, warn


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
    return examples_of(pipeline_of(x, y), raw_keys(encodings))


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
    settings = validate_options(path, compression, shards, encodings, overwrite, ignore)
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
    return compare_tables(table_of(train), table_of(other), None if id is None else key_of(id))


def _is_stream(x: Any, y: Any) -> bool:
    return isinstance(x, pa.RecordBatchReader) and names_columns(y)
