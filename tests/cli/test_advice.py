"""Advice can be pasted into a shell, whatever the columns and files are called."""

import os
import re
import subprocess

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
