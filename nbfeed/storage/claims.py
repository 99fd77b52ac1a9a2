"""Letting one writer at a time commit to a name.

A disk has locks for that. Elsewhere a writer puts a claim file in its workspace, and then looks
for other claims. Of two writers at least one sees the other's, and withdraws.

The writer that commits makes its claim a byte longer every second. A claim that has stopped growing
is a killed writer's, whose workspace the next writer closes. No two clocks are compared. A writer
that was only paused sees that its workspace is closed before it changes another file.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from nbfeed.storage.locks import locked
from nbfeed.storage.remote.stores import in_parallel
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.workspaces import close, is_open, overtaken, workspaces_of, writing

_CLAIM = "claim"
_RENEW_SECONDS = 1.0
_VALID_SECONDS = 3.0  # after a renewal, for which the writer goes on without asking
_STALE_SECONDS = 10.0
_MAX_PAUSE_SECONDS = 0.3


@contextmanager
def sole_writer(path: AnyPath, folders: Mapping[AnyPath, AnyPath]) -> Iterator[Callable[[], None]]:
    """Keep other writers from committing, or raise `OvertakenError` about `path`.

    `folders` maps each name to this writer's workspace for it. The function that is yielded raises
    if another writer has taken over since.
    """
    claim = _Claim(path, folders)
    if isinstance(path, Path):
        with locked(path.parent) as is_locked:
            if is_locked:
                claim.require_open()
                yield lambda: None
                return
    try:
        claim.acquire()
        with claim.kept_alive():
            yield claim.confirm
    finally:
        with suppress(OSError):
            claim.withdraw()


class _Claim:
    """A writer's claim: a file in each of its workspaces, empty until the writer has won."""

    def __init__(self, path: AnyPath, folders: Mapping[AnyPath, AnyPath]) -> None:
        self._path, self._folders = path, folders
        self._size, self._renewed_at = 0, 0.0
        self._renewing = threading.RLock()

    def require_open(self) -> None:
        if not all(map(is_open, self._folders.values())):
            raise overtaken(self._path)

    def acquire(self) -> None:
        first_seen: dict[AnyPath, tuple[int, float]] = {}  # each rival's size, and the time
        while True:
            self.require_open()
            if not (rivals := self._rivals()):
                self._write()
                if not self._rivals():
                    return self._renew()
                self.withdraw()
            now = time.monotonic()
            first_seen = {
                folder: first_seen.get(folder, (size, now)) for folder, size in rivals.items()
            }
            for folder, (size, since) in first_seen.items():
                if rivals[folder] > size:
                    raise overtaken(self._path)
                if now - since > _STALE_SECONDS:
                    close(folder)
                    time.sleep(_VALID_SECONDS)
            # Not the global generator, whose state is the user's and may be the same in the rival.
            time.sleep(random.SystemRandom().uniform(0, _MAX_PAUSE_SECONDS))

    def withdraw(self) -> None:
        for folder in self._folders.values():
            (folder / _CLAIM).unlink(missing_ok=True)

    def confirm(self) -> None:
        # The wall clock, since the monotonic one stands still while a laptop sleeps.
        if abs(time.time() - self._renewed_at) > _VALID_SECONDS:
            with self._renewing:
                if abs(time.time() - self._renewed_at) > _VALID_SECONDS:
                    self._renew()

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        has_ended = threading.Event()

        def keep_renewing() -> None:
            while not has_ended.wait(_RENEW_SECONDS):
                with suppress(OSError):  # `confirm` raises it, if it lasts
                    self._renew()

        thread = threading.Thread(target=keep_renewing, name="nbfeed", daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()

    def _renew(self) -> None:
        with self._renewing:
            started = time.time()
            self._size += 1
            self._write()
            self.require_open()
            self._renewed_at = started

    def _write(self) -> None:
        def write(folder: AnyPath) -> None:
            with writing(folder / _CLAIM) as file:
                file.write(b"." * self._size)

        in_parallel(write, self._folders.values())

    def _rivals(self) -> dict[AnyPath, int]:
        """The other open workspaces that hold a claim, each with the claim's size."""
        sizes = {}
        for name, our_folder in self._folders.items():
            for folder in workspaces_of(name):
                with suppress(FileNotFoundError):
                    if folder != our_folder and is_open(folder):
                        sizes[folder] = (folder / _CLAIM).stat().st_size
        return sizes
