"""Making a file in a cache folder that processes share, and that may be deleted at any moment.

It is written under a name of its own and then renamed, so no reader sees half of one. The lock on
its subfolder only spares other processes the same work.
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

Found = TypeVar("Found")

ATTEMPTS = 5


def subfolder(cache: Path, original: AnyPath, kind: str) -> Path:
    """One for each file, and each kind of copy of it."""
    whole = original.resolve() if isinstance(original, Path) else original.url
    digest = hashlib.sha256(os.fsencode(f"{kind} {whole}"))
    return cache / f"{original.name[:40]}-{digest.hexdigest()[:24]}"


def cached(
    original: AnyPath,
    path: Path,
    find: Callable[[], Found | None],
    write: Callable[[BinaryIO], None],
) -> Found:
    """What `find` gives, after `write` has made the copy at `path` if it gave nothing."""
    try:
        for _ in range(ATTEMPTS):
            if (found := find()) is not None:
                return found
            with suppress(FileNotFoundError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with locked(path.parent) as is_alone:
                    if (found := find()) is not None:
                        return found
                    _replace(path, write, is_alone)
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


def _replace(path: Path, write: Callable[[BinaryIO], None], is_alone: bool) -> None:
    if is_alone:  # so any other file is stale, or the part of a process that was killed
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
