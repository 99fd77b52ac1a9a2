"""What is recorded while a model and its loss run."""

import random
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import printable

Arrays = dict[str, Array]
Kind = Literal["sparse", "categorical", "binary", "regression", "other"]
Scale = Literal["logits", "probabilities", "log-probabilities"]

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
class Trace:
    """The record of one run. `layer_mismatch` is what a failing layer expects, and the advice."""

    lookups: list[Lookup] = field(default_factory=list)
    calls: list[LossCall] = field(default_factory=list)
    results: list[tuple[str | None, Any]] = field(default_factory=list)
    layer_mismatch: tuple[str, str] | None = None

    def activation_of(self, output: Array) -> str | None:
        """The activation of the last layer to give these very values, in whatever shape."""
        wanted = np.sort(output, axis=None)
        return next((name for name, tensor in self.results[::-1] if _holds(tensor, wanted)), None)


def _holds(tensor: Any, ranked: Array) -> bool:
    try:
        has_its_size = np.prod(tuple(tensor.shape)) == ranked.size
        return bool(has_its_size) and np.array_equal(np.sort(to_numpy(tensor), axis=None), ranked)
    except Exception:  # several tensors, or a symbolic one from inside a compiled loop
        return False


def to_numpy(tensor: Any) -> Array:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        tensor = (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    array = np.array(tensor)
    return array.astype(np.float32) if "bfloat" in array.dtype.name else array


def error_line(error: BaseException) -> str:
    """The exception in a line, without what Keras wraps around it."""
    text = _DECORATION.sub("", str(error).split("Arguments received by")[0])
    return printable(f"{type(error).__name__}: {' '.join(text.split())[:300]}")


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Restore the random state of Python, NumPy and torch. Keras' seeds are never written."""
    with ExitStack() as stack:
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
