"""Detecting reuse of an Arrow reader, which yields its rows once and then looks empty."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from nbfeed.columns.libraries import speaks_arrow

_USED: WeakSet[Any] = WeakSet()


def is_arrow_reader(value: Any) -> bool:
    """Whether it iterates over Arrow data, as a `RecordBatchReader` or Polars' batches do."""
    return isinstance(value, Iterator) and speaks_arrow(value)


def claim(value: Any) -> Any:
    """Mark a reader as used, just before reading it. Raises if it was read before."""
    if is_arrow_reader(value):
        require_unused(value)
        with suppress(TypeError):  # some extension types have no weak references
            _USED.add(value)
    return value


def require_unused(reader: Any) -> None:
    """Raise if the reader was read before."""
    if reader in _USED:
        raise ValueError(
            "This Arrow reader has been read already, and gives its rows only once. Make a new "
            "reader, or keep the rows in a table with pyarrow.table(reader)."
        )
