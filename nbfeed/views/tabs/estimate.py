"""How large an export will be, from encoding a sample of its rows."""

from dataclasses import dataclass, replace

from nbfeed.columns import Table
from nbfeed.columns.data import sample_rows
from nbfeed.export.options import Encodings, as_stored
from nbfeed.export.pieces import require_sound
from nbfeed.feed.outputs import Output
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings.wording import counted, size
from nbfeed.records.encodings import encode_rows, kind_of_field, to_wire
from nbfeed.records.framing import FRAME_SIZE
from nbfeed.schema.types import can_be_raw
from nbfeed.storage.shards import pack
from nbfeed.views.cells import shown_label

_MOST_SAMPLED_ROWS = 1000
_MOST_SAMPLED_BYTES = 4 << 20
_MOST_LISTED_COLUMNS = 100
_BYTES_OPENING_AN_EXAMPLE = 2


@dataclass(frozen=True)
class ColumnEstimate:
    """`share` is the column's size beside the largest column's."""

    id: int
    key: str
    type: str
    stored_as: str
    is_raw: bool
    can_be_raw: bool
    size: str
    share: float


@dataclass(frozen=True)
class Estimate:
    rows: str
    plain: str
    compressed: str
    is_worth_compressing: bool
    columns: list[ColumnEstimate]
    unlisted: int


def stored_table(pipeline: Pipeline) -> Table:
    """A table with the columns that the export will have."""
    if pipeline.steps or pipeline.source.is_in_memory:
        return next(Output(pipeline.once(), strict=True).scan()).storable()
    return pipeline.sample(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_BYTES)


def estimate(pipeline: Pipeline, encodings: Encodings) -> Estimate:
    total, table = Output(pipeline).expected_rows or 0, as_stored(stored_table(pipeline), encodings)
    require_sound(table)
    schema = table.schema
    row_bytes = table.nbytes // max(table.rows, 1) + 16 * len(schema)
    count = min(table.rows, _MOST_SAMPLED_ROWS, max(_MOST_SAMPLED_BYTES // row_bytes, 1))
    rows = sample_rows(table.rows, count)
    scale = total / max(count, 1)
    wire = [to_wire(c.field, c.data.chunk(rows)) for c in table.columns]
    around = count * (FRAME_SIZE + _BYTES_OPENING_AN_EXAMPLE)
    sizes = [max(len(encode_rows([column], count)) - around, 0) for column in wire]
    packed, largest = pack(encode_rows(wire, count), count, "gzip"), max(*sizes, 1)
    listed = sorted(sorted(range(len(sizes)), key=lambda n: -sizes[n])[:_MOST_LISTED_COLUMNS])
    columns = [
        ColumnEstimate(
            n,
            shown_label(field.key),
            str(field.type),
            "left out"
            if field.dtype == "null"
            else kind_of_field(replace(field, encoding=None)).field_name,
            field.raw,
            can_be_raw(field.type) and field.dtype != "null",
            size(sizes[n] * scale),
            sizes[n] / largest,
        )
        for n, field in ((n, schema.fields[n]) for n in listed)
    ]
    plain, compressed = len(packed.records) * scale, len(packed.stored) * scale
    is_worth = plain > 1e6 and compressed < plain / 2
    return Estimate(
        counted(total, "row"),
        size(plain),
        size(compressed),
        is_worth,
        columns,
        len(sizes) - len(listed),
    )
