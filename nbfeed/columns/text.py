"""Patterns in the cells of a text column."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from nbfeed.columns.chunk import Array

_DIGITS = (
    r"\d+([.,]\d*)?|[.,]\d+"
    r"|\d{1,3}([, '\x{a0}\x{202f}]\d{3})+(\.\d+)?"
    r"|\d{1,3}([. \x{a0}\x{202f}]\d{3})+,\d+"
)
NUMBER = rf"^[\s\x{{a0}}]*[-+\x{{2212}}]?({_DIGITS})([eE][-+]?\d+)?[\s\x{{a0}}]*$"


def matches(texts: Any, pattern: str) -> Array:
    is_match = pc.match_substring_regex(texts, pattern).fill_null(False)
    return np.asarray(is_match.to_numpy(zero_copy_only=False))
