"""The values in a histogram or in counts, as text that matches their column's type."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from nbfeed.findings.wording import quote
from nbfeed.schema.types import ColumnType


def number_text(number: Any, column_type: ColumnType, digits: int | None = 4) -> str:
    """A `number` as text for a column of `column_type`. Floats are rounded to `digits`, if set."""
    if column_type.is_time:
        time = np.array(round(number), np.int64).view(column_type.numpy)[()]
        if column_type.numpy.kind == "m":
            return str(time)
        return str(np.datetime_as_string(time, "auto")) + ("Z" if column_type.zone else "")
    if isinstance(number, Fraction):  # a quantile between two integers
        return str(Decimal(number.numerator) / number.denominator)
    if column_type.dtype == "bool":
        return str(bool(number))
    if not isinstance(number, float | np.floating):
        return str(number)
    if digits is None:
        return str(number).removesuffix(".0")
    return f"{number:.0f}" if 10**digits <= abs(float(number)) < 1e9 else f"{number:.{digits}g}"


def value_text(value: Any, column_type: ColumnType) -> str:
    """A `value` of a column of `column_type`, as a message shows it."""
    if isinstance(value, bytes):
        return quote(category_text(value, column_type.dtype))
    return number_text(value, column_type)


def category_text(value: Any, dtype: str) -> Any:
    """Decode a category's `value` if the column's `dtype` is text, which is counted as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) and dtype == "text" else value
