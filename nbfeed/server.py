"""The Jupyter server extension behind the file viewer. Its routes only read."""

import asyncio
import contextlib
import json
import posixpath
import threading
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import ensure_async, to_os_path, url_path_join
from tornado.web import HTTPError, authenticated

if TYPE_CHECKING:
    from nbfeed.views.session import Session

_MOST_FINISHED_SESSIONS = 4
_MOST_SESSIONS = 12
_LARGEST_RECORD = 32 << 20
_MOST_KEYS = 10_000


class Sessions:
    """The files that were looked at last. nbfeed itself is imported with the first of them."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[tuple[Path, ...], Session] = OrderedDict()
        self._lock = threading.Lock()

    def answer(self, paths: tuple[Path, ...], method: str, params: Any) -> dict[str, Any]:
        from nbfeed.views.jobs import error_text

        try:
            session = self._session(paths)
        except OSError as error:
            return {"error": error_text(error)}
        return session.answer(method, params)

    def _session(self, paths: tuple[Path, ...]) -> "Session":
        from nbfeed.views.opening import open_viewer

        with self._lock:
            session = self._sessions.get(paths)
            if session is not None and _is_current(session):
                self._sessions.move_to_end(paths)
                return session
        fresh = open_viewer(list(paths), _LARGEST_RECORD, _MOST_KEYS)
        with self._lock:
            dropped = [self._sessions.pop(paths)] if paths in self._sessions else []
            self._sessions[paths] = fresh
            # Files that are still being counted go last, or several would keep evicting each other.
            over = [key for key, one in self._sessions.items() if one.subject.job.is_over]
            dropped += map(self._sessions.pop, over[:-_MOST_FINISHED_SESSIONS])
            if len(self._sessions) > _MOST_SESSIONS:
                dropped.append(self._sessions.popitem(last=False)[1])
        for old in dropped:
            old.subject.job.cancel()
        return fresh


class ViewHandler(APIHandler):
    """`GET nbfeed/<request>?path=...&params=...`, with `shards=all` for the file's whole set."""

    auth_resource = "contents"

    def initialize(self, sessions: Sessions) -> None:
        self._sessions = sessions

    @authenticated
    @authorized
    async def get(self, method: str) -> None:
        path = self.get_query_argument("path", strip=False).strip("/")
        file = await self._permitted(path)
        wants_all = self.get_query_argument("shards", "") == "all"
        shards = await self._shards(path, file) if wants_all or method == "shards" else []
        if method == "shards":
            reply = {"result": [shard.name for shard in shards]}
        else:
            try:
                params = json.loads(self.get_query_argument("params", "{}"))
            except ValueError:
                raise HTTPError(400, "params is not JSON") from None
            reply = await asyncio.to_thread(
                self._sessions.answer, tuple(shards or [file]), method, params
            )
        self.set_header("Cache-Control", "no-store")
        await self.finish(json.dumps(reply))

    async def _permitted(self, path: str) -> Path:
        """The contents manager's own rules decide: its root, hidden files, and any of its own."""
        manager = self.contents_manager
        model = await ensure_async(manager.get(path, content=False))
        file = Path(to_os_path(path, manager.root_dir))  # type: ignore[arg-type]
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


def _is_current(session: "Session") -> bool:
    from nbfeed.views.subjects.files import FileSubject

    return isinstance(session.subject, FileSubject) and session.subject.location.is_current


def _siblings(file: Path) -> list[Path]:
    from nbfeed.views.opening import siblings_of

    return siblings_of(file)


def _load_jupyter_server_extension(server: ServerApp) -> None:
    route = url_path_join(server.base_url, "nbfeed", r"(\w+)")
    server.web_app.add_handlers(".*$", [(route, ViewHandler, {"sessions": Sessions()})])
