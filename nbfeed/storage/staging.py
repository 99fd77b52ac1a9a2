"""Moving files from a hidden folder into place, and the errors when that fails."""

import errno
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from nbfeed.findings.advice import Option
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote_path
from nbfeed.storage.claims import sole_writer
from nbfeed.storage.names import WORKSPACE
from nbfeed.storage.store_paths import AnyPath, StorePath, is_folder
from nbfeed.storage.swap import CopySwap, Move, Swap, SwapError
from nbfeed.storage.workspaces import ADDING, KEEP, REPLACING, supersede, workspace, writing

_ADVICE = {
    errno.ENOSPC: Text("Free some space, or export with ", Option("compression", "gzip"), "."),
    errno.EFBIG: Text("Export with shards, or with ", Option("compression", "gzip"), "."),
    errno.ENAMETOOLONG: "Choose a shorter name.",
}

Rounds = list[list[Move[Any]]]


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """Write a single file atomically: it appears complete or not at all."""
    require_name(path)
    with explain_errors(path), workspace(path) as folder:
        with writing(folder / "whole") as file:
            yield file
        with sole_writer(path, {path: folder}) as confirm:
            put_in_place(path, [[Move(folder / "whole", path)]], {path: folder}, confirm)


def require_writable(path: AnyPath, overwrite: bool) -> None:
    """Raise if the single file `path` cannot be written. Call this before any long work."""
    require_name(path)
    if not overwrite and path.exists():
        raise exists_already(path)


def put_in_place(
    path: AnyPath,
    rounds: Rounds,
    folders: Mapping[AnyPath, AnyPath],
    confirm: Callable[[], None],
    is_first: bool = False,
) -> None:
    """Make the moves as the `sole_writer` of `path`, and end all other writers.

    Meanwhile a marker in the workspace tells readers that the files are not whole. It stays if the
    moves are neither all made nor all undone. `is_first` says that no finished export is replaced.
    """
    folder = folders[path]
    marker = folder / (ADDING if is_first else REPLACING)
    swap: Swap | CopySwap
    if isinstance(folder, StorePath):
        swap = CopySwap(rounds, folder, confirm)
    else:
        swap = Swap(list(chain(*rounds)), folder / "earlier")
    try:
        swap.run(marker.touch)
    except BaseException as error:
        with suppress(OSError):
            if swap.is_settled:
                marker.unlink(missing_ok=True)
            elif isinstance(error, SwapError):
                (folder / KEEP).touch()
        raise
    for name, winner in folders.items():
        with suppress(OSError):
            supersede(name, winner)
    try:
        marker.unlink(missing_ok=True)
    except OSError:
        if len(folders) > 1:  # a split does not read while the marker is there
            raise


@contextmanager
def explain_errors(path: AnyPath) -> Iterator[None]:
    """Rewrite OS errors to name `path`, and not the hidden files that are written in its place."""
    try:
        yield
    except SwapError as error:
        raise _explained(path, error) from None
    except OSError as error:
        if isinstance(path, StorePath) and WORKSPACE.search(str(error)):
            raise type(error)(_in_terms_of(path, error)) from None
        is_ours = WORKSPACE.search(str(error.filename)) or (
            error.filename is None and isinstance(path, Path)
        )
        if error.errno is None or not (is_ours or error.errno == errno.ENAMETOOLONG):
            raise
        advice = _ADVICE.get(error.errno, "Choose a folder that you can write to.")
        message = Text(f"Cannot write {quote_path(path)}: {os.strerror(error.errno)}. ", advice)
        raise OSError(error.errno, message) from None


def _in_terms_of(path: StorePath, error: OSError) -> str:
    hidden = rf"{WORKSPACE.pattern}(/[^'\s]*)?"
    return re.sub(hidden, lambda _: quote_path(path.name)[1:-1], str(error))


def _explained(path: AnyPath, error: SwapError) -> OSError:
    state = "No file has changed."
    if error.stranded:
        state = f"Not all files could be put back: earlier ones are in {error.stranded}."
    if isinstance(path, StorePath):
        return type(error.cause)(f"{_in_terms_of(path, error.cause)} {state}")
    number = error.cause.errno
    reason = error.cause.strerror or str(error.cause)
    advice = _ADVICE.get(number or 0, "Close any program that has it open, and export again.")
    message = f"Cannot write {quote_path(path)}: {reason}, at {quote_path(error.target)}."
    message = Text(f"{message} {state} ", advice)
    return OSError(number, message) if number else type(error.cause)(message)


def require_name(path: AnyPath) -> None:
    """Raise unless `path` can name a new file."""
    if not path.name or is_folder(path):
        raise IsADirectoryError(
            f"{quote_path(path)} is a folder. Add a file name, "
            f"as in {quote_path(path / 'train.tfrecord')}."
        )
    if isinstance(path, StorePath):  # where a folder comes with its first file
        return
    if not os.path.isdir(path.parent):
        raise FileNotFoundError(
            f"Cannot write {quote_path(path)}: there is no folder {quote_path(path.parent)}. "
            "Create it first."
        )
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{quote_path(path)} is a device or a pipe. Export to an ordinary file.")


def exists_already(path: AnyPath) -> FileExistsError:
    """The error for a file that is in the way."""
    return FileExistsError(
        Text(
            f"{quote_path(path)} exists already. Choose another name, or pass ",
            Option("overwrite", True),
            ".",
        )
    )
