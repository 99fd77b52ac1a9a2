"""The public functions that take several kinds of input. They only choose who does the work."""

from collections.abc import Iterator, Mapping
from typing import Any

from nbfeed.checks import check_table, errors_of
from nbfeed.engine.feed import Feed, pipeline_of
from nbfeed.export.options import raw_keys, settle
from nbfeed.export.pieces import checked_schema, cut, mapped_tables, streamed
from nbfeed.export.progress import Progress, listening
from nbfeed.export.result import ExportResult
from nbfeed.export.write import examples_of, export_feed, finite_rows
from nbfeed.findings import Ignore, Report, accepted, raise_any, warn

UNSHUFFLED_HARM = "most batches of this unshuffled feed hold one class"


def check(x: Any, y: Any = None, *, ignore: Ignore = ()) -> Report:
    """Report everything about data or a `Feed` at once. Bad data does not raise.

    `ignore` holds the codes, or `(code, key)` pairs, of warnings that you accept.

    >>> check({"age": [31, 45, 27]}, [0, 1]).findings[0].code
    'length-mismatch'
    """
    sift, pipeline = accepted(ignore).sift, pipeline_of(x, y)
    is_feed, is_shuffled = isinstance(x, Feed), pipeline.plan.shuffle
    findings = check_table(pipeline.table, order_harm=UNSHUFFLED_HARM if is_feed else None)
    return Report(
        tuple(f for f in sift(findings) if not (is_shuffled and f.code == "sorted-target"))
    )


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
        result = export_feed(settings, pipeline_of(x, y), listener)
    for found in result.findings:
        if found.severity == "warning":
            warn(found)
    return result
