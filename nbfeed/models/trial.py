"""One batch through the model and its loss, and the findings from that."""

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
from nbfeed.models.inputs import input_finding
from nbfeed.models.losses import LossRun, UnpairedError, outputs_of, run_losses
from nbfeed.models.network import Network, Run, is_about_the_data
from nbfeed.models.ranges import source_columns
from nbfeed.models.targets import (
    broadcast_problem,
    constant_softmax,
    described,
    multi_hot_target,
    scale_finding,
    shape_of,
    target_finding,
)
from nbfeed.models.trace import Arrays, LossCall, UncheckedError, error_line
from nbfeed.schema.fields import Role, Schema

_LOSS_LINKS: tuple[Link, ...] = ("output-loss", "loss-target")
_IS_AN_INDEX = re.compile(r"(?i)index out of range|out of bounds|valid range|is not in \[")


class Trial:
    """The result of one batch of `rows` rows. It is empty until `run` is called.

    `unchecked` maps each thing that could not be checked to the links that it concerns.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.findings: list[Finding] = []
        self.unchecked: dict[str, tuple[Link, ...]] = {}
        self.bounds: list[Bound] = []
        self.outputs: tuple[ArrayInfo, ...] = ()
        self.losses: list[str] = []

    def run(self, network: Network, loss: Any, schema: Schema, sample: Arrays) -> "Trial":
        features = {key: sample[key] for key in schema.features}
        is_array = schema.forms[Role.FEATURE] == "array"
        run = network.run(features, is_array)
        self.bounds += map(bounds.of_lookup, run.trace.lookups)
        if run.error is not None:
            self._explain_failure(network, run, features, is_array)
            return self
        try:
            self._run_loss(network, network.loss if loss is None else loss, schema, sample, run)
        except UnpairedError as error:
            advice = "give y as a dict with a key for each output, or rename or stack them to match"
            self.findings.append(finding("model-target", str(error), advice, keys=schema.targets))
        except UncheckedError as error:
            self.unchecked[f"the loss, as {error}"] = _LOSS_LINKS
        except Exception as error:
            self.unchecked[f"the loss, as it raised {error_line(error)}"] = _LOSS_LINKS
        return self

    def _explain_failure(
        self, network: Network, run: Run, features: Arrays, is_array: bool
    ) -> None:
        error, has_culprit = run.error, bool(run.trace.layer_mismatch)
        assert error is not None
        if _IS_AN_INDEX.search(str(error)) and not (has_culprit or _is_about_axes(error)):
            self.findings.append(_raised("the model", error, list(features)))
        elif has_culprit or is_about_the_data(error):
            self.findings.append(input_finding(network, run, features, is_array))
        else:
            self.unchecked[f"{UNCHECKED_MODEL} it raised {error_line(error)}"] = get_args(Link)
            return
        self.unchecked["the model's output and loss, as it did not run"] = _LOSS_LINKS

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
        is_array = schema.forms[Role.TARGET] == "array"
        for loss_run in run_losses(network, loss, run.output, targets, is_array, run.trace):
            self.losses.append(loss_run.name)
            findings = [f for c in loss_run.calls for f in self._of_call(loss_run, c, run, targets)]
            self.findings += findings or self._of_any_loss(loss_run, targets)

    def _of_call(self, loss: LossRun, call: LossCall, run: Run, targets: Arrays) -> list[Finding]:
        if len(loss.calls) == 1 and loss.name != "<lambda>":
            call = replace(call, name=loss.name)
        sources = source_columns(call.target, {key: targets[key] for key in loss.keys}, ())[0]
        keys = list(dict.fromkeys(source.key for source in sources)) or loss.keys
        activation = run.trace.activation_of(call.output)
        fatal = constant_softmax(call, activation, keys) or target_finding(call, keys, self._rows)
        if fatal is not None:
            return [fatal]
        self.bounds += bounds.of_loss_call(call, activation)
        return [
            *filter(None, [scale_finding(call, activation, keys), multi_hot_target(call, keys)])
        ]

    def _of_any_loss(self, loss: LossRun, targets: Arrays) -> Iterator[Finding]:
        """Findings that need no knowledge of the loss: it broadcasts, raises or is not finite."""
        target, error = targets[loss.keys[0]], loss.error
        shapes = f"{names(loss.keys[:1])} is {described(target, self._rows)}"
        if loss.output is not None:
            shapes += f" and the model gives {shape_of(loss.output, self._rows)}"
        if loss.broadcasts and loss.output is not None:
            problem, advice = broadcast_problem(loss.name, loss.output, target, is_silent=True)
            yield finding("model-target", f"{shapes}, {problem}", advice, keys=loss.keys)
        elif error is not None and _IS_AN_INDEX.search(str(error)):
            yield _raised(loss.name, error, loss.keys)
        elif error is not None and (is_about_the_data(error) or target.dtype == object):
            message = f"{shapes}, but {loss.name} raised {error_line(error)}"
            advice = "give the target the shape and type that the loss takes, or change the output"
            if target.dtype == object:
                advice = "number the classes first, as with pd.factorize"
            yield finding("model-target", message, advice, keys=loss.keys)
        elif error is not None:
            self.unchecked[f"the loss, as it raised {error_line(error)}"] = _LOSS_LINKS
        elif loss.value is not None and not np.isfinite(loss.value).all():
            is_the_model = loss.output is not None and not np.isfinite(loss.output).all()
            cause = "the model's output" if is_the_model else "the loss"
            value = loss.value[~np.isfinite(loss.value)].flat[0]
            message = f"{loss.name} is {value} on a batch whose values are all finite"
            advice = f"scale large values down, or guard any log, root or division in {cause}"
            yield finding("model-loss", message, advice, keys=loss.keys)
        elif not loss.calls:
            note = f"the ranges that the loss {loss.name} takes, as it is not a known one"
            self.unchecked[note] = _LOSS_LINKS


def _is_about_axes(error: Exception) -> bool:
    return re.search(r"(?i)dimension|axis|tuple|list", error_line(error)) is not None


def _raised(name: str, error: Exception, keys: list[str]) -> Finding:
    message = f"{name} raised {error_line(error)} on {names(keys)}"
    return finding("index-range", message, "count from 0, or make the layer larger", keys=keys)
