"""Memory maps of plain local files, for a pass that takes their records in any order.

They only save time. A read that meets any trouble returns None, and the caller then reads the file
in the usual way, which says what is wrong.
"""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.records.codec import current_codec
from nbfeed.records.reading.detect import compression_in
from nbfeed.storage.files import File, StoreFile

# Mapped pages are only the system's file cache, but some job schedulers count them as memory used.
MAX_MAPPED_BYTES = 2 << 30
_MAX_MAPPED_FILES = 4096  # Linux allows a process about 65,000 maps


class FileMaps:
    """The maps of all files of a data set. They are released when this object is."""

    def __init__(self, handle: Any) -> None:
        self._handle, self._codec = handle, current_codec()

    @classmethod
    def of(cls, files: Sequence[File]) -> "FileMaps | None":
        """Map the files, or return None if some cannot be mapped or they are too large."""
        if len(files) > _MAX_MAPPED_FILES or sum(file.size for file in files) > MAX_MAPPED_BYTES:
            return None
        if any(isinstance(file, StoreFile) or compression_in(file) for file in files):
            return None
        states = tuple((os.fsencode(str(file.path)), file.size, *file.identity) for file in files)
        handle = current_codec().map_files(states)
        return None if handle is None else cls(handle)

    def read(self, ranges: Array, size: int, *, are_records: bool = False) -> memoryview | None:
        """The `size` bytes of these ranges, end to end, or None if a file has changed.

        Each row of `ranges` is a file's number, a start and a stop. With `are_records`, each range
        must be one record, and its checksums are verified.
        """
        # Arrow's pool keeps freed pages for the next read, where malloc would fault them in anew.
        data = memoryview(pa.allocate_buffer(size)).cast("B")
        return data if self._codec.read_maps(self._handle, ranges, data, are_records) else None
