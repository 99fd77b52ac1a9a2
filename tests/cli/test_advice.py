"""Advice can be pasted into a shell, whatever the columns and files are called."""

import json
import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support.cli import as_json, run

import nbfeed
from nbfeed.cli.advice import with_flags
from nbfeed.findings.advice import Encode, Option, ReadSplit
from nbfeed.findings.text import Text

NAMES = [
    "plain",
    "two words",
    "it's $(touch ran)",
    "it's `touch ran`",
    "a\"b'; touch ran; '",
    "back\\slash $HOME !x *",
    "overwrite=True",
    "tab\t'$(touch ran)'\x1b",
    "-é",
]


def pasted(advice, shell="bash"):
    """The arguments that a shell makes of the advice."""
    done = subprocess.run(
        [shell, "-c", f"printf '%s\\0' {advice}"], capture_output=True, check=True
    )
    assert not os.path.exists("ran")
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", NAMES)
def test_the_flag_for_a_column_works_when_pasted(name):
    pd.DataFrame({name: [2**63 + 1, 2**63 + 2]}).to_parquet("t.parquet")
    advice = re.search(r"--raw .*", run("export", "t.parquet", "t", exits=1).stderr)[0]
    assert pasted(advice) == ["--raw", name]
    pasted(advice, "sh")
    run("export", "t.parquet", "t", *pasted(advice))
    assert nbfeed.read_tfrecord("t")[name].tolist() == [2**63 + 1, 2**63 + 2]


@pytest.mark.parametrize("name", NAMES[:-1])
def test_the_path_of_a_split_works_when_pasted(name):
    os.mkdir(name)
    nbfeed.write_tfrecord(f"{name}/train.tfr", {"n": [1, 2]})
    nbfeed.write_tfrecord(f"{name}/test.tfr", {"n": [3]})
    advice = re.search(r"pass the path (.*)", run("export", name, "t", exits=1).stderr)[1]
    assert as_json("export", *pasted(advice), "t")["rows"] == 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("action", "flag"),
    [
        (lambda name: Encode("tensor", name), "--tensor"),
        (lambda name: ReadSplit(name, "open_tfrecord"), "--read-split"),
        (ReadSplit, "--read-split"),
    ],
)
def test_other_flags_are_quoted_too(action, flag, name):
    advice = with_flags(Text("pass ", action(name)))
    assert pasted(advice[advice.index("--") :]) == [flag, name]


@pytest.mark.parametrize("flag", ["--encoding", "--date-format"])
def test_a_wrong_csv_flag_is_repeated_safely(flag):
    pd.DataFrame({"day": ["01/02/2024"]}).to_csv("t.csv", index=False)
    value = "%Q it's $(touch ran)"
    message = run("check", "t.csv", flag, value, exits=2).stderr
    assert pasted(re.search(rf"({flag} .*) is (unknown|wrong)", message)[1]) == [flag, value]


@pytest.mark.parametrize("name", ["it's $(touch ran) " * 9, "x" + "\\'\"$(touch ran)" * 9])
def test_a_name_too_long_to_show_gets_a_placeholder(name):
    pd.DataFrame({name: [2**63 + 1, 2**63 + 2]}).to_parquet("t.parquet")
    assert run("export", "t.parquet", "t", exits=1).stderr.endswith("--raw NAME\n")


def test_a_name_that_reads_like_advice_stays_as_it_is():
    name = "\"encodings={'$(x)': 'raw'}\""
    message = Text(f"the column's name is {name}; pass ", Option("overwrite", True))
    assert with_flags(message) == message.replace("overwrite=True", "--overwrite")


def test_a_mixed_column_gets_advice_that_needs_no_python():
    frame = pd.DataFrame({"a": [1, "x", 3], "b": [1, 2, 3]})
    frame.to_excel("t.xlsx", index=False)
    frame.to_json("t.json", orient="records")
    advice = re.search(r"--text .*", run("export", "t.xlsx", "t", exits=1).stderr)[0]
    run("export", "t.xlsx", "t", *pasted(advice))
    assert nbfeed.read_tfrecord("t")["a"].tolist() == ["1", "x", "3"]
    assert run("export", "t.json", "u", exits=1).stderr.endswith("one type in the file\n")
    assert "astype" in nbfeed.check("t.xlsx").findings[0].help


def test_only_python_is_told_to_leave_a_key_out_of_columns():
    nbfeed.write_tfrecord("a", {"n": [1]})
    nbfeed.write_tfrecord("b", {"n": [1.5]})
    assert run("head", "a", "b", exits=1).stderr.endswith("write it with one type\n")
    assert "columns=" in str(nbfeed.open_tfrecord(["a", "b"]).verify())


def test_a_pattern_for_parquet_files_is_told_to_name_their_folder():
    os.mkdir("in")
    pd.DataFrame({"a": [1]}).to_parquet("in/p0.parquet")
    assert "a folder of Parquet files" in run("export", "in/p*.parquet", "t", exits=1).stderr
    assert as_json("export", "in", "t")["rows"] == 1


def test_a_label_map_of_one_of_several_columns_is_chosen_with_a_flag():
    nbfeed.write_tfrecord("t", {"a": [0], "b": [0]})
    described = json.loads(Path("_t.nbfeed.json").read_text())
    for column, name in zip(described["columns"], ["cat", "red"], strict=True):
        column["class_names"] = {"0": name}
    Path("_t.nbfeed.json").write_text(json.dumps(described))
    assert "--key must be one of 'a' and 'b'" in run("code", "t", "--label-map", exits=2).stderr
    assert '"red"' in run("code", "t", "--label-map", "--key", "b").stdout
    assert "--label-map" in run("code", "t", "--key", "b", exits=2).stderr
