"""Making an export appear: written in a hidden folder, synced, and renamed into place."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nbfeed.findings.arguments import exists_already, require_folder
from nbfeed.findings.wording import quote_path
from nbfeed.schema.file import SchemaFile, can_describe, dumps
from nbfeed.storage.locks import locked, opened_folder
from nbfeed.storage.names import name_digest, schema_names
from nbfeed.storage.occupants import Occupants
from nbfeed.storage.schema_files import UnreadableSchemaError, find_schema_file
from nbfeed.storage.shards import resembles
from nbfeed.storage.swap import Move, Swap, SwapError

_ADVICE = {
    errno.ENOSPC: "Free some space, or export with compression='gzip'.",
    errno.EFBIG: "Export with shards, or with compression='gzip'.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
}
_KEEP = "keep"  # marks a staging folder that holds the only copy of earlier files


@contextmanager
def staged(path: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A private folder beside `path`. It is gone afterwards, or after the next export if killed.

    `names` are those of the data files to come.
    """
    _require_room(path, names, overwrite)
    prefix = f".nbfeed-{name_digest(path.name)}-"
    folder = path.absolute().with_name(prefix + secrets.token_hex(8))
    with ExitStack() as stack:
        removal = stack.enter_context(ExitStack())
        try:
            with locked(path.parent):
                for left_behind in path.parent.glob(f"{prefix}*"):
                    with locked(left_behind, wait=False) as is_abandoned:
                        if is_abandoned:
                            _discard(left_behind)
                removal.callback(_discard, folder)
                folder.mkdir()
                stack.enter_context(locked(folder))
            yield folder
        except SwapError as error:
            if error.stranded:
                removal.pop_all()
                with suppress(OSError):
                    (folder / _KEEP).touch()
            raise _explained(path, error) from None
        except OSError as error:
            is_ours = error.filename is None or prefix in str(error.filename)
            if error.errno is None or not (is_ours or error.errno == errno.ENAMETOOLONG):
                raise
            advice = _ADVICE.get(error.errno, "Choose a folder that you can write to.")
            message = f"Cannot write {quote_path(path)}: {os.strerror(error.errno)}. {advice}"
            raise OSError(error.errno, message) from None


def replaced_files(path: Path, names: Sequence[str]) -> list[Path]:
    """All that an export with these data files would replace or remove, schema files too."""
    earlier = _require_room(path, names, overwrite=True)
    schema_path, described = _schema_place(path)
    own = [schema_path] * (described is not None and bool(earlier.files))
    return [*earlier.files, *own, *earlier.other_schema_files()]


def publish(path: Path, folder: Path, described: SchemaFile, overwrite: bool) -> bool:
    """Move the staged shards, named by their numbers, into place, and then the schema file.

    Returns whether it has replaced records with none.
    """
    if has_schema_file := can_describe(described.schema):
        with (folder / "schema").open("w", encoding="ascii") as file:
            file.write(dumps(described))
            file.flush()
            os.fsync(file.fileno())
    with locked(path.parent):
        earlier = _require_room(path, [shard.name for shard in described.shards], overwrite)
        empties = not any(shard.rows for shard in described.shards) and earlier.hold_records()
        Swap(_moves(path, folder, described, has_schema_file, earlier), folder / "earlier").run()
        with suppress(OSError), opened_folder(path.parent) as descriptor:
            os.fsync(descriptor)
    return empties


def _moves(
    path: Path, folder: Path, described: SchemaFile, has_schema_file: bool, earlier: Occupants
) -> list[Move]:
    # These go first: a disk that ignores case may keep the spelling of a file that is replaced.
    others = [*earlier.others, *earlier.other_schema_files()]
    schema_path, earlier_schema = _schema_place(path)
    usual = path.with_name(schema_names(path.name)[0])
    if earlier_schema is None and os.path.exists(usual):
        is_freed = any(other.exists() and usual.samefile(other) for other in others)
        schema_path = usual if is_freed else schema_path
    placed = [(folder / str(n), path.with_name(s.name)) for n, s in enumerate(described.shards)]
    # Shards that no schema file vouches for could mix unnoticed, so there the new one leads.
    leads = len(placed) > 1 and not _vouches(earlier_schema, earlier.own)
    if has_schema_file:
        placed.insert(0 if leads else len(placed), (folder / "schema", schema_path))
    for source, target in placed:
        if target.is_dir():
            raise IsADirectoryError(f"{quote_path(target)} is a folder. Choose another name.")
        if target.exists():
            shutil.copymode(target, source)
    left_over = {*earlier.own, schema_path} - {target for _, target in placed}
    return [
        *(Move(None, other) for other in others),
        *(Move(source, target) for source, target in placed),
        *(Move(None, old) for old in sorted(left_over) if not os.path.isdir(old)),
    ]


def _explained(path: Path, error: SwapError) -> OSError:
    number = error.cause.errno
    reason = error.cause.strerror or str(error.cause)
    advice = _ADVICE.get(number or 0, "Close any program that has it open, and export again.")
    state = "No file has changed."
    if error.stranded:
        state = f"Not all files could be put back: earlier ones are in {error.stranded}."
    message = f"Cannot write {quote_path(path)}: {reason}, at {quote_path(error.target)}."
    message = f"{message} {state} {advice}"
    return OSError(number, message) if number else type(error.cause)(message)


def _discard(folder: Path) -> None:
    if not os.path.exists(folder / _KEEP):
        shutil.rmtree(folder, ignore_errors=True)


def _require_room(path: Path, names: Sequence[str], overwrite: bool) -> Occupants:
    if os.path.isdir(path):
        raise IsADirectoryError(
            f"{quote_path(path)} is a folder. Add a file name, "
            f"as in {quote_path(path / 'train.tfrecord')}."
        )
    require_folder(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{quote_path(path)} is a device or a pipe. Export to an ordinary file.")
    earlier = Occupants.of(path, names)
    if earlier.files and not overwrite:
        raise exists_already(earlier.files[0])
    return earlier


def _schema_place(path: Path) -> tuple[Path, SchemaFile | None]:
    try:
        return find_schema_file(path)
    except UnreadableSchemaError as error:
        return error.path, None


def _vouches(described: SchemaFile | None, files: Sequence[Path]) -> bool:
    entries = {entry.name: entry for entry in described.shards} if described else {}
    return all(f.name in entries and f.exists() and resembles(entries[f.name], f) for f in files)
