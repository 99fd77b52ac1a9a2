"""Features that a model does not take, and what to change on either side."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nbfeed.columns import Table
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import joined, names, quote
from nbfeed.models.chain import ArrayInfo
from nbfeed.models.network import Network, Run
from nbfeed.models.ranges import Range
from nbfeed.models.trace import Arrays, error_line


def ragged_findings(table: Table, is_dense: Callable[[str], bool]) -> Iterator[Finding]:
    for column in table.columns:
        if column.type.ragged and not is_dense(column.key):
            yield finding(
                "model-target" if column.field.target else "model-input",
                f"{quote(column.key)} has cells of varying length, but a model takes one array "
                "for each batch",
                f"make them dense with feed.pad({{{quote(column.key)}: 0}})",
                keys=[column.key],
            )


def input_finding(network: Network, run: Run, features: Arrays, is_bare: bool) -> Finding:
    assert run.error is not None
    given = [ArrayInfo.of(key, array, len(array)) for key, array in features.items()]
    keys, wants, advice = _diagnosis(network, run, given, is_bare)
    shown = [info for info in given if info.name in keys] or given
    return finding("model-input", f"the data has {_listed(shown)}, but {wants}", advice, keys=keys)


def truncated_findings(inputs: Sequence[ArrayInfo], ranges: dict[str, Range]) -> Iterator[Finding]:
    """Keras casts to an input's dtype without a word."""
    for info in inputs:
        key = next(iter(ranges)) if len(inputs) == len(ranges) == 1 else info.name
        if "int" in info.dtype and not ranges.get(key, Range()).is_whole:
            yield fraction_finding(key, f"the model's input {quote(info.name)} is {info.dtype}")


def fraction_finding(key: str, wants: str, code: str = "model-input") -> Finding:
    other = "use a regression loss" if code == "model-target" else "give it to a layer for floats"
    advice = f"leave whole numbers unscaled, or else {other}"
    message = f"{quote(key)} holds fractions, but {wants}, which cuts them off"
    return finding(code, message, advice, keys=[key])


def _listed(infos: Sequence[ArrayInfo], with_names: bool = True) -> str:
    described = [
        f"{quote(info.name)} as " * with_names
        + f"{'text' if info.dtype in ('object', 'string') else info.dtype} {info.shape_text}"
        for info in infos
    ]
    return joined(described, 4)


def _diagnosis(
    network: Network, run: Run, given: list[ArrayInfo], is_bare: bool
) -> tuple[list[str], str, str]:
    """The keys at fault, what the model wants, and the advice."""
    assert run.error is not None
    keys, declared = [info.name for info in given], network.inputs
    raised = f"the model raised {error_line(run.error)}"
    takes = f"the model takes {_listed(declared, len(declared) > 1)}" if declared else raised
    is_named = len(declared) > 1 or bool({info.name for info in declared} & set(keys))
    is_listed = keys == [str(n) for n in range(len(declared))]
    if is_named and not is_listed and (absent := [p.name for p in declared if p.name not in keys]):
        advice = f"give x as a dict with {names(absent)}, or rename the model's inputs"
        return keys, takes, advice
    if isinstance(run.error, KeyError) and run.error.args:
        wanted = quote(run.error.args[0])
        return (
            keys,
            f"the model looks for the key {wanted}",
            f"add {wanted} to x, or read one of its keys in the model",
        )
    takes_text = any(info.dtype == "string" for info in declared)
    others = [info.name for info in given if info.dtype == "object" or "time" in info.dtype]
    if others and not takes_text and not run.trace.layer_wants:
        advice = "make numbers of it, with an encoder fitted on the training rows, or drop it"
        return others, takes if declared else "the model takes numbers", advice
    if run.trace.layer_wants is not None:
        return (keys, *run.trace.layer_wants)
    takes_one = network.is_keras or "dict" in raised or "list" in raised
    if takes_one and len(declared) <= 1 and not (is_bare or is_named or network.layout.is_frame):
        if len(keys) == 1:
            advice = (
                f"take it out of the dict, with feed.map(lambda x, y: (x[{quote(keys[0])}], y))"
            )
            return keys, "the model takes one array, and not a dict", advice
        advice = (
            "stack them in a map, with np.column_stack(list(features.values())), or give the "
            "model one input for each key"
        )
        return keys, takes if declared else "the model takes one array", advice
    if len(declared) == 1 and not (is_bare or is_named) and all(len(p.shape) == 1 for p in given):
        stacked = ArrayInfo("", "float32", (None, len(given)))
        return (
            keys,
            f"{takes}, where they stack to {stacked.shape_text}",
            _reshaping(stacked, declared[0]),
        )
    by_name = {info.name: info for info in given}
    pairs = (
        zip(given, declared, strict=False)
        if is_bare or is_listed
        else ((by_name[p.name], p) for p in declared if p.name in by_name)
    )
    for ours, theirs in pairs:
        if not _fits(ours, theirs):
            takes = f"the model takes {_listed([theirs], False)}"
            return [ours.name], takes, _reshaping(ours, theirs)
    return (
        keys,
        raised,
        "reshape or cast the data to what that names, or change the layer that raised",
    )


def _fits(ours: ArrayInfo, theirs: ArrayInfo) -> bool:
    if (ours.shape[1:], theirs.shape[1:]) in (((), (1,)), ((1,), ())):
        return True
    axes = zip(ours.shape[1:], theirs.shape[1:], strict=False)
    return len(ours.shape) == len(theirs.shape) and all(b in (a, None) for a, b in axes)


def _reshaping(ours: ArrayInfo, theirs: ArrayInfo) -> str:
    has, wants = ours.shape[1:] or (1,), theirs.shape[1:]
    on_the_data = f"give the data the shape {theirs.shape_text}"
    if None not in wants and sorted(map(str, has)) == sorted(map(str, wants)):
        on_the_data = "move its axes into that order, with np.moveaxis"
    elif None not in wants and np.prod(np.array(has)) == np.prod(np.array(wants)):
        on_the_data = f"reshape it with .reshape{(-1, *wants)}"
    return f"{on_the_data}, or start the model with Input({has})"
