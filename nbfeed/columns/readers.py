"""Arrow readers give their rows once, and afterwards look just like empty ones."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import pyarrow as pa

_USED: WeakSet[Any] = WeakSet()


def claim(value: Any) -> Any:
    """Call this just before reading from `value`. It refuses a reader that was read before."""
    if isinstance(value, pa.RecordBatchReader):
        _require_unused(value)
        _USED.add(value)
    return value


def claimed_batches(reader: Any) -> Iterator[Any]:
    """The reader counts as used from its first batch on, so a call that is refused spares it."""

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
