"""The pandas call in a refusal reads the file rightly, however many oddities it has."""

import datetime as dt
import gzip
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from support.tools import refusal, the

import nbfeed

PRICES = {"name": ["Café", "y"], "price": [1.5, 2.25]}
TEXT = "name;price\nCafé;1,5\ny;2,25\n"
JAN_2, MAR_4 = dt.datetime(2024, 1, 2), dt.datetime(2024, 3, 4)


def run_call(advice):
    frame = eval(re.search(r"pd\.read_\w+\(.*\)", advice)[0], {"pd": pd})
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def read_as_advised(name):
    return run_call(refusal("misread-table", nbfeed.Feed, name).help)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("sep=;\n" + TEXT, PRICES),
        ("Sales 2024\n\n" + TEXT, PRICES),
        ("Sales 2024\n" + TEXT, PRICES),
        (TEXT.replace("\n", ";\n"), PRICES),
        (TEXT.replace(";", "; "), PRICES),
        (TEXT.encode("cp1252"), PRICES),
        (TEXT.encode("utf-16"), PRICES),
        (f"\ufeff{TEXT}".encode("utf-16-be"), PRICES),
        (f"Sales\n\n{TEXT}\nTotal;3,75\n\n".encode("cp1252"), PRICES),
        (TEXT.replace("y;", ";\n\ny;") + ";\nTotal;3,75\n", PRICES),
        ("zip;p\n01234;1,5\n12345;2,5\n", {"zip": ["01234", "12345"], "p": [1.5, 2.5]}),
        ("01234,1.5\n12345,2.5\n", {0: ["01234", "12345"], 1: [1.5, 2.5]}),
        ("id;p\n9007199254740993;1,5\n;2\n", {"id": [2**53 + 1, None], "p": [1.5, 2]}),
        ("v;p\n1.2.3;1.000,5\n", {"v": ["1.2.3"], "p": [1000.5]}),
        ("k;p\nNone;1,234.5\n", {"k": ["None"], "p": [1234.5]}),
        ("c,n\nDE,1\nNA,N/A\n", {"c": ["DE", "NA"], "n": [1, None]}),
        ("price\n1,5\n\n2,25\n", {"price": [1.5, None, 2.25]}),
        ("a,b\nkg,m\n1,2\n3,4\n5,6\n", {"a": [1, 3, 5], "b": [2, 4, 6]}),
        ("d\n01/25/24\n03/04/24\n", {"d": [dt.datetime(2024, 1, 25), MAR_4]}),
        ("d\n02.01.2024 10:30\n", {"d": [JAN_2.replace(hour=10, minute=30)]}),
        ("d\n2-Jan-24\n4-Mar-24\n", {"d": [JAN_2, MAR_4]}),
        ("d,e\n01/25/2024,03/04/2024\n", {"d": [dt.datetime(2024, 1, 25)], "e": [MAR_4]}),
        ("d;p\n01/25/2024;1,5\n", {"d": [dt.datetime(2024, 1, 25)], "p": [1.5]}),
    ],
    ids=lambda value: "" if isinstance(value, dict) else ascii(value[:30]),
)
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_the_call_for_a_text_table(content, columns, name):
    data = content if isinstance(content, bytes) else content.encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert read_as_advised(name) == columns


def test_the_call_for_a_word_among_numbers():
    Path("t.csv").write_text("sep=;\nzip;n\n01234;1\n12345;?\n12345;3\n")
    with pytest.warns(nbfeed.DataWarning, match="Skipped"):
        advice = the("numbers-as-text", nbfeed.check("t.csv")).help
    assert run_call(advice) == {"zip": ["01234", "12345", "12345"], "n": [1, None, 3]}


def test_no_call_is_shown_if_it_would_drop_cells():
    Path("t.csv").write_text("a,b\n1,2\n3,4\n5,6,7\n")
    assert "pd." not in refusal("misread-table", nbfeed.Feed, "t.csv").help


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_call_for_json(encoding):
    Path("t.jsonl").write_text('{"zip": "01234", "name": "Café"}\n', encoding)
    assert read_as_advised("t.jsonl") == {"zip": ["01234"], "name": ["Café"]}


HEADER, ROWS = ["zip", "country", "n"], [["007", "NA", 1], ["010", "NO", 4]]


@pytest.mark.parametrize(
    "rows",
    [
        [["Sales"], [], HEADER, *ROWS, [], ["Total", "all", 5]],
        [[], [None, *HEADER], [None, *ROWS[0]], [], [None, *ROWS[1]], [], [None, "Source: us"]],
        [["Report", "May"], [], HEADER, *ROWS],
        [["Sales"], [], HEADER, [None, None, "kg"], *ROWS],
    ],
)
def test_the_call_for_a_workbook(rows):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("second")
    for row in rows:
        sheet.append(row)
    book.save("t.xlsx")
    assert read_as_advised("t.xlsx") == {
        "zip": ["007", "010"],
        "country": ["NA", "NO"],
        "n": [1, 4],
    }
