"""One batch through the model and its loss, and what that shows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from nbfeed.findings import Finding, finding
from nbfeed.findings.report import UNCHECKED_MODEL
from nbfeed.findings.wording import names
from nbfeed.models import bounds
from nbfeed.models.bounds import Bound
from nbfeed.models.chain import ArrayInfo, Link
from nbfeed.models.fit import (
    broadcast_problem,
    constant_softmax,
    described,
    multi_hot_target,
    scale_misfit,
    shape_of,
    target_misfit,
)
from nbfeed.models.inputs import (
    input_finding,
)
from nbfeed.models.losses import LossRun, UnpairedError, outputs_of, run_losses
from nbfeed.models.network import Network, Run, is_about_the_data
from nbfeed.models.ranges import traced
from nbfeed.models.trace import Arrays, Term, UncheckedError, error_line
from nbfeed.schema.fields import Role, Schema

_OF_THE_LOSS: tuple[Link, ...] = ("output-loss", "loss-target")
_IS_AN_INDEX = re.compile(r"(?i)index out of range|out of bounds|valid range|is not in \[")


class Trial:
    """It starts empty, and `run` fills it. `rows` is the size of the batch.

    `unchecked` has words for each thing that could not be checked, and the links that it is about.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.findings: list[tuple[Link, Finding]] = []
        self.unchecked: dict[str, tuple[Link, ...]] = {}
        self.bounds: list[Bound] = []
        self.outputs: tuple[ArrayInfo, ...] = ()
        self.losses: list[str] = []

    def run(self, network: Network, loss: Any, schema: Schema, sample: Arrays) -> "Trial":
        features = {key: sample[key] for key in schema.features}
        is_bare = schema.forms[Role.FEATURE] == "array"
        run = network.run(features, is_bare)
        self.bounds += map(bounds.of_lookup, run.trace.lookups)
        if run.error is not None:
            self._explain_failure(network, run, features, is_bare)
            return self
        try:
            self._run_loss(network, network.loss if loss is None else loss, schema, sample, run)
        except UnpairedError as error:
            advice = "give y as a dict with a key for each output, or rename or stack them to match"
            found = finding("model-target", str(error), advice, keys=schema.targets)
            self.findings.append(("loss-target", found))
        except UncheckedError as error:
            self.unchecked[f"the loss, as {error}"] = _OF_THE_LOSS
        except Exception as error:
            self.unchecked[f"the loss, as it raised {error_line(error)}"] = _OF_THE_LOSS
        return self

    def _explain_failure(self, network: Network, run: Run, features: Arrays, is_bare: bool) -> None:
        error, has_culprit = run.error, bool(run.trace.layer_wants)
        assert error is not None
        if _IS_AN_INDEX.search(str(error)) and not (has_culprit or _is_about_axes(error)):
            found = _raised("the model", error, list(features))
        elif has_culprit or is_about_the_data(error):
            found = input_finding(network, run, features, is_bare)
        else:
            self.unchecked[f"{UNCHECKED_MODEL} it raised {error_line(error)}"] = get_args(Link)
            return
        self.findings.append(("features-model", found))
        self.unchecked["the model's output and loss, as it did not run"] = _OF_THE_LOSS

    def _run_loss(
        self, network: Network, loss: Any, schema: Schema, sample: Arrays, run: Run
    ) -> None:
        self.outputs = tuple(
            ArrayInfo.of(name, array, self._rows, run.trace.activation_of(array) or "")
            for name, array in outputs_of(run.output, network.output_names).items()
        )
        if loss is None or not schema.targets:
            raise UncheckedError("there is no target" if loss else "no loss was given")
        targets = {key: sample[key] for key in schema.targets}
        is_bare = schema.forms[Role.TARGET] == "array"
        for one in run_losses(network, loss, run.output, targets, is_bare, run.trace):
            self.losses.append(one.name)
            found = [pair for term in one.terms for pair in self._of_term(one, term, run, targets)]
            self.findings += found or self._of_any_loss(one, targets)

    def _of_term(
        self, one: LossRun, term: Term, run: Run, targets: Arrays
    ) -> Iterator[tuple[Link, Finding]]:
        if len(one.terms) == 1 and not one.name.startswith("<"):  # a lambda has no name to show
            term = replace(term, name=one.name)
        sources = traced(term.target, {key: targets[key] for key in one.keys}, ())[0]
        keys = list(dict.fromkeys(source.key for source in sources)) or one.keys
        activation = run.trace.activation_of(term.output)
        if (found := constant_softmax(term, activation, keys)) is not None:
            yield "output-loss", found
        elif (found := target_misfit(term, keys, self._rows)) is not None:
            yield "loss-target", found
        else:
            self.bounds += bounds.of_term(term, activation)
            if (found := scale_misfit(term, activation, keys)) is not None:
                yield "output-loss", found
            if (found := multi_hot_target(term, keys)) is not None:
                yield "loss-target", found

    def _of_any_loss(self, one: LossRun, targets: Arrays) -> list[tuple[Link, Finding]]:
        """What can be note of a loss that nbfeed may not know: it broadcasts, raises or is NaN."""
        target = targets[one.keys[0]]
        has = f"{names(one.keys[:1])} is {described(target, self._rows)}"
        if one.output is not None:
            has += f" and the model gives {shape_of(one.output, self._rows)}"
        if one.broadcasts and one.output is not None:
            problem, advice = broadcast_problem(one.name, one.output, target, True)
            return [
                ("loss-target", finding("model-target", f"{has}, {problem}", advice, keys=one.keys))
            ]
        if one.error is not None and _IS_AN_INDEX.search(str(one.error)):
            return [("loss-target", _raised(one.name, one.error, one.keys))]
        if one.error is not None and (is_about_the_data(one.error) or target.dtype == object):
            message = f"{has}, but {one.name} raised {error_line(one.error)}"
            advice = "give the target the shape and type that the loss takes, or change the output"
            if target.dtype == object:
                advice = "number the classes first, as with pd.factorize"
            return [("loss-target", finding("model-target", message, advice, keys=one.keys))]
        if one.error is not None:
            self.unchecked[f"the loss, as it raised {error_line(one.error)}"] = _OF_THE_LOSS
        elif one.value is not None and not np.isfinite(one.value).all():
            is_the_model = one.output is not None and not np.isfinite(one.output).all()
            cause = "the model's output" if is_the_model else "the loss"
            value = one.value[~np.isfinite(one.value)].flat[0]
            message = f"{one.name} is {value} on a batch whose values are all finite"
            advice = f"scale large values down, or guard any log, root or division in {cause}"
            return [("output-loss", finding("model-loss", message, advice, keys=one.keys))]
        elif not one.terms:
            note = f"the ranges that the loss {one.name} takes, as it is not a known one"
            self.unchecked[note] = _OF_THE_LOSS
        return []


def _is_about_axes(error: Exception) -> bool:
    return re.search(r"(?i)dimension|axis|tuple|list", error_line(error)) is not None


def _raised(who: str, error: Exception, keys: list[str]) -> Finding:
    message = f"{who} raised {error_line(error)} on {names(keys)}"
    return finding("index-range", message, "count from 0, or make the layer larger", keys=keys)
