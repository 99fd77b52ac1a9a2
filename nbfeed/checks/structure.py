"""Whether the columns make a table: their number, lengths, indexes and keys."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Column, Table
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Display, Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, counted, joined, names, quote
from nbfeed.schema.fields import Role
from nbfeed.schema.types import shape_text

EMPTY_INPUT = define(
    "empty-input",
    "error",
    "There are no feature columns, or `y` is a dict or a table with no columns. A `Feed` of just "
    "a named target can still be cut into windows.",
    example=("check({}, [0, 1])", 'check({"a": [1, 2]}, [0, 1])'),
    stops_batching=True,
)
INDEX_MISMATCH = define(
    "index-mismatch",
    "error",
    "The pandas indexes of the columns have different labels, or the same labels in a different "
    "order.",
    example=(
        'x, y = pd.DataFrame({"a": [1, 2]}), pd.Series([0, 1], index=[1, 0])\ncheck(x, y)',
        "check(x, y.loc[x.index])",
    ),
    remedies=(Remedy.REORDER,),
    stops_batching=True,
)
DUPLICATE_KEY = define(
    "duplicate-key",
    "error",
    "Two columns of `x`, or two of `y`, have the same name. Names are compared as text, so `1` "
    'and `"1"` are the same.',
    example=(
        'x = pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"])\ncheck(x)',
        'check(x.set_axis(["a", "b"], axis="columns"))',
    ),
    remedies=(Remedy.NUMBER_KEYS,),
    stops_batching=True,
)
KEY_CLASH = define(
    "key-clash",
    "error",
    "A column name is in both `x` and `y`.",
    example=('df = pd.DataFrame({"a": [1, 2], "b": [0, 1]})\ncheck(df, df["b"])', 'check(df, "b")'),
    remedies=(Remedy.DROP_COLUMNS, Remedy.RENAME_FEATURES),
    display=Display.SHARED_KEYS,
)


def check_structure(table: Table) -> Iterator[Finding]:
    yield from empty_sides(table)
    yield from _lengths(table)
    yield from _indexes(table)
    yield from _duplicate_keys(table.features, "x")
    yield from _duplicate_keys(table.targets, "y")
    yield from _key_clash(table)


def usual_length(table: Table) -> int:
    """The length that most columns have; the first column's breaks a tie."""
    lengths = Counter(column.data.length for column in table.columns if column.has_rows)
    return lengths.most_common(1)[0][0] if lengths else 0


def index_reference(table: Table) -> Column | None:
    """The column whose index the others are compared with."""
    usual = usual_length(table)
    indexed = (c for c in table.columns if c.origin.index is not None and c.data.length == usual)
    return next(indexed, None)


def is_reordering(reference: Any, other: Any) -> bool:
    """Whether two pandas indexes have the same unique labels."""
    if not (reference.is_unique and other.is_unique) or reference.nlevels != other.nlevels:
        return False
    return bool((other.get_indexer(reference) >= 0).all())


def empty_sides(table: Table) -> Iterator[Finding]:
    """A finding for each of `x` and `y` that has no columns."""
    if not table.features:
        advice = "pass a DataFrame or a dict with at least one column besides the targets"
        if any(target.origin.label is not None for target in table.targets):
            advice += "; for a time series, Feed(x, y).window(n) adds the target's past"
        yield finding(EMPTY_INPUT, "x has no columns", advice)
    if Role.TARGET in table.schema.forms and not table.targets:
        yield finding(EMPTY_INPUT, "y has no columns", "pass None for y if there is no target")


def _lengths(table: Table) -> Iterator[Finding]:
    usual = usual_length(table)
    odd = [c for c in table.columns if c.has_rows and c.data.length != usual]
    if not odd:
        return
    by_length = defaultdict(list)
    for column in odd:
        by_length[column.data.length].append(column.key)
    lengths = [
        f"{names(keys)} {'has' if len(keys) == 1 else 'have'} {counted(length, 'row')}"
        for length, keys in by_length.items()
    ]
    message = f"{joined(lengths)}, but {_other_columns_have(table, odd)} {usual:,}"
    advice = "filter every array with the same mask"
    for column in table.columns:
        wanted = usual if column in odd else odd[0].data.length
        if wanted in column.shape[1:]:
            axis = column.shape.index(wanted, 1)
            move = "transpose it" if len(column.shape) == 2 else f"use np.moveaxis(a, {axis}, 0)"
            advice = (
                f"{quote(column.key)} has shape {shape_text(column.shape)}, and its axis {axis} "
                f"would fit: rows go on the first axis, so {move}"
            )
            if column in odd:
                break
    for column in table.columns:
        if column.origin.advice and column.data.length < table.rows:
            advice = f"{column.origin.advice}; otherwise {advice}"
    if _lists_column_names(table):
        advice = "y looks like a list of column names: pass them as a tuple, or one as a string"
    yield finding("length-mismatch", message, advice, keys=[c.key for c in odd], count=len(odd))


def _other_columns_have(table: Table, odd: Sequence[Column]) -> str:
    features, targets = (
        [column for column in side if column.has_rows and column not in odd]
        for side in (table.features, table.targets)
    )
    if len(features) + len(targets) == 1:
        return f"{quote((features + targets)[0].key)} has"
    parts = []
    for kept, side, noun in (
        (features, table.features, "feature"),
        (targets, table.targets, "target"),
    ):
        label = noun if len(kept) == len(side) else f"other {noun}"
        if kept:
            parts.append(f"the {label if len(kept) == 1 else counted(len(kept), label)}")
    return f"{joined(parts)} have"


def _lists_column_names(table: Table) -> bool:
    if table.schema.bare_name(Role.TARGET) is None:
        return False
    target = table.targets[0].data
    if str(target.type) != "text" or not 0 < target.length <= len(table.features):
        return False
    return set(target.batch(np.arange(target.length))) <= {c.key for c in table.features}


def _indexes(table: Table) -> Iterator[Finding]:
    first = index_reference(table)
    if first is None:
        return
    sharing: dict[int, list[Column]] = defaultdict(list)
    for column in table.columns:
        if column.origin.index is not None and len(column.origin.index) == len(first.origin.index):
            sharing[id(column.origin.index)].append(column)
    for columns in sharing.values():
        if columns[0].origin.index.equals(first.origin.index):
            continue
        rows = np.flatnonzero(differing_labels(first.origin.index, columns[0].origin.index))
        if len(rows):
            yield _index_finding(first, columns, rows)


def differing_labels(first: Any, second: Any) -> Array:
    labels = [index.to_flat_index().to_numpy(object, copy=True) for index in (first, second)]
    for listed in labels:
        listed[pd.isna(listed)] = None
    return np.asarray(labels[0] != labels[1])


def _index_finding(first: Column, columns: Sequence[Column], rows: Array) -> Finding:
    index, keys, row = columns[0].origin.index, [column.key for column in columns], int(rows[0])
    if is_reordering(first.origin.index, index):
        problem = f"has the same labels as that of {quote(first.key)}, in another order"
        advice = "reorder it by label, as in y.loc[x.index]; nbfeed pairs rows by position"
    else:
        problem = f"has different labels from that of {quote(first.key)}"
        advice = (
            "take both from the same frame; if the rows do pair up by position, "
            "call .reset_index(drop=True) on both"
        )
    message = Text(
        f"the index of {names(keys)} {problem}: the first difference is at ",
        at_row(row),
        f", {quote(index[row])} against {quote(first.origin.index[row])}",
    )
    return finding(INDEX_MISMATCH, message, advice, keys=keys, count=len(rows), rows=rows)


def _duplicate_keys(columns: Sequence[Column], side: str) -> Iterator[Finding]:
    by_key = defaultdict(list)
    for index, column in enumerate(columns):
        by_key[column.key].append(index)
    for key, indices in by_key.items():
        if len(indices) < 2:
            continue
        message = (
            f"{quote(key)} names {len(indices)} columns of {side}, "
            f"at positions {joined([str(index) for index in indices])}"
        )
        labels = list(dict.fromkeys(quote(columns[index].origin.label) for index in indices))
        if len(labels) > 1:
            message += f": the labels {joined(labels)} are the same once they are text"
        yield finding(
            DUPLICATE_KEY, message, "rename or drop all but one", keys=[key], count=len(indices)
        )


def _key_clash(table: Table) -> Iterator[Finding]:
    targets = set(table.schema.targets)
    shared = [key for key in dict.fromkeys(table.schema.features) if key in targets]
    if shared:
        message = (
            f"{counted(len(shared), 'key')} {'is' if len(shared) == 1 else 'are'} in both x and y: "
            f"{names(shared, 50)}"
        )
        advice = "drop it from x, or the model is handed its answer; if it is other data, rename it"
        yield finding(KEY_CLASH, message, advice, keys=shared, count=len(shared))


def rows_with_other_labels(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    (table,) = tables
    odd = next(c for c in table.columns if c.key in finding.keys and c.origin.index is not None)
    reference = index_reference(table)
    assert reference is not None
    return [np.flatnonzero(differing_labels(reference.origin.index, odd.origin.index))]
