"""Running a Keras model, a torch module or a function on one batch, without changing it."""

import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

from nbfeed.columns import Array
from nbfeed.columns.libraries import is_instance
from nbfeed.findings.wording import printable
from nbfeed.models.calling import Call, Signature, Style, as_dict, as_positional
from nbfeed.models.chain import ArrayInfo
from nbfeed.models.trace import Arrays, Trace, UncheckedError, error_line, quietly

_ABOUT_THE_DATA = re.compile(
    r"(?i)shape|dtype|\btype\b|dimension|\bdims?\b|\bsize|\brank\b|\binputs?\b|channel|broadcast"
    r"|\bindices\b|'(dict|list)'|not (dict|list)|positional argument"
    r"|out of (range|bounds)|valid range|convert string"
)
_ABOUT_THE_RUN = re.compile(r"(?i)\bdevices?\b(?!:)|out of memory|'?numpy\.ndarray|\bmeta tensor")


def is_about_the_data(error: Exception | None) -> bool:
    """Whether the data caused the error, and not a bug in the model or in how it was called."""
    if error is None or isinstance(error, KeyError):
        return error is not None
    if isinstance(error, NotImplementedError | NameError | ImportError):
        return False
    message = error_line(error).partition(":")[2]
    return bool(_ABOUT_THE_DATA.search(message)) and not _ABOUT_THE_RUN.search(message)


def is_keras(value: Any) -> bool:
    return is_instance(value, "keras", "Layer")


def is_torch(value: Any) -> bool:
    """Whether this is a torch module. A Keras model on the torch back end is not counted."""
    return is_instance(value, "torch.nn", "Module") and not is_keras(value)


def with_keras() -> Any:
    return import_module("nbfeed.models.with_keras")


def with_torch() -> Any:
    return import_module("nbfeed.models.with_torch")


def name_of(value: Any) -> str:
    value = value.func if isinstance(value, partial) else value
    return printable(
        value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
    )


@dataclass(frozen=True)
class Layout:
    """The form in which the data reaches the model.

    Attributes
    ----------
    is_frame
        The data is a table, whose columns may be stacked into a matrix, as Keras' `fit` does.
    is_from_pipeline
        The batches come from a pipeline, so a single array may or may not have been in a dict.
    are_tensors
        The batches were torch tensors, which reach the model with their dtypes unchanged.
    is_partial
        Part of each batch was left out, so the model cannot get all its inputs.
    has_single_row_batch
        Tells, once all batches are drawn, whether one had a single row.
    drop_option
        The option that leaves out a short last batch.
    first_batch_rows
        The source positions of the first batch's rows, if the tables come in another order.
    """

    is_frame: bool = False
    is_from_pipeline: bool = False
    are_tensors: bool = False
    batch_size: int | None = None
    is_partial: bool = False
    has_single_row_batch: Callable[[], bool] = lambda: False
    drop_option: str = "drop_remainder"
    first_batch_rows: tuple[int, ...] = ()


@dataclass
class Run:
    """One call of the model. `arguments` hold the features as the model got them."""

    trace: Trace
    arguments: Call | None = None
    output: Any = None
    error: Exception | None = None


class Network:
    """A Keras model, torch module or function, with one way to run it.

    Raises `UncheckedError` if it cannot be run. `left_out` lists what cannot be observed.
    """

    def __init__(self, model: Any, layout: Layout, has_torch_loss: bool) -> None:
        self.layout = layout
        self.is_keras, self.left_out = is_keras(model), list[str]()
        self.loss = getattr(model, "loss", None) if self.is_keras else None
        self.loss_weights = with_keras().loss_weights(model) if self.is_keras else None
        self.output_names = (
            list(getattr(model, "output_names", None) or ()) if self.is_keras else []
        )
        if not callable(model) or isinstance(model, type):
            raise UncheckedError(
                f"a {type(model).__name__} is no Keras model, torch module or function"
            )
        if is_torch(model):
            model = getattr(model, "_orig_mod", model)  # the module inside torch.compile
        if self.is_keras or is_torch(model):
            framework = with_keras() if self.is_keras else with_torch()
            if not framework.is_built(model):
                model = _buildable_copy(framework, model)
                self.left_out.append(
                    "the model's input width, as it is not built yet (a copy was run)"
                )
        parts = [model] if self.is_keras or is_torch(model) else _models_behind(model)
        self._keras, self.modules = list(filter(is_keras, parts)), list(filter(is_torch, parts))
        if not (self.is_keras or is_torch(model)):
            is_built = [with_keras().is_built(part) for part in self._keras]
            is_built += [with_torch().is_built(part) for part in self.modules]
            if not all(is_built) or getattr(model, "built", True) is False:
                raise UncheckedError("it is not built yet")
        if any(with_torch().is_opaque(module) for module in self.modules):
            self.left_out.append("the ids and activations inside the model, as it is TorchScript")
        self._model = model
        self._working_style: tuple[Style, bool] | None = None
        self.signature = Signature() if self.is_keras else Signature.of(model)
        self.uses_torch = bool(self.modules) or (has_torch_loss and not self._keras)
        self.inputs: tuple[ArrayInfo, ...] = (
            with_keras().declared_inputs(model) if self.is_keras else ()
        )

    def without_stacking(self) -> "Network":
        """The same model, for a table whose columns come as a feed gives them: in a dict."""
        network = copy.copy(self)
        network.layout, network._working_style = replace(self.layout, is_frame=False), None
        return network

    def run(self, features: Arrays, labels: Arrays, *, is_array: bool) -> Run:
        """Run the model as in training, with the `labels` as keyword arguments.

        The first call that succeeds fixes how the features are passed.
        """
        failures, known = [], self._working_style
        for style, uses_torch in [known] if known else self._styles(features, labels, is_array):
            run, convert = Run(Trace()), partial(self.tensor_of, uses_torch=uses_torch)
            try:
                with self.watching(run.trace, uses_torch):
                    args, kwargs = run.arguments = style(features, convert)
                    extra = {name: convert(array) for name, array in labels.items()}
                    if self.is_keras:
                        args = with_keras().without_mixed_kinds(args)
                        extra["training"] = True
                    run.output = self._model(*args, **kwargs, **extra)
            except Exception as error:
                run.error = error
                failures.append(run)
            else:
                self._working_style, self.uses_torch = (style, uses_torch), uses_torch
                return run
        return max(failures, key=_how_far_it_got)

    def tensor_of(self, array: Array, uses_torch: bool) -> Any:
        if uses_torch:
            return with_torch().tensor_of(array, self.modules, self.layout.are_tensors)
        if not self._keras:
            return array.copy()
        return with_keras().tensor_of(
            array.astype("float32" if array.dtype == "float64" else array.dtype)
        )

    @contextmanager
    def watching(self, trace: Trace, uses_torch: bool, loss: Any = None) -> Iterator[None]:
        """Record the calls in `trace`, and restore the state of the model and of the `loss`."""
        with quietly(), ExitStack() as stack:
            if self._keras:
                stack.enter_context(with_keras().watching(self._keras, trace))
            if uses_torch:
                parts = [] if loss is None else [loss] if is_torch(loss) else _models_behind(loss)
                modules = [*self.modules, *filter(is_torch, parts)]
                stack.enter_context(with_torch().watching(modules, trace))
            yield

    def _styles(self, features: Arrays, labels: Arrays, is_array: bool) -> list[tuple[Style, bool]]:
        """The ways to pass the features, likeliest first, and whether as torch tensors."""
        styles: list[Style] = [as_positional]
        if not is_array:
            is_frame = self.layout.is_frame
            is_stacked = is_frame and not any(info.name in features for info in self.inputs)
            styles = self.signature.dict_styles(
                list(features), labels, is_frame=is_frame, is_stacked=is_stacked
            )
        elif self.layout.is_from_pipeline:
            styles.append(as_dict)
        may_be_torch = not (self._keras or self.modules) and "torch" in sys.modules
        kinds = [self.uses_torch, not self.uses_torch] if may_be_torch else [self.uses_torch]
        return [(style, uses_torch) for uses_torch in kinds for style in styles]


def _buildable_copy(framework: Any, model: Any) -> Any:
    try:
        with quietly():
            return framework.copy_of(model)
    except UncheckedError:
        raise
    except Exception as error:
        reason = f"it is not built yet, and a copy cannot be made ({error_line(error)})"
        raise UncheckedError(reason) from error


def _how_far_it_got(failed: Run) -> tuple[bool, bool, bool]:
    """A sort key for failures. A call that reached the layers was made in the right way."""
    trace = failed.trace
    has_started = bool(trace.lookups or trace.results)
    return bool(trace.layer_mismatch), has_started, is_about_the_data(failed.error)


def _models_behind(function: Any) -> list[Any]:
    """The Keras models and torch modules that a function or a wrapper refers to."""
    references: list[Any] = [
        getattr(function, "__self__", None),
        *getattr(function, "__dict__", {}).values(),
    ]
    if isinstance(function, partial):
        references += [function.func, *function.args, *function.keywords.values()]
    with suppress(TypeError, ValueError):
        scopes: tuple[Mapping[str, Any], ...] = inspect.getclosurevars(function)[:2]
        references += [value for scope in scopes for value in scope.values()]
    return [value for value in references if is_keras(value) or is_torch(value)]
