"""What a column's cells mean beyond their type. The rest of nbfeed asks the kinds in `KINDS`."""

from dataclasses import replace

from nbfeed.columns import Column, Table
from nbfeed.columns.dense import ChunkData
from nbfeed.kinds.images.kind import ImageKind
from nbfeed.kinds.kind import CellKind
from nbfeed.kinds.masks.kind import MaskKind
from nbfeed.kinds.tokens.kind import ChatKind, TokenKind

KINDS: list[CellKind] = [ImageKind(), MaskKind(), TokenKind(), ChatKind()]

_MAX_PRELOADED_BYTES = 32 << 20


def with_files_read(table: Table) -> Table:
    """The `table` with the files of its declared kinds in memory, if they are small enough."""
    columns = tuple(
        ChunkData(data.chunk(slice(0, data.length)), data.files)
        if data.files
        and data.fault is None
        and data.nbytes <= _MAX_PRELOADED_BYTES
        and any(kind.is_declared(field) for kind in KINDS)
        else data
        for field, data in zip(table.schema.fields, table.data, strict=True)
    )
    return table if columns == table.data else replace(table, data=columns)


def is_of_a_kind(column: Column) -> bool:
    """Whether any kind recognises `column`."""
    return any(kind.recognises(column) for kind in KINDS)


def for_export(table: Table) -> Table:
    """The `table` with each kind's columns in the form that an export stores."""
    for kind in KINDS:
        table = kind.for_export(table)
    return table


def without_descriptions(table: Table) -> Table:
    """The `table` without features that only describe another, such as an image's file name."""
    if not (dropped := {key for kind in KINDS for key in kind.descriptions(table)}):
        return table
    return table.with_columns(c for c in table.columns if c.field.target or c.key not in dropped)


def is_name_key(key: str) -> bool:
    """Whether `key` could be that of a column of file names."""
    return any(key.endswith(kind.name_suffixes) for kind in KINDS)
