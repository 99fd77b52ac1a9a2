"""Copies of a `tf.data.Dataset`, whose passes move no shuffle of the user's on and fill no cache.

A copy calls the functions as they were traced, so it has the same faults as the original.
"""

import inspect
import secrets
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from nbfeed.pipelines.frameworks.tf_data.stages import Stage, chains_of

ORDER_KINDS = "shuffle", "take", "skip", "shard", "repeat", "cache", "prefetch", "options"

_SECONDS_TO_FILL = 15
_SEED = secrets.randbelow(1 << 31)  # for a shuffle that has none, so that two copies agree


def traced(stage: Stage) -> Callable[..., Any]:
    """The function of a map or a filter."""
    return _caller(stage.dataset._predicate if stage.kind == "filter" else stage.dataset._map_func)


def _caller(wrapper: Any) -> Callable[..., Any]:
    from tensorflow.python.data.util import structure

    def call(*parts: Any) -> Any:
        element = parts if type(wrapper._input_structure) is tuple else parts[0]
        results = wrapper.function(*structure.to_tensor_list(wrapper._input_structure, element))
        return structure.from_compatible_tensor_list(wrapper.output_structure, list(results))

    return unconverted(call)


def unconverted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, marked so that AutoGraph leaves it as it is."""
    return sys.modules["tensorflow"].autograph.experimental.do_not_convert(function)  # type: ignore[no-any-return]


def call_on(function: Callable[..., Any], element: Any) -> Any:
    return function(*element) if type(element) is tuple else function(element)


def copy_of(stage: Stage, cached: int) -> Any:
    """The stage's dataset, made again if it has a state. A cache holds only `cached` elements."""
    dataset = stage.dataset
    if not any(s.kind in ("shuffle", "cache") for chain in chains_of(dataset) for s in chain):
        return dataset
    if stage.kind in ORDER_KINDS:
        return ordered(stage, copy_of(stage.parents[0], cached), cached)
    if hasattr(dataset, "_impl"):  # a reader of files, which only wraps its stages
        return copy_of(Stage(dataset._impl), cached)
    tf, arguments = sys.modules["tensorflow"], {}

    def copied(value: Any) -> Any:
        if isinstance(value, tf.data.Dataset):
            return copy_of(Stage(value), cached)
        return _caller(value) if hasattr(value, "output_structure") else value

    # TensorFlow's stages keep each argument in a private attribute of its name.
    for name, parameter in inspect.signature(type(dataset)).parameters.items():
        attribute = "_input_dataset" if name == "dataset" else f"_{name}"
        if hasattr(dataset, attribute):
            arguments[name] = tf.nest.map_structure(copied, getattr(dataset, attribute))
        elif parameter.default is parameter.empty:
            raise ValueError(
                f"{stage} cannot be copied, and a pass over the dataset itself would change its "
                "shuffle or its cache. Inspect the dataset before that stage."
            )
    return type(dataset)(**arguments)


def ordered(stage: Stage, dataset: Any, cached: int) -> Any:
    """The dataset, after a stage of one of the `ORDER_KINDS`."""
    if stage.kind == "shuffle":
        seed = (_SEED + id(stage.dataset)) % (1 << 31) if stage.seed is None else stage.seed[1]
        size = stage.number("buffer_size") or -2  # all the rows
        return dataset.shuffle(size, seed, stage.number("reshuffle_each_iteration") != 0)
    if stage.kind == "cache":
        filled = dataset.take(cached).cache()
        deadline = monotonic() + _SECONDS_TO_FILL
        if any(monotonic() > deadline for _ in filled):
            raise TimeoutError(f"a copy of its cache was not full after {_SECONDS_TO_FILL} s")
        return filled
    if stage.kind == "shard":
        return dataset.shard(stage.number("num_shards"), stage.number("index"))
    if stage.kind in ("take", "skip", "repeat"):
        return getattr(dataset, stage.kind)(stage.number("count"))
    return dataset
