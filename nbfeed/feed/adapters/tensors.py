"""What the Keras and torch adapters share: batches that a framework can take."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import names, quote
from nbfeed.schema.fields import Role


def require(package: str, install: str) -> None:
    try:
        import_module(package)
    except ImportError as error:
        raise ImportError(f"to_{package} needs {package}. Run: pip install {install}") from error


def to_tensors(
    pipeline: Pipeline, number: int, framework: str, convert: Callable[[Any], Any] = np.asarray
) -> Any:
    """Batch `number` with float32 for float64. Raises for all columns that are not numbers."""
    problems = []
    unfit: dict[tuple[str, str], list[str]] = defaultdict(list)

    def visit(value: Any, key: str) -> Any:
        if isinstance(value, Mapping):
            return {name: visit(part, str(name)) for name, part in value.items()}
        if isinstance(value, tuple):
            return tuple(visit(part, f"{key}/{n}") for n, part in enumerate(value))
        array = np.asarray(value) if hasattr(value, "dtype") else np.array(value)
        if array.dtype.kind not in "biuf":
            unfit[_diagnosis(key, array)].append(key)
            return None
        if array.dtype == np.float64:
            with np.errstate(over="ignore"):
                wide, array = array, array.astype(np.float32)
            if (np.isinf(array) != np.isinf(wide)).any():
                message = f"{quote(key)} has values beyond float32"
                problems.append(finding("out-of-range", message, "rescale it", keys=[key]))
        return convert(array)

    batch = pipeline.batch(number).structured()
    target = pipeline.source.schema.bare_name(Role.TARGET) or "target"
    if isinstance(batch, tuple):
        converted = tuple(visit(part, target if n else "features") for n, part in enumerate(batch))
    else:
        converted = visit(batch, "features")
    for (what, advice), keys in unfit.items():
        holds = "holds" if len(keys) == 1 else "hold"
        message = f"{names(keys, 20)} {holds} {what}, which {framework} cannot take"
        problems.append(finding("unsupported-type", message, advice, keys=keys, count=len(keys)))
    if problems:
        raise DataError(problems)
    return converted


def _diagnosis(key: str, array: Any) -> tuple[str, str]:
    sample = next((cell for cell in array.flat if cell is not None), None)
    if isinstance(sample, np.ndarray | list):
        return "cells of varying length", f"make them dense with feed.pad({{{quote(key)}: 0}})"
    if isinstance(sample, bytes):
        return "bytes", "decode them, with feed.decode_images or in a map; or drop the column"
    if isinstance(sample, str):
        return "text", (
            "make numbers of it once, before any split: pd.get_dummies for a feature, "
            "pd.factorize for a target; or drop it"
        )
    if array.dtype.kind == "O":
        return "missing values or Python objects", "fill what is missing, or convert it to float32"
    return str(array.dtype), "turn it into numbers in a map, or drop it"
