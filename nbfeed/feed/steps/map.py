"""A user's function, as a step."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.row_order import RowOrderWatch
from nbfeed.feed.steps.step import Step
from nbfeed.findings.wording import counted, quote
from nbfeed.schema.fields import Schema
from nbfeed.sources.batches import as_array

_KEYWORD_ONLY = 1 << 30  # the position of a parameter that no positional argument reaches


@dataclass(frozen=True)
class Map(Step):
    """Calls `function` on each batch, with `rng` and `weights` if it names them.

    `keeps_order_for` names a call, such as "filter", that pairs this map's output with the
    source's rows by position.
    """

    keeps_rows: ClassVar[bool] = False

    function: Callable[..., Any]
    keeps_order_for: str | None = None
    _several: set[int] = field(default_factory=set, init=False, compare=False)
    _order: RowOrderWatch = field(default_factory=RowOrderWatch, init=False, compare=False)

    def __str__(self) -> str:
        return f"map({getattr(self.function, '__name__', type(self.function).__name__)})"

    def output(self, schema: Schema) -> None:
        """The schema of a function's output cannot be known beforehand."""

    def takes(self, name: str, positional: int) -> bool:
        """Whether the function has a parameter `name` left after so many positional arguments."""
        return self._parameters.get(name, (-1, False))[0] >= positional

    def keeping_order_for(self, purpose: str) -> Self:
        return replace(self, keeps_order_for=purpose)

    def apply(self, batch: Batch) -> None:
        options = self.options_for(batch)
        call = partial(self._call, options)
        batch.is_mapped, batch.several = True, self._several
        has_passive_weights = batch.weights is not None and "weights" not in options
        if has_passive_weights or self.keeps_order_for:
            batch.value, is_reordered = self._order.call(call, batch.value, batch.mapped_rows)
        else:
            batch.value, is_reordered = call(batch.value), False
        if "weights" in options:
            _take_weights(batch)
        elif has_passive_weights:
            _require_same_rows(batch)
        if is_reordered:
            raise ValueError(self._reordering_message())

    def options_for(self, batch: Batch) -> dict[str, Any]:
        """The keyword arguments that the function asks for."""
        positional = len(batch.value) if isinstance(batch.value, tuple) else 1
        options: dict[str, Any] = {}
        if self.takes("rng", positional):
            options["rng"] = batch.new_generator()
        if self.takes("weights", positional):
            if batch.weights is not None:
                options["weights"] = batch.weights
            elif self._parameters["weights"][1]:
                raise TypeError(
                    "The function has a parameter `weights`, but the feed has no weights. "
                    "Pass weights= to Feed, or give the parameter a default of None."
                )
        return options

    def _call(self, options: dict[str, Any], value: Any) -> Any:
        if isinstance(value, tuple):
            return self.function(*value, **options)
        return self.function(value, **options)

    @cached_property
    def _parameters(self) -> dict[str, tuple[int, bool]]:
        """For `rng` and `weights`, the parameter's position and whether it is required.

        A default such as `weights=class_weights` or `rng=42` is the user's own value, and stays.
        """
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except (TypeError, ValueError):  # some built-in functions have no signature
            return {}
        return {
            p.name: (_KEYWORD_ONLY if p.kind is p.KEYWORD_ONLY else place, p.default is p.empty)
            for place, p in enumerate(parameters)
            if p.name in ("rng", "weights")
            and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            and (p.default is p.empty or isinstance(p.default, np.random.Generator | None))
        }

    def _reordering_message(self) -> str:
        if self.keeps_order_for:
            return (
                f"The map reorders the rows, so {self.keeps_order_for} would act on other rows. "
                f"Apply {self.keeps_order_for} before this map."
            )
        return (
            "The map reorders the rows, so the weights would go to other rows. Give it a "
            "parameter `weights`, and return (features, target, weights) in the new order."
        )


def _take_weights(batch: Batch) -> None:
    """Separate the weights that a map has returned from its features and target."""
    if not isinstance(batch.value, tuple) or len(batch.value) != 3:
        raise ValueError("A map that takes `weights` must return (features, target, weights).")
    batch.value, weights = batch.value[:2], as_array(batch.value[2])
    is_numbers = weights.ndim > 0 and weights.dtype.kind in "biuf"
    if not is_numbers or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"The map returned the weights {quote(weights.tolist())}. Return an array with a "
            "finite number of 0 or more for each row."
        )
    batch.weights = weights
    if (rows := _other_row_count(batch)) is not None:
        raise ValueError(
            f"The map returned {counted(rows, 'row')} and {counted(len(weights), 'weight')}. "
            "Return one weight for each row."
        )


def _require_same_rows(batch: Batch) -> None:
    if not isinstance(batch.value, tuple) or len(batch.value) != 2:
        raise ValueError(
            "This feed has weights, so a map must return (features, target), or else take a "
            "parameter `weights` and return (features, target, weights)."
        )
    if (rows := _other_row_count(batch)) is not None:
        raise ValueError(
            f"The map gave {counted(rows, 'row')} for {batch.mapped_rows:,}, so the weights no "
            "longer fit. Choose rows with filter or select, or give the map a parameter `weights` "
            "and return (features, target, weights)."
        )


def _other_row_count(batch: Batch) -> int | None:
    """The length of the first array that does not have one row for each weight."""
    for side in batch.sides():
        for part in side.values() if isinstance(side, Mapping) else [side]:
            shape: Any = (len(part),) if isinstance(part, list) else getattr(part, "shape", ())
            if len(shape) and shape[0] != batch.mapped_rows:
                return int(shape[0])
    return None
