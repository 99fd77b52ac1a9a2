"""Reading a file only while it is the one that was first seen."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote_path


@dataclass(frozen=True)
class File:
    """A path, and the state that its file was in."""

    path: Path
    size: int
    _identity: tuple[int, int]

    @classmethod
    def at(cls, path: Path, status: os.stat_result | None = None) -> "File":
        status = status or path.stat()
        return cls(path, status.st_size, (status.st_ino, status.st_mtime_ns))

    @property
    def is_current(self) -> bool:
        return self.path.exists() and File.at(self.path) == self

    def open(self, buffering: int = -1) -> BinaryIO:
        try:
            opened = self.path.open("rb", buffering)
        except FileNotFoundError:
            raise self.changed() from None
        if File.at(self.path, os.fstat(opened.fileno())) != self:
            opened.close()
            raise self.changed()
        return opened

    def changed(self) -> "ChangedError":
        message = f"{quote_path(self.path)} changed while it was being read"
        advice = "open it again once its writer is done"
        return ChangedError([finding("mixed-export", message, advice)])


class ChangedError(DataError):
    pass
