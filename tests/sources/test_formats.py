"""A format in the registry is read wherever a CSV file is."""

from pathlib import Path

import pytest
from support.cli import as_json, run
from support.tools import codes

import nbfeed
from nbfeed.sources.tables import formats
from nbfeed.sources.tables.table_file import FileFormat, TableContents


def open_words(path, options):
    words = path.read_bytes().decode(options.encoding or "utf-8").split()
    return TableContents(columns={"word": words, "length": list(map(len, words))})


@pytest.fixture(autouse=True)
def words_format(monkeypatch):
    entry = FileFormat("Words", (".words",), open_words, options=("encoding",))
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, entry])
    Path("t.words").write_text("a bb ccc bb")


def test_a_registered_format_is_read_by_the_python_functions():
    features, target = nbfeed.Feed("t.words", "length").batch(0)
    assert (features["word"].tolist(), target.tolist()) == (["a", "bb", "ccc", "bb"], [1, 2, 3, 2])
    assert "duplicate-rows" in codes(nbfeed.check("t.words"))
    assert "split-overlap" in codes(nbfeed.compare("t.words", "t.words"))
    assert len(list(nbfeed.to_examples("t.words"))) == 4
    nbfeed.write_tfrecord("out", "t.words")
    assert nbfeed.read_tfrecord("out")["length"].tolist() == [1, 2, 3, 2]
    with pytest.raises(ValueError, match="the input itself"):
        nbfeed.write_tfrecord("t.words", "t.words", overwrite=True)


def test_a_registered_format_is_read_by_the_commands_with_the_flags_that_it_lists():
    Path("old.words").write_bytes("é ça".encode("cp1252"))
    run("export", "old.words", "out", "--encoding", "cp1252")
    assert [row["word"] for row in as_json("head", "out")["records"]] == ["é", "ça"]
    assert as_json("profile", "t.words", "t.json")["rows"] == 4
    assert "do not apply" in as_json("check", "t.words", "--sep", ";", exits=2)["error"]


def test_compare_gives_each_side_only_the_flags_that_its_format_takes():
    Path("t.csv").write_text("word;length\na;1\nbb;2\nccc;3\nbb;2\n")
    findings = as_json("compare", "t.words", "t.csv", "--sep", ";")["findings"]
    assert "split-overlap" in [finding["code"] for finding in findings]


def test_messages_know_the_suffix_of_a_registered_format():
    Path("t.other").write_text("a")
    assert ".npz or .words" in as_json("check", "t.other", exits=2)["error"]
    assert "another suffix" in as_json("export", "t.words", "out.words", exits=2)["error"]
