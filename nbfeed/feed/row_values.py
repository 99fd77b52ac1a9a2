"""One column's values for the feed's rows, read in one pass, to split, bucket or weigh them by."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.classes import class_labels
from nbfeed.columns import Array, Chunk, Table
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.row_measures import measure
from nbfeed.columns.to_frames import category_values, scalar_cells
from nbfeed.feed.outputs import Output
from nbfeed.feed.plan import Bucket
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.pad_axes import varying_within
from nbfeed.findings.wording import names, quote
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType

_YEAR_FIRST = r"\s*(1[6-9]|2[01])[0-9]{2}"
_YEAR_AND_PERIOD = r"[0-9]{4}[-_ ]?[A-Za-z][0-9]{1,2}"  # such as 2024-Q1 or 2024W05


class Labels(NamedTuple):
    """An Arrow value for each of some rows, null where missing, and their column's type."""

    values: Any
    type: ColumnType


def labels_of(spec: FeedSpec, rows: Array, argument: str, name: Any) -> Labels:
    """A column's value in each of these source rows, before any step. One-hot rows count."""
    return _labels(_unstepped(spec, rows), argument, name)


def mapped_labels_of(
    spec: FeedSpec, rows: Array, argument: str, name: Any, *, may_divide: bool = True
) -> Labels:
    """As `labels_of`, but after the maps, if those make the column or sort its rows anew.

    The source's values stand where the maps make no fixed labels of them, as mixup does not, and
    where the maps would divide equal values, unless they `may_divide` them.
    """
    maps = [number for number, step in enumerate(spec.steps, 1) if not step.keeps_rows]
    if not (maps and len(rows) and isinstance(name, Hashable)):
        return labels_of(spec, rows, argument, name)
    mapped = replace(_unstepped(spec, rows), steps=spec.steps[: maps[-1]]).in_source_order("split")
    if key_of(name) not in spec.source.outline.storable().schema:
        return _require_fixed(_labels(mapped, argument, name), mapped, rows, argument, name)
    labels = labels_of(spec, rows, argument, name)
    with suppress(Exception):  # A map may also need what is only fitted after the split.
        if _is_replaced(mapped.batch(0), key_of(name)):
            head = rows[: spec.plan.batch_size]  # tried first, to fail early
            trial = _labels(_of_rows(mapped, head), argument, name)
            _require_fixed(trial, mapped, head, argument, name)
            after = _labels(mapped, argument, name)
            divides = _divides(after.values, labels.values)
            merges = _divides(labels.values, after.values)
            if (divides and may_divide) or (merges and not divides):
                return _require_fixed(after, mapped, rows, argument, name)
    return labels


def _require_fixed(first: Labels, spec: FeedSpec, rows: Array, argument: str, name: Any) -> Labels:
    """The labels that the steps `first` made of `rows`, if other batches of another epoch agree."""
    shift = max(min(len(rows), spec.plan.batch_size) // 2, 1) % len(rows)
    again = _labels(_of_rows(spec, rows[shift:]).epoch(1), argument, name)
    if len(first.values) != len(rows) or not first.values[shift:].equals(again.values):
        raise ValueError(
            f"{argument} names {quote(name)}, but the map that makes it is random, depends on the "
            "batch or changes the rows. Add the column to x instead."
        )
    return first


def _of_rows(spec: FeedSpec, rows: Array) -> FeedSpec:
    return replace(spec, plan=replace(spec.plan, source=rows))


def _is_replaced(batch: Batch, key: str) -> bool:
    before, after = ({c.key: c.data for c in t.columns} for t in (batch.source, batch.table()))
    return key in after and after[key] is not before.get(key)


def _divides(first: Any, second: Any) -> bool:
    """Whether some rows differ in the `first` Arrow array, but are equal in the `second`."""
    ours, theirs = (
        values.dictionary_encode(null_encoding="encode").indices.to_numpy()
        for values in (first, second)
    )
    return bool((ours != ours[np.unique(theirs, return_index=True)[1]][theirs]).any())


def _labels(spec: FeedSpec, argument: str, name: Any) -> Labels:
    types = [ColumnType("null")]

    def labels(chunk: Chunk) -> Any:
        types.append(chunk.type)
        if chunk.offsets is None and chunk.type.width == 1:
            return scalar_cells(replace(chunk, present=~chunk.blank_rows()))
        if (classes := class_labels(chunk)) is None:
            raise ValueError(
                f"{argument} needs one value or class for each row, but {quote(name)} holds "
                f"{chunk.type}. Name another column."
            )
        return classes

    if not isinstance(name, Hashable):
        raise TypeError(
            f"{argument} takes one column's name, but got {quote(name)}. The columns are "
            f"{names(spec.source.schema)}; add one to x for any other values."
        )
    return Labels(_read(spec, argument, key_of(name), labels), types[-1])


def category_codes(values: Any, column_type: ColumnType) -> Any:
    """Each Arrow value's place among the type's categories, or null where it is missing."""
    categories = category_values(column_type)
    return pc.index_in(values, scalar_cells(Chunk(column_type, len(categories), categories)))


def ranks_of(spec: FeedSpec, rows: Array, argument: str, name: Any) -> Array:
    """Each row's place among the column's distinct values, or -1. Categories keep their order."""
    values, column_type = labels_of(spec, rows, argument, name)
    if column_type.ordered:
        values = category_codes(values, column_type)
    elif column_type.is_string:
        values = _text_in_time_order(values, argument, name)
    ranks = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    return np.where(values.is_null().to_numpy(False), -1, ranks)


def _text_in_time_order(values: Any, argument: str, name: Any) -> Any:
    """Values that sort as the times that the text stands for. Other text is refused."""
    encoded = values.dictionary_encode()
    texts = pd.Series(encoded.dictionary.cast(pa.large_string()).to_pylist(), dtype=object)
    times = pd.to_datetime(
        texts.str.removesuffix(" UTC"), format="ISO8601", utc=True, errors="coerce"
    )
    is_time = times.notna() & texts.str.match(_YEAR_FIRST)
    if is_time.all():
        return pa.array(times).take(encoded.indices)
    has_one_layout = texts.str.replace("[0-9]", "0", regex=True).nunique() == 1
    if has_one_layout and texts.str.fullmatch(_YEAR_AND_PERIOD).all():
        return values
    raise ValueError(
        f"{argument} names {quote(name)}, which holds text such as {quote(texts[~is_time].iloc[0])}"
        ", and the order of text need not be that of time. Convert it first, with "
        "pd.to_datetime(column, format=...) or pd.to_numeric, or make it an ordered Categorical."
    )


def bucketed(spec: FeedSpec, key: str) -> FeedSpec:
    """The spec with buckets by the length of lists, or of text in bytes. Integers are lengths."""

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

    rows = np.unique(spec.plan.source_positions())
    unstepped = _unstepped(spec, rows)
    steps = takewhile(lambda step: key not in step.padded_keys, spec.steps)
    stepped = replace(unstepped, steps=tuple(steps))
    row_lengths = _read(
        stepped if _is_made_by_steps(stepped, key) else unstepped, "bucket", key, lengths
    )
    if len(row_lengths) != len(rows):
        raise ValueError(f"bucket cannot follow {quote(key)} through a map that changes the rows.")
    by_row = np.zeros(spec.source.rows, np.int64)
    by_row[rows] = row_lengths.fill_null(0).to_numpy()
    return replace(spec, plan=replace(spec.plan, bucket=Bucket(key, by_row)))


def _is_made_by_steps(spec: FeedSpec, key: str) -> bool:
    """Whether the steps make the column, or a map replaces it by lists, such as tokens."""
    if key not in spec.source.outline.storable().schema:
        return True
    if not spec.plan.batches or spec.keeps_rows:
        return False
    batch = spec.batch(0)
    return _is_replaced(batch, key) and batch.table().schema[key].type.ragged


def _unstepped(spec: FeedSpec, rows: Array) -> FeedSpec:
    return FeedSpec(spec.source, replace(spec.plan.once(), source=rows))


def _read(spec: FeedSpec, argument: str, key: str, convert: Callable[[Chunk], Any]) -> Any:
    def parts(table: Table) -> list[Any]:
        column = next((c for c in table.storable().columns if c.key == key), None)
        if column is None:
            listed = names(table.storable().schema)
            raise ValueError(f"{argument} names {quote(key)}, but the columns are {listed}.")
        data = varying_within(column.data) or column.data
        if (fault := data.fault) is not None:
            raise ValueError(f"{argument} names {quote(key)}, which {fault.problem}: {fault.help}.")
        return [convert(chunk) for _, chunk in data.chunks()]

    arrays = [part for table in Output(spec).scan() for part in parts(table)]
    return pa.concat_arrays(arrays) if arrays else pa.array([], pa.int64())
