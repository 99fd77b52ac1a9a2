"""Finding the schema file that lies beside an export."""

from nbfeed.schema.file import SchemaFile, loads
from nbfeed.storage.names import schema_names
from nbfeed.storage.remote.stores import DeniedError, StoreError
from nbfeed.storage.store_paths import AnyPath

_LARGEST_FILE = 256 << 20


class UnreadableSchemaError(Exception):
    def __init__(self, path: AnyPath, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def find_schema_file(export: AnyPath) -> tuple[AnyPath, SchemaFile | None]:
    """Where this export's schema file is or belongs, and what it says if it is there."""
    usual, spare = (export.parent / name for name in schema_names(export.name))
    for path in (spare, usual):
        if (described := _load(path)) is not None:
            if described.export == export.name:
                return path, described
            if path == usual:
                return spare, None
    return usual, None


def has_schema_file(path: AnyPath) -> bool:
    """Whether this file is an export in its own right, whatever its name suggests."""
    try:
        return find_schema_file(path)[1] is not None
    except UnreadableSchemaError:
        return True


def _load(path: AnyPath) -> SchemaFile | None:
    try:
        if not path.is_file():
            return None
    except DeniedError:  # which S3 says of an absent name, to those who may not list
        return None
    except StoreError:
        raise
    except OSError:  # the name is too long for there to be such a file
        return None
    try:
        if path.resolve().parent != path.parent.resolve():
            raise ValueError("it is a link to another folder")
        if path.stat().st_size > _LARGEST_FILE:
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
