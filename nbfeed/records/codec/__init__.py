"""Choosing between the two codecs, which give identical results."""

import os
from contextlib import suppress
from typing import Any, BinaryIO, Protocol

from nbfeed.columns import Array
from nbfeed.findings.wording import quote
from nbfeed.records.codec import reference, reference_loops
from nbfeed.records.codec.wire import Decoded, Stop, Tensors, WireColumn


class Codec(Protocol):
    NAME: str

    def encode(self, columns: list[WireColumn], rows: int) -> Any: ...
    def copy_ranges(self, data: memoryview, ranges: Array, into: Array) -> None: ...
    def read_ranges(self, file: BinaryIO, ranges: Array, into: Array) -> bool: ...
    def map_files(self, states: tuple[tuple[Any, ...], ...]) -> object | None: ...
    def read_maps(
        self, maps: object, ranges: Array, into: memoryview, are_records: bool
    ) -> bool: ...
    def next_header(self, data: Any, start: int) -> int | None: ...
    def scan(self, data: Any, limit: int) -> tuple[Array, Stop]: ...
    def decode(self, data: Any, edges: Array, max_keys: int) -> Decoded: ...
    def read_tensors(self, data: Array, edges: Array) -> Tensors | None: ...


class Loops(Protocol):
    def mix_into(self, hashes: Array, values: Array) -> None: ...
    def weighted_sums(self, edges: Array, data: Array, weights: Array) -> Array: ...
    def factorize(self, edges: Array, data: Array) -> tuple[Array, Array, Array]: ...
    def factorize_labels(self, labels: Array) -> tuple[Array, Array, Array] | None: ...
    def lane_sums(self, values: Array, centre: float) -> Array: ...
    def bucket_starts(
        self, grid: Array, dropped: list[int], max_buckets: int
    ) -> list[tuple[int, Array]]: ...


def current_loops() -> Loops:
    """The inner loops of checks and profiles that go with the current codec."""
    if current_codec() is not reference:
        with suppress(ImportError):
            from nbfeed.records.codec import compiled_loops

            return compiled_loops
    return reference_loops


def current_codec() -> Codec:
    """The kernel if it was built, unless `NBFEED_CODEC` asks for one by name."""
    wanted = os.environ.get("NBFEED_CODEC", "")
    if wanted not in ("", "kernel", "reference"):
        raise ValueError(f"NBFEED_CODEC is {quote(wanted)}. Set it to 'kernel' or 'reference'.")
    if wanted == "reference":
        return reference
    try:
        from nbfeed.records.codec import compiled
    except ImportError as error:
        if wanted == "kernel":
            raise ImportError(
                "NBFEED_CODEC asks for the kernel, which was not built. "
                "Install a C compiler, then reinstall nbfeed."
            ) from error
        return reference
    return compiled
