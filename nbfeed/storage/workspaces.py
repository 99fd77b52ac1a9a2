"""The hidden folder beside a file, in which it is written before it appears.

On a disk its owner holds a lock on it, so the next writer can tell that a killed one has left it.
Empty marker files in it tell other writers and readers how far its owner has come.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from nbfeed.findings.wording import quote_path
from nbfeed.storage.locks import locked
from nbfeed.storage.names import staging_prefix
from nbfeed.storage.remote.transfers import Upload, Uploads
from nbfeed.storage.store_paths import AnyPath, StorePath, entries_of

KEEP = "keep"  # the folder holds the only copy of earlier files
ADDING = "adding"  # files are being put in place, where there were none
REPLACING = "replacing"  # files are being put in place of earlier ones
_OPEN = "open"  # the owner may still commit


class OvertakenError(FileExistsError):
    """Another export to the same name ran at the same time, and has won."""


def overtaken(path: AnyPath) -> OvertakenError:
    """The error for the writer that has lost `path` to another."""
    return OvertakenError(
        f"Cannot write {quote_path(path)}: another export to this name ran at the same time and "
        "came first, or the hidden folder was removed. Choose another name, or export again."
    )


@contextmanager
def workspace(path: AnyPath) -> Iterator[AnyPath]:
    """A new hidden folder. After an unfinished commit it stays until `path` is written again."""
    folder = path.absolute().with_name(staging_prefix(path.name) + secrets.token_hex(8))
    with ExitStack() as stack:
        stack.callback(_discard_if_settled, folder)
        if isinstance(folder, Path):
            with locked(folder.parent):
                for other in workspaces_of(path):
                    _discard_if_abandoned(cast(Path, other))
                folder.mkdir()
                stack.enter_context(locked(folder))
                (folder / _OPEN).touch()
        else:
            _open_in_store(folder)
        yield folder


def workspaces_of(path: AnyPath) -> list[AnyPath]:
    """The hidden folders of all running and killed writers of `path`."""
    prefix, path = staging_prefix(path.name), path.absolute()
    try:
        entries = entries_of(path.parent)
    except PermissionError:  # a reader of one file needs no permission to list
        return []
    return [path.with_name(entry.name) for entry in entries if entry.name.startswith(prefix)]


def unfinished_commits(path: AnyPath) -> list[AnyPath]:
    """The `ADDING` and `REPLACING` markers of the commits to `path` that have not ended."""
    return [marker for folder in workspaces_of(path) for marker in _commit_markers(folder)]


def is_open(folder: AnyPath) -> bool:
    """Whether the folder's writer may still commit: it has not ended or been overtaken."""
    return _exists(folder / _OPEN)


def close(folder: AnyPath) -> None:
    """Keep the folder's writer from committing."""
    (folder / _OPEN).unlink(missing_ok=True)


def supersede(path: AnyPath, winner: AnyPath) -> None:
    """End all writers of `path` but the one in the folder `winner`, whose files are in place."""
    for folder in workspaces_of(path):
        if folder != winner:
            with suppress(OSError):
                close(folder)
                for marker in _commit_markers(folder):
                    marker.unlink(missing_ok=True)
            if isinstance(folder, StorePath):
                _discard(folder)
            else:
                _discard_if_abandoned(folder)


def discard_if_closed(folder: AnyPath) -> None:
    """Remove a closed workspace in a store, which a worker's late upload can bring back."""
    with suppress(OSError):
        if isinstance(folder, StorePath) and not is_open(folder):
            _discard_if_settled(folder)


@contextmanager
def writing(path: AnyPath, uploads: Uploads | None = None) -> Iterator[BinaryIO]:
    """Write a file in a workspace. It is durable once this block and `uploads` have ended."""
    if isinstance(path, StorePath):
        with (uploads.open if uploads else Upload)(path.store, path.key) as upload:
            yield cast(BinaryIO, upload)
        return
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _exists(marker: AnyPath) -> bool:
    return marker.is_file() if isinstance(marker, StorePath) else os.path.exists(marker)


def _commit_markers(folder: AnyPath) -> list[AnyPath]:
    return list(filter(_exists, (folder / ADDING, folder / REPLACING)))


def _open_in_store(folder: StorePath) -> None:
    try:
        (folder / _OPEN).touch()
    except FileNotFoundError:  # this file system has real folders, or lacks the bucket
        with suppress(OSError):
            folder.store.make_folder(folder.key)
        (folder / _OPEN).touch()


def _discard_if_abandoned(folder: Path) -> None:
    """Free a killed writer's disk space. Readers still need the marker of a killed commit."""
    with locked(folder, wait=False) as is_abandoned, suppress(OSError):
        if not is_abandoned or folder.is_symlink() or _exists(folder / KEEP):
            return
        markers = _commit_markers(folder)
        for entry in set(folder.iterdir()).difference(markers):
            (shutil.rmtree if entry.is_dir() else os.unlink)(entry)
        if not markers:
            folder.rmdir()


def _discard_if_settled(folder: AnyPath) -> None:
    with suppress(OSError):
        if not _commit_markers(folder):
            _discard(folder)


def _discard(folder: AnyPath) -> None:
    with suppress(OSError):
        if _exists(folder / KEEP):
            return
        if isinstance(folder, Path):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            close(folder)  # first, so that a worker either sees that, or its file is listed here
            folder.store.remove_folder(folder.key)
