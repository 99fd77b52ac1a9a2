"""The Jupyter server extension behind the file viewer. Its routes only read."""

import asyncio
import contextlib
import hashlib
import json
import posixpath
import threading
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.services.contents.fileio import FileManagerMixin
from jupyter_server.utils import ensure_async, url_path_join
from tornado.web import HTTPError, authenticated

if TYPE_CHECKING:
    from nbfeed.views.session import Session

_MAX_FINISHED_SESSIONS = 4
_MAX_SESSIONS = 12
_MAX_RECORD_BYTES = 32 << 20
_MAX_KEYS = 10_000
_REQUESTS_WITH_PROGRESS = ("state", "snapshot")
_REQUESTS_FOR_ALL_RECORDS = ("parse_code", "locate")
# The requests that the server answers without a session, and the types of their replies.
FILE_REQUESTS = {"shards": list[str], "splits": list[tuple[str, list[str]]], "version": str}


class Files(NamedTuple):
    """A set of files. `version` changes with any of them, and with those that describe them."""

    paths: tuple[Path, ...]
    version: str

    @classmethod
    def now(cls, paths: list[Path]) -> "Files":
        from nbfeed.storage.disk import describing_files

        statuses = map(Path.stat, [*paths, *describing_files(paths)])
        stamps = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses]
        return cls(tuple(paths), hashlib.sha256(repr(stamps).encode()).hexdigest()[:16])


class Sessions:
    """A cache of the latest files' sessions. The rest of nbfeed is imported on first use."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[Files, Session] = OrderedDict()
        self._lock = threading.Lock()

    def answer(
        self, files: Files, method: str, params: Any, may_be_early: bool
    ) -> dict[str, Any] | None:
        """The reply, or None while the files are being read and it may not be early."""
        from nbfeed.runtime.jobs import PATIENCE_SECONDS, CancelledError, error_text

        try:
            session = self._session(files)
        except OSError as error:
            return {"error": error_text(error)}
        job = session.model.checks.job
        if not (may_be_early or job.finishes_within(PATIENCE_SECONDS)):
            return None
        reply = session.answer(method, params)
        return None if isinstance(job.error, CancelledError) else reply

    def forget(self, files: Files) -> None:
        with self._lock:
            self._drop([key for key in self._sessions if key.paths == files.paths])

    def _session(self, files: Files) -> "Session":
        from nbfeed.views.opening import open_viewer

        with self._lock:
            if files in self._sessions:
                self._sessions.move_to_end(files)
                return self._sessions[files]
        fresh = open_viewer(list(files.paths), _MAX_RECORD_BYTES, _MAX_KEYS)
        with self._lock:
            session = self._sessions.setdefault(files, fresh)
            self._drop([key for key in self._sessions if key.paths == files.paths and key != files])
            # Files that are still being counted go last, or several would keep evicting each other.
            over = [key for key, other in self._sessions.items() if other.model.checks.job.is_over]
            self._drop(over[:-_MAX_FINISHED_SESSIONS])
            self._drop(list(self._sessions)[:-_MAX_SESSIONS])
        return session

    def _drop(self, keys: list[Files]) -> None:
        for key in keys:
            self._sessions.pop(key).close()


class ViewHandler(APIHandler):
    """`GET nbfeed/<request>?path=...&params=...`, with `shards=all` for the file's whole set.

    Each reply has the files' `version`. A request with an older version gets an error.
    Only with `early=yes` is a request answered from the first records, before all are counted.
    """

    auth_resource = "contents"

    def initialize(self, sessions: Sessions) -> None:
        self._sessions, self._is_wanted = sessions, True

    def on_connection_close(self) -> None:
        self._is_wanted = False

    @authenticated
    @authorized
    async def get(self, method: str) -> None:
        path = self.get_query_argument("path", strip=False).strip("/")
        paths = [await self._permitted(path)]
        wants_all = self.get_query_argument("shards", "") == "all"
        shards = await self._shards(path, paths[0]) if wants_all or method == "shards" else []
        if method == "shards":
            reply: dict[str, Any] = {"result": [shard.name for shard in shards]}
        elif method == "splits":
            reply = {"result": await asyncio.to_thread(_splits, paths[0])}
        else:
            try:
                files = await asyncio.to_thread(Files.now, shards or paths)
            except FileNotFoundError:
                raise HTTPError(404, "The file is no longer there") from None
            reply = await self._reply(files, method) | {"version": files.version}
        self.set_header("Cache-Control", "no-store")
        await self.finish(json.dumps(reply))

    async def _reply(self, files: Files, method: str) -> dict[str, Any]:
        if method == "refresh":
            self._sessions.forget(files)
            method = "state"
        elif self.get_query_argument("version", files.version) != files.version:
            return {"error": "The file has changed. Reload it from disk.", "has_changed": True}
        if method == "version":
            return {"result": files.version}
        try:
            params = json.loads(self.get_query_argument("params", "{}"))
        except ValueError:
            raise HTTPError(400, "params is not JSON") from None
        may_be_early = method in _REQUESTS_WITH_PROGRESS or (
            self.get_query_argument("early", "") == "yes"
            and method not in _REQUESTS_FOR_ALL_RECORDS
        )
        # In short waits, since the server's few threads are shared with all its other work.
        while self._is_wanted:
            reply = await asyncio.to_thread(
                self._sessions.answer, files, method, params, may_be_early
            )
            if reply is not None:
                return reply
        return {}

    async def _permitted(self, path: str) -> Path:
        """The file at `path`, if the contents manager's rules (its root, hidden files) allow it."""
        manager = self.contents_manager
        if not isinstance(manager, FileManagerMixin):
            raise HTTPError(
                400,
                "The viewer reads only the server's own disk, but this server's files come from "
                f"{type(manager).__name__}. Copy the file to a kernel's disk, and open it there "
                "with nbfeed.inspect(path).",
            )
        model = await ensure_async(self.contents_manager.get(path, content=False))
        file = Path(manager._get_os_path(path))  # type: ignore[no-untyped-call]
        if model["type"] == "directory" or not file.is_file():
            raise HTTPError(404, "The viewer needs a file on the server's own disk")
        return file

    async def _shards(self, path: str, file: Path) -> list[Path]:
        permitted = []
        for shard in await asyncio.to_thread(_siblings, file):
            with contextlib.suppress(HTTPError):
                permitted.append(
                    await self._permitted(posixpath.join(posixpath.dirname(path), shard.name))
                )
            await asyncio.sleep(0)  # a set can have thousands
        return permitted


def _siblings(file: Path) -> list[Path]:
    from nbfeed.storage.paths import siblings_of

    return siblings_of(file)


def _splits(file: Path) -> list[tuple[str, list[str]]]:
    """Each split of the TensorFlow Datasets folder that lists the file, with its shards' names."""
    from nbfeed.records.reading.tfds import folder_of

    if (folder := folder_of(file)) is None:
        return []
    listed = ((split, [path.name for path in folder.paths(split)]) for split in folder.splits)
    return [(split, shards) for split, shards in listed if shards]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    route = url_path_join(server.base_url, "nbfeed", r"(\w+)")
    server.web_app.add_handlers(".*$", [(route, ViewHandler, {"sessions": Sessions()})])
