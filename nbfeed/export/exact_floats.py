"""Storing exactly the float64 columns that float32 would spoil, such as Unix times and ids.

Where the rows are at hand, such columns are found beforehand. Otherwise the export's own checks
find them, and it is written again. A stream cannot be read again, so it goes by its first rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nbfeed.checks.large_floats import ValueRange, lossy_columns, value_ranges
from nbfeed.columns import Table
from nbfeed.export.options import EXACT, Encodings
from nbfeed.feed.outputs import Output, distinct_rows
from nbfeed.feed.spec import Split
from nbfeed.findings import Finding
from nbfeed.findings.advice import Encode, Option
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.schema.encodings import Written, can_hold
from nbfeed.schema.fields import Field, Schema
from nbfeed.sources.source import MemorySource, Source

_FIRST_ROWS, _FIRST_BYTES = 1 << 13, 16 << 20
_MIN_NORMAL_FLOAT32 = np.finfo(np.float32).tiny  # below it, float32 loses more than its rounding

_split_losses: WeakKeyDictionary[Split, list[Finding]] = WeakKeyDictionary()


class Verdict(NamedTuple):
    """The `lossy-float` warnings that are known before an export.

    `is_safe` says that all its rows have been seen, and that their ranges rule out any loss.
    """

    losses: list[Finding]
    is_safe: bool = False


def judge_before_export(source: Source) -> tuple[Verdict, Iterator[Table] | None]:
    """The verdict on a source. For a stream, also its tables, of which the first have been read."""
    if not source.is_read_once:
        return judge(source), None
    head = first_tables(tables := source.scan())
    return Verdict(lossy_columns(lambda: head)), chain(head, tables)


def is_in_memory(source: Source) -> bool:
    """Whether the rows are at hand, so that `judge` looks at all of them."""
    if isinstance(source, Output):
        return source.spec.source.is_in_memory and not source.spec.steps
    return isinstance(source, MemorySource)


def judge(source: Source) -> Verdict:
    """The verdict on rows in memory, which is quick to reach. Other rows are not read for it.

    A part of a split also gets the losses of the other parts, so that all are stored alike. That
    takes a pass through any files and maps, once for each split.
    """
    split_losses, has_all_rows, rows = [], True, source
    if isinstance(source, Output):
        plan, split, rows = source.spec.plan, source.spec.split, distinct_rows(source.spec)
        split_losses = [] if split is None else _losses_of_split(split.first)
        has_all_rows = plan.num_epochs == 1 and plan.total_rows == len(plan.source)
    if not is_in_memory(source):
        return Verdict(split_losses)
    ranges = value_ranges(rows.scan())
    is_safe = has_all_rows and all(map(_rules_out_loss, ranges.values()))
    return Verdict([*lossy_columns(rows.scan, ranges), *split_losses], is_safe)


def _rules_out_loss(extent: ValueRange) -> bool:
    if extent.low is None or extent.high is None:
        return True
    size = np.maximum(np.abs(extent.low), np.abs(extent.high))
    return not (extent.may_be_lossy or ((size > 0) & (size < _MIN_NORMAL_FLOAT32)).any())


def _losses_of_split(split: Split) -> list[Finding]:
    """The losses of each part, and those that only the parts together show."""
    if split in _split_losses:
        return _split_losses[split]
    whole, losses = split.whole.once(), []
    joint_ranges: dict[str, ValueRange] = defaultdict(ValueRange)
    for rows in split.parts:
        part = Output(replace(whole, plan=replace(whole.plan, source=rows)))
        ranges = value_ranges(part.scan())
        losses += lossy_columns(part.scan, ranges)
        for key, extent in ranges.items():
            if extent.low is not None and extent.high is not None:
                joint_ranges[key].update(np.stack([extent.low, extent.high]))
    for loss in losses:
        joint_ranges.pop(loss.keys[0], None)
    # This reads the rows again only if a joint range is suspect.
    losses += lossy_columns(Output(whole).scan, joint_ranges)
    return _split_losses.setdefault(split, losses)


def first_tables(tables: Iterator[Table]) -> list[Table]:
    """Take from a stream enough tables to show the range of its float64 columns."""
    head, rows, size = [], 0, 0
    for table in tables:
        head.append(table)
        rows, size = rows + table.rows, size + table.nbytes
        has_floats = any(field.dtype == "float64" for field in table.storable().schema.fields)
        if not has_floats or rows >= _FIRST_ROWS or size >= _FIRST_BYTES:
            break
    return head


def with_exact(encodings: Encodings, losses: Iterable[Finding], accepted: Accepted) -> Encodings:
    """The encodings, with `EXACT` for each lossy column that the user has not decided about."""
    exact: Encodings = {loss.keys[0]: EXACT for loss in accepted.sift(losses)}
    return {**exact, **encodings}


def resolved(encodings: Encodings, table: Table) -> dict[str, Written | None]:
    """The encodings with `EXACT` decided for one table. Copied records stay as they are."""
    chosen: dict[str, Written | None] = {}
    for key, encoding in encodings.items():
        if encoding != EXACT:
            chosen[key] = encoding
        elif table.records is None and key in table.schema and can_be_exact(table.schema[key]):
            chosen[key] = "raw"
    return chosen


def can_be_exact(field: Field) -> bool:
    """Whether `EXACT` applies. A column with no values follows the parts that have some."""
    is_plain = field.encoding is None and field.dtype in ("float64", "null")
    return is_plain and can_hold("raw", field.type)


def refusals(
    losses: Iterable[Finding], schema: Schema, encodings: Encodings, *, can_retry: bool
) -> Iterator[Finding]:
    """An error for each column that was stored as float32, and that no second try would fix."""
    for loss in losses:
        field = schema[key := loss.keys[0]]
        can_be_fixed = key not in encodings and can_be_exact(field)
        if can_be_fixed and can_retry:
            continue
        remedy: str = Text("export it exactly with ", Encode("raw", key))
        if can_be_fixed:
            remedy = Text(
                "earlier rows were already stored as float32, so make the stream again and ", remedy
            )
        elif field.dtype == "decimal":
            remedy = "convert it to integers or float64, or keep every digit with .astype(str)"
        elif field.type.is_nested:
            remedy = Text(
                "give each cell's steps one length, so that ", Encode("tensor"), " can keep it"
            )
        advice = Text(remedy, "; ", Option("ignore", ("lossy-float",)), " accepts the loss")
        yield replace(loss, severity="error", help=advice)


def notes(losses: Iterable[Finding], schema: Schema, encodings: Encodings) -> list[Finding]:
    """A note for each column that was stored exactly without being asked for."""
    by_key = {loss.keys[0]: loss for loss in reversed(list(losses))}
    return [
        replace(
            loss,
            severity="info",
            message=Text(message_of(loss), "; so it is stored exactly, with ", Encode("raw")),
            help=Text(
                "the parse code restores it; ",
                Option("ignore", ("lossy-float",)),
                " stores float32 instead",
            ),
        )
        for key, loss in reversed(by_key.items())
        if encodings.get(key) == EXACT and key in schema and schema[key].encoding == "raw"
    ]
