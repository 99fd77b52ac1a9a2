"""What a model or a loss allows of the values that reach it, and the finding for those beyond."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nbfeed.checks.matrices import places
from nbfeed.columns import Array
from nbfeed.findings import Finding, Mark, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.models.fit import REACH, last_layer
from nbfeed.models.ranges import OutOfRange, Range
from nbfeed.models.trace import Lookup, Term

_MARGIN = 0.05  # targets that were scaled by other rows' range may lie just outside
_TOLERATED_SHARE = 0.1


@dataclass(frozen=True)
class Bound:
    """`values` are those of one batch, as they reached the layer or the loss named `owner`."""

    kind: Literal["ids", "classes", "binary", "reach"]
    owner: str
    values: Array
    low: float
    high: float
    ignored: tuple[int, ...] = ()
    is_torch: bool = False

    @property
    def outside(self) -> Array:
        values = self.values.astype(np.float64)
        is_outside = (values < self.low) | (values > self.high)
        return np.asarray(values[is_outside & ~np.isin(values, self.ignored)])

    def marked(self, source: Mark) -> Mark:
        """The bound as a mark on a column, to whose values the model adds `source.instead`."""
        added = source.instead
        ignored = tuple(value - added for value in self.ignored)
        return replace(
            source, values=ignored, instead=None, bounds=(self.low - added, self.high - added)
        )

    def finding(self, beyond: OutOfRange, column: Range, rows: int) -> Finding | None:
        hits, key, odd = beyond.hits, beyond.marks[0].key, beyond.values
        if self.kind == "reach" and hits.count <= _TOLERATED_SHARE * rows:
            return None
        columns = [mark.column for mark in beyond.marks if mark.column is not None]
        place = places(key, columns) if columns else quote(key)
        held = (
            _span(odd.low, odd.high)
            if odd.low == odd.high
            else f"values from {_span(odd.low, odd.high)}"
        )
        code, wants, advice = self._explanation(beyond, column)
        message = Text(f"{place} holds {held} in ", hits.where, f", but {wants}")
        return finding(
            code, message, advice, keys=[key], count=hits.count, rows=hits.rows, marks=beyond.marks
        )

    def _explanation(self, beyond: OutOfRange, column: Range) -> tuple[str, str, str]:
        low, high = beyond.marks[0].bounds or (self.low, self.high)
        needed = int(beyond.values.high + self.high - high) + 1
        is_from_one = (column.low, column.high) == (low + 1, high + 1)
        if self.kind == "reach":
            wants = f"the model ends in a {self.owner}, which cannot reach them"
            return (
                "model-target",
                wants,
                f"rescale the target, or take the {self.owner} off the model",
            )
        if self.kind == "binary":
            wants = f"{self.owner} takes targets from 0 to 1"
            if not column.is_whole:
                return "model-target", wants, "rescale the target, or use a regression loss"
            advice = "make the labels 0 and 1, as with y == y.max(), or use one unit for each class"
            return "index-range", wants, advice
        if self.kind == "ids":
            wants = f"{self.owner} has {self.high + 1:,.0f} rows, for ids {_span(low, high)}"
            on_the_model = f"make it Embedding({needed}, ...)"
            if beyond.values.low < low:
                on_the_model = "add 1 to them in the model, and mask 0"
            on_the_data = "subtract 1" if is_from_one else "map the others to one id for 'unknown'"
            return "index-range", wants, f"{on_the_data}, or {on_the_model}"
        wants = f"the model has {self.high + 1:,.0f} classes, for labels {_span(low, high)}"
        on_the_model = f"end the model in {last_layer(needed, self.is_torch)}"
        if beyond.values.low == beyond.values.high and not low <= beyond.values.low <= 2 * high + 2:
            option = "ignore_index" if self.is_torch else "ignore_class"
            on_the_model = f"give the loss {option}={beyond.values.low:.0f}"
        on_the_data = "count from 0, with y - 1" if is_from_one else "correct or drop those rows"
        return "index-range", wants, f"{on_the_data}, or {on_the_model}"


def _span(low: float, high: float) -> str:
    ends = (f"{end:.0f}" if end % 1 == 0 else f"{end:.4g}" for end in (low, high))
    return " to ".join(dict.fromkeys(ends))


def of_lookup(lookup: Lookup) -> Bound:
    return Bound("ids", lookup.layer, lookup.ids, 0, lookup.size - 1)


def of_term(term: Term, activation: str | None) -> Iterator[Bound]:
    if term.kind == "sparse":
        high = term.output.shape[term.axis] - 1
        yield Bound("classes", term.name, term.target, 0, high, term.ignored, term.is_torch)
    elif term.kind == "binary":
        yield Bound("binary", term.name, term.target, -1e-6, 1 + 1e-6)
    elif term.kind == "regression" and activation in REACH:
        low, high = REACH[activation]
        yield Bound("reach", activation, term.target, low - _MARGIN, high + _MARGIN)
