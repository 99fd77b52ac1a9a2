"""An S3 server on 127.0.0.1, for the tests and the benchmarks.

It is moto's, or with NBFEED_STORE=seaweedfs the `weed` on PATH. The keys are made up.
"""

import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

BUCKET, REGION = "my-bucket", "us-east-1"
KEY, SECRET = "MADEUPKEYID", "made/up+secret"


def environment(port: int) -> dict[str, str]:
    """With these, no client looks anywhere else for a server, a region or credentials."""
    return {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def url(port: int, key: str) -> str:
    options = f"endpoint_override=127.0.0.1:{port}&scheme=http&region={REGION}"
    return f"s3://{KEY}:{SECRET}@{BUCKET}/{key}?{options}"


def client(port: int) -> Any:
    import boto3
    from botocore.config import Config

    return boto3.client(
        "s3",
        REGION,
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"max_attempts": 0}, request_checksum_calculation="when_required"),
    )


@contextmanager
def running(parent: Path | None = None) -> Iterator[int]:
    """Gives the port, once `BUCKET` can be written to. Any data goes in a folder in `parent`."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    port, *others = _free_ports(8)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        command = {
            "moto": [sys.executable, __file__, str(port)],
            "seaweedfs": _weed(Path(folder), port, others),
        }[name()]
        with (
            Path(folder, "log").open("wb") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as server,
        ):
            try:
                _wait_for(server, port, Path(log.name))
                yield port
            finally:
                server.kill()


def name() -> str:
    return os.environ.get("NBFEED_STORE", "moto")


def one_request_at_a_time(app: Any) -> Any:
    """A WSGI app that makes each request to `app` atomic, as S3's are.

    moto has no lock around a bucket, so it answers with status 500 when one request deletes or
    replaces an object that another is reading.
    """
    from werkzeug.wrappers import Request

    lock = threading.Lock()

    def atomic(environ: dict[str, Any], start_response: Any) -> Any:
        # Bodies are received and sent outside the lock, so a stalled client holds up no other.
        environ["wsgi.input"] = io.BytesIO(Request(environ).get_data())
        with lock, closing(app(environ, start_response)) as body:
            return list(body)

    return atomic


def _serve_moto(port: int) -> None:
    from moto import server

    dispatcher = server.DomainDispatcherApplication
    with patch.object(
        server, "DomainDispatcherApplication", lambda *a: one_request_at_a_time(dispatcher(*a))
    ):
        server.main(["-H", "127.0.0.1", "-p", str(port)])


def _weed(folder: Path, port: int, others: list[int]) -> list[str]:
    user = {"name": "user", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    config = folder / "s3.json"
    config.write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    ports = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    return [
        *("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=100"),
        *(f"-s3.config={config}", f"-s3.port={port}", "-s3.port.iceberg=0"),
        *(f"-{part}.localSocket={folder / part}.sock" for part in ("s3", "filer")),
        *(f"-{flag}={one}" for flag, one in zip([*ports, "s3.port.grpc"], others, strict=True)),
    ]


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def _wait_for(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    from botocore.exceptions import BotoCoreError, ClientError

    s3, deadline = client(port), time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if not s3.list_buckets().get("Buckets"):
                s3.create_bucket(Bucket=BUCKET)
            s3.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            s3.delete_object(Bucket=BUCKET, Key="ready")
            return
        except (BotoCoreError, ClientError):
            time.sleep(0.2)
    raise RuntimeError(f"The store did not start:\n{log.read_text()[-2000:]}")


if __name__ == "__main__":
    _serve_moto(int(sys.argv[1]))
