import os
from pathlib import Path

import pytest
from support import wire
from support.tools import codes, refusal

from nbfeed import open_tfrecord, read_tfrecord, write_tfrecord

FORMS = [
    ("a-{:05d}-of-00012.tfrecord", 1),
    ("a-{:04d}-of-0012.tfrecord", 0),
    ("a.tfrecord-{}-of-12", 1),
    ("a-{:05d}.tfrecord", 0),
    ("a_{}.tfrecord", 1),
    ("a.tfrecord-{:03d}", 0),
]


def write_set(form, first):
    names = [form.format(first + n) for n in range(12)]
    for n, name in enumerate(names):
        wire.write(name, wire.example(n=wire.ints(n)))
    return names


@pytest.mark.parametrize(("form", "first"), FORMS)
@pytest.mark.parametrize("path", ["a.tfrecord", ".", "a*"])
def test_other_writers_shards_are_one_data_set(form, first, path):
    write_set(form, first)
    assert read_tfrecord(path).n.tolist() == list(range(12))
    assert codes(open_tfrecord(path).verify()) == []


@pytest.mark.parametrize(("form", "first"), FORMS[:3])
def test_a_missing_shard_is_named_as_its_writer_would(form, first):
    os.remove(gone := write_set(form, first)[2])
    (finding,) = open_tfrecord("a.tfrecord").verify().findings
    assert finding.code == "missing-shard"
    assert finding.message.endswith(f"lacks 1 of its 12 shards: {gone!r}")


@pytest.mark.parametrize(("form", "first"), FORMS)
def test_an_export_neither_removes_nor_mixes_with_other_names(form, first):
    names = write_set(form, first)
    write_tfrecord("a.tfrecord", {"n": [70, 71]}, shards=2, overwrite=True)
    others = names[-1:] if "{:05d}-of" in form else names
    assert all(map(os.path.exists, others))
    assert read_tfrecord("a.tfrecord").n.tolist() == [70, 71]


def test_a_folder_s_shard_with_a_damaged_start_is_not_passed_over():
    Path(write_set("a-{:04d}-of-0012", 0)[3]).write_bytes(bytes(30))
    assert not open_tfrecord(".").verify().ok


def test_a_name_that_fits_two_sets_is_refused():
    write_set(*FORMS[1])
    write_set(*FORMS[3])
    assert "'a-00000.tfrecord'" in refusal("mixed-export", open_tfrecord, "a.tfrecord").message


def test_numbered_files_of_another_format_are_no_shards():
    Path("a-1.csv").write_text("x,y\n1,2\n")
    with pytest.raises(FileNotFoundError):
        open_tfrecord("a.csv")
