"""One pass over the rows that applies the filters and sorts the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array, ColumnData, Rows, Table
from nbfeed.columns.data import positions, sized_slices, within
from nbfeed.feed.row_values import category_codes
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.wording import size
from nbfeed.runtime.jobs import Job
from nbfeed.views.explorer.conditions import Condition
from nbfeed.views.explorer.values import row_values
from nbfeed.views.grid import by_handle

_CHUNK_BYTES = 16 << 20
_MAX_SORTED_BYTES = 1 << 30


@dataclass(frozen=True)
class Selection:
    """The rows that a query selects."""

    indices: Array  # in the unfiltered table, ascending
    positions: Array  # in the source, in the order shown
    other_records: Array | None = None  # grid rows to show instead, which are not in the source
    sample: Table | None = None  # some or all of the rows, if they are in files
    note: str | None = None


def with_progress(
    tables: Iterator[Table], total: int, job: Job[Any], activity: str
) -> Iterator[Table]:
    """Yield `tables`, and report to `job` how many of the `total` rows `activity` has covered."""
    done, progress = 0, job.reporter(activity, "{:,} of {:,}".format)
    job.begin(activity)
    for table in tables:
        yield table
        done += table.rows
        progress(done, total)


def select(
    spec: FeedSpec,
    with_derived: Callable[[Table], Table],
    conditions: Sequence[Condition],
    allowed: Array | None,
    sort: tuple[str, bool] | None,
    job: Job[Any],
) -> Selection:
    """Select the rows of `spec` that meet all `conditions`.

    `allowed`, if set, has the only positions that may be shown, and gives their order unless there
    is a `sort`, which is a column's handle and whether it descends.
    """
    indices, source_rows = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    keys, done, key_bytes = list[Any](), 0, 0
    is_allowed = np.zeros(0 if allowed is None else spec.source.rows, bool)
    is_allowed[[] if allowed is None else allowed] = True
    activity = "Filtering" if sort is None else "Sorting"
    for table in with_progress(spec.tables(), len(spec.plan.source), job, activity):
        columns = by_handle(with_derived(table))
        mask = np.ones(table.rows, bool) if allowed is None else is_allowed[table.positions].copy()
        for condition in conditions:
            mask &= condition.mask(columns, table.rows, job.raise_if_cancelled)
        indices.append((kept := np.flatnonzero(mask)) + done)
        source_rows.append(positions(within(table.positions, kept)))
        done += table.rows
        for part in _sort_keys(columns[sort[0]].data, kept) if sort else ():
            job.raise_if_cancelled()
            keys.append(part)
            _check_sort_size(key_bytes := key_bytes + part.nbytes)
    shown = np.concatenate(source_rows)
    if sort is not None and len(shown):
        job.begin("Sorting")
        shown = shown[_order(pa.concat_arrays(keys), sort[1])]
    elif allowed is not None:
        shown = allowed[np.isin(allowed, shown)]
    return Selection(np.concatenate(indices), shown)


def _sort_keys(data: ColumnData, rows: Array) -> Iterator[Any]:
    """Yield sort keys in chunks. Categories sort in their declared order, as in pandas."""
    present: Rows = rows[rows < data.length]
    beyond = len(rows) - (count := np.count_nonzero(rows < data.length))
    if count == data.length:
        present = slice(0, data.length)  # a slice needs no copy
    for part in [*sized_slices([data], present, _CHUNK_BYTES), slice(0, 0)]:
        keys = row_values(data, part).values
        if data.type.categories is not None and not data.type.shape:
            keys = category_codes(keys, data.type)
        elif data.type.shape:  # a part with an infinity has float keys, and all parts must agree
            keys = keys.cast(pa.float64())
        yield keys
    yield pa.nulls(beyond, keys.type)


def _check_sort_size(key_bytes: int) -> None:
    if key_bytes > _MAX_SORTED_BYTES:
        raise ValueError(
            f"This column holds more than {size(_MAX_SORTED_BYTES)}, which is too much to sort. "
            "Filter the rows first."
        )


def _order(keys: Any, is_descending: bool) -> Array:
    """The indices of a stable sort, with missing values last."""
    if not pa.types.is_primitive(keys.type):  # text is compared once for each distinct value
        encoded = keys.dictionary_encode()
        keys = pc.rank(encoded.dictionary).take(encoded.indices)
    order = pc.array_sort_indices(keys, order="descending" if is_descending else "ascending")
    return np.asarray(order.to_numpy().view(np.int64))
