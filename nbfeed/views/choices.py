"""Rows that were kept or dropped in the explorer, and the call on a feed that does the same."""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbfeed.columns import Array, Column
from nbfeed.feed.spec import FeedSpec
from nbfeed.schema.fields import Role, Schema
from nbfeed.views.explorer.conditions import Condition, is_plain
from nbfeed.views.grid import by_handle

_LINE_WIDTH = 80


@dataclass(frozen=True, eq=False)
class RowChoice:
    """Rows to keep or drop: a mask over the feed's rows, and any `conditions` that give it."""

    is_chosen: Array
    is_kept: bool
    conditions: tuple[Condition, ...] = ()

    def apply(self, spec: FeedSpec) -> FeedSpec:
        kept = np.flatnonzero(self.is_chosen == self.is_kept)
        return spec.with_rows(spec.plan.select(kept))

    def code(self, spec: FeedSpec, changed: Collection[str]) -> str:
        """A `filter` call if the conditions' columns have not `changed`, or else a `select`."""
        outline = spec.source.outline
        wanted = {call.column for condition in self.conditions for call in condition.calls}
        cells = {
            handle: _cells(column, outline.schema)
            for handle, column in by_handle(outline).items()
            if handle in wanted and column.key not in changed and _can_filter(column, spec)
        }
        if spec.steps or not wanted or wanted != set(cells):
            return self._select
        test = "\n    & ".join(condition.code(cells) for condition in self.conditions)
        if not self.is_kept:
            test = f"~{test}" if len(self.conditions) == 1 else f"~({test})"
        return _call(
            "filter", f"lambda {'x, y' if outline.targets else 'x'}: {test}", can_wrap=False
        )

    @cached_property
    def _select(self) -> str:
        edges = np.flatnonzero(np.diff(self.is_chosen, prepend=False, append=False)).tolist()
        runs = zip(edges[::2], edges[1::2], strict=True)
        rows = f"np.r_[{', '.join(f'{a}:{b}' if b > a + 1 else str(a) for a, b in runs)}]"
        if not self.is_kept:
            rows = f"np.delete(np.arange({len(self.is_chosen)}), {rows})"
        return _call("select", rows, can_wrap=True)


def _can_filter(column: Column, spec: FeedSpec) -> bool:
    """A filter is not given the weights. Bytes in files may be long, and then go by their size."""
    is_unread = column.type.dtype == "bytes" and not spec.source.is_in_memory
    return column.field.role is not Role.WEIGHT and not is_unread and is_plain(column.data)


def _cells(column: Column, schema: Schema) -> str:
    side = "y" if column.field.target else "x"
    return side if schema.forms[column.field.role] == "array" else f"{side}[{column.key!r}]"


def _call(method: str, argument: str, *, can_wrap: bool) -> str:
    """Source text for a method call. An argument with the user's literals cannot be wrapped."""
    if len(argument) < _LINE_WIDTH - 20 and "\n" not in argument:
        return f".{method}({argument})"
    lines = textwrap.wrap(argument, _LINE_WIDTH) if can_wrap else [argument]
    return "\n".join([f".{method}(", *(f"    {line}" for line in lines), ")"])
