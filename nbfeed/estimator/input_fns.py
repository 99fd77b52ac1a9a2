"""Replacements for the two functions of `tf.estimator.inputs`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.checks.types import stops_batching, type_findings
from nbfeed.columns import Table
from nbfeed.feed.feed import Feed, feed_of
from nbfeed.feed.plan import Plan, make_plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import CATALOGUE, Finding, raise_any
from nbfeed.findings.model import message_of
from nbfeed.findings.wording import quote
from nbfeed.schema.fields import Role
from nbfeed.schema.keys import unused_key
from nbfeed.schema.types import shape_text
from nbfeed.sources.memmaps import PicklesMemmaps
from nbfeed.sources.memory import collect
from nbfeed.sources.source import MemorySource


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
    """Make an input function for arrays, as `tf.estimator.inputs.numpy_input_fn` did.

    Parameters
    ----------
    x : numpy.ndarray or dict of arrays
        The features. A dict's keys are sorted.
    y : numpy.ndarray or dict of arrays, optional
        The targets.
    batch_size : int
        The rows in a batch.
    num_epochs : int or None
        The passes over the rows. None is endless.
    shuffle : bool
        Whether each epoch is a new permutation. It must be given.
    queue_capacity, num_threads : int
        Accepted for compatibility with `tf.estimator`. They have no effect.
    seed : int, optional
        Fixes the order. Without it, each call of the function draws one.

    Returns
    -------
    callable
        A function of no arguments that returns a `Feed`. It can be pickled.

    Examples
    --------
    >>> input_fn = nbfeed.numpy_input_fn({"a": np.array([1, 2, 3])}, batch_size=2, shuffle=False)
    >>> list(input_fn())
    [{'a': array([1, 2])}, {'a': array([3])}]
    """
    return _NumpyInputFn(x, y, _planner(batch_size, num_epochs, shuffle, seed))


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
    """Make an input function for a DataFrame, as `tf.estimator.inputs.pandas_input_fn` did.

    Parameters
    ----------
    x : pandas.DataFrame
        The features. They are copied now. The index is no part of a batch.
    y : Series, DataFrame or array-like, optional
        The targets. An index must equal that of `x`.
    batch_size : int
        The rows in a batch.
    num_epochs : int or None
        The passes over the rows. None is endless.
    shuffle : bool
        Whether each epoch is a new permutation. It must be given.
    queue_capacity, num_threads : int
        Accepted for compatibility with `tf.estimator`. They have no effect.
    target_column : str
        The name for a single target. It must not be a column of `x`.
    seed : int, optional
        Fixes the order. Without it, each call of the function draws one.

    Returns
    -------
    callable
        A function of no arguments that returns a `Feed`. It can be pickled.

    Examples
    --------
    >>> frame = pd.DataFrame({"a": [1, 2]})
    >>> nbfeed.pandas_input_fn(frame, pd.Series([0, 1]), shuffle=False)().batch(0)
    ({'a': array([1, 2])}, array([0, 1]))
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
    return _PandasInputFn(MemorySource(table), plan)


# These are classes because a closure cannot be pickled for another process.
class _NumpyInputFn(PicklesMemmaps):
    def __init__(self, x: Any, y: Any, plan: Callable[[int], Plan]) -> None:
        self.__name__, self._x, self._y, self._plan = "input_fn", x, y, plan

    def __call__(self) -> Feed:
        x, y, plan = self._x, self._y, self._plan
        if not isinstance(x, Mapping | np.ndarray):
            raise TypeError(
                f"x must be a dict or a NumPy array, but got a {type(x).__name__}. "
                "For a DataFrame, use pandas_input_fn or Feed."
            )
        table = collect(x, y)
        table = _with_target_key(table, unused_key("target", table.schema.features))
        table = Table.of(sorted(table.columns, key=lambda column: column.key), table.schema.forms)
        raise_any(
            _with_shapes(problem, table)
            for problem in type_findings(table)
            if CATALOGUE[problem.code].stops_batching or problem.code == "key-clash"
        )
        return feed_of(FeedSpec(MemorySource(table), plan(table.rows)))


class _PandasInputFn:
    def __init__(self, source: MemorySource, plan: Callable[[int], Plan]) -> None:
        self.__name__, self._source, self._plan = "input_fn", source, plan

    def __call__(self) -> Feed:
        return feed_of(FeedSpec(self._source, self._plan(self._source.rows)))


def _planner(batch_size: Any, num_epochs: Any, shuffle: Any, seed: Any) -> Callable[[int], Plan]:
    plan = partial(
        make_plan, shuffle=shuffle, batch_size=batch_size, num_epochs=num_epochs, seed=seed
    )
    plan(0)  # wrong options are refused at once
    return plan


def _snapshot(data: Any) -> Any:
    """A deep copy of the data, so that later edits, even inside cells, do not reach it."""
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


def _with_target_key(table: Table, key: str) -> Table:
    """The table with its bare target renamed to `key`, since that target's name plays no part."""
    if table.schema.bare_name(Role.TARGET) is None or len(table.targets) != 1:
        return table
    columns = [*table.features, table.targets[0].changed(name=key)]
    return replace(Table.of(columns, table.schema.forms), index=table.index)


def _with_shapes(problem: Finding, table: Table) -> Finding:
    if problem.code != "length-mismatch":
        return problem
    message = message_of(problem)
    for side, columns in (("x", table.features), ("y", table.targets)):
        if columns:
            listed = ", ".join(f"{quote(c.key)} {shape_text(c.shape)}" for c in columns)
            message += f"; shapes in {side}: {listed}"
    return replace(problem, message=message)
