"""Finding the schema file that lies beside an export."""

from pathlib import Path

from nbfeed.schema.file import SchemaFile, loads
from nbfeed.storage.names import schema_names

_LARGEST_FILE = 256 << 20


class UnreadableSchemaError(Exception):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def find_schema_file(export: Path) -> tuple[Path, SchemaFile | None]:
    """Where this export's schema file is or belongs, and what it says if it is there."""
    usual, spare = (export.parent / name for name in schema_names(export.name))
    for path in (spare, usual):
        if (described := _load(path)) is not None:
            if described.export == export.name:
                return path, described
            if path == usual:
                return spare, None
    return usual, None


def has_schema_file(path: Path) -> bool:
    """Whether this file is an export in its own right, whatever its name suggests."""
    try:
        return find_schema_file(path)[1] is not None
    except UnreadableSchemaError:
        return True


def _load(path: Path) -> SchemaFile | None:
    try:
        if not path.is_file():
            return None
    except OSError:  # the name is too long for there to be such a file
        return None
    try:
        if path.resolve().parent != path.parent.resolve():
            raise ValueError("it is a link to another folder")
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is larger than 256 MiB")
        return loads(path.read_bytes())
    except KeyError as error:
        raise UnreadableSchemaError(path, f"it has no entry {error}") from None
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UnreadableSchemaError(path, str(error)[:200]) from None
