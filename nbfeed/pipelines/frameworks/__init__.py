"""One module for each framework's pipelines. None of them imports its framework before use."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nbfeed.findings.wording import printable
from nbfeed.pipelines.frameworks.keras import KerasPipeline
from nbfeed.pipelines.frameworks.plain import IterablePipeline
from nbfeed.pipelines.frameworks.tf_data.pipeline import TfPipeline
from nbfeed.pipelines.frameworks.torch.pipeline import TorchDatasetPipeline, TorchPipeline
from nbfeed.pipelines.pipeline import Pipeline

FRAMEWORKS: tuple[type[Pipeline], ...] = (
    TorchPipeline,
    TorchDatasetPipeline,
    TfPipeline,
    KerasPipeline,
    IterablePipeline,
)


def unwatched(value: Any) -> Any:
    """The loader inside what `watch` returned. A check is no part of the watched loop."""
    return value.unwatched() if hasattr(type(value), "unwatched") else value


def pipeline_of(value: Any) -> Pipeline | None:
    """The pipeline that `value` is, or None for data and for a `Feed`."""
    value = unwatched(value)
    pipeline = next((kind(value) for kind in FRAMEWORKS if kind.matches(value)), None)
    if pipeline is None:
        _refuse_loader_owner(value)
    return pipeline


def _refuse_loader_owner(value: Any) -> None:
    """Raises `TypeError` for a Hugging Face trainer, or a module of Lightning."""
    for method in "get_train_dataloader", "train_dataloader":
        if callable(getattr(type(value), method, None)):
            raise TypeError(
                f"{printable(type(value).__name__)} is not data, but it makes a loader. Pass the "
                f"result of its {method}()."
            )


@contextmanager
def opened(value: Any, timeout: float = math.inf) -> Iterator[Any]:
    """The `Pipeline` that `value` is, or else the data. On exit, the pipeline is as it was."""
    if (pipeline := pipeline_of(value)) is None:
        yield unwatched(value)
        return
    with pipeline.guarded(timeout):
        yield pipeline.as_data() or pipeline
