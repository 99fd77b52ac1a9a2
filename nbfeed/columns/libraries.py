"""Recognising objects of libraries that nbfeed never imports."""

import re
import sys
from typing import Any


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
