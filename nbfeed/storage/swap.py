"""Several renames as one: if any fails, every file is put back."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Move:
    """`source` takes the place of `target`. With no source, `target` only goes."""

    source: Path | None
    target: Path


class SwapError(Exception):
    """`stranded` is the folder of the earlier files, if some could not be put back."""

    def __init__(self, cause: OSError, target: Path, stranded: Path | None) -> None:
        self.cause, self.target, self.stranded = cause, target, stranded


class Swap:
    """The earlier files wait in the folder `aside`.

    Each step goes by what is on disk, so that it can be run again after an interrupt.
    """

    def __init__(self, moves: Sequence[Move], aside: Path) -> None:
        self._aside, self._at = aside, moves[0].target
        self._steps = [
            (move, aside / ("replaced" if move.source else "removed") / move.target.name)
            for move in moves
        ]
        self._done = 0

    def run(self) -> None:
        for folder in {kept.parent for _, kept in self._steps}:
            folder.mkdir(parents=True)
        try:
            try:
                self._forward()
            except KeyboardInterrupt:
                if any(move.source and not move.source.exists() for move, _ in self._steps):
                    self._forward()  # past the first rename, the way to a whole export is on
                else:
                    self._back()
                raise
        except OSError as error:
            raise SwapError(error, self._at, None if self._back() else self._aside) from None

    def _forward(self) -> None:
        for move, kept in self._steps[self._done :]:
            self._at = move.target
            if move.source is None or move.source.exists():
                if os.path.lexists(move.target) and not os.path.lexists(kept):
                    _set_aside(move, kept)
                if move.source is not None:
                    os.replace(move.source, move.target)
            self._done += 1

    def _back(self) -> bool:
        """Whether all is as it was."""
        is_whole = True
        for move, kept in reversed(self._steps):
            is_placed = move.source is not None and not move.source.exists()
            try:
                if not os.path.lexists(kept):
                    if is_placed:
                        move.target.unlink(missing_ok=True)
                elif is_placed or move.source is None or not os.path.lexists(move.target):
                    os.replace(kept, move.target)
            except OSError:
                is_whole = False
        return is_whole


def _set_aside(move: Move, kept: Path) -> None:
    # With a link, a reader never finds the name absent. Windows could not remove one to an open
    # file, and some disks have none.
    if move.source is not None and sys.platform != "win32":
        with suppress(OSError, NotImplementedError):
            os.link(move.target, kept, follow_symlinks=False)
            return
    os.replace(move.target, kept)
