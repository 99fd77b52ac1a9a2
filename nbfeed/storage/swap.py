"""Making several renames, or copies in a store, as one change that is rolled back on failure."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

from nbfeed.storage.locks import opened_folder
from nbfeed.storage.remote.stores import Version, in_parallel
from nbfeed.storage.remote.transfers import copy
from nbfeed.storage.store_paths import AnyPath, StorePath
from nbfeed.storage.workspaces import OvertakenError

Place = TypeVar("Place", bound=AnyPath)


@dataclass(frozen=True)
class Move(Generic[Place]):
    """Replace `target` with `source`, or remove `target` if `source` is None."""

    source: Place | None
    target: Place


class SwapError(Exception):
    """A swap failed. If the rollback failed too, `stranded` is the folder of the earlier files."""

    def __init__(self, cause: OSError, target: AnyPath, stranded: AnyPath | None) -> None:
        self.cause, self.target, self.stranded = cause, target, stranded


class Swap:
    """Applies moves on a local disk by renaming. Replaced files are kept in the folder `aside`.

    Each step goes by what is on disk, so that it can be run again after an interrupt.
    """

    def __init__(self, moves: Sequence[Move[Path]], aside: Path) -> None:
        self._aside, self._current_target = aside, moves[0].target
        self._steps = [
            (move, aside / ("replaced" if move.source else "removed") / move.target.name)
            for move in moves
        ]
        self._done, self.is_settled = 0, True

    def run(self, before_first_move: Callable[[], None]) -> None:
        """Make the moves. Afterwards, `is_settled` says whether all were made or all undone."""
        for move, kept in self._steps:
            kept.parent.mkdir(parents=True, exist_ok=True)
            if move.source is not None and move.target.exists():
                shutil.copymode(move.target, move.source)
        before_first_move()
        self.is_settled = False
        try:
            try:
                self._apply()
            except (KeyboardInterrupt, SystemExit):
                if any(move.source and not move.source.exists() for move, _ in self._steps):
                    self._apply()  # after the first rename, finish the export
                else:
                    self.is_settled = self._roll_back()
                raise
        except OSError as error:
            self.is_settled = self._roll_back()
            raise SwapError(
                error, self._current_target, None if self.is_settled else self._aside
            ) from None
        with suppress(OSError), opened_folder(self._current_target.parent) as descriptor:
            os.fsync(descriptor)

    def _apply(self) -> None:
        for move, kept in self._steps[self._done :]:
            self._current_target = move.target
            if move.source is None or move.source.exists():
                if os.path.lexists(move.target) and not os.path.lexists(kept):
                    _set_aside(move, kept)
                if move.source is not None:
                    os.replace(move.source, move.target)
            self._done += 1
        self.is_settled = True

    def _roll_back(self) -> bool:
        """Undo the moves, and return whether every file was restored."""
        is_restored = True
        for move, kept in reversed(self._steps):
            is_placed = move.source is not None and not move.source.exists()
            try:
                if not os.path.lexists(kept):
                    if is_placed:
                        move.target.unlink(missing_ok=True)
                elif is_placed or move.source is None or not os.path.lexists(move.target):
                    os.replace(kept, move.target)
            except OSError:
                is_restored = False
        return is_restored


def _set_aside(move: Move[Path], kept: Path) -> None:
    # With a link, a reader never finds the name absent. Windows could not remove one to an open
    # file, and some disks have none.
    if move.source is not None and sys.platform != "win32":
        with suppress(OSError, NotImplementedError):
            os.link(move.target, kept, follow_symlinks=False)
            return
    os.replace(move.target, kept)


class CopySwap:
    """Applies moves in an object store, which has no rename but copies atomically.

    The earlier objects are first copied into `folder`. Then the `rounds` follow each other, with
    the moves of one round under way at once. `confirm` raises if another writer has taken over,
    whose files must then be left alone.
    """

    def __init__(
        self,
        rounds: Sequence[Sequence[Move[StorePath]]],
        folder: StorePath,
        confirm: Callable[[], None],
    ) -> None:
        self._rounds, self._folder, self._store = rounds, folder, folder.store
        self._confirm = confirm
        self._earlier: dict[StorePath, Version] = {}
        self._begun: set[StorePath] = set()  # a request that fails may still have taken effect
        self._sizes: dict[StorePath, int] = {}
        self.is_settled = True

    def run(self, before_first_move: Callable[[], None]) -> None:
        """Make the moves. Afterwards, `is_settled` says whether all were made or all undone."""
        every_move = list(chain(*self._rounds))
        targets = [move.target for move in every_move]
        try:
            for folder in {move.source.parent for move in every_move if move.source}:
                self._sizes |= {folder / entry.name: entry.size or 0 for entry in folder.entries()}
            existing = {entry.name for entry in targets[0].parent.entries() if entry.is_file()}
            in_parallel(self._set_aside, (target for target in targets if target.name in existing))
            self._confirm()
            before_first_move()
            self.is_settled = False
            for moves in self._rounds:
                in_parallel(self._move, moves)
            self._confirm()
            self.is_settled = True
        except BaseException as error:
            is_restored = all([self._roll_back(moves) for moves in reversed(self._rounds)])  # noqa: C419
            self.is_settled = is_restored
            if isinstance(error, OvertakenError) or (
                is_restored and not isinstance(error, OSError)
            ):
                raise
            cause = error if isinstance(error, OSError) else InterruptedError("It was interrupted.")
            raise SwapError(cause, targets[0], None if is_restored else self._folder) from None

    def _kept(self, target: StorePath) -> str:
        return (self._folder / f"earlier-{target.name}").key

    def _set_aside(self, target: StorePath) -> None:
        version = self._earlier[target] = self._store.version(target.key)
        copy(self._store, target.key, self._kept(target), version.size)

    def _move(self, move: Move[StorePath]) -> None:
        self._confirm()
        self._begun.add(move.target)
        if move.source is None:
            self._store.remove(move.target.key)
        else:
            copy(self._store, move.source.key, move.target.key, self._sizes.get(move.source, 0))

    def _roll_back(self, moves: Sequence[Move[StorePath]]) -> bool:
        """Undo these moves, and return whether every file was restored."""
        return all(
            in_parallel(self._put_back, (m.target for m in moves if m.target in self._begun))
        )

    def _put_back(self, target: StorePath) -> bool:
        earlier = self._earlier.get(target)
        try:
            self._confirm()
            now = self._store.version(target.key) if target.is_file() else None
            if earlier is None and now is not None:
                self._store.remove(target.key)
            elif earlier is not None and (now != earlier or not earlier.tag):
                copy(self._store, self._kept(target), target.key, earlier.size)
        except OvertakenError:
            raise
        except OSError:
            return False
        return True
