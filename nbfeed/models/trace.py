"""What is recorded while a model and its loss run."""

import math
import random
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import printable
from nbfeed.models.chain import ArrayInfo
from nbfeed.runtime.tensorflow_seeds import separate_tensorflow_seeds
from nbfeed.sources.batches import from_torch

Arrays = dict[str, Array]
Kind = Literal["sparse", "categorical", "binary", "regression", "other"]
Scale = Literal["logits", "probabilities", "log-probabilities"]

LARGE_PIXEL = 100

_MAX_LAYER_INPUTS = 16
_DECORATION = re.compile(r"\x1b\[\d+m|Exception encountered when calling \S+|\{\{.*?\}\}")


class UncheckedError(Exception):
    """The model or the loss cannot be checked. The message says why."""


@dataclass(frozen=True)
class Lookup:
    """Ids that went into an embedding of `size` rows."""

    layer: str
    ids: Array
    size: int


@dataclass(frozen=True)
class LossCall:
    """One call of a known loss, with its arguments. `axis` is the axis of the classes."""

    name: str
    kind: Kind
    output: Array
    target: Array
    scale: Scale | None = None
    axis: int = -1
    ignored: tuple[int, ...] = ()
    is_torch: bool = False
    error: str | None = None


@dataclass
class LayerInput:
    """What a layer with weights got. `is_normalised` says that its scale is normalised away."""

    name: str
    values: Array
    is_normalised: bool = False


@dataclass
class Trace:
    """The record of one run.

    Attributes
    ----------
    lookups, calls
        The calls of embeddings, and of known losses.
    results
        The last tensors that were computed, each with the name of its activation if it has one.
    layer_inputs
        The first input of each rank to a layer with weights, and any with large values.
    batch_norms
        The training batch normalisations that get one value a row for each channel, with the
        number of rows that they got.
    added_loss, calls_add_loss
        What Keras layers add to the loss, and whether that is more than a penalty on their weights.
    layer_mismatch, expected_input
        What a failing layer takes, with the advice; and the same as data, if it is the first layer.
    """

    lookups: list[Lookup] = field(default_factory=list)
    calls: list[LossCall] = field(default_factory=list)
    results: list[tuple[str | None, Any]] = field(default_factory=list)
    layer_inputs: list[LayerInput] = field(default_factory=list)
    batch_norms: dict[str, int] = field(default_factory=dict)
    added_loss: float = 0
    calls_add_loss: bool = False
    layer_mismatch: tuple[str, str] | None = None
    expected_input: ArrayInfo | None = None
    _last_input: LayerInput | None = None
    _has_frozen_norm: bool = False

    def add_layer_input(self, name: str, tensor: Any, peak: float) -> None:
        self._last_input = None
        is_new = all(kept.values.ndim != len(tensor.shape) for kept in self.layer_inputs)
        if (is_new or peak >= LARGE_PIXEL) and len(self.layer_inputs) < _MAX_LAYER_INPUTS:
            self._last_input = LayerInput(name, to_numpy(tensor).copy(), self._has_frozen_norm)
            self.layer_inputs.append(self._last_input)

    def add_normalisation(self, *, is_frozen: bool = False) -> None:
        """A frozen batch normalisation may pass large values on, as it will not once it trains."""
        self._has_frozen_norm |= is_frozen
        if self._last_input is not None:
            self._last_input.is_normalised = True

    def activation_of(self, output: Array) -> str | None:
        """The activation of the last layer to give these very values, in whatever shape."""
        checksum = None
        for name, tensor in self.results[::-1]:
            with suppress(Exception):  # several tensors, or a symbolic one from a compiled loop
                if output.size and math.prod(tensor.shape) == output.size:
                    values = to_numpy(tensor)
                    if np.may_share_memory(values, output):
                        return name
                    checksum = checksum or _checksum(output)
                    if _checksum(values) == checksum:
                        return name
        return None


def _checksum(array: Array) -> tuple[int, int]:
    """A summary of the values that does not depend on their order, and needs no sort."""
    bits = array.astype(np.float32, copy=False).view(np.uint32)
    return int(bits.sum(dtype=np.uint32)), int(bits.max())


def to_numpy(tensor: Any) -> Array:
    """The tensor's values. They are not copied, since a language model's logits are huge."""
    array = np.asarray(from_torch(tensor) if hasattr(tensor, "detach") else tensor)
    return array.astype(np.float32) if "bfloat" in array.dtype.name else array


def error_line(error: BaseException) -> str:
    """The exception in a line, without what Keras wraps around it."""
    text = _DECORATION.sub("", str(error).split("Arguments received by")[0])
    return printable(f"{type(error).__name__}: {' '.join(text.split())[:300]}")


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Keep the random state of Python, NumPy, torch and TensorFlow. Keras' is never written."""
    with separate_tensorflow_seeds(), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        if (torch := sys.modules.get("torch")) is not None:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the random state, and silence a framework's warnings, which findings repeat."""
    with random_state_kept(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield
