"""One column's values for the feed's rows, read in one pass, to split, bucket or weigh them by."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.classes import class_labels
from nbfeed.checks.distribution import measure
from nbfeed.columns import Array, Chunk, Table
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.to_frames import category_values, scalar_cells
from nbfeed.feed.outputs import Output
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.plan import Bucket
from nbfeed.findings.wording import names, quote
from nbfeed.schema.keys import key_of


def labels_of(pipeline: Pipeline, rows: Array, argument: str, name: Any) -> Any:
    """An Arrow value for each of these source rows, null where missing. One-hot rows count."""

    def labels(chunk: Chunk) -> Any:
        if not chunk.type.shape:
            return scalar_cells(replace(chunk, present=~chunk.blank_rows()))
        if (found := class_labels(chunk)) is None:
            raise ValueError(
                f"{argument} needs one value or class for each row, but {quote(name)} holds "
                f"{chunk.type}. Name another column."
            )
        return found

    return _read(_unstepped(pipeline, rows), argument, key_of(name), labels)


def ranks_of(pipeline: Pipeline, rows: Array, argument: str, name: Any) -> Array:
    """Each row's place among the column's distinct values, or -1. Categories keep their order."""
    values = labels_of(pipeline, rows, argument, name)
    held = pipeline.source.outline.storable().schema[key_of(name)].type
    if held.ordered:
        categories = category_values(held)
        values = pc.index_in(values, scalar_cells(Chunk(held, len(categories), categories)))
    ranks = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    return np.where(values.is_null().to_numpy(False), -1, ranks)


def bucketed(pipeline: Pipeline, key: str) -> Pipeline:
    """By the length of lists, or of text in bytes. Whole numbers are taken to be lengths."""

    def lengths(chunk: Chunk) -> Any:
        if chunk.type.shape:
            return measure(ChunkData(chunk), slice(0, chunk.rows), "length").values.cast(pa.int64())
        if chunk.type.is_string:
            return pc.binary_length(chunk.values).cast(pa.int64())
        if chunk.type.dtype == "null" or chunk.type.numpy.kind in "iu":
            return scalar_cells(chunk).cast(pa.int64())
        raise ValueError(
            f"bucket needs lists, text or lengths, but {quote(key)} holds {chunk.type}."
        )

    rows = np.unique(pipeline.plan.own_positions())
    given = _unstepped(pipeline, rows)
    if key not in pipeline.source.outline.storable().schema:  # a map may make it
        given = replace(given, steps=pipeline.steps)
    found = _read(given, "bucket", key, lengths)
    if len(found) != len(rows):
        raise ValueError(f"bucket cannot follow {quote(key)} through a map that changes the rows.")
    by_row = np.zeros(pipeline.source.rows, np.int64)
    by_row[rows] = found.fill_null(0).to_numpy()
    return replace(pipeline, plan=replace(pipeline.plan, bucket=Bucket(key, by_row)))


def _unstepped(pipeline: Pipeline, rows: Array) -> Pipeline:
    return Pipeline(pipeline.source, replace(pipeline.plan.once(), source=rows))


def _read(pipeline: Pipeline, argument: str, key: str, convert: Callable[[Chunk], Any]) -> Any:
    def parts(table: Table) -> list[Any]:
        column = next((c for c in table.storable().columns if c.key == key), None)
        if column is None:
            listed = names(table.storable().schema)
            raise ValueError(f"{argument} names {quote(key)}, but the columns are {listed}.")
        if (fault := column.data.fault) is not None:
            raise ValueError(f"{argument} names {quote(key)}, which {fault.problem}: {fault.help}.")
        return [convert(chunk) for _, chunk in column.data.chunks()]

    arrays = [part for table in Output(pipeline).scan() for part in parts(table)]
    return pa.concat_arrays(arrays) if arrays else pa.array([], pa.int64())
