"""One pass over the rows, which finds those that the filters leave and puts them in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array, ColumnData, Rows, Table
from nbfeed.columns.data import portions, positions, within
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.row_values import category_codes
from nbfeed.findings.wording import size
from nbfeed.runtime.jobs import Job
from nbfeed.views.explorer.conditions import Condition
from nbfeed.views.explorer.values import row_values
from nbfeed.views.grid import by_handle

_BYTES_A_STEP = 16 << 20
_MOST_SORTED_BYTES = 1 << 30


@dataclass(frozen=True)
class Selection:
    """`own` counts among the rows on show, in their own order. `positions` is in the order shown.

    `other_records` is set where the table shows records that are no rows of the source.
    """

    own: Array
    positions: Array
    other_records: Array | None = None


def watched(tables: Iterator[Table], total: int, job: Job[Any], doing: str) -> Iterator[Table]:
    done, progress = 0, job.reporter(doing, "{:,} of {:,}".format)
    job.begin(doing)
    for table in tables:
        yield table
        done += table.rows
        progress(done, total)


def select(
    pipeline: Pipeline,
    with_derived: Callable[[Table], Table],
    conditions: Sequence[Condition],
    listed: Array | None,
    sort: tuple[str, bool] | None,
    job: Job[Any],
) -> Selection:
    """`listed` holds the only positions that may be shown, in their order if there is no `sort`."""
    pause = job.raise_if_cancelled
    own, found, keys, done = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], list[Any](), 0
    held = 0
    is_listed = np.zeros(0 if listed is None else pipeline.source.rows, bool)
    is_listed[[] if listed is None else listed] = True
    for table in watched(
        pipeline.tables(),
        len(pipeline.plan.source),
        job,
        "Filtering" if sort is None else "Sorting",
    ):
        columns = by_handle(with_derived(table))
        mask = np.ones(table.rows, bool) if listed is None else is_listed[table.positions].copy()
        for condition in conditions:
            mask &= condition.mask(columns, table.rows, pause)
        own.append((kept := np.flatnonzero(mask)) + done)
        found.append(positions(within(table.positions, kept)))
        done += table.rows
        for part in _sort_keys(columns[sort[0]].data, kept) if sort else ():
            pause()
            keys.append(part)
            _require_room(held := held + part.nbytes)
    shown = np.concatenate(found)
    if sort is not None and len(shown):
        job.begin("Sorting")
        shown = shown[_order(pa.concat_arrays(keys), sort[1])]
    elif listed is not None:
        shown = listed[np.isin(listed, shown)]
    return Selection(np.concatenate(own), shown)


def _sort_keys(data: ColumnData, rows: Array) -> Iterator[Any]:
    """Categories go in their own order, as in pandas."""
    reached: Rows = rows[rows < data.length]
    beyond = len(rows) - (count := np.count_nonzero(rows < data.length))
    if count == data.length:
        reached = slice(0, data.length)  # a slice needs no copy
    for part in [*portions([data], reached, _BYTES_A_STEP), slice(0, 0)]:
        keys = row_values(data, part).values
        if data.type.categories is not None and not data.type.shape:
            keys = category_codes(keys, data.type)
        elif data.type.shape:  # a part with an infinity has float keys, and all parts must agree
            keys = keys.cast(pa.float64())
        yield keys
    yield pa.nulls(beyond, keys.type)


def _require_room(held: int) -> None:
    if held > _MOST_SORTED_BYTES:
        raise ValueError(
            f"This column holds more than {size(_MOST_SORTED_BYTES)}, which is too much to sort. "
            "Filter the rows first."
        )


def _order(keys: Any, is_descending: bool) -> Array:
    """The indices of a stable sort, with missing values last."""
    if not pa.types.is_primitive(keys.type):  # text is compared once for each distinct value
        encoded = keys.dictionary_encode()
        keys = pc.rank(encoded.dictionary).take(encoded.indices)
    order = pc.array_sort_indices(keys, order="descending" if is_descending else "ascending")
    return np.asarray(order.to_numpy().view(np.int64))
