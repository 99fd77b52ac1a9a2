"""Findings on whether the output, the loss and the target fit, from one call of a known loss."""

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import PREPROCESSING, names, quote
from nbfeed.kinds.tokens.codes import SHIFTED_LABELS
from nbfeed.kinds.tokens.keys import INPUT_IDS
from nbfeed.models.chain import batch_shape, shape_text
from nbfeed.models.trace import Arrays, LossCall

_MIN_DISTINCT_TOKENS = 8

# The range of each activation's output.
ACTIVATION_RANGES = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "relu": (0, np.inf)}


def shape_of(array: Array, rows: int) -> str:
    return shape_text(batch_shape(array.shape, rows))


def last_layer(units: int, is_torch: bool, *, is_per_pixel: bool = False) -> str:
    if is_per_pixel:
        return f"nn.Conv2d(..., {units}, 1)" if is_torch else f"Conv2D({units}, 1)"
    return f"nn.Linear(..., {units})" if is_torch else f"Dense({units})"


def target_finding(call: LossCall, keys: list[str], rows: int) -> Finding | None:
    if (diagnosis := _target_problem(call, rows)) is None:
        return None
    problem, advice = diagnosis
    verb = "is" if len(keys) == 1 else "are"
    message = (
        f"{names(keys)} {verb} {described(call.target, rows)} and the model gives "
        f"{shape_of(call.output, rows)}, {problem}"
    )
    return finding("model-target", message, advice, keys=keys)


def described(array: Array, rows: int) -> str:
    return f"{'text' if array.dtype.kind in 'OU' else array.dtype.name} {shape_of(array, rows)}"


def _target_problem(call: LossCall, rows: int) -> tuple[str, str] | None:
    output, target, loss = call.output, call.target, call.name
    if target.dtype.kind not in "biuf":
        return f"but {loss} takes numbers", f"to number the classes, {PREPROCESSING}"
    if not output.ndim:
        return f"but {loss} takes a value for each row", "leave the reduction to the loss"
    diagnosis = (
        _sparse_target_problem(call, rows) if call.kind == "sparse" else _dense_target_problem(call)
    )
    if diagnosis is not None or call.error is None:
        return diagnosis
    expected = "int64" if call.kind == "sparse" else output.dtype.name
    if target.dtype.name != expected:
        cast = ".long()" if call.kind == "sparse" else f".to(torch.{expected})"
        advice = f"cast the target with .astype({expected!r}), or call {cast} on it in the loss"
        return f"but {loss} takes a target of {expected}", advice
    return f"and {loss} raised {call.error}", "give the loss's weights one value for each class"


def _sparse_target_problem(call: LossCall, rows: int) -> tuple[str, str] | None:
    output, target, loss = call.output, call.target, call.name
    classes = output.shape[call.axis]
    expected = tuple(np.delete(output.shape, call.axis).tolist())
    if classes == 1 or output.ndim == 1:
        return _one_unit(call)
    if target.shape == expected:
        return None
    problem = f"but {loss} takes class numbers of shape {shape_text(batch_shape(expected, rows))}"
    if target.shape == output.shape:
        alternative = "CrossEntropyLoss" if call.is_torch else "categorical_crossentropy"
        advice = f"if the target is one-hot, undo that with .argmax(-1), or use {alternative}"
        return problem, advice
    if target.shape == (*expected, 1):
        return problem, "drop the last axis with y[..., 0], or call .squeeze(-1) on it in the loss"
    if call.is_torch and target.shape == output.shape[:-1]:
        return problem, "torch wants the classes on axis 1, so call .movedim(-1, 1) on the output"
    if target.shape[:-1] == expected:
        layer = last_layer(target.shape[-1], call.is_torch)
        return problem, f"if the target is one-hot, undo that with .argmax(-1), and end in {layer}"
    advice = "give the target one label for each output, or pool the output over its extra axes"
    return problem, advice


def _one_unit(call: LossCall) -> tuple[str, str]:
    binary = "BCEWithLogitsLoss" if call.is_torch else "binary_crossentropy"
    return (
        f"but {call.name} takes one unit for each class, and has nothing to choose from with one",
        f"for two classes use {binary}, or else end the model in one unit for each class",
    )


def _dense_target_problem(call: LossCall) -> tuple[str, str] | None:
    output, target, loss = call.output, call.target, call.name
    units = output.shape[call.axis] if output.ndim > 1 else 1
    if call.kind == "categorical" and units == 1:
        return _one_unit(call)
    if target.shape == output.shape:
        return None
    if target.shape == (*output.shape, 1) or output.shape == (*target.shape, 1):
        return broadcast_problem(loss, output, target, is_silent=call.error is None)
    problem = f"but {loss} takes a target of the output's shape"
    is_one_value = target.shape in (output.shape[:-1], (*output.shape[:-1], 1))
    if is_one_value and call.kind in ("categorical", "binary"):
        sparse = "CrossEntropyLoss" if call.is_torch else "sparse_categorical_crossentropy"
        advice = f"make the target one-hot with np.eye({units})[y], or use {sparse}"
        if call.kind == "binary":
            advice += f", or end in {last_layer(1, call.is_torch)}"
        return problem, advice
    if is_one_value or target.shape[:-1] == output.shape[:-1]:
        layer = last_layer(1 if is_one_value else target.shape[-1], call.is_torch)
        advice = f"give the target {output.shape[-1]} values a row, or end the model in {layer}"
        return problem, advice
    return problem, "reshape the target, or pool or reshape the output, so that they agree"


def broadcast_problem(loss: str, output: Array, target: Array, is_silent: bool) -> tuple[str, str]:
    problem = f"but {loss} takes equal shapes"
    if is_silent:
        problem = f"so {loss} broadcasts them, and compares every output with every target"
    if output.ndim > target.ndim:
        advice = "add the axis to the target with y[..., None], or call .squeeze(-1) on the output"
        return problem, advice
    advice = "drop the target's last axis with y[..., 0], or call .unsqueeze(-1) on the output"
    return problem, advice


def multi_hot_target(call: LossCall, keys: list[str]) -> Finding | None:
    """A warning for rows with several labels. Soft labels and all-zero rows are accepted."""
    target = call.target
    if call.kind != "categorical" or not np.isin(target, (0, 1)).all():
        return None
    if not (target.sum(call.axis) > 1).any():
        return None
    binary = "BCEWithLogitsLoss" if call.is_torch else "a sigmoid and binary_crossentropy"
    return finding(
        "model-target",
        f"some rows of {names(keys)} mark several classes, but {call.name} takes one class "
        "for each row",
        f"for several labels a row use {binary}, or else divide each row by its sum",
        keys=keys,
        severity="warning",
    )


def constant_softmax(call: LossCall, activation: str | None, keys: list[str]) -> Finding | None:
    has_one_unit = call.output.ndim == 1 or call.output.shape[call.axis :][:1] == (1,)
    # On some processors TensorFlow's softmax of one value is 0.99999994.
    if not (has_one_unit and activation == "softmax" and np.allclose(call.output, 1)):
        return None
    return finding(
        "model-loss",
        f"the model ends in a softmax over one unit, which is always 1, so {call.name} can teach "
        "it nothing",
        "end in a sigmoid and use a binary loss, or give it one unit for each class",
        keys=keys,
    )


def scale_finding(call: LossCall, activation: str | None, keys: list[str]) -> Finding | None:
    """A finding for logits used as probabilities, or the reverse.

    Values from 0 to 1 alone prove nothing, since an untrained model's logits may lie there.
    """
    output = call.output
    if call.scale is None or not output.size:
        return None
    low, high = float(output.min()), float(output.max())
    if not np.isfinite([low, high]).all():
        return None
    is_bounded = low >= 0 and high <= 1
    sums_to_one = is_bounded and output.ndim > 1 and output.shape[call.axis] > 1
    sums_to_one = sums_to_one and np.allclose(output.sum(call.axis, np.float64), 1, atol=1e-2)
    output_text = f"values from {low:.3g} to {high:.3g}"
    if call.scale == "logits" and (sums_to_one or activation in ("sigmoid", "softmax")):
        layer = activation if activation in ("sigmoid", "softmax") else "softmax"
        output_text = f"probabilities, from a {layer}"
        on_probabilities = "BCELoss" if call.kind == "binary" else "NLLLoss on their log"
        alternative = f"use {on_probabilities}" if call.is_torch else "set from_logits=False"
        advice = f"take the {layer} off the model, or {alternative}"
    elif call.scale == "probabilities" and (
        not is_bounded or activation in ("linear", "relu", "tanh")
    ):
        layer = "sigmoid" if call.kind == "binary" else "softmax"
        alternative = "use BCEWithLogitsLoss" if call.is_torch else "give the loss from_logits=True"
        advice = f"end the model in a {layer}, or {alternative}"
    elif call.scale == "log-probabilities" and (high > 1e-3 or activation == "linear"):
        advice = "end the model in a log_softmax"
        if call.kind == "sparse":
            advice += ", or use CrossEntropyLoss on logits"
    else:
        return None
    message = f"{call.name} takes {call.scale}, but the model gives {output_text}"
    return finding("model-loss", message, advice, keys=keys)


def shifted_twice(call: LossCall, sample: Arrays, keys: list[str]) -> Finding | None:
    """The finding for a language model whose loss asks for the token after the next one."""
    ids = sample.get(INPUT_IDS)
    if call.kind != "sparse" or ids is None or ids.ndim != 2 or call.target.size % len(ids):
        return None
    targets, width = call.target.reshape(len(ids), -1), ids.shape[1] - 2
    if width < 1 or not width <= targets.shape[1] <= ids.shape[1]:
        return None
    targets, following, after_that = targets[:, :width], ids[:, 1:-1], ids[:, 2:]
    is_distinct = (targets >= 0) & (following != after_that)
    if (
        is_distinct.sum() < _MIN_DISTINCT_TOKENS
        or (targets == after_that)[is_distinct].mean() < 0.9
    ):
        return None
    return finding(
        SHIFTED_LABELS,
        f"{names(keys[:1])} is {quote(INPUT_IDS)} shifted by one, and it is shifted again for the "
        "loss, so the model learns to skip a token",
        f"give it labels that line up with {quote(INPUT_IDS)}",
        keys=keys[:1],
    )
