"""Recognising objects of libraries that nbfeed never imports."""

import re
import sys
from typing import Any

from nbfeed.columns.chunk import Array


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` for the class `module.name`, without importing the module."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_pillow_image(value: Any) -> bool:
    return is_instance(value, "PIL.Image", "Image")


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "map_partitions")


def speaks_arrow(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def is_beyond_arrow(value: Any) -> bool:
    """Whether this is a Polars series of objects or Int128, which Arrow would misread."""
    return is_polars_series(value) and re.search("^Object|Int128", str(value.dtype)) is not None


def is_polars_series(value: Any) -> bool:
    return hasattr(type(value), "fill_nan") and hasattr(type(value), "to_list")


def is_polars_frame(value: Any) -> bool:
    return hasattr(type(value), "get_columns") and hasattr(value, "__arrow_c_stream__")


def current_view(array: Array) -> Array:
    """The array, or if it is a view of a torch tensor, a new view of that tensor.

    Sending a tensor to a spawned worker moves its data to shared memory. An earlier view then
    points to freed memory, and reading it can crash the process.
    """
    tensor: Any = getattr(array, "base", None)
    return tensor.numpy() if is_instance(tensor, "torch", "Tensor") else array
