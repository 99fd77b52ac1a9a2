"""Text tables with two readings: each is refused, has a way through, and has a sound twin."""

import re
from pathlib import Path

import pandas as pd
import pytest
from support.cli import as_json, run

import nbfeed

IRIS = "5.1,3.5,1.4,0.2,Iris-setosa\n4.9,3.0,1.4,0.2,Iris-setosa\n7.0,3.2,4.7,1.4,Iris-versicolor\n"
ADULT = "39, State-gov, 77516, <=50K\n50, Private, 83311, >50K\n38, Self-emp, 215646, >50K\n"


def saved(text, name="t.csv"):
    Path(name).write_bytes(text.encode())
    return name


def read(name, *flags):
    run("export", name, "out", "--overwrite", *flags)
    rows = as_json("head", "out", "-n", 2000)["records"]
    return {key: [row[key] for row in rows] for key in rows[0]}


def refusal(name, *flags):
    (finding,) = as_json("export", name, "refused", *flags, exits=1)["findings"]
    assert finding["code"] == "misread-table"
    return f"{finding['message']}; {finding['help']}"


def read_as_advised_in_python(name):
    with pytest.raises(nbfeed.DataError) as caught:
        nbfeed.Feed(name)
    (finding,) = caught.value.findings
    return eval(re.search(r"pd\.read_csv\(.*\)", finding.help)[0], {"pd": pd})


def with_stray_quotes(sep, opens, closes, rows=1003):
    """The text and its cells. `opens` and `closes` are (line, column), counting from 0."""
    cells = [["a", "b", "c"], *([f"p{n}", f"some text {n}", f"r{n}"] for n in range(rows))]
    cells[opens[0]][opens[1]] = '"' + cells[opens[0]][opens[1]]
    cells[closes[0]][closes[1]] += '"'
    return "".join(sep.join(row) + "\n" for row in cells), cells


@pytest.mark.parametrize("block", [50, 1 << 20])
@pytest.mark.parametrize(("name", "sep"), [("t.tsv", "\t"), ("t.csv", ","), ("t.txt", ";")])
@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ((2, 1), (1002, 1)),
        ((1, 0), (1003, 2)),
        ((5, 2), (900, 0)),
        ((1002, 2), (1003, 2)),
        ((7, 0), (8, 1)),
        ((7, 0), (8, 0)),
        ((7, 0), (7, 1)),
        ((0, 1), (500, 1)),
        ((0, 0), (500, 2)),
    ],
)
@pytest.mark.slow
def test_stray_quotes_swallow_no_rows(name, sep, opens, closes, block, monkeypatch):
    monkeypatch.setattr("nbfeed.sources.tables.lines.block_bytes", lambda _: block * 100)
    text, (header, *rows) = with_stray_quotes(sep, opens, closes)
    message = refusal(saved(text, name))
    assert f"line {opens[0] + 1} " in message
    assert "--no-quotes" in message
    assert read(name, "--no-quotes") == pd.DataFrame(rows, columns=header).to_dict("list")
    assert read_as_advised_in_python(name).to_numpy().tolist() == rows


def test_stray_quotes_are_found_beside_valid_ones_and_in_a_single_column():
    text, _ = with_stray_quotes(",", (2, 1), (50, 1))
    assert "line 3 " in refusal(saved(text + 'x,"two\nlines",y\n'))
    assert "line 3 " in refusal(saved(text.replace(",", ", ").replace(", ", ",", 2)))
    lines = ["text", "a", '"b', *["c"] * 50, 'd"', "e"]
    assert "line 3 " in refusal(saved("\n".join(lines)))
    assert read("t.csv", "--no-quotes") == {"text": lines[1:]}
    assert "line 2 " in refusal(saved('text\n"a\nb"\nc\n', "t.txt"))


@pytest.mark.parametrize("sep", ",\t;")
@pytest.mark.parametrize(
    "keys",
    [["text"], ["id", "text"], ["text", "tag"], ["id", "text", "tag"], ["text", "id", "tag", "n"]],
)
@pytest.mark.parametrize(
    "cell",
    [
        "two\nlines",
        "Dear Ann,\r\nthanks, and bye",
        "Roses, red\nviolets, blue\nsugar, sweet\nand so, you\nare, too",
        'def f():\n\tprint("a")\n\tb = 1\n\tc = 2\n\treturn b',
        "Flat 2,\n12 Main St,\nSoho,\nLondon,\nUK",
        "a = 1;\nb = 2;\nc = 3;\nd = 4;\ne = 5;",
        "1,000 or\nmore",
        "ends in a break\n",
        "\n\n",
    ],
)
@pytest.mark.slow
def test_cells_of_several_lines_are_read_as_pandas_wrote_them(sep, keys, cell):
    frame = pd.DataFrame(
        {"id": [1, 2, 3], "text": ["x", f"{cell}", "y"], "tag": list("pqr"), "n": 0}
    )[keys]
    frame.to_csv("t.csv", sep=sep, index=False)
    expected = frame.to_dict("list")
    if not cell.strip():
        expected["text"][1] = None
    assert read("t.csv") == expected


def test_a_cell_that_holds_a_table_is_accepted_with_a_flag():
    frame = pd.DataFrame({"name": ["a", "b"], "table": ["x\n1,2\n3,4\n5,6", "y"]})
    assert "--quotes" in refusal(saved(frame.to_csv(index=False)))
    assert read("t.csv", "--quotes") == frame.to_dict("list")


def test_a_header_of_several_lines_is_read():
    assert read(saved('"unit\nprice","in\nstock"\n1,2\n')) == {"unit\nprice": [1], "in\nstock": [2]}


@pytest.mark.parametrize(
    "text",
    [
        IRIS,
        ADULT,
        "1,2,3\n4,5,6\n",
        "\ufeff7\n8\n9\n",
        "ann,31\nbob,45\n",
        "Smith,1950,2010\nJones,1920,1999\n",
        "apple,1999\npear,250\n",
        "2024-01-01,rain\n2024-01-02,sun\n",
        "true,x\nfalse,y\n",
        "a,3,\nb,5,4\n",
        "a,,3\nb,5,4\n",
        "NA,x,1\n2,y,2\n",
        "ham\tSee you\nspam\tWin now\nham\tOk\n",
    ],
)
def test_a_file_with_no_header_loses_no_row(text):
    assert "--no-header" in refusal(saved(text))
    columns = read("t.csv", "--no-header")
    assert len(columns["column0"]) == len(read_as_advised_in_python("t.csv")) == text.count("\n")


def test_a_file_with_no_header_has_numbered_columns_also_below_skipped_lines():
    assert "--no-header" in refusal(saved(f"|1x3 Cross validator\n{ADULT}"), "--skip-rows", 1)
    assert read("t.csv", "--skip-rows", 1, "--no-header", "--target", "column3") == {
        "column0": [39, 50, 38],
        "column1": ["State-gov", "Private", "Self-emp"],
        "column2": [77516, 83311, 215646],
        "column3": ["<=50K", ">50K", ">50K"],
    }
    assert read(saved("\ufeff7,\n8,\n"), "--no-header") == {"column0": [7, 8]}


@pytest.mark.parametrize(
    "text",
    [
        "country,2019,2020\nFR,1500,3200\nDE,12,7\n",
        "country,2020\nFR,67.5\nDE,83.25\n",
        "id,10,20\n1,5,6\n2,7,8\n",
        "0,1,2\n0.5,0.25,1.5\n1.5,2.5,3.5\n",
        "city,2024-01-01,2024-01-02\nOslo,1,2\nRome,3,4\n",
        "name,city\nann,Oslo\nbob,Oslo\n",
        "type,n\ntype,1\nkind,2\n",
        pd.DataFrame([[1] * 12, [2] * 12]).to_csv(index=False),
    ],
)
def test_an_ordinary_header_needs_no_flag(text):
    assert read(saved(text)) == pd.read_csv("t.csv").to_dict("list")


def test_a_header_of_pandas_s_numbers_beside_its_index_needs_no_flag():
    text = pd.DataFrame([[5, 6], [7, 8]]).to_csv()
    assert read(saved(text)) == {"column0": [0, 1], "0": [5, 7], "1": [6, 8]}


@pytest.mark.parametrize("flags", [["--header"], ["--skip-rows", 0]])
def test_a_header_of_numbers_is_accepted_with_a_flag(flags):
    assert read(saved("5,9\n1,2\n"), *flags) == {"5": [1], "9": [2]}


@pytest.mark.parametrize(
    ("text", "grouped", "fractions"),
    [
        ("k;n\na;1.250\nb;870\n", [1250, 870], [1.25, 870]),
        ("k;n\na;1.125\nb;-2.375\n", [1125, -2375], [1.125, -2.375]),
        ("k\tn\na\t1.250\nb\t870\n", [1250, 870], [1.25, 870]),
    ],
)
def test_a_point_that_may_mark_thousands_is_not_guessed(text, grouped, fractions):
    assert "--thousands" in refusal(saved(text))
    assert read("t.csv", "--thousands", ".")["n"] == grouped
    assert read("t.csv", "--decimal", ".")["n"] == fractions
    assert read_as_advised_in_python("t.csv")["n"].tolist() == grouped


@pytest.mark.parametrize(
    "text",
    [
        "k;n\na;1.125\nb;0.375\n",
        "k;n\na;1.125\nb;2.5\n",
        "k;n\na;1.125\nb;1870\n",
        "m;n\n0.5;1.125\n2.25;3.375\n",
        "k,n\na,1.250\nb,2.375\n",
        "k,n\na,1.25\nb,1.50\nc,2.5\n",
        "k,n\na,1.5\nb,1.50\nc,1.0625\n",
    ],
)
def test_true_decimal_points_need_no_flag(text):
    assert read(saved(text)) == pd.read_csv("t.csv", sep=text[1]).to_dict("list")


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (["1.234.567", "1.000,5", "12"], ["--thousands", "."]),
        (["1,234,567", "1,000.5", "12"], ["--thousands", ","]),
        (["1 234 567", "1\u00a0000,5", "12"], ["--thousands", " ", "--decimal", ","]),
        (["1'234'567", "1'000.5", "12"], ["--thousands", "'"]),
    ],
)
def test_any_thousands_separator_can_be_named_and_other_cells_keep_theirs(cells, flags):
    text = "n;other\n" + "".join(f"{cell};1.2.3\n" for cell in cells)
    assert read(saved(text), *flags) == {"n": [1234567, 1000.5, 12], "other": ["1.2.3"] * 3}


def test_one_mark_cannot_be_both():
    flags = ["--thousands", ".", "--decimal", "."]
    assert "both" in run("check", saved("a\n1\n"), *flags, exits=2).stderr


def test_the_pandas_line_for_decimal_commas_reads_grouped_numbers_too():
    frame = read_as_advised_in_python(saved("a;b\n1,5;1.150\n2,5;870\n"))
    assert frame.to_dict("list") == {"a": [1.5, 2.5], "b": [1150, 870]}


@pytest.mark.parametrize("cells", [["1.1", "1.10", "2"], ["3.9", "3.10", "3.11"]])
def test_versions_do_not_become_numbers_unasked(cells):
    assert "--text" in refusal(saved("v,n\n" + "".join(f"{cell},1\n" for cell in cells)))
    assert read("t.csv", "--text", "v")["v"] == cells
    assert read("t.csv", "--decimal", ".")["v"] == pytest.approx(list(map(float, cells)))
    assert read_as_advised_in_python("t.csv")["v"].tolist() == cells


def test_na_among_codes_is_not_taken_for_missing_unless_the_file_marks_missing_values_so():
    assert "--na" in refusal(saved("country,n\nDE,1\nNA,\n"))
    assert read("t.csv", "--na", "") == {"country": ["DE", "NA"], "n": [1, None]}
    assert read("t.csv", "--na", "NA")["country"] == ["DE", None]
    assert read_as_advised_in_python("t.csv")["country"].tolist() == ["DE", "NA"]
    assert read(saved("country,n\nDE,NA\nNA,1\n"))["country"] == ["DE", None]


def shops(last, rows=30):
    return "shop,units,price\n" + "".join(f"s{n},{n},{n}.25\n" for n in range(rows)) + last


@pytest.mark.parametrize(
    "last",
    [
        "Total,435,442.5",
        "\nGrand Total,435,442.50",
        "Total,435,14.75",
        ",435,442.5",
        "All shops,435,1",
    ],
)
def test_a_line_of_totals_is_not_taken_for_data(last):
    assert "--skip-footer 1" in refusal(saved(shops(last)))
    assert read("t.csv", "--skip-footer", 1)["units"] == list(range(30))
    assert len(read("t.csv", "--skip-footer", 0)["units"]) == 31


@pytest.mark.parametrize(
    "text",
    [
        shops("Total,30,7.5\n"),
        shops("s30,435,442.5\n"),
        "k,n\na,1\nb,2\nc,3\n",
        "k,n\na,1\nb,2\nAll Saints,3\n",
        "k,n\nShell,0\nBP,1\nTotal,1\n",
        "n,running\n1,1\n2,3\n3,6\n",
    ],
)
def test_a_last_row_that_is_only_named_so_or_only_adds_up_is_data(text):
    assert read(saved(text)) == pd.read_csv("t.csv").to_dict("list")


@pytest.mark.parametrize(
    ("form", "date", "other"),
    [("%Y", "1990", 1800), ("%Y%m", "199001", 180105), ("%Y.%m", "1990.01", 1800.5)],
)
def test_a_date_format_turns_no_other_numbers_into_dates(form, date, other):
    name = saved(f"when,price\n{date},{other}\n")
    message = refusal(name, "--date-format", form)
    assert "'when' and 'price'" in message
    assert f"--date-format 'when={form}'" in message
    assert read(name, "--date-format", f"when={form}") == {"when": ["1990-01-01"], "price": [other]}
    assert "'wen'" in run("check", name, "--date-format", f"wen={form}", exits=2).stderr
    name = saved(f"when,price\n{date},7\n")
    assert read(name, "--date-format", form) == {"when": ["1990-01-01"], "price": [7]}
    assert "'7' on line 2" in refusal(name, "--date-format", f"price={form}")


def test_each_column_of_dates_can_have_its_own_format():
    flags = [saved("d,e\n03/04/2024,03/04/2024 11:00\n"), "--date-format", "%d/%m/%Y"]
    assert "--date-format 'e=%d/%m/%Y %H:%M'; for text pass --text 'e'" in refusal(*flags)
    assert read(*flags, "--text", "e")["e"] == ["03/04/2024 11:00"]
    assert read(*flags, "--date-format", "e=%d/%m/%Y %H:%M") == {
        "d": ["2024-04-03"],
        "e": ["2024-04-03T11:00:00.000000"],
    }


def test_an_unnamed_index_of_several_levels_is_read_with_a_flag():
    assert "--header" in refusal(saved(",,v\n0,1,5\n2,3,6\n"))
    assert read("t.csv", "--header") == {"column0": [0, 2], "column1": [1, 3], "v": [5, 6]}
    assert "under no name" in refusal(saved("a,b\n0,1,5\n2,3,6\n"), "--header")
