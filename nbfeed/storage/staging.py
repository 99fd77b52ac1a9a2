"""Making an export appear: written in a hidden folder, synced, and renamed into place."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nbfeed.findings.arguments import exists_already, require_folder
from nbfeed.findings.wording import quote_path
from nbfeed.schema.file import SchemaFile, can_describe, dumps
from nbfeed.storage.names import name_digest
from nbfeed.storage.paths import shards_of
from nbfeed.storage.schema_files import UnreadableSchemaError, find_schema_file
from nbfeed.storage.shards import resembles

_ADVICE = {
    errno.ENOSPC: "Free some space, or export with compression='gzip'.",
    errno.EFBIG: "Export with shards, or with compression='gzip'.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
}


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """A private folder beside `path`. It is gone afterwards, or after the next export if killed."""
    _require_room(path, overwrite)
    prefix = f".nbfeed-{name_digest(path.name)}-"
    folder = path.absolute().with_name(prefix + secrets.token_hex(8))
    with ExitStack() as stack:
        try:
            with _locked(path.parent):
                for left_behind in path.parent.glob(f"{prefix}*"):
                    with _locked(left_behind, wait=False) as is_abandoned:
                        if is_abandoned:
                            shutil.rmtree(left_behind, ignore_errors=True)
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                folder.mkdir()
                stack.enter_context(_locked(folder))
            yield folder
        except OSError as error:
            is_ours = error.filename is None or prefix in str(error.filename)
            if error.errno is None or not (is_ours or error.errno == errno.ENAMETOOLONG):
                raise
            advice = _ADVICE.get(error.errno, "Choose a folder that you can write to.")
            message = f"Cannot write {quote_path(path)}: {os.strerror(error.errno)}. {advice}"
            raise OSError(error.errno, message) from None


def publish(path: Path, folder: Path, described: SchemaFile, overwrite: bool) -> None:
    """Move the staged shards, named by their numbers, into place, and then the schema file."""
    if has_schema_file := can_describe(described.schema):
        with (folder / "schema").open("w", encoding="ascii") as file:
            file.write(dumps(described))
            file.flush()
            os.fsync(file.fileno())
    with _locked(path.parent):
        earlier = _require_room(path, overwrite)
        schema_path, earlier_schema = _schema_place(path)
        moves = [(folder / str(n), path.with_name(s.name)) for n, s in enumerate(described.shards)]
        # Shards that no schema file vouches for could mix unnoticed, so there the new one leads.
        leads = len(moves) > 1 and not _vouches(earlier_schema, earlier)
        if has_schema_file:
            moves.insert(0 if leads else len(moves), (folder / "schema", schema_path))
        for source, target in moves:
            if target.is_dir():
                raise IsADirectoryError(f"{quote_path(target)} is a folder. Choose another name.")
            if target.exists():
                shutil.copymode(target, source)
        left_over = {*earlier, schema_path} - {target for _, target in moves}
        try:
            _swap(moves, left_over)
        except KeyboardInterrupt:
            if not moves[0][0].exists():  # past the first rename, the way to a whole export is on
                _swap(moves, left_over)
            raise
        with suppress(OSError), _opened(path.parent) as descriptor:
            os.fsync(descriptor)


def _swap(moves: Sequence[tuple[Path, Path]], left_over: set[Path]) -> None:
    for source, target in moves:
        if source.exists():
            os.replace(source, target)
    for old in left_over:
        old.unlink(missing_ok=True)


def _require_room(path: Path, overwrite: bool) -> list[Path]:
    """Returns the data files of an earlier export of this name."""
    if os.path.isdir(path):
        raise IsADirectoryError(
            f"{quote_path(path)} is a folder. Add a file name, "
            f"as in {quote_path(path / 'train.tfrecord')}."
        )
    require_folder(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{quote_path(path)} is a device or a pipe. Export to an ordinary file.")
    earlier = [path] * os.path.lexists(path) + shards_of(path)
    if earlier and not overwrite:
        raise exists_already(earlier[0])
    return earlier


def _schema_place(path: Path) -> tuple[Path, SchemaFile | None]:
    try:
        return find_schema_file(path)
    except UnreadableSchemaError as error:
        return error.path, None


def _vouches(described: SchemaFile | None, files: Sequence[Path]) -> bool:
    entries = {entry.name: entry for entry in described.shards} if described else {}
    return all(f.name in entries and f.exists() and resembles(entries[f.name], f) for f in files)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a folder where the system can. Elsewhere, fingerprints still expose a mixture."""
    with ExitStack() as stack:
        is_held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = stack.enter_context(_opened(folder))
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_held = True
        yield is_held
