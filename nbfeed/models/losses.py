"""Pairing a model's outputs with the targets, and running the loss on each pair."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import names, quote
from nbfeed.models.network import Network, name_of, with_keras, with_torch
from nbfeed.models.trace import (
    Arrays,
    Kind,
    LossCall,
    Scale,
    Trace,
    UncheckedError,
    quietly,
    to_numpy,
)

_KINDS: dict[str, Kind] = {
    "sparse_categorical_crossentropy": "sparse",
    "categorical_crossentropy": "categorical",
    "categorical_focal_crossentropy": "categorical",
    "binary_crossentropy": "binary",
    "binary_focal_crossentropy": "binary",
    **dict.fromkeys(("mse", "mae", "mean_squared_error", "mean_absolute_error"), "regression"),
    **dict.fromkeys(("huber", "log_cosh", "mean_absolute_percentage_error"), "regression"),
    **dict.fromkeys(("mean_squared_logarithmic_error", "poisson"), "regression"),
    **dict.fromkeys(("hinge", "squared_hinge", "categorical_hinge", "dice", "tversky"), "other"),
    **dict.fromkeys(("kl_divergence", "cosine_similarity"), "other"),
}
_TARGET_FIRST = re.compile(r"true|target|label|^y$")
_OUTPUT_FIRST = re.compile(r"pred|out|logit|input|hat|score|prob")


class UnpairedError(Exception):
    """The outputs and the targets differ in number or in name."""


@dataclass
class LossRun:
    """The result of one loss on one batch. `calls` lists the known losses that it called.

    `weight` is its factor in the total loss.
    """

    name: str
    keys: list[str]
    output: Array | None
    calls: list[LossCall] = field(default_factory=list)
    value: Array | None = None
    error: Exception | None = None
    broadcasts: bool = False
    weight: float = 1


def library_of(loss: Any) -> str:
    """The package that a loss, or the first of several, comes from."""
    if isinstance(loss, Mapping | list | tuple):
        loss = next(iter(loss.values() if isinstance(loss, Mapping) else loss), None)
    loss = loss.func if isinstance(loss, partial) else loss
    modules = [getattr(loss, "__module__", None) or "", *(c.__module__ for c in type(loss).__mro__)]
    packages = [module.partition(".")[0] for module in modules]
    return next((name for name in ("keras", "torch") if name in packages), "")


def outputs_of(output: Any, known_names: list[str], path: str = "") -> Arrays:
    """The arrays of numbers among a model's outputs, by name."""
    if isinstance(output, Mapping | list | tuple):
        is_named = not path and len(known_names) == len(output)
        labels = getattr(output, "_fields", known_names if is_named else range(len(output)))
        parts = output.items() if isinstance(output, Mapping) else zip(labels, output, strict=True)
        return {
            name: array
            for label, part in parts
            for name, array in outputs_of(
                part, [], f"{path}/{label}" if path else str(label)
            ).items()
        }
    if not hasattr(output, "shape") or (array := to_numpy(output)).dtype.kind not in "biuf":
        return {}
    return {path or (known_names[0] if len(known_names) == 1 else "output"): array}


def own_loss(network: Network, outputs: Arrays, trace: Trace) -> tuple[list[str], Array] | None:
    """The loss that the model has computed itself, if any, and the outputs that hold it."""
    if network.is_keras:
        return ([], np.array(trace.added_loss)) if trace.calls_add_loss else None
    scalars = [
        name for name, array in outputs.items() if not array.ndim and array.dtype.kind == "f"
    ]
    unnamed = [name for name in scalars if name.isdigit() or name == "output"]
    named = ["loss"] if "loss" in outputs else [name for name in scalars if "loss" in name]
    parts = named or unnamed[:1]
    return (parts, np.array(sum(outputs[name].mean() for name in parts))) if parts else None


def run_losses(
    network: Network, loss: Any, output: Any, targets: Arrays, is_array: bool, trace: Trace
) -> Iterator[LossRun]:
    outputs = outputs_of(output, network.output_names)
    is_custom = callable(loss) and not (getattr(loss, "__module__", None) or "").startswith(
        "torch."
    )
    is_one_pair = len(targets) == 1 and hasattr(output, "shape")
    if is_custom and not (is_one_pair or network.is_keras or library_of(loss) == "keras"):
        convert = partial(network.tensor_of, uses_torch=network.uses_torch)
        structures = (
            [convert(*targets.values())] if is_array else _target_structures(targets, convert)
        )
        runs = [
            _call_loss(network, loss, list(targets), output, structure, trace, network.uses_torch)
            for structure in structures
        ]
        yield next((run for run in runs if run.error is None), runs[0])
        return
    if not outputs:
        raise UncheckedError(f"the model gives a {type(output).__name__}, and no array of numbers")
    for name, output_loss, keys in _pairs(network, loss, outputs, targets):
        target = targets[keys[0]] if len(keys) == 1 else np.column_stack([targets[k] for k in keys])
        result = _run_pair(network, output_loss, keys, outputs[name], target, trace)
        yield replace(result, weight=_weight(network, loss, name, list(outputs)))


def _weight(network: Network, loss: Any, output: str, outputs: list[str]) -> float:
    weights = network.loss_weights if loss is network.loss else None
    if isinstance(weights, list | tuple):
        weights = dict(zip(outputs, weights, strict=False))
    weight = weights.get(output) if isinstance(weights, Mapping) else weights
    return 1 if weight is None else float(weight)


def _target_structures(targets: Arrays, convert: Callable[[Array], Any]) -> list[Any]:
    """The forms in which a user's own loss may want several targets."""
    as_dict = {key: convert(array) for key, array in targets.items()}
    as_list = list(as_dict.values())
    if len(targets) == 1:
        return [as_dict, as_list[0]]
    is_flat = all(array.ndim == 1 and array.dtype.kind in "biuf" for array in targets.values())
    stacked = [convert(np.column_stack(list(targets.values())))] if is_flat else []
    return [*([as_list, as_dict] if "0" in targets else [as_dict, as_list]), *stacked]


def _pairs(
    network: Network, loss: Any, outputs: Arrays, targets: Arrays
) -> Iterator[tuple[str, Any, list[str]]]:
    """The name of each trained output, with its loss and the keys of its targets."""
    losses = dict.fromkeys(outputs, loss)
    if isinstance(loss, Mapping):
        if len(outputs) == len(loss) == 1:
            losses = dict(zip(outputs, loss.values(), strict=True))
        elif set(loss) <= set(outputs):
            losses = {name: loss.get(name) for name in outputs}
        elif set(loss) == set(targets) and len(loss) == len(outputs) and not network.is_keras:
            losses = dict(zip(outputs, map(loss.get, targets), strict=True))
        else:
            raise UncheckedError(
                f"the losses are for {names(loss)}, but the outputs are {names(outputs)}"
            )
    elif isinstance(loss, list | tuple):
        if len(loss) != len(outputs):
            raise UncheckedError(f"there are {len(loss)} losses for {len(outputs)} outputs")
        losses = dict(zip(outputs, loss, strict=True))
    trained = [name for name in outputs if losses[name] is not None]
    is_listed = list(targets) == [str(n) for n in range(len(targets))]
    if set(trained) <= set(targets):
        keys = {name: [name] for name in trained}
    elif len(outputs) == 1 and (len(targets) == 1 or network.layout.is_frame):
        keys = {name: list(targets) for name in trained}
    elif len(outputs) == len(targets) and (is_listed or not network.is_keras):
        keys = {name: [key] for name, key in zip(outputs, targets, strict=True) if name in trained}
    elif not network.is_keras and len(targets) == 1 and "logits" in trained:
        keys = {"logits": list(targets)}
    elif not network.is_keras and len(outputs) > len(targets):
        raise UncheckedError(f"it is not clear which of the outputs {names(outputs)} it takes")
    else:
        raise UnpairedError(
            f"the targets are {names(targets)}, but the model's outputs are {names(trained)}"
        )
    return ((name, losses[name], target_keys) for name, target_keys in keys.items())


def _run_pair(
    network: Network, loss: Any, keys: list[str], output: Array, target: Array, trace: Trace
) -> LossRun:
    loss = loss() if isinstance(loss, type) else loss
    library = library_of(loss)
    if library == "keras" or (network.is_keras and not library):
        return _with_keras(loss, keys, output, target)
    uses_torch = library == "torch" or network.uses_torch
    if isinstance(loss, str):
        if uses_torch:
            loss = with_torch().loss_function(loss)
        elif loss in _KINDS:  # for a plain function, where no framework is there to run it
            return LossRun(loss, keys, output, [_known_call(loss, {}, output, target)])
        else:
            raise UncheckedError(f"there is no known loss named {quote(loss)}")
    if not callable(loss):
        raise UncheckedError(f"a value of type {type(loss).__name__} is no loss")

    def loss_of(output: Array, target: Array) -> LossRun:
        predicted, actual = (network.tensor_of(a, uses_torch) for a in (output, target))
        return _call_loss(network, loss, keys, predicted, actual, trace, uses_torch)

    result = replace(loss_of(output, target), output=output)
    if not result.calls and result.error is None and _differ_by_an_axis(output, target):
        result.broadcasts = _ignores_the_pairing(loss_of, output, target)
    return result


def _call_loss(
    network: Network,
    loss: Any,
    keys: list[str],
    output: Any,
    target: Any,
    trace: Trace,
    uses_torch: bool,
) -> LossRun:
    result = LossRun(name_of(loss), keys, None)
    loss_trace = Trace(calls=result.calls, results=trace.results)
    arguments = (target, output) if _takes_target_first(loss, uses_torch) else (output, target)
    try:
        with network.watching(loss_trace, uses_torch, loss):
            value = loss(*arguments)
            values = outputs_of(np.float64(value) if isinstance(value, float) else value, [])
            result.value = np.concatenate(
                [np.zeros(0), *(array.ravel() for array in values.values())]
            )
    except Exception as error:
        result.error = error
    return result


def _takes_target_first(loss: Any, uses_torch: bool) -> bool:
    try:
        first = next(iter(inspect.signature(getattr(loss, "forward", loss)).parameters)).lower()
    except (TypeError, ValueError, StopIteration):
        return not uses_torch
    if _OUTPUT_FIRST.search(first):
        return False
    return not uses_torch or (first != "y" and _TARGET_FIRST.search(first) is not None)


def _differ_by_an_axis(output: Array, target: Array) -> bool:
    return {output.shape, target.shape} == {(len(target),), (len(target), 1)}


def _ignores_the_pairing(
    loss_of: Callable[[Array, Array], LossRun], output: Array, target: Array
) -> bool:
    """Whether the loss broadcasts, so that reversing the targets does not change its value."""
    if target.dtype.kind not in "biuf":
        return False
    outputs = np.linspace(0.1, 0.9, len(output), dtype=output.dtype).reshape(output.shape)
    targets = (outputs > 0.5).astype(target.dtype).reshape(target.shape)
    values = [
        loss_of(*pair).value
        for pair in ((outputs, targets), (outputs, targets[::-1]), (outputs / 2, targets))
    ]
    matched, reversed_, halved = (np.nan if value is None else value.sum() for value in values)
    return bool(np.isclose(matched, reversed_, 1e-4) and not np.isclose(matched, halved, 1e-4))


def _with_keras(loss: Any, keys: list[str], output: Array, target: Array) -> LossRun:
    function = with_keras().loss_function(loss)
    known = with_keras().loss_options(function)
    result = LossRun(name_of(loss), keys, output)
    is_sparse = known is not None and _KINDS.get(known[0]) == "sparse"
    # Keras adds or drops a last axis of 1, so that (n,) and (n, 1) do pair up.
    if target.shape[-1:] == (1,) and target.ndim == output.ndim + (not is_sparse):
        target = target[..., 0]
    elif output.shape[-1:] == (1,) and output.ndim == target.ndim + 1 and not is_sparse:
        target = target[..., None]
    if known is not None and known[0] in _KINDS:
        call = replace(_known_call(known[0], known[1], output, target), name=result.name)
        result.calls.append(call)
        if is_sparse and output.ndim and target.dtype.kind in "biuf":
            clipped = target.clip(0, output.shape[call.axis] - 1)
            target = np.where(np.isin(target, call.ignored), target, clipped)
    try:
        with quietly():
            result.value = with_keras().loss_value(function, output, target)
    except Exception as error:
        result.error = error
    return result


def _known_call(name: str, options: dict[str, Any], output: Array, target: Array) -> LossCall:
    scale: Scale | None = None
    if "crossentropy" in name:
        scale = "logits" if options.get("from_logits") else "probabilities"
    ignored = () if options.get("ignore_class") is None else (options["ignore_class"],)
    return LossCall(name, _KINDS[name], output, target, scale, options.get("axis", -1), ignored)
