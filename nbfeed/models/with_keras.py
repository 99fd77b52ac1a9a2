"""Hooks for Keras models, on any back end. Importing this module imports Keras."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from tempfile import TemporaryDirectory
from typing import Any

import keras
import numpy as np
from keras.src.backend.common import global_state

from nbfeed.columns import Array
from nbfeed.findings.wording import quote
from nbfeed.models.chain import ArrayInfo
from nbfeed.models.trace import Lookup, Trace, UncheckedError, to_numpy

_GENERATOR = "global_seed_generator"
_VALUE_PRESERVING = ("Dropout", "Flatten", "Identity", "InputLayer", "Permute", "Reshape")

_NORMALISATIONS = [f"{kind}Normalization" for kind in ("Group", "Layer", "RMS", "Unit")]


def layers_of(model: Any) -> list[Any]:
    return list(model._flatten_layers())  # `layers` stops at a custom layer


def is_built(model: Any) -> bool:
    """Whether all layers are built. A functional model's all are, whatever their flags say."""
    return all(layer.built for layer in layers_of(model)) or (
        model.built and bool(_symbolic_inputs(model))
    )


def copy_of(model: Any) -> Any:
    """A copy to build, so that the user's model stays unbuilt."""
    copy = type(model).from_config(model.get_config())
    if set(map(id, layers_of(copy))) & set(map(id, layers_of(model))):
        raise UncheckedError("it is not built yet, and a copy would share its layers")
    for layer, copied in zip(_adaptable_layers(model), _adaptable_layers(copy), strict=True):
        if layer.built or hasattr(layer, "get_vocabulary"):
            _copy_adapted_state(layer, copied)
    return copy


def _adaptable_layers(model: Any) -> list[Any]:
    return [layer for layer in layers_of(model) if hasattr(layer, "adapt")]


def _copy_adapted_state(layer: Any, copied: Any) -> None:
    """Copy the statistics or the vocabulary from `adapt`, which no config holds."""
    if layer.built and not copied.built:
        copied.build_from_config(layer.get_build_config())
    layer.save_own_variables(variables := dict[str, Any]())
    copied.load_own_variables(variables)
    if hasattr(layer, "save_assets"):
        with TemporaryDirectory() as folder:
            layer.save_assets(folder)
            copied.load_assets(folder)


def _symbolic_inputs(model: Any) -> list[Any]:
    try:
        return list(model.inputs or ())
    except (AttributeError, ValueError):
        return []


def declared_inputs(model: Any) -> tuple[ArrayInfo, ...]:
    if not (inputs := _symbolic_inputs(model)):
        return ()
    nested = getattr(model, "input", None)
    named = (
        nested.items() if isinstance(nested, dict) else ((tensor.name, tensor) for tensor in inputs)
    )
    return tuple(
        ArrayInfo(str(name), str(tensor.dtype), tuple(tensor.shape))
        for name, tensor in named
        if hasattr(tensor, "shape")
    )


def tensor_of(array: Array) -> Any:
    if array.dtype.kind == "O" and keras.backend.backend() == "tensorflow":
        return keras.ops.convert_to_tensor(array, "string")
    return array


def without_mixed_kinds(arguments: Any) -> Any:
    """The arguments, all as tensors if one is, as text must be. Keras refuses a mixture."""
    if not any(map(keras.ops.is_tensor, keras.tree.flatten(arguments))):
        return arguments
    return keras.tree.map_structure(keras.ops.convert_to_tensor, arguments)


@contextmanager
def watching(models: list[Any], trace: Trace) -> Iterator[None]:
    """Record the layers' calls in `trace`. No weight, seed or recurrent state is written."""
    with ExitStack() as stack:
        scope = stack.enter_context(keras.StatelessScope(collect_losses=True))
        # Keras makes its global generator on first use, from Python's random numbers.
        generator = global_state.get_global_attribute(_GENERATOR)
        stack.callback(global_state.set_global_attribute, _GENERATOR, generator)
        for layer in {id(part): part for model in models for part in layers_of(model)}.values():
            is_leaf = len(layers_of(layer)) == 1 or isinstance(layer, keras.layers.Embedding)
            is_leaf &= type(layer).__name__ not in _VALUE_PRESERVING
            if is_leaf or isinstance(layer, keras.layers.RNN):
                attributes = vars(layer)  # setattr would go through Keras's tracking
                stack.callback(
                    partial(attributes.update, call=attributes["call"])
                    if "call" in attributes
                    else partial(attributes.pop, "call")
                )
                attributes["call"] = _watched(layer, layer.call, trace)
        yield
        with suppress(Exception):  # a loss from inside a compiled function has no value
            weights = (weight for model in models for weight in model.trainable_weights)
            losses = [*scope.losses, *(w.regularizer(w) for w in weights if w.regularizer)]
            trace.added_loss = sum(float(to_numpy(loss).sum()) for loss in losses)
            trace.calls_add_loss = bool(scope.losses)


def _watched(layer: Any, call: Callable[..., Any], trace: Trace) -> Callable[..., Any]:
    @wraps(call)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, keras.layers.Embedding) and args:
            with suppress(Exception):  # the ids of a compiled loop have no values
                ids, size = to_numpy(args[0]), int(layer.input_dim)
                trace.lookups.append(Lookup(f"the embedding {quote(layer.name)}", ids, size))
                args = (keras.ops.convert_to_tensor(np.clip(ids, 0, size - 1)), *args[1:])
        result = call(*args, **kwargs)
        with suppress(Exception):  # the tensors of a compiled loop have no values
            _record_input(layer, args[0], trace, is_training=bool(kwargs.get("training")))
        if not isinstance(layer, keras.layers.RNN):
            trace.results.append((_activation(layer), result))
        return result

    return watched


def _record_input(layer: Any, tensor: Any, trace: Trace, *, is_training: bool) -> None:
    layers, kind = keras.layers, type(layer).__name__
    name = f"the layer {quote(layer.name)}"
    if isinstance(layer, layers.Dense | layers.EinsumDense | layers.RNN) or "Conv" in kind:
        peak = to_numpy(keras.ops.max(keras.ops.abs(tensor)))
        trace.add_layer_input(name, tensor, float(peak))
    elif isinstance(layer, layers.BatchNormalization):
        is_training &= layer.trainable
        trace.add_normalisation(is_frozen=not is_training)
        if is_training and math.prod(tensor.shape[1:]) == tensor.shape[layer.axis]:
            trace.batch_norms[name] = tensor.shape[0]
    elif kind in _NORMALISATIONS:
        trace.add_normalisation()


def _activation(layer: Any) -> str | None:
    if isinstance(layer, keras.layers.Softmax | keras.layers.ReLU):
        is_leaky = getattr(layer, "negative_slope", 0)
        return None if is_leaky else type(layer).__name__.lower()
    return getattr(getattr(layer, "activation", None), "__name__", None)


def loss_function(loss: Any) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = keras.losses.get(loss)
    except ValueError:
        raise UncheckedError(f"Keras has no loss named {quote(loss)}") from None
    return function


def loss_options(loss: Any) -> tuple[str, dict[str, Any]] | None:
    """The function name and options of a built-in loss, or None for any other."""
    options: dict[str, Any] = {}
    if isinstance(loss, keras.losses.Loss):
        if not type(loss).call.__module__.startswith("keras."):
            return None
        options, loss = dict(getattr(loss, "_fn_kwargs", {})), getattr(loss, "fn", None)
    if isinstance(loss, partial):
        options, loss = options | loss.keywords, loss.func
    is_built_in = getattr(loss, "__module__", "").startswith("keras.")
    return (loss.__name__, options) if is_built_in else None


def loss_weights(model: Any) -> Any:
    """The `loss_weights` that the model was compiled with, which no public attribute keeps."""
    return getattr(getattr(model, "_compile_loss", None), "_user_loss_weights", None)


def loss_value(function: Callable[..., Any], output: Array, target: Array) -> Array:
    """Calls the loss as `fit` does: in Keras' float type, even under mixed precision."""
    dtype = keras.config.floatx()
    arguments = (keras.ops.convert_to_tensor(array.astype(dtype)) for array in (target, output))
    with keras.StatelessScope():
        return to_numpy(function(*arguments))
