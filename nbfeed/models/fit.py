"""Whether output, loss and target go together, from one call of a known loss."""

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import names
from nbfeed.models.chain import ArrayInfo
from nbfeed.models.trace import Term

# The range of each activation's output.
REACH = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "relu": (0, np.inf)}


def shape_of(array: Array, rows: int) -> str:
    return ArrayInfo.of("", np.broadcast_to(np.array(None), array.shape), rows).shape_text


def last_layer(units: int, is_torch: bool) -> str:
    return f"nn.Linear(..., {units})" if is_torch else f"Dense({units})"


def target_misfit(term: Term, keys: list[str], rows: int) -> Finding | None:
    if (explained := _target_problem(term, rows)) is None:
        return None
    problem, advice = explained
    has = f"{names(keys)} {'is' if len(keys) == 1 else 'are'}"
    message = (
        f"{has} {described(term.target, rows)} and the model gives "
        f"{shape_of(term.output, rows)}, {problem}"
    )
    return finding("model-target", message, advice, keys=keys)


def described(array: Array, rows: int) -> str:
    return f"{'text' if array.dtype.kind in 'OU' else array.dtype.name} {shape_of(array, rows)}"


def _target_problem(term: Term, rows: int) -> tuple[str, str] | None:
    output, target, loss = term.output, term.target, term.name
    if target.dtype.kind not in "biuf":
        return f"but {loss} takes numbers", "number the classes first, as with pd.factorize"
    if not output.ndim:
        return f"but {loss} takes a value for each row", "leave the reduction to the loss"
    explained = (
        _sparse_target_problem(term, rows) if term.kind == "sparse" else _dense_target_problem(term)
    )
    if explained is not None or term.error is None:
        return explained
    wanted = "int64" if term.kind == "sparse" else output.dtype.name
    if target.dtype.name != wanted:
        cast = ".long()" if term.kind == "sparse" else f".to(torch.{wanted})"
        advice = f"cast the target with .astype({wanted!r}), or call {cast} on it in the loss"
        return f"but {loss} takes a target of {wanted}", advice
    return f"and {loss} raised {term.error}", "give the loss's weights one value for each class"


def _sparse_target_problem(term: Term, rows: int) -> tuple[str, str] | None:
    output, target, loss = term.output, term.target, term.name
    classes = output.shape[term.axis]
    wanted = tuple(np.delete(output.shape, term.axis))
    if classes == 1 or output.ndim == 1:
        return _one_unit(term)
    if target.shape == wanted:
        return None
    problem = f"but {loss} takes class numbers of shape {shape_of(np.empty(wanted, bool), rows)}"
    if target.shape == output.shape:
        other = "CrossEntropyLoss" if term.is_torch else "categorical_crossentropy"
        return problem, f"if the target is one-hot, undo that with .argmax(-1), or use {other}"
    if target.shape == (*wanted, 1):
        return problem, "drop the last axis with y[..., 0], or call .squeeze(-1) on it in the loss"
    if term.is_torch and target.shape == output.shape[:-1]:
        return problem, "torch wants the classes on axis 1, so call .movedim(-1, 1) on the output"
    if target.shape[:-1] == wanted:
        layer = last_layer(target.shape[-1], term.is_torch)
        return problem, f"if the target is one-hot, undo that with .argmax(-1), and end in {layer}"
    return (
        problem,
        "give the target one label for each output, or pool the output over its extra axes",
    )


def _one_unit(term: Term) -> tuple[str, str]:
    binary = "BCEWithLogitsLoss" if term.is_torch else "binary_crossentropy"
    return (
        f"but {term.name} takes one unit for each class, and has nothing to choose from with one",
        f"for two classes use {binary}, or else end the model in one unit for each class",
    )


def _dense_target_problem(term: Term) -> tuple[str, str] | None:
    output, target, loss = term.output, term.target, term.name
    units = output.shape[term.axis] if output.ndim > 1 else 1
    if term.kind == "categorical" and units == 1:
        return _one_unit(term)
    if target.shape == output.shape:
        return None
    if target.shape == (*output.shape, 1) or output.shape == (*target.shape, 1):
        return broadcast_problem(loss, output, target, term.error is None)
    problem = f"but {loss} takes a target of the output's shape"
    is_one_value = target.shape in (output.shape[:-1], (*output.shape[:-1], 1))
    if is_one_value and term.kind in ("categorical", "binary"):
        sparse = "CrossEntropyLoss" if term.is_torch else "sparse_categorical_crossentropy"
        advice = f"make the target one-hot with np.eye({units})[y], or use {sparse}"
        if term.kind == "binary":
            advice += f", or end in {last_layer(1, term.is_torch)}"
        return problem, advice
    if is_one_value or target.shape[:-1] == output.shape[:-1]:
        layer = last_layer(1 if is_one_value else target.shape[-1], term.is_torch)
        return (
            problem,
            f"give the target {output.shape[-1]} values a row, or end the model in {layer}",
        )
    return problem, "reshape the target, or pool or reshape the output, so that they agree"


def broadcast_problem(loss: str, output: Array, target: Array, is_silent: bool) -> tuple[str, str]:
    problem = f"but {loss} takes equal shapes"
    if is_silent:
        problem = f"so {loss} broadcasts them, and holds every output against every target"
    if output.ndim > target.ndim:
        return (
            problem,
            "add the axis to the target with y[..., None], or call .squeeze(-1) on the output",
        )
    return (
        problem,
        "drop the target's last axis with y[..., 0], or call .unsqueeze(-1) on the output",
    )


def multi_hot_target(term: Term, keys: list[str]) -> Finding | None:
    """Soft labels and counts are sound, and so are rows of zeros, which mask."""
    target = term.target
    if term.kind != "categorical" or not np.isin(target, (0, 1)).all():
        return None
    if not (target.sum(term.axis) > 1).any():
        return None
    binary = "BCEWithLogitsLoss" if term.is_torch else "a sigmoid and binary_crossentropy"
    return finding(
        "model-target",
        f"some rows of {names(keys)} mark several classes, but {term.name} takes one class "
        "for each row",
        f"for several labels a row use {binary}, or else divide each row by its sum",
        keys=keys,
        severity="warning",
    )


def constant_softmax(term: Term, activation: str | None, keys: list[str]) -> Finding | None:
    has_one_unit = term.output.ndim == 1 or term.output.shape[term.axis :][:1] == (1,)
    # On some processors TensorFlow's softmax of one value is 0.99999994.
    if not (has_one_unit and activation == "softmax" and np.allclose(term.output, 1)):
        return None
    return finding(
        "model-loss",
        f"the model ends in a softmax over one unit, which is always 1, so {term.name} can teach "
        "it nothing",
        "end in a sigmoid and use a binary loss, or give it one unit for each class",
        keys=keys,
    )


def scale_misfit(term: Term, activation: str | None, keys: list[str]) -> Finding | None:
    """Logits against probabilities, only where certain: untrained logits may lie from 0 to 1."""
    output = term.output.astype(np.float64)
    if term.scale is None or not (output.size and np.isfinite(output).all()):
        return None
    is_bounded = output.min() >= 0 and output.max() <= 1
    has_classes = output.ndim > 1 and output.shape[term.axis] > 1
    adds_up = has_classes and is_bounded and np.allclose(output.sum(term.axis), 1, atol=1e-2)
    gives = f"values from {output.min():.3g} to {output.max():.3g}"
    if term.scale == "logits" and (adds_up or activation in ("sigmoid", "softmax")):
        how = activation if activation in ("sigmoid", "softmax") else "softmax"
        gives = f"probabilities, from a {how}"
        on_probabilities = "BCELoss" if term.kind == "binary" else "NLLLoss on their log"
        other = f"use {on_probabilities}" if term.is_torch else "set from_logits=False"
        advice = f"take the {how} off the model, or {other}"
    elif term.scale == "probabilities" and (
        not is_bounded or activation in ("linear", "relu", "tanh")
    ):
        how = "sigmoid" if term.kind == "binary" else "softmax"
        other = "use BCEWithLogitsLoss" if term.is_torch else "give the loss from_logits=True"
        advice = f"end the model in a {how}, or {other}"
    elif term.scale == "log-probabilities" and (output.max() > 1e-3 or activation == "linear"):
        other = ", or use CrossEntropyLoss on logits" * (term.kind == "sparse")
        advice = f"end the model in a log_softmax{other}"
    else:
        return None
    message = f"{term.name} takes {term.scale}, but the model gives {gives}"
    return finding("model-loss", message, advice, keys=keys)
