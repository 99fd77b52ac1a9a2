"""One module for each framework's pipelines. None of them imports its framework before use."""

from typing import Any

from nbfeed.pipelines.frameworks.tf_data import TfPipeline
from nbfeed.pipelines.frameworks.torch import TorchPipeline
from nbfeed.pipelines.pipeline import Pipeline

FRAMEWORKS: tuple[type[Pipeline], ...] = (TorchPipeline, TfPipeline)


def pipeline_of(value: Any) -> Pipeline | None:
    """The pipeline that `value` is, or None for data and for a `Feed`."""
    return next((kind(value) for kind in FRAMEWORKS if kind.matches(value)), None)
