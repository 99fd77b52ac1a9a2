"""Findings on features that a model does not take, with advice for the data and for the model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nbfeed.columns import Table
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import PREPROCESSING, joined, names, quote
from nbfeed.kinds.tokens.keys import IGNORED_LABEL, INPUT_IDS, LABELS, is_token_key, name_of
from nbfeed.models.chain import ArrayInfo
from nbfeed.models.network import Layout, Network, Run
from nbfeed.models.ranges import Range
from nbfeed.models.trace import Arrays, error_line


def ragged_findings(table: Table, is_dense: Callable[[str], bool]) -> Iterator[Finding]:
    ragged = [c for c in table.columns if c.type.ragged and not is_dense(c.key)]
    tokens = [column.key for column in ragged if is_token_key(column.key, table.schema)]
    ids = [key for key in tokens if name_of(key) == INPUT_IDS]
    if ids:  # the columns beside the ids are padded along with them, and not all with 0
        fills = ", ".join(f"{quote(key)}: tokenizer.pad_token_id" for key in ids)
        yield finding(
            "model-input",
            f"the rows of {names(ids)} vary in length, but a model takes one array for each batch",
            "check the DataLoader with its collator, such as trainer.get_train_dataloader(); or "
            f"pad a feed with feed.pad({{{fills}}})",
            keys=tokens,
        )
    for column in ragged:
        if not (ids and column.key in tokens):
            fill = IGNORED_LABEL if column.key in tokens and name_of(column.key) == LABELS else 0
            yield finding(
                "model-target" if column.field.target else "model-input",
                f"{quote(column.key)} has cells of varying length, but a model takes one array "
                "for each batch",
                f"make them dense with feed.pad({{{quote(column.key)}: {fill}}})",
                keys=[column.key],
            )


def input_finding(network: Network, run: Run, features: Arrays, is_array: bool) -> Finding:
    assert run.error is not None
    actual = [ArrayInfo.of(key, array, len(array)) for key, array in features.items()]
    keys, wants, advice = _diagnosis(network, run, actual, is_array)
    shown = [info for info in actual if info.name in keys] or actual
    return finding("model-input", f"the data has {_listed(shown)}, but {wants}", advice, keys=keys)


def truncated_findings(inputs: Sequence[ArrayInfo], ranges: dict[str, Range]) -> Iterator[Finding]:
    """Findings for fractions in an integer input, which Keras truncates silently."""
    for info in inputs:
        key = next(iter(ranges)) if len(inputs) == len(ranges) == 1 else info.name
        if "int" in info.dtype and not ranges.get(key, Range()).is_whole:
            yield fraction_finding(key, f"the model's input {quote(info.name)} is {info.dtype}")


def single_row_finding(layer: str, layout: Layout, *, is_keras: bool) -> Finding:
    effect = (
        "which loses that row and skews its statistics"
        if is_keras
        else "which raises on it in training"
    )
    message = f"a batch has only one row, and goes into {layer}, {effect}"
    advice = f"pass {layout.drop_option}=True for training, or choose another batch size"
    if layout.batch_size == 1:
        advice = "use larger batches, or a layer normalisation"
    return finding("single-row-batch", message, advice, severity="warning" if is_keras else "error")


def fraction_finding(key: str, wants: str, code: str = "model-input") -> Finding:
    other = "use a regression loss" if code == "model-target" else "give it to a layer for floats"
    advice = f"leave whole numbers unscaled, or else {other}"
    message = f"{quote(key)} holds fractions, but {wants}, which cuts them off"
    return finding(code, message, advice, keys=[key])


def _listed(infos: Sequence[ArrayInfo], *, with_names: bool = True) -> str:
    def described(info: ArrayInfo) -> str:
        text = f"{'text' if info.dtype in ('object', 'string') else info.dtype} {info.shape_text}"
        return f"{quote(info.name)} as {text}" if with_names else text

    return joined(list(map(described, infos)), 4)


def _diagnosis(
    network: Network, run: Run, actual: list[ArrayInfo], is_array: bool
) -> tuple[list[str], str, str]:
    """The keys at fault, what the model expects, and the advice."""
    assert run.error is not None
    keys, declared = [info.name for info in actual], network.inputs
    raised = f"the model raised {error_line(run.error)}"
    takes = (
        f"the model takes {_listed(declared, with_names=len(declared) > 1)}" if declared else raised
    )
    is_named = len(declared) > 1 or bool({info.name for info in declared} & set(keys))
    is_listed = keys == [str(n) for n in range(len(declared))]
    if (
        is_named
        and not is_listed
        and (absent := [info.name for info in declared if info.name not in keys])
    ):
        advice = f"give x as a dict with {names(absent)}, or rename the model's inputs"
        return keys, takes, advice
    if isinstance(run.error, KeyError) and run.error.args:
        wanted = quote(run.error.args[0])
        advice = f"add {wanted} to x, or read one of its keys in the model"
        return keys, f"the model looks for the key {wanted}", advice
    takes_text = any(info.dtype == "string" for info in declared)
    non_numeric = [info.name for info in actual if info.dtype == "object" or "time" in info.dtype]
    if non_numeric and not takes_text and not run.trace.layer_mismatch:
        advice = f"to make numbers of it, {PREPROCESSING}; or drop it"
        return non_numeric, takes if declared else "the model takes numbers", advice
    if run.trace.layer_mismatch is not None:
        return (keys, *run.trace.layer_mismatch)
    takes_one_array = network.is_keras or "dict" in raised or "list" in raised
    if (
        takes_one_array
        and len(declared) <= 1
        and not (is_array or is_named or network.layout.is_frame)
    ):
        if len(keys) == 1:
            advice = (
                f"take it out of the dict, with feed.map(lambda x, y: (x[{quote(keys[0])}], y))"
            )
            return keys, "the model takes one array, and not a dict", advice
        advice = (
            f"for one scaled matrix, {PREPROCESSING}; or stack them in a map, with "
            "np.column_stack(list(features.values())); or give the model one input for each key"
        )
        return keys, takes if declared else "the model takes one array", advice
    if (
        len(declared) == 1
        and not (is_array or is_named)
        and all(len(info.shape) == 1 for info in actual)
    ):
        stacked = ArrayInfo("", "float32", (None, len(actual)))
        advice = _reshaping(stacked, declared[0])
        return keys, f"{takes}, where they stack to {stacked.shape_text}", advice
    by_name = {info.name: info for info in actual}
    pairs = (
        zip(actual, declared, strict=False)
        if is_array or is_listed
        else ((by_name[info.name], info) for info in declared if info.name in by_name)
    )
    for feature, model_input in pairs:
        if not _fits(feature, model_input):
            takes = f"the model takes {_listed([model_input], with_names=False)}"
            return [feature.name], takes, _reshaping(feature, model_input)
    advice = "reshape or cast the data to what that names, or change the layer that raised"
    return keys, raised, advice


def _fits(feature: ArrayInfo, model_input: ArrayInfo) -> bool:
    if (feature.shape[1:], model_input.shape[1:]) in (((), (1,)), ((1,), ())):
        return True
    axes = zip(feature.shape[1:], model_input.shape[1:], strict=False)
    return len(feature.shape) == len(model_input.shape) and all(b in (a, None) for a, b in axes)


def _reshaping(feature: ArrayInfo, model_input: ArrayInfo) -> str:
    has, wants = feature.shape[1:] or (1,), model_input.shape[1:]
    data_fix = f"give the data the shape {model_input.shape_text}"
    if None not in wants and sorted(map(str, has)) == sorted(map(str, wants)):
        data_fix = "move its axes into that order, with np.moveaxis"
    elif None not in wants and np.prod(np.array(has)) == np.prod(np.array(wants)):
        data_fix = f"reshape it with .reshape{(-1, *wants)}"
    return f"{data_fix}, or start the model with Input({has})"
