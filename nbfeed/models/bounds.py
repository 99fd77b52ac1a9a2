"""The range of values that a layer or a loss accepts, and the finding for rows outside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nbfeed.checks.matrices import places
from nbfeed.columns import Array
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.models.ranges import OutOfRange, Range
from nbfeed.models.targets import ACTIVATION_RANGES, last_layer
from nbfeed.models.trace import Lookup, LossCall

_MARGIN = 0.05  # targets that were scaled by other rows' range may lie just outside
_TOLERATED_SHARE = 0.1


@dataclass(frozen=True)
class Bound:
    """The range that the layer or loss `owner` accepts, and the `values` it got in one batch."""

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

    def for_column(self, source: Location) -> Location:
        """The bound in terms of a column, to whose values the model adds `source.instead`."""
        offset = source.instead
        ignored = tuple(value - offset for value in self.ignored)
        return replace(
            source, values=ignored, instead=None, bounds=(self.low - offset, self.high - offset)
        )

    def finding(self, outliers: OutOfRange, column: Range, rows: int) -> Finding | None:
        matches, locations, values = outliers.matches, outliers.locations, outliers.values
        key = locations[0].key
        if self.kind == "reach" and matches.count <= _TOLERATED_SHARE * rows:
            return None
        columns = [location.column for location in locations if location.column is not None]
        place = places(key, columns) if columns else quote(key)
        shown = _span(values.low, values.high)
        if values.low != values.high:
            shown = f"values from {shown}"
        code, expected, advice = self._explanation(outliers, column)
        message = Text(f"{place} holds {shown} in ", matches.where, f", but {expected}")
        return finding(
            code,
            message,
            advice,
            keys=[key],
            count=matches.count,
            rows=matches.rows,
            locations=locations,
        )

    def _explanation(self, outliers: OutOfRange, column: Range) -> tuple[str, str, str]:
        low, high = outliers.locations[0].bounds or (self.low, self.high)
        values = outliers.values
        starts_at_one = (column.low, column.high) == (low + 1, high + 1)
        if self.kind == "reach":
            expected = f"the model ends in a {self.owner}, which cannot reach them"
            advice = f"rescale the target, or take the {self.owner} off the model"
            return "model-target", expected, advice
        if self.kind == "binary":
            expected = f"{self.owner} takes targets from 0 to 1"
            if not column.is_whole:
                return "model-target", expected, "rescale the target, or use a regression loss"
            advice = "make the labels 0 and 1, as with y == y.max(), or use one unit for each class"
            return "index-range", expected, advice
        needed = int(values.high + self.high - high) + 1
        if self.kind == "ids":
            expected = f"{self.owner} has {self.high + 1:,.0f} rows, for ids {_span(low, high)}"
            model_fix = f"make it Embedding({needed}, ...)"
            if values.low < low:
                model_fix = "add 1 to them in the model, and mask 0"
            data_fix = "subtract 1" if starts_at_one else "map the others to one id for 'unknown'"
            return "index-range", expected, f"{data_fix}, or {model_fix}"
        expected = f"the model has {self.high + 1:,.0f} classes, for labels {_span(low, high)}"
        layer = last_layer(needed, self.is_torch, is_per_pixel=self.values.ndim == 3)
        model_fix = f"end the model in {layer}"
        if values.low == values.high and not low <= values.low <= 2 * high + 2:
            option = "ignore_index" if self.is_torch else "ignore_class"
            model_fix = f"give the loss {option}={values.low:.0f}"
        data_fix = "count from 0, with y - 1" if starts_at_one else "correct or drop those rows"
        return "index-range", expected, f"{data_fix}, or {model_fix}"


def _span(low: float, high: float) -> str:
    ends = (f"{end:.0f}" if end % 1 == 0 else f"{end:.4g}" for end in (low, high))
    return " to ".join(dict.fromkeys(ends))


def of_lookup(lookup: Lookup) -> Bound:
    return Bound("ids", lookup.layer, lookup.ids, 0, lookup.size - 1)


def of_loss_call(call: LossCall, activation: str | None) -> Iterator[Bound]:
    if call.kind == "sparse":
        high = call.output.shape[call.axis] - 1
        yield Bound(
            "classes", call.name, call.target, 0, high, call.ignored, is_torch=call.is_torch
        )
    elif call.kind == "binary":
        yield Bound("binary", call.name, call.target, -1e-6, 1 + 1e-6)
    elif call.kind == "regression" and activation in ACTIVATION_RANGES:
        low, high = ACTIVATION_RANGES[activation]
        yield Bound("reach", activation, call.target, low - _MARGIN, high + _MARGIN)
