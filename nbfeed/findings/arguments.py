"""Validation of arguments, with errors that name them."""

import operator
from typing import Any

import numpy as np

from nbfeed.findings.wording import quote


def whole_number(name: str, value: Any, least: int | None) -> int:
    """`value` as an int, or an error that names the argument."""
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, but got {quote(value)}.")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, but got {quote(value)}.")
    return operator.index(value)


class NotABoolError(TypeError, ValueError):
    """Both kinds at once, since TensorFlow's input functions raised each, by version."""


def flag(name: str, value: Any) -> bool:
    """`value` as a bool, or an error that names the argument."""
    if not isinstance(value, bool | np.bool_):
        hint = " Use True for training, and False otherwise." if name == "shuffle" else ""
        raise NotABoolError(f"{name} must be given as True or False, but got {quote(value)}.{hint}")
    return bool(value)
