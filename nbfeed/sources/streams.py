"""Arrow data that arrives a piece at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from nbfeed.columns import Table
from nbfeed.columns.from_arrow import arrow_bytes
from nbfeed.columns.table import concat_tables
from nbfeed.sources.memory import collect, names_columns, with_targets
from nbfeed.sources.source import Source

PART_BYTES = 16 << 20

_MOST_JOINED_BATCHES = 4096


class ArrowStream(Source):
    """Arrow tables. It can be read once."""

    def __init__(self, parts: Iterator[Any], y: Any) -> None:
        self._parts, self._y = parts, y

    def scan(self) -> Iterator[Table]:
        if not names_columns(self._y):  # its rows have to be paired with those of the whole
            yield self.load()
            return
        first_row = 0
        for part in self._at_least_one():
            yield collect(part, self._y).starting_at(first_row)
            first_row += len(part)

    def load(self) -> Table:
        parts = list(self._at_least_one())
        if all(part.schema == parts[0].schema for part in parts):
            parts = [pa.concat_tables(parts)]  # which copies nothing
        return with_targets(concat_tables(list(map(collect, parts))).starting_at(0), self._y)

    def _at_least_one(self) -> Iterator[Any]:
        yield next(self._parts, pa.table({}))
        yield from self._parts

    def __getstate__(self) -> dict[str, Any]:
        """A feed that has loaded the stream can be pickled, and needs it only for `review`."""
        return vars(self) | {"_parts": iter(())}


def arrow_parts(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Tables of about `PART_BYTES`, and at least one, so that the columns are always known."""
    held: list[Any] = []
    size, is_first = 0, True
    for batch in batches:
        held.append(batch)
        size += arrow_bytes(batch)
        if size >= PART_BYTES or len(held) == _MOST_JOINED_BATCHES:
            yield pa.Table.from_batches(held, schema)
            held, size, is_first = [], 0, False
    if held or is_first:
        yield pa.Table.from_batches(held, schema)
