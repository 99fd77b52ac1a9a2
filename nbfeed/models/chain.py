"""Features, model, output, loss and target as plain data, for the widget's picture."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import tuple_text

Link = Literal["features-model", "output-loss", "loss-target"]
Shape = tuple[int | None, ...]


def batch_shape(shape: Shape, rows: int) -> Shape:
    """The shape with None for its first axis, if that axis counts the rows."""
    return (None, *shape[1:]) if shape[:1] == (rows,) else tuple(shape)


def shape_text(shape: Shape) -> str:
    """For example `(n, ?, 3)`, for a batch whose second axis varies."""
    axes = [str(n) if n is not None else "?" if axis else "n" for axis, n in enumerate(shape)]
    return tuple_text(axes)


@dataclass(frozen=True)
class ArrayInfo:
    """The type and range of an array. `shape` has None for the rows and for axes that vary.

    The range covers every row for data, and the first batch for an output. `activation` names an
    output's last activation, such as `softmax` or `linear`, if it is known.
    """

    name: str
    dtype: str
    shape: Shape
    low: float | None = None
    high: float | None = None
    activation: str = ""

    @classmethod
    def of(cls, name: str, array: Array, rows: int, activation: str = "") -> "ArrayInfo":
        ends: tuple[float | None, float | None] = None, None
        if array.size and array.dtype.kind in "biuf":
            ends = float(array.min()), float(array.max())
            if not np.isfinite(np.array(ends)).all():
                finite = array[np.isfinite(array)]
                ends = (float(finite.min()), float(finite.max())) if finite.size else (None, None)
        return cls(name, array.dtype.name, batch_shape(array.shape, rows), *ends, activation)

    @property
    def shape_text(self) -> str:
        return shape_text(self.shape)


@dataclass(frozen=True)
class Chain:
    """The path from the features to the loss. A link that no attribute lists fits.

    Attributes
    ----------
    inputs
        The arrays that the model takes.
    mismatches
        Each link that does not fit, with a finding's code.
    first_loss
        The loss on the first batch, or None if there is none or an error makes it meaningless.
    needs_stacking
        A link that fits only if the table's columns are stacked, which its `Feed` does not do.
    """

    features: tuple[ArrayInfo, ...]
    model: str
    inputs: tuple[ArrayInfo, ...]
    outputs: tuple[ArrayInfo, ...]
    losses: tuple[str, ...]
    targets: tuple[ArrayInfo, ...]
    mismatches: tuple[tuple[Link, str], ...]
    unchecked: tuple[Link, ...]
    first_loss: float | None = None
    needs_stacking: Link | None = None
