"""The names of the rows' files, for messages."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.accumulators.check import Check
from nbfeed.columns import Array, Table
from nbfeed.columns.data import positions
from nbfeed.findings import Finding
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import separated
from nbfeed.kinds import KINDS
from nbfeed.kinds.problems import row_name

_MAX_NAMED_ROWS = 2_000_000


class FileNames(Check):
    """Keeps each row's file name. `noun` says what the rows are, such as "image", if known."""

    def __init__(self) -> None:
        self.noun: str | None = None
        self._parts: list[tuple[Array, Any]] = []
        self._rows = 0

    def update(self, table: Table) -> None:
        if self._rows > _MAX_NAMED_ROWS or not (table.rows and table.is_aligned):
            return
        for kind, key in islice(((k, key) for k in KINDS for key in k.keys(table)), 1):
            self._rows += table.rows
            files = kind.file_names(table, key, slice(0, table.rows))
            if any(files) or table.schema[key].dtype == "bytes":
                self.noun = kind.noun
            if any(files):
                encoded = [file and file.encode(errors="surrogateescape") for file in files]
                self._parts.append((positions(table.positions), pa.array(encoded, pa.binary())))

    def merge(self, later: "FileNames", first_row: int = 0) -> None:
        self.noun = self.noun or later.noun
        if self._rows <= _MAX_NAMED_ROWS:
            self._parts += [(rows + first_row, files) for rows, files in later._parts]
            self._rows += later._rows

    def are_distinct(self, rows: int) -> bool:
        """Whether each of the `rows` is another file, unlike the captions of one image."""
        files = pa.chunked_array([files for _, files in self._parts], pa.binary())
        return len(files.drop_null().unique()) == rows

    def name(self, row: int) -> str:
        for rows, files in self._parts:
            for index in np.flatnonzero(rows == row)[:1].tolist():
                file = files[index].as_py()
                return row_name(row, file and file.decode(errors="surrogateescape"))
        return row_name(row, None)

    def added_to(self, finding: Finding) -> Finding:
        """The `finding`, with the files of its first rows in its message."""
        if not (self._parts and finding.rows):
            return finding
        listed = separated(", ", map(self.name, finding.rows[:3]))
        return replace(finding, message=Text(message_of(finding), "; see ", listed))
