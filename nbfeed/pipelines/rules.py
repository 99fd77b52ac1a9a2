"""A user's own rules, as checks."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from nbfeed.accumulators.check import Check, Context, MakeCheck
from nbfeed.accumulators.rows import AllMatchingRows, MatchingRows
from nbfeed.checks.types import stops_batching
from nbfeed.columns import Array, Table
from nbfeed.columns.batching import SourceBatch
from nbfeed.columns.data import positions, sized_slices, within
from nbfeed.feed.selection import MAX_BYTES_PER_CALL, returned_mask
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.map import Map
from nbfeed.findings import CATALOGUE, Finding, Location, finding
from nbfeed.findings.codes import Code, Remedy, Severity
from nbfeed.findings.errors import explain
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, printable, quote, tuple_text


@dataclass(frozen=True)
class Rule:
    """A function that marks bad rows, with the code and help of its finding. See `rule`."""

    function: Callable[..., Any]
    definition: Code = field(repr=False)
    help: str = field(repr=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def rule(
    code: str, *, severity: Severity = "warning", help: str = "correct or drop the rows"
) -> Callable[[Callable[..., Any]], Rule]:
    """Turn a function into a check, for the `rules` of `check`, `inspect` and `write_tfrecord`.

    The function is called as `Feed.filter` would call it, on many rows at a time, and returns
    True for each bad row. The first paragraph of its docstring becomes the finding's message.

    Parameters
    ----------
    code : str
        The finding's code, of letters, digits, hyphens and underscores. `ignore` takes it.
    severity : {"warning", "error", "info"}
        An error stops an export, and cannot be ignored.
    help : str
        What to do about the rows.

    Returns
    -------
    callable
        A decorator. The rule that it returns can still be called as the function.

    Raises
    ------
    ValueError
        If the code is a built-in one.

    Examples
    --------
    >>> @nbfeed.rule("negative-price", help="drop the refunds")
    ... def negative_price(features):
    ...     "The price is below zero."
    ...     return features["price"] < 0
    >>> nbfeed.check({"price": [4, -2, 7]}, rules=[negative_price]).findings[0].rows
    (1,)
    """
    if not isinstance(code, str) or not isinstance(help, str):
        raise TypeError("A rule's code and help are text, as in @nbfeed.rule('negative-price').")
    if not re.fullmatch(r"[\w-]+", code):
        raise ValueError(
            f"A rule's code has only letters, digits, hyphens and underscores, not {quote(code)}."
        )
    if code in CATALOGUE:
        raise ValueError(f"{quote(code)} is a built-in code. Choose another for the rule.")
    if severity not in ("error", "warning", "info"):
        raise ValueError(f"severity must be 'error', 'warning' or 'info', not {quote(severity)}.")

    def decorate(function: Callable[..., Any]) -> Rule:
        if not callable(function):
            raise TypeError(f"The rule {quote(code)} needs a function, but got {quote(function)}.")
        docstring = inspect.getdoc(function) if inspect.isroutine(function) else None
        summary = " ".join((docstring or "").partition("\n\n")[0].split()).removesuffix(".")
        definition = Code(
            code,
            severity,
            printable(summary) or "the rule is broken",
            remedies=(Remedy.DROP_ROWS,),
            blames_steps=False,  # it may not fit the batches of earlier steps
            holds_for_samples=True,
        )
        return Rule(function, definition, printable(help))

    return decorate


@dataclass(frozen=True)
class Rules:
    """A validated `rules` argument. With `keeps_rows`, a finding has all its rows in a location."""

    rules: tuple[Rule, ...] = ()
    keeps_rows: bool = False

    @classmethod
    def of(cls, argument: Iterable[Rule], keeps_rows: bool = False) -> Self:
        by_code: dict[str, Rule] = {}
        for entry in argument if isinstance(argument, Iterable) else [argument]:
            if not isinstance(entry, Rule):
                raise TypeError(
                    f"rules holds {quote(entry)}, which is no rule. Pass a list of functions that "
                    "are decorated with @nbfeed.rule(code)."
                )
            if by_code.setdefault(entry.definition.name, entry) is not entry:
                raise ValueError(f"Two rules have the code {quote(entry.definition.name)}.")
        return cls(tuple(by_code.values()), keeps_rows)

    @property
    def codes(self) -> list[Code]:
        return [rule.definition for rule in self.rules]

    def checks(self, is_dense: Callable[[str], bool] | None = None) -> tuple[MakeCheck, ...]:
        """`is_dense` tells the keys that each batch held as one array, if tables join batches."""
        return tuple(partial(_RuleCheck, rule, self.keeps_rows, is_dense) for rule in self.rules)


NO_RULES = Rules()


class _RuleCheck(Check):
    reads = "source"

    def __init__(
        self, rule: Rule, keeps_rows: bool, is_dense: Callable[[str], bool] | None
    ) -> None:
        self._definition, self._help, self._is_dense = rule.definition, rule.help, is_dense
        self._step: Map | None = Map(rule.function)
        self._bad_rows, self._rows = AllMatchingRows() if keeps_rows else MatchingRows(), 0
        self._failure: str | None = None
        self._is_left_out = False

    def update(self, table: Table) -> None:
        self._is_left_out |= bool(stops_batching(table))
        for rows in sized_slices(table.data, slice(0, table.rows), MAX_BYTES_PER_CALL):
            if self._failure is not None or self._is_left_out:
                return
            part = table.pick(rows)
            mask = np.zeros(part.rows, bool)
            for places, batch in self._batches(part):
                mask[places] = self._failure is None and self._mask(batch)
            self._bad_rows.add(mask, within(table.positions, rows))
            self._rows += part.rows

    def merge(self, later: Self, first_row: int = 0) -> None:
        self._bad_rows.merge(later._bad_rows, first_row)
        self._rows += later._rows
        self._failure = self._failure or later._failure
        self._is_left_out |= later._is_left_out

    def release_tables(self) -> None:
        self._step = None  # the user's function may hold anything, and need not travel back

    def findings(self, context: Context) -> Iterator[Finding]:
        code, bad_rows = self._definition, self._bad_rows
        if self._failure is not None:
            yield finding(
                "rule-failed",
                f"the rule {quote(code.name)} {self._failure}",
                "a rule is called as a filter is, and returns True or False for each row",
            )
        elif bad_rows.count and not self._is_left_out:
            message = Text(
                f"{code.meaning}, in {bad_rows.count:,} of {counted(self._rows, 'row')} (",
                bad_rows.where,
                ")",
            )
            kept = (
                np.sort(np.concatenate(bad_rows.parts))
                if isinstance(bad_rows, AllMatchingRows)
                else None
            )
            locations = [] if kept is None else [Location("", rows=tuple(kept.tolist()))]
            yield finding(
                code,
                message,
                self._help,
                count=bad_rows.count,
                rows=bad_rows.rows,
                locations=locations,
            )

    def checked(self, context: Context) -> Iterator[str]:
        if not self._is_left_out and self._failure is None:
            yield f"the rule {self._definition.name}"

    def left_out(self, context: Context) -> Iterator[str]:
        if self._is_left_out or self._failure is not None:
            yield self._definition.name

    def _batches(self, table: Table) -> Iterator[tuple[Array | slice, Batch]]:
        """The table as batches, each after its rows' places.

        Batches that were padded to different lengths are ragged once they are joined. Their rows
        are grouped by shape again, so that the rule gets dense arrays as a model would.
        """
        whole = SourceBatch.of(table, slice(0, table.rows))
        seeds = partial(np.random.SeedSequence, int(positions(table.positions)[0]))
        padded = [
            at
            for at, column in enumerate(table.columns)
            if column.type.ragged and self._is_dense is not None and self._is_dense(column.key)
        ]
        if not padded:
            yield slice(None), Batch(table.schema, whole, seeds)
            return
        groups: dict[tuple[Any, ...], list[int]] = {}
        for row in range(table.rows):
            shapes = tuple(np.shape(whole.arrays[at][row]) for at in padded)
            groups.setdefault(shapes, []).append(row)
        for places in map(np.array, groups.values()):
            arrays = [
                np.stack(list(array[places])) if at in padded else array[places]
                for at, array in enumerate(whole.arrays)
            ]
            slices = [(table.pick(places), slice(0, len(places)))]
            yield places, Batch(table.schema, SourceBatch(arrays, slices), seeds)

    def _mask(self, batch: Batch) -> Array | bool:
        """The rule's verdict on each row, or False once its failure is recorded."""
        assert self._step is not None
        arguments = batch.value if isinstance(batch.value, tuple) else (batch.value,)
        try:
            result = self._step.function(*arguments, **self._step.options_for(batch))
            mask = returned_mask(result)
        except Exception as error:
            self._failure = f"raised {explain(error)}"
            return False
        if mask.dtype != bool or mask.shape != (batch.rows,):
            self._failure = f"returned {_described(result, mask, batch.rows)} for n rows"
            return False
        return mask


def _described(result: Any, mask: Array, rows: int) -> str:
    """The number of rows is `n`, as it depends on how the data happens to be partitioned."""
    if result is None:
        return "None"
    axes = ["n" if length == rows else str(length) for length in mask.shape[:1]]
    axes += map(str, mask.shape[1:])
    return f"{mask.dtype.name} of shape {tuple_text(axes)}"
