"""Arguments that were drawn at random, as in `inspect(df.sample(100))`.

Running such an argument's source text again would give other data, so `code` must not repeat it.
"""

import ast
import random
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_DRAWING_NAME = re.compile(
    r"sample|shuffled?|permutation|choices?|random(_\w+)?|rand(n|int|perm)?|train_test_split"
)
_SEED_OPTIONS = ("random_state", "seed")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MAX_LISTED_ROWS = 100_000


def is_random(expression: str, scope: Mapping[str, Any]) -> bool:
    """Whether the source text uses a random generator, or draws without a fixed seed."""
    nodes = list(ast.walk(ast.parse(expression)))
    if any(isinstance(n, ast.Name) and isinstance(scope.get(n.id), _GENERATORS) for n in nodes):
        return True
    return any(_is_unseeded_draw(node) for node in nodes if isinstance(node, ast.Call))


def same_rows(value: Any, expression: str, scope: Mapping[str, Any]) -> str | None:
    """Source text that picks exactly `value` out of a pandas variable in `expression`, if any."""
    if not isinstance(value, pd.DataFrame | pd.Series) or len(value) > _MAX_LISTED_ROWS:
        return None
    for node in ast.walk(ast.parse(expression)):
        if isinstance(node, ast.Name) and (picks := _picks(value, scope.get(node.id))):
            return node.id + picks
    return None


def _is_unseeded_draw(call: ast.Call) -> bool:
    names = ast.unparse(call.func).split(".")
    if names[-1] in ("default_rng", "RandomState"):
        return not (call.args or call.keywords)
    is_draw = bool(_DRAWING_NAME.fullmatch(names[-1])) or names[-2:-1] == ["random"]
    seeds = (ast.unparse(option.value) for option in call.keywords if option.arg in _SEED_OPTIONS)
    # A generator that is made in the same expression is judged by its own call.
    has_generator = len(names) > 1 and names[-2].startswith(("default_rng(", "RandomState("))
    return is_draw and not has_generator and all(seed == "None" for seed in seeds)


def _picks(value: pd.DataFrame | pd.Series, whole: Any) -> str | None:
    """The indexing that gives `value` from `whole`. The result is compared, not assumed."""
    if not isinstance(whole, pd.DataFrame | pd.Series):
        return None
    columns: Any = value.name if value.ndim == 1 else value.columns.tolist()
    column_text = ""
    try:
        if whole.ndim == 2 and columns != whole.columns.tolist():
            whole, column_text = whole[columns], f"[{columns!r}]"
        is_renumbered = value.index.equals(pd.RangeIndex(len(value)))
        if whole.index.is_unique and not is_renumbered:
            rows = whole.index.get_indexer(value.index)
        else:
            rows = _matching_rows(value, whole, by_index=not is_renumbered)
    except (KeyError, TypeError):  # other columns, or cells that cannot be hashed
        return None
    picked, row_text = whole.iloc[rows], f".iloc[{rows.tolist()}]"
    if is_renumbered:
        picked, row_text = picked.reset_index(drop=True), f"{row_text}.reset_index(drop=True)"
    return column_text + row_text if picked.equals(value) else None


def _matching_rows(value: Any, whole: Any, *, by_index: bool) -> Any:
    """For each row of `value`, the position of an equal row of `whole`."""
    wanted, hashes = (pd.util.hash_pandas_object(rows, by_index) for rows in (value, whole))
    distinct, first_rows = np.unique(hashes, return_index=True)
    return first_rows[pd.Index(distinct).get_indexer(wanted)]
