"""Polars data, known by its methods. Most of it comes through Arrow."""

import re
from typing import Any


def is_beyond_arrow(value: Any) -> bool:
    """Polars hands Arrow its objects' addresses, and its widest integers in a form of its own."""
    return is_polars_series(value) and re.search("^Object|Int128", str(value.dtype)) is not None


def is_polars_series(value: Any) -> bool:
    return hasattr(type(value), "fill_nan") and hasattr(type(value), "to_list")


def is_polars_frame(value: Any) -> bool:
    return hasattr(type(value), "get_columns") and hasattr(value, "__arrow_c_stream__")
