"""Finding the schema file that lies beside an export."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nbfeed.schema.file import SchemaFile, loads
from nbfeed.storage.names import SCHEMA_SUFFIX, schema_names
from nbfeed.storage.remote.stores import DeniedError, StoreError
from nbfeed.storage.store_paths import AnyPath

_MAX_FILE_BYTES = 256 << 20
_MIN_SHARDS_FOR_LISTING = 8


class UnreadableSchemaError(Exception):
    def __init__(self, path: AnyPath, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def find_schema_file(export: AnyPath) -> tuple[AnyPath, SchemaFile | None]:
    """The path of the export's schema file, and its contents if it exists."""
    usual, fallback = (export.parent / name for name in schema_names(export.name))
    for path in (fallback, usual):
        if (schema_file := _load(path)) is not None:
            if schema_file.export == export.name:
                return path, schema_file
            if path == usual:
                return fallback, None
    return usual, None


def has_schema_file(path: AnyPath) -> bool:
    """Whether this file is a complete export, even if it is named like a shard."""
    try:
        return find_schema_file(path)[1] is not None
    except UnreadableSchemaError:
        return True


def schema_file_test(folder: AnyPath, shards: int) -> Callable[[AnyPath], bool]:
    """`has_schema_file`, or a quicker equivalent if `folder` has this many `shards` to test."""
    if shards >= _MIN_SHARDS_FOR_LISTING and isinstance(folder, Path):
        with suppress(OSError):
            names = (name.lower() for name in os.listdir(folder))
            if not any(name.endswith(SCHEMA_SUFFIX) and "-of-" in name for name in names):
                return lambda _: False
    return has_schema_file


def _load(path: AnyPath) -> SchemaFile | None:
    try:
        if not path.is_file():
            return None
    except DeniedError:  # S3's answer for an absent key, without permission to list
        return None
    except StoreError:
        raise
    except OSError:  # the name is too long for there to be such a file
        return None
    try:
        if path.resolve().parent != path.parent.resolve():
            raise ValueError("it is a link to another folder")
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("it is larger than 256 MiB")
        return loads(path.read_bytes())
    except DeniedError:
        raise UnreadableSchemaError(path, "access to it is denied") from None
    except StoreError:
        raise
    except KeyError as error:
        raise UnreadableSchemaError(path, f"it has no entry {error}") from None
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UnreadableSchemaError(path, str(error)[:200]) from None
