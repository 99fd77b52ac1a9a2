"""Talking to a widget as its front end does."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import nbfeed
from nbfeed.views.opening import open_viewer
from support.judge import plain
from support.tools import wait_until

NO_QUERY = {"filters": [], "sort": None, "is_descending": False}


def viewer(*paths):
    """The file viewer's session, once it has read the files. `ask` takes it like a widget."""
    session = open_viewer([Path(path).absolute() for path in paths], 1 << 20, 100)
    session.model.checks.job.wait()
    return SimpleNamespace(_session=session)


def ask(widget, method, **params):
    reply = json.loads(json.dumps(widget._session.answer(method, params), allow_nan=False))
    assert "error" not in reply, reply["error"]
    return reply["result"]


def refused(widget, method, **params):
    return widget._session.answer(method, params)["error"]


def shown(page):
    return {c["key"]: [cell and cell["text"] for cell in c["cells"]] for c in page["columns"]}


def fix(widget, code, label):
    widget.report  # noqa: B018 - waits for the checks
    finding = next(f for f in ask(widget, "findings")["items"] if f["code"] == code)
    (full_label,) = [offer for offer in finding["fixes"] if offer.startswith(label)]
    ask(widget, "fix", finding=finding["position"], label=full_label)


def export(widget, path, **form):
    defaults = {"shards": "1", "compression": "infer", "in_batch_order": False, "overwrite": False}
    status = ask(widget, "export", path=path, **defaults | form)
    if status["phase"] != "running":
        return status
    wait_until(lambda: ask(widget, "export_status")["phase"] != "running")
    return ask(widget, "export_status")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_code_reproduces(widget, **scope):
    exported = files()
    os.mkdir("again")
    os.chdir("again")
    exec(widget.code, scope)
    assert plain(list(scope.get("feed_1", scope["feed"]))) == plain(list(nbfeed.Feed(widget.feed)))
    assert files() == exported != {}


def handle(widget, key):
    return next(c["handle"] for c in ask(widget, "page", search=key)["columns"] if c["key"] == key)


def handles(widget):
    return [column["handle"] for column in ask(widget, "page")["columns"]]


def explore(widget, *filters, sort=None, is_descending=False):
    """The query, once its rows have been found. A filter is its kind, column and keys."""
    query = {
        "filters": [
            {"kind": kind, "column": key and handle(widget, key), "keys": keys}
            for kind, key, keys in filters
        ],
        "sort": sort and handle(widget, sort),
        "is_descending": is_descending,
    }
    wait_until(lambda: ask(widget, "explore", query=query)["shown"] is not None)
    return query


def summary(widget, key, query=NO_QUERY):
    return ask(widget, "summaries", columns=[handle(widget, key)], query=query)[0]


def statistics(widget, key, query=NO_QUERY):
    return dict(ask(widget, "detail", column=handle(widget, key), query=query)["statistics"])


def finding_filter(widget, code):
    widget.report  # noqa: B018 - waits for the checks
    finding = next(f for f in ask(widget, "findings")["items"] if f["code"] == code)
    return "finding", None, [finding["key"]]
