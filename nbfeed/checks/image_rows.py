"""What the checks for any table need to know about rows that are images."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.accumulators.check import Check
from nbfeed.columns import Array, Table
from nbfeed.columns.data import positions
from nbfeed.columns.dense import ChunkData
from nbfeed.findings import Finding
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, separated
from nbfeed.kinds.images.cells import (
    companions_in,
    file_names,
    holds_images,
    image_keys,
    is_pixels,
    row_name,
)
from nbfeed.kinds.images.keys import ENCODED, NAMES

_MAX_NAMED_ROWS = 2_000_000
_MAX_HELD_BYTES = 32 << 20


def with_images_read(table: Table) -> Table:
    """A folder's files, read once for all the checks if they are few enough."""
    data = tuple(
        ChunkData(one.chunk(slice(0, one.length)), one.files)
        if field.is_image and one.files and one.fault is None and one.nbytes <= _MAX_HELD_BYTES
        else one
        for field, one in zip(table.schema.fields, table.data, strict=True)
    )
    return table if data == table.data else replace(table, data=data)


def without_descriptions(table: Table) -> Table:
    """The columns that make a row what it is: not its images' names, sizes and lists of boxes."""
    if not any(key.endswith((*NAMES, "xmin")) for key in table.schema):
        return table
    schema, dropped = table.schema, set[str | None]()
    images = _pictures(table)
    for image in images:
        beside = companions_in(table, image)
        dropped |= {*beside.names, beside.format, beside.width, beside.height}
        # Where each row is one box, the box is what tells the rows apart, so it stays.
        if beside.corners and schema[beside.corners[0]].shape:
            dropped |= {*beside.corners, beside.labels, beside.texts}
        if image == ENCODED:
            dropped |= {key for key in schema if key.startswith(("image/object/", "image/key/"))}
    kept = [c for c in table.columns if c.field.target or c.key in images or c.key not in dropped]
    if len(kept) == len(schema):
        return table
    return replace(Table.of(kept, schema.forms), positions=table.positions)


def _pictures(table: Table) -> list[str]:
    return image_keys(table) or [column.key for column in table.columns if is_pixels(column)]


def are_only_images(table: Table) -> bool:
    """Whether its features are encoded images, and nothing else."""
    return bool(table.features) and all(map(holds_images, table.features))


class FileNames(Check):
    """The file of each row, for findings that are made once the rows have gone by."""

    def __init__(self) -> None:
        self.has_images = False
        self._parts: list[tuple[Array, Any]] = []
        self._rows = 0

    def update(self, table: Table) -> None:
        if self._rows > _MAX_NAMED_ROWS or not (table.rows and table.is_aligned):
            return
        for image in _pictures(table)[:1]:
            self._rows += table.rows
            files = file_names(table, image, slice(0, table.rows), companions_in(table, image))
            self.has_images |= any(files) or table.schema[image].dtype == "bytes"
            if any(files):
                spelled = [file and file.encode(errors="surrogateescape") for file in files]
                self._parts.append((positions(table.positions), pa.array(spelled, pa.binary())))

    def merge(self, later: "FileNames", first_row: int = 0) -> None:
        self.has_images |= later.has_images
        if self._rows <= _MAX_NAMED_ROWS:
            self._parts += [(rows + first_row, files) for rows, files in later._parts]
            self._rows += later._rows

    def name(self, row: int) -> str:
        for rows, files in self._parts:
            for at in np.flatnonzero(rows == row)[:1].tolist():
                file = files[at].as_py()
                return row_name(row, file and file.decode(errors="surrogateescape"))
        return row_name(row, None)

    def of_repeats(self, found: Finding, original: int) -> Finding:
        if not self.has_images:
            return found
        return replace(
            found,
            message=Text(
                f"{counted(found.count, 'row repeats', 'rows repeat')} an earlier row's image: ",
                self.name(found.rows[0]),
                " equals ",
                self.name(original),
            ),
            help="if they are accidents, remove the copies, and do so before any split",
        )

    def added_to(self, found: Finding) -> Finding:
        """With the files of its first rows."""
        if not (self._parts and found.rows):
            return found
        listed = separated(", ", map(self.name, found.rows[:3]))
        return replace(found, message=Text(message_of(found), "; see ", listed))
