"""Storing exactly the float64 columns that float32 would spoil, such as Unix times and ids.

Where the rows are at hand, such columns are found beforehand. Otherwise the export's own checks
find them, and it is written again. A stream cannot be read again, so it goes by its first rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from weakref import WeakKeyDictionary

from nbfeed.checks.large_floats import lossy_columns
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

_of_splits: WeakKeyDictionary[Split, list[Finding]] = WeakKeyDictionary()


def known_losses(source: Source) -> list[Finding]:
    """The `lossy-float` warnings of rows in memory, which are quick to find beforehand.

    A part of a split also gets those of the other parts, so that all are stored alike. That takes
    passes through any files and maps, once for each split.
    """
    if isinstance(source, MemorySource):
        return lossy_columns(source.scan)
    if not isinstance(source, Output):
        return []
    spec = source.spec
    losses = [] if spec.split is None else _losses_of_split(spec.split)
    if spec.source.is_in_memory and not spec.steps:
        return [*lossy_columns(distinct_rows(spec).scan), *losses]
    return losses


def _losses_of_split(split: Split) -> list[Finding]:
    if split not in _of_splits:
        whole = split.whole.once()
        parts = [replace(whole, plan=replace(whole.plan, source=rows)) for rows in split.parts]
        scans = (Output(spec).scan for spec in (whole, *parts))
        _of_splits[split] = list(chain.from_iterable(map(lossy_columns, scans)))
    return _of_splits[split]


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
    """An error for each column that was stored as float32, and that no second try would mend."""
    for loss in losses:
        field = schema[key := loss.keys[0]]
        is_mendable = key not in encodings and can_be_exact(field)
        if is_mendable and can_retry:
            continue
        way: str = Text("export it exactly with ", Encode("raw", key))
        if is_mendable:
            way = Text(
                "earlier rows were already stored as float32, so make the stream again and ", way
            )
        elif field.dtype == "decimal":
            way = "convert it to integers or float64, or keep every digit with .astype(str)"
        elif field.type.is_nested:
            way = Text(
                "give each cell's steps one length, so that ", Encode("tensor"), " can keep it"
            )
        advice = Text(way, "; ", Option("ignore", ("lossy-float",)), " accepts the loss")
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
