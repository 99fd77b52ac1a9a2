"""The rows of a feed as Examples, with no file in between."""

from collections.abc import Iterable, Iterator
from typing import Any

from nbfeed.checks import errors_of
from nbfeed.checks.tallies import Tallies
from nbfeed.engine.batch_tables import mapped_tables
from nbfeed.engine.pipeline import Pipeline
from nbfeed.export.encodings import checked_schema
from nbfeed.export.pieces import Piece, cut, encode, finite_rows, streamed
from nbfeed.findings import raise_any
from nbfeed.records.codec import current_codec
from nbfeed.records.framing import payloads
from nbfeed.records.messages import Example


def examples_of(pipeline: Pipeline, raw: frozenset[str]) -> Iterator[Any]:
    """Errors in the data are raised at once. Those in what a map returns come as they are met."""
    total = finite_rows(pipeline)
    if pipeline.steps:
        return _parsed(streamed(mapped_tables(pipeline), raw))
    schema = checked_schema(pipeline.table, raw)
    raise_any(errors_of(pipeline.table, raw))
    return _parsed(cut(pipeline.table, schema, pipeline.plan.runs(0, total)))


def _parsed(pieces: Iterable[Piece]) -> Iterator[Any]:
    for piece in pieces:
        encoded, tallies = encode(piece, None), Tallies()
        tallies.merge(encoded.tallies, piece.first_row)
        raise_any(tallies.findings())
        data = bytes(encoded.packed.records)
        yield from map(Example.FromString, payloads(data, current_codec().scan(data, len(data))[0]))
