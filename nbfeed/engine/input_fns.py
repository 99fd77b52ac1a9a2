"""Replacements for the two functions of `tf.estimator.inputs`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.checks import stops_batching, type_errors
from nbfeed.columns import Column, Table, collect
from nbfeed.columns.table import unused_key
from nbfeed.columns.types import shape_text
from nbfeed.engine.feed import Feed, feed_of
from nbfeed.engine.pipeline import Pipeline
from nbfeed.engine.plan import Plan, make_plan
from nbfeed.findings import CATALOGUE, Finding, raise_any
from nbfeed.findings.wording import quote


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    *,
    seed: int | None = None,
) -> Callable[[], Feed]:
    """A function that returns a `Feed` on an array or a dict of arrays, with keys sorted.

    `shuffle` must be given. `queue_capacity` and `num_threads` change nothing.
    """
    plan = _planner(batch_size, num_epochs, shuffle, seed)

    def input_fn() -> Feed:
        if not isinstance(x, Mapping | np.ndarray):
            raise TypeError(
                f"x must be a dict or a NumPy array, but got a {type(x).__name__}. "
                "For a DataFrame, use pandas_input_fn or Feed."
            )
        table = collect(x, y)
        table = _with_target_key(table, unused_key("target", table.layout.features))
        table = replace(
            table,
            features=_by_key(table.features),
            targets=None if table.targets is None else _by_key(table.targets),
        )
        raise_any(
            _with_shapes(found, table)
            for found in type_errors(table)
            if CATALOGUE[found.code].stops_batching or found.code == "key-clash"
        )
        return feed_of(Pipeline(table, plan(table.rows)))

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
    *,
    seed: int | None = None,
) -> Callable[[], Feed]:
    """A function that returns a `Feed` on a copy of a DataFrame.

    `shuffle` must be given. `queue_capacity` and `num_threads` change nothing.
    """
    plan = _planner(batch_size, num_epochs, shuffle, seed)
    if not isinstance(target_column, str):
        raise TypeError(f"target_column must be a string, but got {quote(target_column)}.")
    if not isinstance(x, pd.DataFrame):
        raise TypeError(
            f"x must be a DataFrame, but got a {type(x).__name__}. "
            "For arrays, use numpy_input_fn or Feed."
        )
    if y is not None and target_column in x.columns:
        raise ValueError(
            f"target_column {quote(target_column)} is already a column of x. "
            "Drop that column from x, or pass another target_column."
        )
    table = _with_target_key(collect(_snapshot(x), _snapshot(y)), target_column)
    raise_any(stops_batching(table))
    return lambda: feed_of(Pipeline(table, plan(table.rows)))


def _planner(batch_size: Any, num_epochs: Any, shuffle: Any, seed: Any) -> Callable[[int], Plan]:
    def plan(rows: int) -> Plan:
        return make_plan(
            rows, shuffle=shuffle, batch_size=batch_size, num_epochs=num_epochs, seed=seed
        )

    plan(0)  # wrong options are refused at once
    return plan


def _snapshot(data: Any) -> Any:
    """A copy that later edits do not reach, those inside list and array cells included."""
    if isinstance(data, Mapping):
        return {key: _snapshot(column) for key, column in data.items()}
    if isinstance(data, pd.DataFrame):
        frame = data.copy()
        for position in np.flatnonzero(data.dtypes == np.dtype(object)).tolist():
            frame.isetitem(position, _snapshot(data.iloc[:, position]))
        return frame
    if isinstance(data, pd.Series) and data.dtype == object:
        cells = np.fromiter((_snapshot(cell) for cell in data), object, len(data))
        return pd.Series(cells, data.index, object, data.name)
    if isinstance(data, list):
        return [_snapshot(cell) for cell in data]
    return data.copy() if isinstance(data, pd.Series | np.ndarray) else data


def _by_key(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    return tuple(sorted(columns, key=lambda column: column.key))


def _with_target_key(table: Table, key: str) -> Table:
    """A bare target's own name plays no part in the input functions."""
    if not table.bare_y or table.targets is None or len(table.targets) != 1:
        return table
    return replace(table, targets=(replace(table.targets[0], key=key, label=key),))


def _with_shapes(found: Finding, table: Table) -> Finding:
    if found.code != "length-mismatch":
        return found
    message = found.message
    for side, columns in (("x", table.features), ("y", table.targets or ())):
        if columns:
            listed = ", ".join(f"{quote(c.key)} {shape_text(c.shape)}" for c in columns)
            message += f"; shapes in {side}: {listed}"
    return replace(found, message=message)
