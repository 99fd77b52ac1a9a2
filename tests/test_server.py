import json
import os
from urllib.parse import urlencode

import numpy as np
import pytest
from support.lab import jupyter

import nbfeed

ROWS = {"n": np.arange(30)}


def ask(server, method, path, token=True, shards="", **params):
    query = urlencode({"path": path, "params": json.dumps(params), "shards": shards})
    status, body = server.request(f"nbfeed/{method}?{query}", token=token)
    return json.loads(body) if status == 200 else status


def first_value(server, path):
    return ask(server, "page", path)["result"]["columns"][0]["cells"][0]["text"]


@pytest.fixture(scope="module", autouse=True)
def files(server):
    (server.root / ".private").mkdir()
    for name in ("open.tfrecord", ".hidden.tfrecord", ".private/a.tfrecord", "../outside.tfrecord"):
        nbfeed.write_tfrecord(server.root / name, ROWS)


def test_routes_lie_under_the_base_url_and_need_a_token(server):
    assert server.url.endswith("/under/here/")
    assert first_value(server, "open.tfrecord") == "0"
    assert ask(server, "page", "open.tfrecord", token=False) == 403
    assert server.request("../../nbfeed/page?path=open.tfrecord")[0] == 404


@pytest.mark.parametrize(
    "path",
    [
        "../outside.tfrecord",
        "{root}/../outside.tfrecord",
        ".hidden.tfrecord",
        ".private/a.tfrecord",
        "*.tfrecord",
        "",
        "absent",
    ],
)
@pytest.mark.parametrize("method", ["page", "shards"])
def test_only_files_that_the_contents_rules_allow_are_served(server, method, path):
    assert ask(server, method, path.format(root=server.root)) == 404


def test_a_pipe_is_not_opened(server):
    os.mkfifo(server.root / "pipe.tfrecord")
    assert ask(server, "page", "pipe.tfrecord") == 404


def test_nothing_can_be_written(server):
    form = {"shards": "1", "compression": "", "in_batch_order": False, "overwrite": True}
    query = urlencode({"path": "open.tfrecord", "params": json.dumps(form | {"path": "new"})})
    assert b"no request 'export'" in server.request(f"nbfeed/export?{query}")[1]
    assert server.request(f"nbfeed/page?{query}", "POST")[0] == 405
    assert not (server.root / "new").exists()


def test_a_schema_file_cannot_lead_to_other_files(server):
    nbfeed.write_tfrecord(server.root / "lure.tfrecord", {"n": [7]}, shards=1)
    schema = server.root / "_lure_tfrecord.nbfeed.json"
    schema.write_text(schema.read_text().replace("lure-00000-of-00001", "../outside"))
    assert "../outside" in schema.read_text()
    page = ask(server, "page", "lure-00000-of-00001.tfrecord", shards="all")["result"]
    assert page["columns"][0]["cells"] == [{"text": "7", "kind": "number"}]


def test_a_rewritten_file_is_read_again(server):
    for value in (1, 2):
        nbfeed.write_tfrecord(server.root / "again.tfrecord", {"n": [value]}, overwrite=True)
        assert first_value(server, "again.tfrecord") == str(value)


def test_the_authorizer_is_asked(tmp_path, monkeypatch):
    (tmp_path / "strict.py").write_text(
        "from jupyter_server.auth import Authorizer\n"
        "class NoContents(Authorizer):\n"
        "    def is_authorized(self, handler, user, action, resource):\n"
        "        return resource != 'contents'\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with jupyter(tmp_path, "--ServerApp.authorizer_class=strict.NoContents") as strict:
        nbfeed.write_tfrecord(strict.root / "a.tfrecord", ROWS)
        assert ask(strict, "page", "a.tfrecord") == 403


def test_a_file_that_the_server_has_forgotten_is_counted_again(server):
    for number in range(7):
        nbfeed.write_tfrecord(server.root / f"many{number}", {"n": np.arange(600)})
    for number in [*range(7), 0]:
        page = ask(server, "page", f"many{number}", start=500)["result"]
        assert page["columns"][0]["cells"][0]["text"] == "500"


def test_a_file_that_is_not_counted_yet_is_never_answered_in_part(server):
    nbfeed.write_tfrecord(server.root / "long.gz", {"n": np.arange(2_000_000)})
    assert ask(server, "locate", "long.gz", row=10**9)["result"] == 1_999_999
    column = ask(server, "page", "long.gz")["result"]["columns"][0]["handle"]
    for method, params in [("summaries", {"columns": [column]}), ("explore", {"query": {}})]:
        whole = ask(server, method, "long.gz", **params)["result"]
        os.utime(server.root / "long.gz")
        assert ask(server, method, "long.gz", **params)["result"] == whole
