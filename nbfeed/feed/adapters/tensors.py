"""What the adapters share: batches that a framework can take."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.batch import loose_array, object_array
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.wording import PREPROCESSING, names, quote

VARIED_AXES = (
    "cells that vary beyond their first axis",
    "give them one shape, with feed.pad, feed.decode_images or a map",
)


def _rounded(array: Array, key: str) -> Array:
    return array.astype(np.float32)


@dataclass(frozen=True)
class Framework:
    """`convert` gets each array of numbers and, if it takes them, of text or of ragged cells.

    Text may stand in the first `text_parts` parts of a batch. `to_float32` gets each float64 array
    and its key. With `needs_copies`, `convert` gets only arrays that nothing else refers to.
    """

    name: str
    convert: Callable[[Any], Any] = np.asarray
    text_parts: int = 0
    takes_ragged: bool = False
    needs_copies: bool = False
    to_float32: Callable[[Array, str], Array] = _rounded


@dataclass(frozen=True)
class Ragged:
    """The cells of a column end to end."""

    values: Array
    lengths: Array

    @property
    def shape(self) -> tuple[int | None, ...]:
        return len(self.lengths), None, *self.values.shape[1:]


def require(adapter: str, package: str, install: str) -> None:
    try:
        import_module(package)
    except ImportError as error:
        if package == "keras" and error.name and error.name.partition(".")[0] == "tensorflow":
            raise ImportError(
                "Keras is set to run on TensorFlow, which is not installed. Install it or, for "
                "torch or JAX, set the environment variable KERAS_BACKEND to 'torch' or 'jax'."
            ) from error
        raise ImportError(f"to_{adapter} needs {package}. Run: pip install {install}") from error


def to_tensors(batch: Batch, framework: Framework) -> Any:
    """The batch with float32 for float64. One error names all columns that cannot be taken."""
    refused: dict[tuple[str, str], list[str]] = defaultdict(list)

    def visit(value: Any, key: str, place: int) -> Any:
        if isinstance(value, Mapping):
            return {name: visit(part, str(name), place) for name, part in value.items()}
        if isinstance(value, tuple):
            return tuple(visit(part, f"{key}/{n}", place) for n, part in enumerate(value))
        array = _as_array(value)
        if framework.takes_ragged and _is_ragged(array):
            filled = [cell for cell in array if len(cell)]  # an empty list has no type
            values = checked(np.concatenate(filled or list(array)), key, place)
            lengths = np.array(list(map(len, array)), np.int64)
            return None if values is None else framework.convert(Ragged(values, lengths))
        return None if (fit := checked(array, key, place)) is None else framework.convert(fit)

    def checked(array: Array, key: str, place: int) -> Array | None:
        if place < framework.text_parts and array.dtype.kind in "OUS":
            if all(isinstance(cell, str | bytes) for cell in array.flat):
                return array.astype(object)
            if any(isinstance(cell, str | bytes) for cell in array.flat):
                refused["text with missing values", "fill those, as with ''"].append(key)
                return None
        if array.dtype.kind not in "biuf":
            refused[_diagnosis(array, framework)].append(key)
            return None
        if array.dtype == np.float64:
            return framework.to_float32(array, key)
        return array.copy() if framework.needs_copies else array

    value = batch.structured()
    if isinstance(value, tuple):
        keys = ["features", batch.target_name, *["weights"] * (len(value) - 2)]
        converted = tuple(map(visit, value, keys, range(len(value))))
    else:
        converted = visit(value, "features", 0)
    if refused:
        raise DataError(refusal(keys, framework, *why) for why, keys in refused.items())
    return converted


def refusal(keys: list[str], framework: Framework, what: str, advice: str) -> Finding:
    """In `advice`, `{keys}` stands for the argument that pads them all."""
    advice = advice.replace("{keys}", f"{{{', '.join(f'{quote(key)}: 0' for key in keys[:20])}}}")
    holds = "holds" if len(keys) == 1 else "hold"
    message = f"{names(keys, 20)} {holds} {what}, which {framework.name} cannot take"
    return finding("unsupported-type", message, advice, keys=keys, count=len(keys))


def _as_array(value: Any) -> Array:
    """A list of cells that differ in length, as a tokeniser gives, becomes an array of them."""
    if hasattr(value, "dtype"):
        return np.asarray(value)
    try:
        return loose_array(value)
    except ValueError:
        return object_array((v if v is None else _as_array(v) for v in value), len(value))


def _is_ragged(array: Array) -> bool:
    """Whether its cells are arrays that differ at most in their first axis."""
    if array.dtype != object or array.ndim != 1:
        return False
    are_arrays = all(isinstance(cell, np.ndarray) and cell.ndim for cell in array)
    return are_arrays and len({cell.shape[1:] for cell in array}) == 1


def _diagnosis(array: Any, framework: Framework) -> tuple[str, str]:
    sample = next((cell for cell in array.flat if cell is not None), None)
    if isinstance(sample, np.ndarray | list) and framework.takes_ragged:
        if any(cell is None for cell in array.flat):
            return "lists with missing cells", "fill those, as with feed.pad({keys})"
        return VARIED_AXES
    if isinstance(sample, np.ndarray | list):
        lists = (cell for cell in array.flat if isinstance(cell, np.ndarray | list))
        first = next((cell[0] for cell in lists if np.iterable(cell) and len(cell)), None)
        if isinstance(first, str | bytes):
            return (
                "lists of text or bytes",
                "make numbers of them in a map, and then use feed.pad; or drop them",
            )
        return "cells of varying length", "make them dense with feed.pad({keys})"
    if isinstance(sample, bytes):
        return "bytes", "decode them, with feed.decode_images or in a map; or drop the column"
    if isinstance(sample, str):
        return "text", f"to make numbers of it, {PREPROCESSING}; or drop the column"
    if array.dtype.kind == "O":
        return (
            "missing values or Python objects",
            f"to fill and convert them, {PREPROCESSING}; or drop the column",
        )
    if array.dtype.kind in "mM":
        return str(array.dtype), f"to make numbers of it, {PREPROCESSING}; or drop the column"
    return str(array.dtype), "turn it into numbers in a map, or drop it"
