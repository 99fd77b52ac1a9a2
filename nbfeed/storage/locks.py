"""Keeping other processes out of a folder. A lock ends with its process, even a killed one."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def opened_folder(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock `folder`, and yield whether that worked. Callers must cope on systems without locks."""
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = stack.enter_context(opened_folder(folder))
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                # Closing is not enough, since a child that is forked meanwhile shares the lock.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                is_locked = True
        yield is_locked
