"""A SequenceExample's feature list: each cell is a list of steps, and each step a list."""

from collections.abc import Sequence

import numpy as np

from nbfeed.columns import Chunk
from nbfeed.columns.chunk import starts_of
from nbfeed.records.codec.wire import Lists
from nbfeed.records.encodings import lists
from nbfeed.records.encodings.lists import TF_DTYPES, ParseCode
from nbfeed.schema.fields import Field

kind, write = lists.kind, lists.write  # the chunk's own steps say the rest


def read(field: Field, own: Lists | None, parts: Sequence[Lists], rows: int) -> Chunk:
    present, step_counts = np.zeros(rows, bool), np.zeros(rows, np.int64)
    for part in parts:
        assert part.steps is not None
        present[part.rows], step_counts[part.rows] = True, np.diff(part.steps)
    lengths = np.zeros(int(step_counts.sum()), np.int64)
    if own is not None:
        has_values = np.zeros(rows, bool)
        has_values[own.rows] = True
        lengths[np.repeat(has_values, step_counts)] = np.diff(own.offsets)
    marked = present if field.type.has_missing else None
    values = lists.elements(field, own)
    return Chunk(field.type, rows, values, starts_of(lengths), marked, starts_of(step_counts))


def parse_code(field: Field) -> ParseCode:
    return ParseCode(f"tf.io.RaggedFeature({TF_DTYPES[kind(field)]})", f"sequences[{field.key!r}]")
