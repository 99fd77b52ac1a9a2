"""Cells that are lists or arrays: their elements, and the one shape that covers them all."""

from collections import Counter
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from nbfeed.columns.chunk import Array
from nbfeed.columns.scalars import NoCommonTypeError, family
from nbfeed.findings.advice import Encode
from nbfeed.findings.text import Text
from nbfeed.schema.types import Shape, common_shape, covering_shape

MAX_DEPTH = 32


def flatten(cell: Any, leaves: list[Any], depth: int = 0) -> Shape | None:
    """Append the cell's elements to `leaves`. Its shape is None unless it is a regular array."""
    if family(type(cell)) != "lists":
        leaves.append(cell)
        return ()
    if depth > MAX_DEPTH:
        return None
    if not isinstance(cell, list | tuple | range):
        array = np.asarray(cell)
        if np.ma.is_masked(cell):
            return flatten(cell.tolist(), leaves, depth + 1)
        if array.dtype == object:
            return flatten(array.tolist(), leaves, depth + 1)
        leaves.extend(array.flat)
        return array.shape
    if not any(family(kind) == "lists" for kind in set(map(type, cell))):
        leaves.extend(cell)
        return (len(cell),)
    inner = flatten(cell[0], leaves, depth + 1)
    if inner is None or any(flatten(part, leaves, depth + 1) != inner for part in cell[1:]):
        return None
    return (len(cell), *inner)


def cell_shape(shapes: list[Any], present: Array, any_axis_may_vary: bool = False) -> Shape:
    """The shape that covers all cells, which differ in the first axis unless `any_axis_may_vary`.

    A bare `[]` stands for no steps of any shape.
    """
    cover = covering_shape if any_axis_may_vary else common_shape
    counts = Counter(shapes)
    informative = [shape for shape, _ in counts.most_common() if shape not in (None, (0,))]
    usual: Shape = informative[0] if informative else (0,)
    empty = (0, *usual[1:])
    merged = {
        shape: None if shape is None else cover(usual, empty if shape == (0,) else shape)
        for shape in counts
    }
    if None not in merged.values():
        return reduce(lambda a, b: covering_shape(a, b or a) or a, merged.values(), usual)
    mask = np.zeros(len(present), bool)
    mask[present] = [merged[shape] is None for shape in shapes]
    odd = next(shape for shape in shapes if merged[shape] is None)
    problem = f"has cells of shape {odd} among cells of shape {usual}"
    advice = "reshape the cells so that all have the same number of axes"
    if odd is None:
        problem = "has cells whose inner lists differ in length"
        advice = Text("pad them with feed.pad, or export them with ", Encode("sequence"))
    elif len(odd) == len(usual):
        advice = Text(
            "resize or pad the cells to one shape, since only their first axis may vary; "
            "or export them with ",
            Encode("tensor"),
            ", or ",
            Encode("png"),
            " for pixels",
        )
    raise NoCommonTypeError("shape-mismatch", problem, advice, mask)


def full_shapes(shapes: list[Any], present: Array, covering: Shape) -> Array:
    """The shape of each cell as one row of an array, for a chunk's `shapes`."""
    empty = (0, *(length or 0 for length in covering[1:]))
    all_shapes = np.zeros((len(present), len(covering)), np.int64)
    lengths = chain.from_iterable([empty if shape == (0,) else shape for shape in shapes])
    all_shapes[present] = np.fromiter(lengths, np.int64).reshape(len(shapes), len(covering))
    return all_shapes
