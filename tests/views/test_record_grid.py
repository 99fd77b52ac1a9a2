from pathlib import Path

import pytest
from support.records import write_examples
from support.tools import codes
from support.views import (
    ask,
    assert_code_reproduces,
    explore,
    export,
    finding_filter,
    fix,
    refused,
    shown,
)

import nbfeed


def zero(path, start, stop):
    data = bytearray(Path(path).read_bytes())
    data[start:stop] = bytes(stop - start)
    Path(path).write_bytes(data)


def test_every_kind_of_unusual_record_keeps_the_others_in_their_places():
    rows = [{"n": n, "mixed": 0.5} for n in range(8)]
    rows[0] = rows[4] = {"pad": bytes(2000)}
    rows[2], rows[7] = b"\xff", {"n": 7, "mixed": [b"a", b"b"]}
    starts = write_examples("t", rows)
    zero("t", starts[5] + 14, starts[5] + 18)
    widget = nbfeed.inspect(nbfeed.open_tfrecord("t", max_record_bytes=1000))
    assert not widget.report.ok
    page, large = ask(widget, "page"), "(too large)"
    assert shown(page) == {
        "n": [large, "1", "None", "3", large, "6", "7"],
        "mixed": [large, "0.5", "None", "0.5", large, "0.5", "[b'a', b'b']"],
        "record": [large, "None", r"b'\xff'", "None", large, "None", "None"],
    }
    ((row, words),) = page["missing"]
    assert row == 5
    assert f"1 record missing here. 't', the record at byte {starts[5]}" in words
    assert ask(widget, "state")["facts"][:3] == [
        "7 records",
        "2 too large to show",
        "1 record lost",
    ]
    assert "too large" in refused(widget, "example", row=4)
    assert ask(widget, "example", row=5)["bytes"] == starts[7] - starts[6]
    for code, expected in {"not-example": [2], "kind-conflict": [6]}.items():
        query = explore(widget, finding_filter(widget, code))
        assert ask(widget, "page", query=query)["rows"] == expected
    in_order = ask(widget, "page", query=explore(widget, sort="n", is_descending=True))
    assert (in_order["rows"], in_order["missing"]) == ([6, 5, 3, 1], [])


def test_a_file_of_only_a_mixed_key_or_only_a_large_record_has_a_column():
    write_examples("mixed", [{"k": 1.5}, {"k": b"x"}, {"k": 2}, {"k": 2.5}])
    widget = nbfeed.inspect("mixed")
    assert codes(widget.report) == ["kind-conflict"]
    assert shown(ask(widget, "page")) == {"k": ["1.5", "b'x'", "2", "2.5"]}
    query = explore(widget, finding_filter(widget, "kind-conflict"))
    assert ask(widget, "page", query=query)["rows"] == [1, 2]
    widget = nbfeed.inspect(nbfeed.open_tfrecord("mixed", max_record_bytes=1))
    assert codes(widget.report) == ["over-limit"]
    assert shown(ask(widget, "page")) == {"record": ["(too large)"] * 4}


def test_losses_are_marked_at_the_start_in_the_middle_and_at_the_end():
    starts = write_examples("t", [{"n": n} for n in range(30)])
    for first, last in [(0, 2), (10, 14), (27, 30)]:
        zero("t", starts[first], starts[last])
    widget = nbfeed.inspect("t")
    assert codes(widget.report) == ["bad-checksum"]
    page = ask(widget, "page", count=30)
    assert [row for row, _ in page["missing"]] == [0, 8, 21]
    assert shown(page)["n"][7:9] == ["9", "14"]


def test_skipped_damage_applies_to_the_feed_the_export_and_the_code(tmp_path_factory):
    path = tmp_path_factory.mktemp("in") / "t"
    starts = write_examples(path, [{"n": n} for n in range(5)])
    zero(path, starts[2] + 14, starts[2] + 18)
    widget = nbfeed.inspect(path)
    fix(widget, "bad-checksum", "Skip")
    assert codes(widget.report, "warning") == ["bad-checksum"]
    assert not ask(widget, "state")["can_skip_damage"]
    assert export(widget, "out")["phase"] == "done"
    assert nbfeed.read_tfrecord("out")["n"].tolist() == [0, 1, 3, 4]
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record"):
        assert_code_reproduces(widget)
    assert ask(widget, "undo")["can_skip_damage"]
    assert widget.feed is None
