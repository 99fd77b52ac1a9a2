"""An object in a store as a Python file, for reading or for writing."""

import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from nbfeed.storage.remote.stores import Store

_MAX_UNSENT_BYTES = 60 << 20
_MAX_COPY_BYTES = 5 * 10**9  # that S3 makes in one request, which is all that pyarrow tries
_COPY_STEP = 16 << 20
_MAX_CLOSING = 8


class Seekable(io.IOBase):
    """Base class for read-only files that track a position within `size` bytes."""

    def __init__(self, size: int) -> None:
        self.size, self.position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self.position, self.size)[whence]) < 0:
            raise OSError("cannot seek to before the start of the file")
        self.position = position
        return position

    def left(self, wanted: int | None) -> int:
        """The number of bytes that a read of `wanted` bytes would return."""
        rest = max(self.size - self.position, 0)
        return rest if wanted is None or wanted < 0 else min(wanted, rest)


class Ranges(Seekable, io.RawIOBase):
    """An unbuffered reader of an object. Each read is one request."""

    def __init__(self, store: Store, key: str, size: int) -> None:
        super().__init__(size)
        self._store, self._key = store, key

    def readinto(self, buffer: Any) -> int:
        count = self.left(len(buffer))
        buffer[:count] = self._store.read(self._key, self.position, count)
        self.position += count
        return count


class Upload(io.RawIOBase):
    """A writer of an object. Closing completes it even after an error: pyarrow cannot abort it.

    So only a name that no reader looks at may be written, and then be copied into place.
    """

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key, self._stream = store, key, None
        self._written = self._sent = 0
        with store.request("write", key) as (arrow, path):
            self._stream = arrow.open_output_stream(path, compression=None)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    @property
    def unsent_bytes(self) -> int:
        """An upper bound on the bytes that are still queued."""
        return self._written - self._sent

    def write(self, data: Any) -> int:
        assert self._stream is not None
        size = memoryview(data).nbytes
        with self._store.request("write", self._key):
            # pyarrow sends parts in the background, and would queue any number of them.
            if self.unsent_bytes >= _MAX_UNSENT_BYTES:
                self._stream.flush()
                self._sent = self._written
            self._stream.write(data)
        self._written += size
        return size

    def close(self) -> None:
        stream, self._stream = self._stream, None
        super().close()
        if stream is not None:
            with self._store.request("write", self._key):
                stream.close()

    def __exit__(self, kind: Any, *_: Any) -> None:
        try:
            self.close()
        except OSError:
            if kind is None:  # otherwise, the earlier error is reported
                raise


class Uploads:
    """Completes each upload on a thread while the next is written, and waits for all on exit."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MAX_CLOSING, "nbfeed")
        self._closing: deque[tuple[Future[None], int]] = deque()

    def __enter__(self) -> "Uploads":
        return self

    @contextmanager
    def open(self, store: Store, key: str) -> Iterator[Upload]:
        with ExitStack() as on_error:
            yield (upload := on_error.enter_context(Upload(store, key)))
            on_error.pop_all()
        self._closing.append((self._pool.submit(upload.close), upload.unsent_bytes))
        while (
            len(self._closing) > _MAX_CLOSING
            or sum(size for _, size in self._closing) > _MAX_UNSENT_BYTES
        ):
            self._closing.popleft()[0].result()

    def __exit__(self, kind: Any, *_: Any) -> None:
        self._pool.shutdown()
        for ended, _size in self._closing if kind is None else ():
            ended.result()


def copy(store: Store, source: str, target: str, size: int) -> None:
    """Copy an object within the store if possible, and otherwise through this machine."""
    if size <= _MAX_COPY_BYTES and store.copy(source, target, size):
        return
    with Upload(store, target) as upload:
        for start in range(0, size, _COPY_STEP):
            upload.write(store.read(source, start, min(_COPY_STEP, size - start)))
