"""Making Dask read only the columns that its frames need.

Dask's whole optimiser would also join small partitions, and differently in x and in y. Its first
stage, `simplify`, pushes the choice of columns down to the files and leaves partitions alone.
"""

from collections import Counter
from typing import Any

import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise


def projected(frames: list[Any]) -> list[Any]:
    """The same rows in the same partitions, from no more columns than they need."""
    try:
        simplified = _simplified(frames)
        has_same_parts = [f.npartitions for f in simplified] == [f.npartitions for f in frames]
    except Exception:  # Dask's optimiser fails on some frames that it can compute
        return frames
    is_shared = len(frames) == 1 or _unrepeatable(simplified) <= _unrepeatable(frames)
    return simplified if has_same_parts and is_shared else frames


def _simplified(frames: list[Any]) -> list[Any]:
    """As the inputs of one step that needs all their columns, so that they share their work."""
    labels = dict.fromkeys(label for frame in frames for label in frame.expr.columns)
    first, *others = frames
    both = first.map_partitions(
        _never_run, *others, meta=pd.DataFrame(columns=list(labels)), align_dataframes=False
    )
    return list(map(new_collection, both.simplify().expr.args))


def _never_run(*parts: Any) -> None:
    raise AssertionError


def _unrepeatable(frames: list[Any]) -> Counter[type]:
    """Steps that may give other rows, or another order, when run once for x and again for y."""
    steps = {step._name: step for frame in frames for step in frame.expr.walk()}
    return Counter(
        type(step)
        for step in steps.values()
        if step.dependencies()
        and (not isinstance(step, Blockwise) or any(map(callable, step.operands)))
    )
