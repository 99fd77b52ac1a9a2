"""Making an export appear: written in a hidden folder, and then swapped into place."""

import errno
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from nbfeed.findings.wording import quote_path
from nbfeed.schema.file import SchemaFile, dumps
from nbfeed.storage.files import files_at, of_each
from nbfeed.storage.locks import locked, opened_folder
from nbfeed.storage.names import schema_names, staging_prefix
from nbfeed.storage.occupants import Occupants
from nbfeed.storage.remote.listings import remembering
from nbfeed.storage.schema_files import UnreadableSchemaError, find_schema_file
from nbfeed.storage.shards import resembles
from nbfeed.storage.store_paths import AnyPath, StorePath, is_folder, is_same_file
from nbfeed.storage.swap import CopySwap, Move, Swap, SwapError
from nbfeed.storage.workspaces import is_open, workspace, writing

_ADVICE = {
    errno.ENOSPC: "Free some space, or export with compression='gzip'.",
    errno.EFBIG: "Export with shards, or with compression='gzip'.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
}

_Rounds = list[list[Move[Any]]]


@contextmanager
def staged(path: AnyPath, names: Sequence[str], overwrite: bool) -> Iterator[AnyPath]:
    """A private folder beside `path`. `names` are those of the data files to come."""
    _require_room(path, names, overwrite)
    with _explaining(path), workspace(path) as folder:
        yield folder


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """One file, which appears whole or not at all."""
    _require_file_name(path)
    with _explaining(path), workspace(path) as folder:
        with writing(folder / "whole") as file:
            yield file
        with _turn(path):
            _swap([[Move(folder / "whole", path)]], folder)


def require_writable(path: AnyPath, overwrite: bool) -> None:
    """For one file, before any long work."""
    _require_file_name(path)
    if not overwrite and path.exists():
        raise _exists_already(path)


@remembering()
def replaced_files(path: AnyPath, names: Sequence[str]) -> list[AnyPath]:
    """All that an export with these data files would replace or remove, schema files too."""
    earlier = _require_room(path, names, overwrite=True)
    schema_path, described = _schema_place(path)
    own = [schema_path] * (described is not None and bool(earlier.files))
    return [*earlier.files, *own, *earlier.other_schema_files()]


def publish(
    path: AnyPath,
    folder: AnyPath,
    shards: Sequence[AnyPath],
    described: SchemaFile,
    overwrite: bool,
) -> bool:
    """Move the staged `shards` into place, and the schema file.

    Returns whether it has replaced records with none.
    """
    names = [shard.name for shard in described.shards]
    if not is_open(folder):
        _require_room(path, names, overwrite)
        raise OSError(
            f"Cannot write {quote_path(path)}: its hidden folder was removed meanwhile, as by "
            "another export to this name. Export again."
        )
    with writing(schema := folder / "schema") as file:
        file.write(dumps(described).encode("ascii"))
    with _turn(path):
        with remembering():
            earlier = _require_room(path, names, overwrite)
            empties = not any(shard.rows for shard in described.shards) and earlier.hold_records()
            placed = [
                Move(one, path.with_name(name)) for one, name in zip(shards, names, strict=True)
            ]
            rounds = _rounds(path, placed, schema, earlier)
        _swap(rounds, folder)
    return empties


def _rounds(path: AnyPath, shards: list[Move[Any]], schema: AnyPath, earlier: Occupants) -> _Rounds:
    """The moves in their order. Within a round, any order is safe."""
    # These go first: a disk that ignores case may keep the spelling of a file that is replaced.
    others = [*earlier.others, *earlier.other_schema_files()]
    schema_path, earlier_schema = _schema_place(path)
    usual = path.with_name(schema_names(path.name)[0])
    if earlier_schema is None and any(is_same_file(usual, other) for other in others):
        schema_path = usual
    placed = [shards]
    # Shards that no schema file vouches for could mix unnoticed, so there the new one leads.
    # With none to replace, it leads so that the data never appears without its types.
    leads = not earlier.files or (len(shards) > 1 and not _vouches(earlier_schema, earlier.own))
    placed.insert(0 if leads else 1, [Move(schema, schema_path)])
    targets = [move.target for move in chain(*placed)]
    for target in targets:
        if target.is_dir():
            raise IsADirectoryError(f"{quote_path(target)} is a folder. Choose another name.")
    left_over = sorted({*earlier.own, schema_path} - set(targets), key=str)
    return [
        [Move(None, other) for other in others],
        *placed,
        [Move(None, old) for old in left_over if not is_folder(old)],
    ]


def _turn(path: AnyPath) -> AbstractContextManager[object]:
    """Writers to one folder of a disk take turns. A store has no locks."""
    return locked(path.parent) if isinstance(path, Path) else nullcontext()


def _swap(rounds: _Rounds, folder: AnyPath) -> None:
    if isinstance(folder, StorePath):
        CopySwap(rounds, folder).run()
        return
    for move in (moves := list(chain(*rounds))):
        if move.source is not None and move.target.exists():
            shutil.copymode(move.target, move.source)
    Swap(moves, folder / "earlier").run()
    with suppress(OSError), opened_folder(folder.parent) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _explaining(path: AnyPath) -> Iterator[None]:
    """Errors name `path`, and not the hidden files that stand in for it."""
    prefix = staging_prefix(path.name)
    try:
        yield
    except SwapError as error:
        raise _explained(path, error) from None
    except OSError as error:
        if isinstance(path, StorePath) and prefix in str(error):
            raise type(error)(_in_terms_of(path, error)) from None
        is_ours = prefix in str(error.filename) or (
            error.filename is None and isinstance(path, Path)
        )
        if error.errno is None or not (is_ours or error.errno == errno.ENAMETOOLONG):
            raise
        advice = _ADVICE.get(error.errno, "Choose a folder that you can write to.")
        message = f"Cannot write {quote_path(path)}: {os.strerror(error.errno)}. {advice}"
        raise OSError(error.errno, message) from None


def _in_terms_of(path: StorePath, error: OSError) -> str:
    hidden = rf"{re.escape(staging_prefix(path.name))}[0-9a-f]+(/[^'\s]*)?"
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
    message = f"{message} {state} {advice}"
    return OSError(number, message) if number else type(error.cause)(message)


@remembering()
def _require_room(path: AnyPath, names: Sequence[str], overwrite: bool) -> Occupants:
    _require_file_name(path)
    earlier = Occupants.of(path, names)
    if earlier.files and not overwrite:
        raise _exists_already(earlier.files[0])
    return earlier


def _require_file_name(path: AnyPath) -> None:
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


def _exists_already(path: AnyPath) -> FileExistsError:
    return FileExistsError(
        f"{quote_path(path)} exists already. Choose another name, or pass overwrite=True."
    )


def _schema_place(path: AnyPath) -> tuple[AnyPath, SchemaFile | None]:
    try:
        return find_schema_file(path)
    except UnreadableSchemaError as error:
        return error.path, None


def _vouches(described: SchemaFile | None, files: Sequence[AnyPath]) -> bool:
    entries = {entry.name: entry for entry in described.shards} if described else {}
    if not all(path.name in entries and path.exists() for path in files):
        return False
    return all(of_each(lambda file: resembles(entries[file.path.name], file), files_at(files)))
