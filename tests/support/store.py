"""A folder in a local S3 store, behind a proxy that lists the requests and can spoil them."""

import secrets
import sys
import threading
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import local_store
from local_store import BUCKET, KEY, REGION, SECRET
from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem

from nbfeed.storage.user_paths import as_path

_REFUSAL = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
_BUSY = b"<Error><Code>ServiceUnavailable</Code><Message>Try again</Message></Error>"


@dataclass(frozen=True)
class Request:
    method: str
    key: str
    query: str
    signer: str

    @property
    def is_download(self):
        return self.method == "GET" and not self.query

    @property
    def is_change(self):
        return self.method in ("PUT", "POST", "DELETE")


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        proxy, (path, _, query) = self.server, self.path.partition("?")
        signer = self.headers["Authorization"].partition("Credential=")[2].partition("/")[0]
        proxy.requests.append(request := Request(self.command, unquote(path), query, signer))
        body = self._body()
        with proxy.around(request) as fault, proxy.turn if request.is_change else nullcontext():
            answer = None if fault in ("refuse", "busy") else self._ask(body)
        if fault in ("refuse", "refuse afterwards"):
            answer = 403, [("Content-Length", len(_REFUSAL))], _REFUSAL
        elif fault == "busy":
            answer = 503, [("Content-Length", len(_BUSY))], _BUSY
        status, headers, data = answer
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if fault == "drop" else data)
        self.close_connection = fault == "drop"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while True:
            size = int(line := self.rfile.readline(), 16)
            body += line + self.rfile.read(size + 2)
            if not size:
                return body

    def _ask(self, body):
        store = HTTPConnection("127.0.0.1", self.server.store_port)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        store.request(self.command, self.path, body, headers)
        with store.getresponse() as answer:
            data, dropped = answer.read(), ("transfer-encoding", "connection", "content-length")
            size = answer.headers["Content-Length"] or len(data)
            headers = [one for one in answer.getheaders() if one[0].lower() not in dropped]
        store.close()
        return answer.status, [*headers, ("Content-Length", size)], data


class Proxy(ThreadingHTTPServer):
    """`around(request)` is entered for each request, and gives the fault that it is to have."""

    request_queue_size = 64

    def __init__(self, store_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store_port, self.requests = store_port, []
        self.turn = threading.Lock()  # moto can fail on two writes to one key at once; S3 does not
        self.spoil(lambda request: None)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *arguments):
        if not isinstance(sys.exception(), ConnectionError):  # a client that was killed
            super().handle_error(*arguments)

    def spoil(self, fault_of):
        self.around = contextmanager(lambda request: (yield fault_of(request)))


class Bucket:
    """`boto3` goes straight to the store, and judges what is there."""

    def __init__(self, port, boto3):
        self.proxy, self.boto3, self.prefix = Proxy(port), boto3, secrets.token_hex(4)
        self.port, self.requests = self.proxy.server_address[1], self.proxy.requests

    def __truediv__(self, name):
        """A URL with keys in it."""
        return local_store.url(self.port, f"{self.prefix}/{name}")

    def bare(self, name):
        return f"s3://{BUCKET}/{self.prefix}/{name}"

    def filesystem(self, port=None):
        endpoint = f"http://127.0.0.1:{port or self.port}"
        return S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=endpoint,
            retry_strategy=AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def path(self, name):
        """On a file system that does not wait and try again."""
        return as_path(self.bare(name), self.filesystem())

    def put(self, name, data):
        self.boto3.put_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}", Body=data)

    def get(self, name):
        return self.boto3.get_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}")["Body"].read()

    def remove(self, name):
        self.boto3.delete_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}")

    def upload(self, folder="."):
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            self.put(path.as_posix(), path.read_bytes())

    def names(self):
        """All but the empty object by which pyarrow marks this folder."""
        lister = self.boto3.get_paginator("list_objects_v2")
        pages = lister.paginate(Bucket=BUCKET, Prefix=f"{self.prefix}/")
        keys = (one["Key"] for page in pages for one in page.get("Contents", ()))
        return sorted(filter(None, (key.partition("/")[2] for key in keys)))

    def objects(self):
        return {name: self.get(name) for name in self.names()}

    def downloads(self):
        """Of data, since the last call."""
        taken, self.requests[:] = list(self.requests), []
        return [one.key for one in taken if one.is_download and not one.key.endswith(".json")]


def assert_no_secret(*shown):
    text = unquote(" ".join(map(str, shown)))
    assert KEY not in text
    assert SECRET not in text
