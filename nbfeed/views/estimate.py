"""How large an export will be, from encoding a sample of its rows."""

from dataclasses import dataclass

from nbfeed.columns import Table
from nbfeed.columns.data import sample_rows
from nbfeed.engine.batch_tables import finished_rows
from nbfeed.engine.pipeline import Pipeline
from nbfeed.export.encodings import can_be_raw, checked_schema
from nbfeed.export.pieces import finite_rows
from nbfeed.export.shard import pack
from nbfeed.findings.wording import counted, size
from nbfeed.records.codec import current_codec
from nbfeed.records.framing import FRAME_SIZE
from nbfeed.records.schema import kind_for
from nbfeed.records.store import encode_rows, to_wire
from nbfeed.views.grid import shown_key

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
    if not (pipeline.steps and pipeline.plan.source):
        return pipeline.table
    return finished_rows(pipeline, pipeline.plan.once().rows(0), 0)


def estimate(pipeline: Pipeline, raw: frozenset[str]) -> Estimate:
    total, table = finite_rows(pipeline), stored_table(pipeline)
    schema, codec = checked_schema(table, raw), current_codec()
    row_bytes = sum(c.data.nbytes for c in table.columns) // max(table.rows, 1) + 16 * len(schema)
    count = min(table.rows, _MOST_SAMPLED_ROWS, max(_MOST_SAMPLED_BYTES // row_bytes, 1))
    rows = sample_rows(table.rows, count)
    scale = total / max(count, 1)
    wire = [to_wire(c.key, c.data.chunk(rows), c.key in raw) for c in table.columns]
    around = count * (FRAME_SIZE + _BYTES_OPENING_AN_EXAMPLE)
    sizes = [max(len(encode_rows(codec, [column], count)) - around, 0) for column in wire]
    packed, largest = pack(encode_rows(codec, wire, count), count, "gzip"), max(*sizes, 1)
    listed = sorted(sorted(range(len(sizes)), key=lambda n: -sizes[n])[:_MOST_LISTED_COLUMNS])
    columns = [
        ColumnEstimate(
            n,
            shown_key(field.key),
            str(field.type),
            "left out" if field.dtype == "null" else kind_for(field.type, False).field_name,
            field.raw,
            can_be_raw(field.dtype) and field.dtype != "null",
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
