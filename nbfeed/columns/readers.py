"""Detecting reuse of an Arrow reader, which yields its rows once and then looks empty."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import pyarrow as pa

_USED: WeakSet[Any] = WeakSet()


def claim(value: Any) -> Any:
    """Mark a reader as used, just before reading it. Raises if it was read before."""
    if isinstance(value, pa.RecordBatchReader):
        _require_unused(value)
        _USED.add(value)
    return value


def claimed_batches(reader: Any) -> Iterator[Any]:
    """The reader's batches. It is marked as used only when the first one is read."""

    def batches() -> Iterator[Any]:
        yield from claim(reader)

    _require_unused(reader)
    return batches()


def _require_unused(reader: Any) -> None:
    if reader in _USED:
        raise ValueError(
            "This RecordBatchReader has been read already, and gives its rows only once. "
            "Make a new reader, or keep the rows in a table with reader.read_all()."
        )
