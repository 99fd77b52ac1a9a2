"""Cells that Dask has turned to text.

With `dataframe.convert-string` on, as it is by default, Dask casts every object column to text,
whatever it holds. The text cannot tell: `[1, 2]` may be sound JSON, and bytes are just decoded.
So the cells are looked at as they were before the cast, in the frame's expression.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from dask.dataframe.dask_expr import new_collection

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote
from nbfeed.schema.keys import key_of

# By a column's label, the type of its first cell that is no text.
NotText = Mapping[Any, str]

_ADVICE = (
    "call dask.config.set({'dataframe.convert-string': False}) before you make the Dask DataFrame"
)


def not_text(part: Any) -> NotText:
    """The object columns of a partition that hold something other than text."""
    types = {}
    for label, cells in _columns(part):
        if cells.dtype == object and pd.api.types.infer_dtype(cells) not in ("string", "empty"):
            kinds = (type(cell).__name__ for cell in cells.dropna() if not isinstance(cell, str))
            if kind := next(kinds, None):
                types[label] = kind
    return types


def cast_in_memory(frame: Any) -> NotText:
    """The columns that are not text in the pandas frames behind a Dask frame."""
    frames = (getattr(step.operand("frame"), "_data", None) for step in _casts(frame, "FromPandas"))
    return {label: kind for part in frames for label, kind in not_text(part).items()}


def parts_before_casts(frame: Any) -> Iterator[Any]:
    """The first partition of each lazy input that has object columns. The frame shares its task."""
    for step in _casts(frame, "ArrowStringConversion"):
        if any(cells.dtype == object for _, cells in _columns(step.frame._meta)):
            yield new_collection(step.frame).to_delayed(optimize_graph=False)[0]


def cast_findings(frame: Any, cast: NotText, bare_key: str) -> Iterator[Finding]:
    """An error for each text column of the frame that comes from cells that were not text."""
    for label in _text_labels(frame._meta) if cast else ():
        inputs = _text_inputs(frame, label)
        origins = [label] if label in inputs else inputs  # under another name, any may be it
        if origins and all(origin in cast for origin in origins):
            yield cast_finding(bare_key if label is None else key_of(label), cast[origins[0]])


def cast_finding(key: str, kind: str, has_failed: bool = False) -> Finding:
    verb = "cannot turn" if has_failed else "has turned"
    return finding(
        "misread-table",
        f"{quote(key)} held {kind} cells, which Dask's dataframe.convert-string {verb} to text",
        _ADVICE,
        keys=[key],
        severity="error",
    )


def _text_inputs(frame: Any, label: Any) -> list[Any]:
    """The labels of the cast columns that this one may be made of."""

    def read_by(collection: Any) -> list[Any]:
        steps = _casts(collection, "FromPandas", "ArrowStringConversion")
        return [name for step in steps for name in _text_labels(step._meta)]

    try:
        return read_by((frame[label] if frame.ndim == 2 else frame).simplify())
    except Exception:  # Dask's optimiser fails on some frames that it can compute
        return read_by(frame)


def _casts(frame: Any, *kinds: str) -> Iterator[Any]:
    for step in frame.expr.walk():
        if type(step).__name__ in kinds and getattr(step, "pyarrow_strings_enabled", True):
            yield step


def _columns(part: Any) -> list[tuple[Any, Any]]:
    if isinstance(part, pd.DataFrame):
        return list(part.items())
    return [(part.name, part)] if isinstance(part, pd.Series) else []


def _text_labels(part: Any) -> list[Any]:
    """The labels of the text columns, and of the categorical columns of text."""
    dtypes = ((label, getattr(c.dtype, "categories", c).dtype) for label, c in _columns(part))
    return [label for label, dtype in dtypes if isinstance(dtype, pd.StringDtype)]
