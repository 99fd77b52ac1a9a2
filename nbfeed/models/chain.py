"""Features, model, output, loss and target as plain data, for drawing them in a row."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nbfeed.columns import Array

Link = Literal["features-model", "output-loss", "loss-target"]


@dataclass(frozen=True)
class ArrayInfo:
    """One array. `shape` starts with None for the rows, and has None where it varies.

    The range is that of every row for data, and of the few batches that were run for an output.
    `activation` is what an output comes from, such as `softmax` or `linear`, where that is known.
    """

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    low: float | None = None
    high: float | None = None
    activation: str = ""

    @classmethod
    def of(cls, name: str, array: Array, rows: int, activation: str = "") -> "ArrayInfo":
        shape = tuple(None if not at and n == rows else n for at, n in enumerate(array.shape))
        finite = array[np.isfinite(array)] if array.dtype.kind in "biuf" else np.zeros(0)
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (None, None)
        return cls(name, array.dtype.name, shape, low, high, activation)

    @property
    def shape_text(self) -> str:
        axes = [str(n) if n is not None else "?" if at else "n" for at, n in enumerate(self.shape)]
        return f"({', '.join(axes)}{',' * (len(axes) == 1)})"


@dataclass(frozen=True)
class Chain:
    """`inputs` are those that the model declares. `misfits` pairs a link with a finding's code.

    A link that is in neither `misfits` nor `unchecked` fits.
    """

    features: tuple[ArrayInfo, ...]
    model: str
    inputs: tuple[ArrayInfo, ...]
    outputs: tuple[ArrayInfo, ...]
    losses: tuple[str, ...]
    targets: tuple[ArrayInfo, ...]
    misfits: tuple[tuple[Link, str], ...]
    unchecked: tuple[Link, ...]
