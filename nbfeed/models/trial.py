"""One batch through the model and its loss, and the findings from that."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from nbfeed.findings import Finding, finding
from nbfeed.findings.report import UNCHECKED_MODEL
from nbfeed.findings.wording import PREPROCESSING, names
from nbfeed.models import bounds
from nbfeed.models.bounds import Bound
from nbfeed.models.chain import ArrayInfo, Link, batch_shape
from nbfeed.models.inputs import input_finding
from nbfeed.models.losses import LossRun, UnpairedError, outputs_of, own_loss, run_losses
from nbfeed.models.network import Network, Run, is_about_the_data
from nbfeed.models.non_finite import non_finite_finding
from nbfeed.models.ranges import source_columns
from nbfeed.models.targets import (
    broadcast_problem,
    constant_softmax,
    described,
    multi_hot_target,
    scale_finding,
    shape_of,
    shifted_twice,
    target_finding,
)
from nbfeed.models.trace import Arrays, LayerInput, LossCall, Trace, UncheckedError, error_line
from nbfeed.schema.fields import Role, Schema

_LOSS_LINKS: tuple[Link, ...] = ("output-loss", "loss-target")
_OWN_LOSS = "the model's own loss"
_IS_A_LABEL = re.compile(r"(?i)label|target|^(start|end)_positions$")
_IS_AN_INDEX = re.compile(r"(?i)index out of range|out of bounds|valid range|is not in \[")


class Trial:
    """The result of one batch, the `sample`. It is empty until `run` is called.

    Attributes
    ----------
    is_first_batch
        Whether these are the first rows, and not rows picked from all over the data.
    outputs
        Their shapes and ranges, which take a pass over the logits, so only if `is_shown`.
    unchecked
        Each thing that could not be checked, with the links that it concerns.
    label_keys
        The keys that the loss takes. They are features, if the model finds its labels among those.
    loss_value
        The total loss, if it could be computed.
    """

    def __init__(
        self, sample: Arrays, *, is_first_batch: bool = False, is_shown: bool = False
    ) -> None:
        self.sample, self.is_first_batch = sample, is_first_batch
        self._is_shown = is_shown
        self._rows = len(next(iter(sample.values()), ()))
        self.findings: list[Finding] = []
        self.unchecked: dict[str, tuple[Link, ...]] = {}
        self.bounds: list[Bound] = []
        self.inputs: tuple[ArrayInfo, ...] = ()
        self.outputs: tuple[ArrayInfo, ...] = ()
        self.layer_inputs: list[LayerInput] = []
        self.batch_norms: list[str] = []
        self.label_keys: list[str] = []
        self.losses: list[str] = []
        self.loss_value: float | None = None
        self.has_run = self.is_not_finite = False

    def run(self, network: Network, loss: Any, schema: Schema) -> "Trial":
        features = {key: self.sample[key] for key in schema.features}
        targets = {key: self.sample[key] for key in schema.targets}
        loss = network.loss if loss is None else loss
        labels = network.signature.label_arguments(targets, features) if loss is None else {}
        is_array = schema.forms[Role.FEATURE] == "array"
        run = network.run(features, labels, is_array=is_array)
        self.label_keys = list(targets) or [key for key in features if _IS_A_LABEL.search(key)]
        self.bounds += map(bounds.of_lookup, run.trace.lookups)
        self.inputs = network.inputs or self._observed_inputs(run, schema)
        if run.error is not None:
            self._explain_failure(network, run, features, is_array)
            return self
        self.has_run, self.layer_inputs = True, run.trace.layer_inputs
        self.batch_norms = [name for name, n in run.trace.batch_norms.items() if n == self._rows]
        try:
            self._run_loss(network, loss, schema, run)
        except UnpairedError as error:
            advice = "give y as a dict with a key for each output, or rename or stack them to match"
            self.findings.append(finding("model-target", str(error), advice, keys=schema.targets))
        except UncheckedError as error:
            self.unchecked[f"the loss, as {error}"] = _LOSS_LINKS
        except Exception as error:
            self.unchecked[f"the loss, as it raised {error_line(error)}"] = _LOSS_LINKS
        return self

    def _observed_inputs(self, run: Run, schema: Schema) -> tuple[ArrayInfo, ...]:
        """What a model that declares no inputs took, or else what its first layer takes."""
        if run.error is not None or run.arguments is None:
            return () if run.trace.expected_input is None else (run.trace.expected_input,)
        args, kwargs = run.arguments
        if len(args) == len(schema.features) and all(hasattr(arg, "shape") for arg in args):
            kwargs = dict(zip(schema.features, args, strict=True))
        infos = []
        for name, array in outputs_of(kwargs or (args[0] if args else {}), ["input"]).items():
            shape = batch_shape(array.shape, self._rows)
            if name in schema and schema[name].type.ragged:
                shape = (None, *schema[name].shape)
            infos.append(ArrayInfo(name, array.dtype.name, shape))
        return tuple(infos)

    def _explain_failure(
        self, network: Network, run: Run, features: Arrays, is_array: bool
    ) -> None:
        error, has_mismatch = run.error, bool(run.trace.layer_mismatch)
        assert error is not None
        failed = [call for call in run.trace.calls if call.error is not None]
        if failed and self.label_keys:  # in the loss that the model computes itself
            self.losses.append(failed[0].name)
            self.findings += self._of_call(failed[0], self.label_keys, run.trace)
            self.unchecked["the model's output, as its loss raised"] = ("output-loss",)
            return
        if _IS_AN_INDEX.search(str(error)) and not (has_mismatch or _is_about_axes(error)):
            self.findings.append(_raised("the model", error, list(features)))
        elif has_mismatch or is_about_the_data(error):
            self.findings.append(input_finding(network, run, features, is_array))
        else:
            self.unchecked[f"{UNCHECKED_MODEL} it raised {error_line(error)}"] = get_args(Link)
            return
        self.unchecked["the model's output and loss, as it did not run"] = _LOSS_LINKS

    def _run_loss(self, network: Network, loss: Any, schema: Schema, run: Run) -> None:
        outputs, trace = outputs_of(run.output, network.output_names), run.trace
        has_pair = loss is not None and bool(schema.targets)
        own = None if has_pair else own_loss(network, outputs, trace)
        self.outputs = tuple(
            ArrayInfo.of(name, array, self._rows, trace.activation_of(array) or "")
            for name, array in outputs.items()
            if self._is_shown and (own is None or name not in own[0])
        )
        if own is not None:
            self.label_keys = self.label_keys or list(schema.features)
            runs = [LossRun(_OWN_LOSS, self.label_keys, None, trace.calls, own[1])]
            if loss is not None:
                self.unchecked["the loss that was given, as there is no target"] = ()
        elif has_pair:
            targets = {key: self.sample[key] for key in schema.targets}
            is_array = schema.forms[Role.TARGET] == "array"
            runs = list(run_losses(network, loss, run.output, targets, is_array, trace))
        else:
            runs = []
        for loss_run in runs:
            self._add_findings_of(loss_run, trace)
        values = [r.weight * r.value.mean() for r in runs if r.value is not None and r.value.size]
        if runs and len(values) == len(runs):
            self.loss_value = float(sum(values) + (0 if own else trace.added_loss))
        if all(problem.severity != "error" for problem in self.findings):
            error = non_finite_finding(
                self.loss_value, runs, outputs, is_first_batch=self.is_first_batch
            )
            if error is not None:
                self.findings.append(error)
                self.is_not_finite = True
        if not runs:
            raise UncheckedError("no loss was given" if loss is None else "there is no target")

    def _add_findings_of(self, loss: LossRun, trace: Trace) -> None:
        self.losses.append(loss.name)
        findings = []
        for call in loss.calls:
            if len(loss.calls) == 1 and loss.name not in ("<lambda>", _OWN_LOSS):
                call = replace(call, name=loss.name)
            findings += self._of_call(call, loss.keys, trace)
        self.findings += findings or self._of_any_loss(loss)

    def _of_call(self, call: LossCall, keys: list[str], trace: Trace) -> list[Finding]:
        sources = source_columns(call.target, {key: self.sample[key] for key in keys}, ())[0]
        keys = list(dict.fromkeys(source.key for source in sources)) or keys
        activation = trace.activation_of(call.output)
        fatal = constant_softmax(call, activation, keys) or target_finding(call, keys, self._rows)
        if fatal is not None:
            return [fatal]
        self.bounds += bounds.of_loss_call(call, activation)
        warnings = (
            scale_finding(call, activation, keys),
            multi_hot_target(call, keys),
            shifted_twice(call, self.sample, keys),
        )
        return [warning for warning in warnings if warning is not None]

    def _of_any_loss(self, loss: LossRun) -> Iterator[Finding]:
        """Findings that need no knowledge of the loss: it broadcasts or raises."""
        target, error = self.sample[loss.keys[0]], loss.error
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
                advice = f"to number the classes, {PREPROCESSING}"
            yield finding("model-target", message, advice, keys=loss.keys)
        elif error is not None:
            self.unchecked[f"the loss, as it raised {error_line(error)}"] = _LOSS_LINKS
        elif not loss.calls:
            name = loss.name if loss.name == _OWN_LOSS else f"the loss {loss.name}"
            self.unchecked[f"the ranges that {name} takes, as it is not a known one"] = _LOSS_LINKS


def _is_about_axes(error: Exception) -> bool:
    return re.search(r"(?i)dimension|axis|tuple|list", error_line(error)) is not None


def _raised(name: str, error: Exception, keys: list[str]) -> Finding:
    message = f"{name} raised {error_line(error)} on {names(keys)}"
    return finding("index-range", message, "count from 0, or make the layer larger", keys=keys)
