"""How large an export will be, from encoding a sample of its rows."""

from dataclasses import dataclass, replace
from math import ceil

from nbfeed.columns import Column, Table
from nbfeed.columns.data import sample_rows
from nbfeed.columns.table import concat_tables
from nbfeed.export.chunks import as_stored, require_exportable_types
from nbfeed.export.exact_floats import with_exact
from nbfeed.export.options import EXACT, Encodings
from nbfeed.feed.outputs import Output
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.wording import counted, size
from nbfeed.records.encodings import encode_rows, kind_of_field, to_wire
from nbfeed.records.encodings.choice import if_it_fits
from nbfeed.records.framing import FRAME_SIZE
from nbfeed.schema.encodings import WRITTEN, written_for
from nbfeed.sources.source import MemorySource
from nbfeed.storage.shards import pack
from nbfeed.views.cells import shown_label
from nbfeed.views.grid import by_handle
from nbfeed.views.session import Session
from nbfeed.views.tabs.feed_map import evenly, sampled_batches

_MAX_SAMPLED_ROWS = 1000
_MAX_SAMPLED_BYTES = 4 << 20
_MAX_BATCHES = 1000
_MAX_READ_BYTES = 128 << 20
_MAX_LISTED_COLUMNS = 100
_EXAMPLE_HEADER_BYTES = 2


@dataclass(frozen=True)
class ColumnEstimate:
    """One column's row in the table of sizes."""

    handle: str
    key: str
    type: str
    stored_as: str
    encoding: str
    encodings: list[str]  # those that fit, where "list" stands for no encoding
    size: str
    share: float  # of the largest column's size


@dataclass(frozen=True)
class Estimate:
    rows: str
    plain: str
    compressed: str
    is_worth_compressing: bool
    columns: list[ColumnEstimate]
    unlisted: int
    note: str | None
    part: str | None
    is_bucketed: bool


@dataclass(frozen=True)
class OutputSample:
    """Some of the `rows` that an export will have. With a `note`, their number is estimated."""

    table: Table
    rows: int
    note: str | None = None


def stored_encodings(session: Session) -> Encodings:
    """The chosen encodings, and those that an export adds to keep large floats exact."""
    findings = session.model.checks.result.report.findings
    losses = [f for f in findings if definition_of(f).is_stored_exactly and f.severity == "warning"]
    return with_exact(session.model.feed.encodings, losses, session.accepted)


def sample_output(spec: FeedSpec) -> OutputSample:
    output, plan = Output(spec, strict=True), spec.plan
    total, batches = output.expected_rows or 0, plan.batches or 0
    if not total or (isinstance(spec.source, MemorySource) and not spec.steps):
        return OutputSample(next(Output(spec.once()).scan()).storable(), total)
    if not spec.steps:
        return OutputSample(spec.sample(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_BYTES), total)
    spec.prepare()
    is_spread = spec.source.has_random_access
    numbers = evenly(batches if is_spread else min(batches, _MAX_BATCHES), _MAX_BATCHES)
    share = min(_MAX_SAMPLED_ROWS / plan.rows_per_batch, 1)
    tables, rows_in, rows_out, room = [], 0, 0, _MAX_READ_BYTES
    for _, batch in sampled_batches(spec, numbers):
        table = output.table_of(batch).storable()
        if not table.is_aligned:
            require_exportable_types(table)
        rows_in, rows_out = rows_in + batch.rows, rows_out + table.rows
        tables.append(table.pick(sample_rows(table.rows, ceil(table.rows * share))))
        if (room := room - table.nbytes) < 0:
            break
    is_exact = len(tables) == batches or spec.schema is not None
    note = (
        f"Estimated from {'' if is_spread else 'the first '}{len(tables):,} of {batches:,} batches."
    )
    rows = round(total * rows_out / rows_in)
    return OutputSample(concat_tables(tables, output.widen), rows, None if is_exact else note)


def _fitting_encodings(column: Column, is_exact: bool) -> list[str]:
    """The encodings to offer. A scalar is offered as a tensor only if no list can hold it."""
    if column.type.dtype == "null":
        return []
    is_single = not column.type.shape and column.data.fault is None and not column.field.encoding
    tried = (None, "raw") if is_single else (None, *WRITTEN)
    allowed = (name for name in tried if not is_exact or name in ("raw", "tensor"))
    return [name or "list" for name in allowed if if_it_fits(column, name)]


def estimate(spec: FeedSpec, encodings: Encodings, part: str | None) -> Estimate:
    """The size of an export of `spec`. `part` describes its rows, if they are not all."""
    sample = sample_output(spec)
    total, table = sample.rows, as_stored(replace(sample.table, records=None), encodings)
    original = sample.table.storable().columns
    require_exportable_types(table)
    schema = table.schema
    row_bytes = table.nbytes // max(table.rows, 1) + 16 * len(schema)
    count = min(table.rows, _MAX_SAMPLED_ROWS, max(_MAX_SAMPLED_BYTES // row_bytes, 1))
    rows = sample_rows(table.rows, count)
    scale = total / max(count, 1)
    wire = [to_wire(c.field, c.data.chunk(rows)) for c in table.columns]
    overhead = count * (FRAME_SIZE + _EXAMPLE_HEADER_BYTES)
    sizes = [max(len(encode_rows([column], count)) - overhead, 0) for column in wire]
    packed, largest = pack(encode_rows(wire, count), count, "gzip"), max(*sizes, 1)
    listed = sorted(sorted(range(len(sizes)), key=lambda n: -sizes[n])[:_MAX_LISTED_COLUMNS])
    handles = list(by_handle(table))
    columns = [
        ColumnEstimate(
            handles[n],
            shown_label(field.key),
            str(original[n].type if original[n].data.fault is None else field.type),
            "left out"
            if field.dtype == "null"
            else kind_of_field(replace(original[n].field, encoding=None)).field_name,
            written_for(field.encoding, field.type) or "list",
            _fitting_encodings(original[n], is_exact=encodings.get(field.name) == EXACT),
            size(sizes[n] * scale),
            sizes[n] / largest,
        )
        for n, field in ((n, schema.fields[n]) for n in listed)
    ]
    plain, compressed = len(packed.records) * scale, len(packed.stored) * scale
    is_worth = plain > 1e6 and compressed < plain / 2
    return Estimate(
        f"{'About ' if sample.note else ''}{counted(total, 'row')}",
        size(plain),
        size(compressed),
        is_worth,
        columns,
        len(sizes) - len(listed),
        sample.note,
        part,
        spec.plan.bucket is not None,
    )
