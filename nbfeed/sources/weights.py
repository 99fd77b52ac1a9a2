"""A source with a weight for each row: given, taken from a column, or balancing the classes."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import positions, within
from nbfeed.columns.dense import DenseData
from nbfeed.findings import DataError, Report, finding
from nbfeed.findings.wording import at_rows, counted, names, quote
from nbfeed.schema.fields import Field
from nbfeed.schema.keys import unused_key
from nbfeed.sources.memory import collect
from nbfeed.sources.source import RowSource
from nbfeed.storage.store_paths import AnyPath

KEY = "sample_weight"


class Balance(NamedTuple):
    """Each source row's class number after the feed's maps, and before them.

    `source_classes` is None if the source's own target is not one class for each row.
    """

    classes: Array
    source_classes: Array | None


class WeightedSource(RowSource):
    """A row source with weights, which replace any that it had.

    `weights` has a cell for each row, or names one of the columns. `balance` is set if the weights
    balance classes.
    """

    def __init__(
        self, rows: RowSource, weights: Column | str, balance: Balance | None = None
    ) -> None:
        self._rows, self._weights, self.balance = rows, weights, balance
        self.findings, self.is_made_per_batch = rows.findings, rows.is_made_per_batch
        self.table_path = rows.table_path

    @classmethod
    def of(cls, rows: RowSource, weights: Any) -> "WeightedSource":
        """Add the `weights` of a user. Invalid ones raise now if they are in memory."""
        if isinstance(weights, str):
            if weights not in (*rows.schema.features, rows.schema.weights):
                raise ValueError(
                    f"weights names {quote(weights)}, which is neither 'balanced' nor one of the "
                    f"features, {names(rows.schema.features)}."
                )
            source = cls(rows, weights)
            _require_valid(source.outline.columns[-1], slice(0, source.outline.rows))
            return source
        if isinstance(weights, Mapping) or np.isscalar(weights):
            raise TypeError(
                "weights takes an array with one for each row, a column's name as a string, or "
                f"'balanced', but got {quote(weights)}. For a weight for each class, look each "
                "row's up, as in y.map(class_weights)."
            )
        (column,) = collect({_key_in(rows): weights}).columns
        if column.data.length != rows.rows or not column.has_rows:
            message = f"weights has {counted(column.data.length, 'row')}, but x has {rows.rows:,}"
            advice = "give one for each row of the original x, before any split, select or filter"
            raise DataError([finding("length-mismatch", message, advice, keys=[column.key])])
        _require_valid(column, slice(0, rows.rows))
        return cls(rows, column)

    @classmethod
    def balanced(cls, rows: RowSource, balance: Balance, used: Array) -> "WeightedSource":
        """A source in which each class weighs the same, among the rows at the positions `used`."""
        if isinstance(rows, WeightedSource) and rows.balance is not None:
            rows = rows._rows
        classes = balance.classes
        sizes = np.bincount(classes[used], minlength=classes.max(initial=0) + 1)
        class_weights = len(used) / (max(np.count_nonzero(sizes), 1) * np.maximum(sizes, 1))
        data = DenseData(class_weights.astype(np.float32)[classes])
        return cls(rows, Column(Field(_key_in(rows), data.type), data), balance)

    def for_rows(self, used: Array) -> "WeightedSource":
        return self if self.balance is None else self.balanced(self._rows, self.balance, used)

    @property
    def rows(self) -> int:
        return self._rows.rows

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    @property
    def unweighted(self) -> RowSource:
        return self._rows.unweighted

    @cached_property
    def outline(self) -> Table:
        return self._weighted(self._rows.outline)

    def take(self, rows: Rows) -> Table:
        return self._weighted(self._rows.take(rows))

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        return map(self._weighted, self._rows.scan(rows))

    @property
    def has_random_access(self) -> bool:
        return self._rows.has_random_access

    @property
    def file_starts(self) -> tuple[int, ...]:
        return self._rows.file_starts

    @property
    def paths(self) -> list[AnyPath]:
        return self._rows.paths

    def prepare_for_any_order(self) -> None:
        self._rows.prepare_for_any_order()

    def pass_in_any_order(self) -> AbstractContextManager[None]:
        return self._rows.pass_in_any_order()

    def with_targets(self, y: Any) -> RowSource:
        return WeightedSource(self._rows.with_targets(y), self._weights)

    def review(self, report: Report) -> Report:
        return self._rows.review(report)

    def _weighted(self, table: Table) -> Table:
        if not isinstance(weights := self._weights, str):
            is_all = isinstance(table.positions, slice) and table.rows == self.rows
            return table.with_weights(
                weights if is_all else Column(weights.field, weights.data.pick(table.positions))
            )
        column = next(column for column in table.columns if column.key == weights)
        if not self._rows.is_in_memory:
            _require_valid(column, table.positions)
        others = Table.of(
            (c for c in (*table.features, *table.targets) if c is not column), table.schema.forms
        )
        weighted = others.with_weights(column)
        is_same = len(weighted.data) == len(table.data)
        return replace(
            weighted,
            positions=table.positions,
            records=table.records if is_same else None,
            index=table.index,
        )


def _key_in(rows: RowSource) -> str:
    return unused_key(KEY, (*rows.schema.features, *rows.schema.targets))


def _require_valid(column: Column, rows: Rows) -> None:
    key, column_type = column.key, column.type
    is_numbers = (
        not column.data.length if column_type.dtype == "null" else column_type.numpy.kind in "biuf"
    )
    if column.data.fault or column_type.ragged or not is_numbers:
        message, advice = (
            f"the weights {quote(key)} hold {column_type}",
            "give one number for each row",
        )
        raise DataError([finding("unsupported-type", message, advice, keys=[key])])
    wrong = [np.zeros(0, np.int64)]
    for part, chunk in column.data.chunks():
        is_wrong = chunk.missing | chunk.rows_with(~np.isfinite(chunk.values) | (chunk.values < 0))
        wrong.append(positions(within(rows, part))[is_wrong])
    if len(wrong_rows := np.concatenate(wrong)):
        where = at_rows(wrong_rows, len(wrong_rows))
        message = f"the weights {quote(key)} are negative, missing or infinite in {where}"
        advice = "give each row a weight of 0 or more; one of 0 leaves the row out of the loss"
        raise DataError(
            [
                finding(
                    "out-of-range",
                    message,
                    advice,
                    keys=[key],
                    count=len(wrong_rows),
                    rows=wrong_rows,
                )
            ]
        )
