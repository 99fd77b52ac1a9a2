"""The hidden folder beside a file, in which it is written before it appears.

On a disk its owner holds a lock on it, so the next writer can tell that a killed one has left it.
A store has no locks. There it holds a marker, and the first writer to finish removes all others.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from nbfeed.storage.locks import locked
from nbfeed.storage.names import staging_prefix
from nbfeed.storage.remote.stores import DeniedError
from nbfeed.storage.remote.transfers import Upload, Uploads
from nbfeed.storage.store_paths import AnyPath, StorePath, entries_of
from nbfeed.storage.swap import SwapError

_KEEP = "keep"  # marks a folder that holds the only copy of earlier files
_MARKER = "open"


@contextmanager
def workspace(path: AnyPath) -> Iterator[AnyPath]:
    """It is gone afterwards or, after a kill, once `path` has been written again."""
    folder = path.absolute().with_name(staging_prefix(path.name) + secrets.token_hex(8))
    with ExitStack() as stack:
        removal = stack.enter_context(ExitStack())
        removal.callback(_discard, folder)
        if isinstance(folder, StorePath):
            _mark(folder)
        else:
            with locked(folder.parent):
                for left_behind in folder.parent.glob(f"{staging_prefix(path.name)}*"):
                    with locked(left_behind, wait=False) as is_abandoned:
                        if is_abandoned:
                            _discard(left_behind)
                folder.mkdir()
                stack.enter_context(locked(folder))
        try:
            yield folder
        except SwapError as error:
            if error.stranded:
                removal.pop_all()
                with suppress(OSError):
                    (folder / _KEEP).touch()
            raise
    if isinstance(path, StorePath):
        with suppress(OSError):
            for other in workspaces_of(path):
                _discard(other)


def workspaces_of(path: AnyPath) -> list[AnyPath]:
    prefix = staging_prefix(path.name)
    try:
        entries = entries_of(path.parent)
    except DeniedError:  # a reader of one file needs no leave to list
        return []
    return [path.with_name(entry.name) for entry in entries if entry.name.startswith(prefix)]


def is_open(folder: AnyPath) -> bool:
    """Whether its writer has neither finished nor given up."""
    return (folder / _MARKER).is_file() if isinstance(folder, StorePath) else folder.is_dir()


def discard_if_closed(folder: AnyPath) -> None:
    """In a store, a worker's upload can end after the export has, and bring the folder back."""
    with suppress(OSError):
        if isinstance(folder, StorePath) and not is_open(folder):
            _discard(folder)


@contextmanager
def writing(path: AnyPath, uploads: Uploads | None = None) -> Iterator[BinaryIO]:
    """A file in a workspace. It would outlast a power cut once this, and `uploads`, have ended."""
    if isinstance(path, StorePath):
        with (uploads.open if uploads else Upload)(path.store, path.key) as upload:
            yield cast(BinaryIO, upload)
        return
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _mark(folder: StorePath) -> None:
    try:
        (folder / _MARKER).touch()
    except FileNotFoundError:  # this file system has real folders, or lacks the bucket
        with suppress(OSError):
            folder.store.make_folder(folder.key)
        (folder / _MARKER).touch()


def _discard(folder: AnyPath) -> None:
    if isinstance(folder, Path):
        if not os.path.exists(folder / _KEEP):
            shutil.rmtree(folder, ignore_errors=True)
        return
    with suppress(OSError):
        if not (folder / _KEEP).exists():
            # The marker goes first, so a worker either sees that, or its file is listed here.
            folder.store.remove((folder / _MARKER).key)
            folder.store.remove_folder(folder.key)
