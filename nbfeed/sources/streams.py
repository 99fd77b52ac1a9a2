"""Arrow data that arrives one table at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from nbfeed.columns import Table
from nbfeed.columns.from_arrow import arrow_bytes
from nbfeed.columns.media import ReadUrl
from nbfeed.columns.readers import claim
from nbfeed.columns.table import concat_tables
from nbfeed.findings import DataError, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, quote
from nbfeed.sources.hugging_face_features import class_names, features_of, to_table
from nbfeed.sources.memory import names_columns, with_targets
from nbfeed.sources.source import Source

PART_BYTES = 16 << 20

_MAX_JOINED_BATCHES = 4096


class ArrowStream(Source):
    """A stream of Arrow tables, which can be read once. For `read_url`, see `to_table`."""

    is_read_once = True

    def __init__(self, parts: Iterator[Any], y: Any, read_url: ReadUrl | None = None) -> None:
        self._parts, self._y, self._read_url = parts, y, read_url

    def scan(self) -> Iterator[Table]:
        if not names_columns(self._y):  # its rows have to be paired with those of the whole
            yield self.load()
            return
        first_row = 0
        for part in self._checked_parts():
            yield with_targets(to_table(part, self._read_url), self._y).starting_at(first_row)
            first_row += len(part)

    def load(self) -> Table:
        parts = list(self._checked_parts())
        first, features = parts[0].schema, features_of(parts[0].schema)
        if all(part.schema == first and features_of(part.schema) == features for part in parts):
            parts = [pa.concat_tables(parts)]  # which copies nothing
        tables = [to_table(part, self._read_url) for part in parts]
        return with_targets(concat_tables(tables).starting_at(0), self._y)

    def _checked_parts(self) -> Iterator[Any]:
        """The tables, or an empty one. Raises if two of them give a label different names."""
        known: dict[tuple[str, int], str] = {}
        row = 0
        for part in chain([next(self._parts, pa.table({}))], self._parts):
            for key, feature in features_of(part.schema).items():
                for label, name in class_names(feature):
                    if (earlier := known.setdefault((key, label), name)) != name:
                        message = Text(
                            f"class {label} of {quote(key)} is {quote(earlier)} at first, "
                            f"but {quote(name)} from ",
                            at_row(row, in_source=True),
                            " on",
                        )
                        advice = "give all files the same ClassLabel, or read each by itself"
                        raise DataError([finding("mixed-types", message, advice, keys=[key])])
            yield part
            row += len(part)

    def __getstate__(self) -> dict[str, Any]:
        """Drop the stream: a feed that has loaded it needs this object only for `review`."""
        return vars(self) | {"_parts": iter(())}


def reader_parts(reader: Any) -> Iterator[Any]:
    """The `arrow_parts` of any Arrow reader, which counts as used once the first is read."""
    if not isinstance(claim(reader), pa.RecordBatchReader):
        reader = pa.RecordBatchReader.from_stream(reader)
    yield from arrow_parts(reader, reader.schema)


def arrow_parts(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Tables of about `PART_BYTES`, and at least one, so that the columns are always known."""
    pending: list[Any] = []
    size, is_first = 0, True
    for batch in batches:
        pending.append(batch)
        size += arrow_bytes(batch)
        if size >= PART_BYTES or len(pending) == _MAX_JOINED_BATCHES:
            yield pa.Table.from_batches(pending, schema)
            pending, size, is_first = [], 0, False
    if pending or is_first:
        yield pa.Table.from_batches(pending, schema)
