"""Requests are validated against their signatures, from which protocol.ts is generated."""

from dataclasses import dataclass

import protocol
import pytest
from support.views import NO_QUERY, ask, handle, refused, viewer

import nbfeed
from nbfeed.views.requests import Index, request, requests_of


@pytest.fixture(scope="module")
def widget():
    return nbfeed.inspect({"a": [3, 1, 2], "b": ["x", "y", "\ud800"], "c": ["x", "y", "z"]})


def test_the_committed_typescript_is_what_the_python_types_give():
    assert protocol.TARGET.read_text(encoding="utf-8") == protocol.source()


def test_a_new_request_gets_its_typescript_from_its_signature():
    @dataclass
    class Peak:
        rows: list[int | None]
        span: tuple[float, float]

    class Tab:
        @request()
        def peak(self, column: str, start: Index = 0) -> Peak | None: ...

    translator = protocol.Translator()
    types = translator.request(requests_of(Tab)["peak"])
    assert types == "[{ column: string; start?: number }, Peak | null]"
    assert translator.interfaces == [
        "export interface Peak {\n  rows: (number | null)[];\n  span: [number, number];\n}\n"
    ]


@pytest.mark.parametrize(
    ("method", "params", "words"),
    [
        ("edit", {}, "There is no request 'edit'."),
        ("page", {"start": -1}, "Bad 'page' request: Expected `int` >= 0 - at `$.start`."),
        ("page", {"start": "1"}, "Expected `int`, got `str` - at `$.start`"),
        ("page", {"begin": 1}, "unknown field `begin`"),
        ("cell", {"row": 0}, "missing required field `column`"),
        ("set_options", {"batch": "2"}, "unknown field `batch`"),
        ("set_options", {"shuffle": "no"}, "Expected `bool`, got `str` - at `$.shuffle`"),
        ("explore", {"query": {"filters": [{"kind": "odd"}]}}, "at `$.query.filters[0].kind`"),
        ("choose_host", {"host": 1}, "There is no host 1."),
        ("choose_target", {"column": "gone"}, "That column is no longer there."),
    ],
)
def test_a_bad_request_says_what_is_wrong(widget, method, params, words):
    assert words in refused(widget, method, **params)


def test_a_search_may_be_any_text_up_to_its_limit(widget):
    def query(text):
        return NO_QUERY | {"filters": [{"kind": "text", "column": None, "keys": [text]}]}

    assert ask(widget, "page", query=query("x" * 500))["rows"] == []
    assert refused(widget, "page", query=query("x" * 501)) == "Search for at most 500 characters."


def test_the_viewer_refuses_edits_since_its_sessions_are_shared():
    nbfeed.write_tfrecord("t.tfr", {"a": [b"abcd", b"efgh"]})
    view = viewer("t.tfr")
    raw = {"column": handle(view, "a"), "dtype": "uint8", "shape": "4"}
    assert ask(view, "preview_raw", row=0, **raw)["problem"] is None
    assert "changes nothing" in refused(view, "read_arrays", **raw)
    assert "changes nothing" in refused(view, "undo")
