"""Telling the objects of libraries that nbfeed never imports."""

import re
import sys
from typing import Any


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, for a class that nobody can hold an object of before they import it."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "map_partitions")


def speaks_arrow(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def is_beyond_arrow(value: Any) -> bool:
    """Polars hands Arrow its objects' addresses, and its widest integers in a form of its own."""
    return is_polars_series(value) and re.search("^Object|Int128", str(value.dtype)) is not None


def is_polars_series(value: Any) -> bool:
    return hasattr(type(value), "fill_nan") and hasattr(type(value), "to_list")


def is_polars_frame(value: Any) -> bool:
    return hasattr(type(value), "get_columns") and hasattr(value, "__arrow_c_stream__")
