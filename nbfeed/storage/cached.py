"""Creating a file in a cache folder that processes share, and that may be deleted at any time.

The file is written under a temporary name and then renamed, so no reader sees it half-written. The
lock on its subfolder only keeps other processes from repeating the work.
"""

import errno
import hashlib
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from nbfeed.findings.errors import DISK_IS_FULL
from nbfeed.findings.wording import quote_path
from nbfeed.storage.locks import locked
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.store_paths import AnyPath

Result = TypeVar("Result")

ATTEMPTS = 5


def subfolder(cache: Path, original: AnyPath, kind: str) -> Path:
    """The cache subfolder for one `kind` of copy of the file `original`."""
    location = original.resolve() if isinstance(original, Path) else original.url
    digest = hashlib.sha256(os.fsencode(f"{kind} {location}"))
    return cache / f"{original.name[:40]}-{digest.hexdigest()[:24]}"


def cached(
    original: AnyPath,
    path: Path,
    find: Callable[[], Result | None],
    write: Callable[[BinaryIO], None],
) -> Result:
    """Return `find()`. If that is None, first create the copy at `path` with `write`."""
    try:
        for _ in range(ATTEMPTS):
            if (result := find()) is not None:
                return result
            with suppress(FileNotFoundError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with locked(path.parent) as has_lock:
                    if (result := find()) is not None:
                        return result
                    _replace(path, write, has_lock)
        raise OSError(errno.ENOENT, "the copy keeps being removed or replaced")
    except StoreError:
        raise
    except OSError as error:
        advice = (
            "Free some space there, choose a larger folder, or pass shuffle_buffer, which "
            "needs no cache. A copy takes the file's uncompressed size."
            if error.errno in DISK_IS_FULL
            else "Choose a folder that you can write to."
        )
        message = (
            f"Cannot copy {quote_path(original)} into the cache {quote_path(path.parent.parent)}: "
            f"{error.strerror}. {advice}"
        )
        raise OSError(error.errno, message) from None


def _replace(path: Path, write: Callable[[BinaryIO], None], has_lock: bool) -> None:
    if has_lock:  # so any other file is stale, or was left by a killed process
        for unused in list(path.parent.iterdir()):
            unused.unlink(missing_ok=True)
    part = path.with_name(f"{secrets.token_hex(8)}.part")
    try:
        with part.open("xb") as copy:
            write(copy)
            copy.flush()
            os.fsync(copy.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
