"""Hooks for torch modules. Importing this module imports torch.

A function mode intercepts every call into `torch.nn.functional`, so modules, functions and a
user's loss that calls them are all recorded in the same way.
"""

import copy
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch

from nbfeed.columns import Array
from nbfeed.findings.wording import quote
from nbfeed.models.chain import ArrayInfo
from nbfeed.models.trace import (
    Kind,
    Lookup,
    LossCall,
    Scale,
    Trace,
    UncheckedError,
    error_line,
    to_numpy,
)

_LOSSES: dict[str, tuple[Kind, Scale | None]] = {
    "cross_entropy": ("sparse", "logits"),
    "nll_loss": ("sparse", "log-probabilities"),
    "multi_margin_loss": ("sparse", None),
    "binary_cross_entropy": ("binary", "probabilities"),
    "binary_cross_entropy_with_logits": ("binary", "logits"),
    "multilabel_soft_margin_loss": ("binary", "logits"),
    "kl_div": ("other", "log-probabilities"),
    "poisson_nll_loss": ("other", None),
    "soft_margin_loss": ("other", None),
    **dict.fromkeys(("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"), ("regression", None)),
}
_ACTIVATIONS = ("linear", "log_softmax", "relu", "sigmoid", "softmax", "tanh")
# An output that comes from one of these has no known activation.
_OTHER_LAST_OPS = {"add", "sub", "mul", "div", "clamp", "clip", "elu", "prelu", "leaky_relu"}
_OTHER_LAST_OPS |= {"hardtanh", "hardsigmoid"}
_DENSE_OPS = ("linear", "conv1d", "conv2d", "conv3d")
_RECURRENT_OPS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_NORMALISATIONS = ("layer_norm", "group_norm", "instance_norm", "rms_norm")
_NAMES = {
    "mse": "mse_loss",
    "mean_squared_error": "mse_loss",
    "mae": "l1_loss",
    "mean_absolute_error": "l1_loss",
    "huber": "huber_loss",
    "binary_crossentropy": "binary_cross_entropy",
    "categorical_crossentropy": "cross_entropy",
    "sparse_categorical_crossentropy": "cross_entropy",
}


def is_built(module: Any) -> bool:
    tensors = (*module.parameters(), *module.buffers())
    return not any(map(torch.nn.parameter.is_lazy, tensors))


def copy_of(module: Any) -> Any:
    """A copy to build, so that the user's module stays lazy."""
    lazy = {id(b): type(b)() for b in module.buffers() if torch.nn.parameter.is_lazy(b)}
    return copy.deepcopy(module, lazy)


def is_opaque(module: Any) -> bool:
    """Whether part of the module is TorchScript, whose calls cannot be recorded."""
    return any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())


def tensor_of(array: Array, modules: list[Any], keeps_dtype: bool) -> Any:
    """A tensor on the model's device. Floats get the model's dtype, unless `keeps_dtype`."""
    if array.dtype.kind not in "biuf":
        return array.tolist()
    tensor = torch.from_numpy(array.copy())
    weights = (p for module in modules for p in module.parameters() if p.is_floating_point())
    weight = next(weights, torch.zeros(0))
    is_cast = tensor.dtype in (torch.float32, torch.float64) and not keeps_dtype
    return tensor.to(weight.device, weight.dtype if is_cast else tensor.dtype)


def loss_function(name: str) -> Callable[..., Any]:
    known = _NAMES.get(name, name)
    loss = getattr(torch.nn.functional, known, None) or getattr(torch.nn, known, None)
    if not (known in _LOSSES or known.lower().endswith("loss")) or not callable(loss):
        raise UncheckedError(f"torch has no loss named {quote(name)}")
    function: Callable[..., Any] = loss() if isinstance(loss, type) else loss
    return function


@contextmanager
def watching(modules: list[Any], trace: Trace) -> Iterator[None]:
    """Record the calls in `trace`, and restore the buffers afterwards.

    Modules keep their mode, since some give other outputs in training.
    """
    names = {id(p): name for module in modules for name, p in module.named_parameters()}
    with ExitStack() as stack:
        for part in (part for module in modules for part in module.modules()):
            # Hugging Face's classifiers write the kind of their first labels into their config.
            config: Any = getattr(part, "config", None)
            if hasattr(config, "problem_type"):
                stack.callback(setattr, config, "problem_type", config.problem_type)
            for name, buffer in part.named_buffers(recurse=False):
                if not torch.nn.parameter.is_lazy(buffer):
                    stack.callback(_restore, part, name, buffer, buffer.detach().clone())
        stack.enter_context(torch.no_grad())
        stack.enter_context(_Watcher(trace, names))
        yield


def _restore(module: Any, name: str, buffer: Any, values: Any) -> None:
    if buffer.shape == values.shape:
        buffer.data.copy_(values)
    else:
        buffer.data = values
    if getattr(module, name) is not buffer:
        setattr(module, name, buffer)


class _Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Records ids and labels, and then clips them into range so that the run continues."""

    def __init__(self, trace: Trace, names: dict[int, str]) -> None:
        super().__init__()
        self._trace, self._names = trace, names

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").strip("_"), kwargs or {}
        if inspect.isfunction(func) and name in ("embedding", "embedding_bag", *_LOSSES):
            arguments = inspect.signature(func).bind(*args, **kwargs)
            arguments.apply_defaults()
            run = self._loss if name in _LOSSES else self._embedding
            return run(func, arguments.arguments)
        if name == "one_hot" and (size := (*args, kwargs.get("num_classes", -1))[1]) > 0:
            self._trace.lookups.append(Lookup("one_hot", to_numpy(args[0]).copy(), size))
            args = (args[0].clamp(0, size - 1), *args[1:])
        try:
            result = func(*args, **kwargs)
        except Exception:
            if name in _DENSE_OPS and torch.is_tensor(args[0]):
                if not (self._trace.results or self._trace.lookups or self._trace.layer_inputs):
                    shape = (None, args[1].shape[1], *[None] * (args[1].ndim - 2))
                    self._trace.expected_input = ArrayInfo("input", _dtype(args[1]), shape)
                self._trace.layer_mismatch = _layer_mismatch(
                    name, args[0], args[1], self._layer(args[1])
                )
            raise
        self._record_input(name, args, kwargs)
        if name in _ACTIVATIONS or name in _OTHER_LAST_OPS:
            # Only the last few can be outputs, and all of a deep model's would fill the memory.
            self._trace.results[:] = self._trace.results[-15:]
            self._trace.results.append((name if name in _ACTIVATIONS else None, result))
        return result

    def _record_input(self, op: str, args: Any, kwargs: dict[str, Any]) -> None:
        if op in (*_DENSE_OPS, *_RECURRENT_OPS) and args and args[0].numel():
            name = (
                f"the {op.capitalize()} layer{self._layer(args[1])}"
                if op in _DENSE_OPS and args[1:]
                else "the recurrent layer"
            )
            self._trace.add_layer_input(name, args[0], float(args[0].abs().max()))
        elif op in _NORMALISATIONS:
            self._trace.add_normalisation()
        elif op == "batch_norm":
            is_training = kwargs.get("training", False)
            self._trace.add_normalisation(is_frozen=not is_training)
            if is_training and math.prod(args[0].shape[2:]) == 1:
                name = f"the BatchNorm layer{self._layer(kwargs.get('weight'))}"
                self._trace.batch_norms[name] = len(args[0])

    def _layer(self, weight: Any) -> str:
        name = self._names.get(id(weight), "").rpartition(".")[0]
        return f" {quote(name)}" if name else ""

    def _embedding(self, func: Any, arguments: dict[str, Any]) -> Any:
        ids, weight = arguments["input"], arguments["weight"]
        if not torch.is_tensor(ids):
            return func(**arguments)
        layer = f"the embedding{self._layer(weight)}"
        if ids.dtype not in (torch.int32, torch.int64):
            advice = "pass the ids as integers, with .astype('int64'), or call .long() in the model"
            self._trace.layer_mismatch = f"{layer} takes int64 and gets {_dtype(ids)}", advice
            return func(**arguments)
        self._trace.lookups.append(Lookup(layer, to_numpy(ids).copy(), len(weight)))
        # With max_norm, a lookup rescales the weights in place.
        weight = weight if arguments["max_norm"] is None else weight.clone()
        return func(**arguments | {"input": ids.clamp(0, len(weight) - 1), "weight": weight})

    def _loss(self, func: Any, arguments: dict[str, Any]) -> Any:
        output, target = arguments["input"], arguments["target"]
        if not (torch.is_tensor(output) and torch.is_tensor(target)):
            return func(**arguments)
        kind, scale = _LOSSES[func.__name__]
        if func.__name__ == "cross_entropy" and target.shape == output.shape:
            kind = "categorical"
        ignored = (arguments["ignore_index"],) if "ignore_index" in arguments else ()
        axis = min(output.ndim - 1, 1)
        arrays = to_numpy(output), to_numpy(target)
        call = LossCall(func.__name__, kind, *arrays, scale, axis, ignored, is_torch=True)
        self._trace.calls.append(call)
        if kind == "sparse" and output.ndim and target.dtype == torch.int64:
            clipped = target.clamp(0, output.shape[axis] - 1)
            arguments["target"] = (
                target.where(target == ignored[0], clipped) if ignored else clipped
            )
        elif func.__name__ == "binary_cross_entropy":
            arguments |= {"input": output.clamp(0, 1), "target": target.clamp(0, 1)}
        # Some pairs of dtypes are refused only by the backward pass.
        needs_backward = (
            kind != "sparse" and output.is_floating_point() and output.dtype != target.dtype
        )
        try:
            with torch.set_grad_enabled(needs_backward):
                arguments["input"] = arguments["input"].detach().requires_grad_(needs_backward)
                value = func(**arguments)
                if needs_backward:
                    torch.autograd.grad(value.sum(), arguments["input"])
        except Exception as error:
            self._trace.calls[-1] = replace(call, error=error_line(error))
            raise
        return value.detach()


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _layer_mismatch(op: str, tensor: Any, weight: Any, layer: str) -> tuple[str, str] | None:
    kind, dtype = op.capitalize(), _dtype(weight)
    layer, shape, wanted = f"its {kind} layer{layer}", tuple(tensor.shape), weight.shape[1]
    if tensor.dtype != weight.dtype:
        advice = f"cast the data with .astype({dtype!r}), or call .to(torch.{dtype}) in the model"
        return f"{layer} takes {dtype} and gets {_dtype(tensor)}", advice
    if op == "linear" and shape and shape[-1] != wanted:
        advice = f"give it {wanted} values a row, or make it nn.Linear({shape[-1]}, {len(weight)})"
        if len(shape) == 1:
            advice = "add an axis with x[:, None], or call .unsqueeze(1) in the model"
        elif math.prod(shape[1:]) == wanted:
            advice = (
                "flatten the data with .reshape(len(x), -1), or put nn.Flatten() before the layer"
            )
        return f"{layer} takes (n, {wanted}) and gets {shape}", advice
    if op != "linear" and len(shape) > 1:
        advice = (
            f"give it {wanted} channels on axis 1, or make the layer nn.{kind}({shape[1]}, ...)"
        )
        if len(shape) == weight.ndim - 1:
            advice = "add an axis of channels with x[:, None], or call .unsqueeze(1) in the model"
        elif shape[-1] == wanted != shape[1]:
            advice = "use np.moveaxis(x, -1, 1), or call .movedim(-1, 1) in the model"
        elif shape[1] == wanted:
            return None
        return f"{layer} takes (n, {wanted}{', ?' * (weight.ndim - 2)}) and gets {shape}", advice
    return None
