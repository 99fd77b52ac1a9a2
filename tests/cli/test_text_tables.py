import csv
import gzip
import io
import random
import re
from pathlib import Path

import pandas as pd
import pytest
from support.cli import as_json, codes_of, run

import nbfeed
from nbfeed.sources.tables.formats import open_table

CLEAN = """id,code,name,size,day,ok
9223372036854775807,007,"Zoë, jr",1.5,2024-02-01,Yes
9007199254740993,010,#b,NA,2024-02-03,No
3,123,c,2.25,2024-03-04,Yes
4,124,d,0.5,2024-03-05,No
"""
RIGHT = {
    "id": [2**63 - 1, 2**53 + 1, 3, 4],
    "code": ["007", "010", "123", "124"],
    "name": ["Zoë, jr", "#b", "c", "d"],
    "size": [1.5, None, 2.25, 0.5],
    "day": ["2024-02-01", "2024-02-03", "2024-03-04", "2024-03-05"],
    "ok": ["Yes", "No", "Yes", "No"],
}


def rewritten(text, cell=lambda cell: cell, **dialect):
    out = io.StringIO()
    rows = ([cell(value) for value in row] for row in csv.reader(io.StringIO(text)))
    csv.writer(out, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def with_line(text, line):
    lines = text.splitlines()
    return "\n".join([*lines[:2], line, *lines[2:], line, ""])


def dates_as(form):
    return lambda text: re.sub(
        r"\d{4}-\d\d-\d\d", lambda m: pd.Timestamp(m[0]).strftime(form), text
    )


def width(text):
    return text.splitlines()[0].count(",")


SAME = {
    "clean": lambda text: text,
    "semicolons": lambda text: rewritten(text, delimiter=";"),
    "tabs": lambda text: rewritten(text, delimiter="\t"),
    "bars": lambda text: rewritten(text, delimiter="|"),
    "quotes": lambda text: rewritten(text, quoting=csv.QUOTE_ALL),
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "empty lines": lambda text: with_line(text, ""),
    "spaces": lambda text: with_line(text, "   "),
    "separators": lambda text: with_line(text, "," * width(text)),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "trailing separator below the header": lambda text: text.replace("\n", ",\n").replace(
        ",\n", "\n", 1
    ),
    "empty for NA": lambda text: rewritten(text, lambda cell: "" if cell == "NA" else cell),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).replace("No\n", "No\r", 1),
    "sep line": lambda text: "sep=;\n" + rewritten(text, delimiter=";"),
    "title and a blank line": lambda text: "Survey; final\n\n" + text,
    "padded title": lambda text: "Survey" + "," * width(text) + "\n" + text,
    **{form: dates_as(form) for form in ("%d %b %Y", "%Y/%m/%d", "%B %d %Y")},
    "space after commas": lambda text: re.sub(r',(?![ "])', ", ", text),
}
NEEDS_A_FLAG = {
    "decimal commas": (
        lambda text: rewritten(
            text, lambda c: re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", c), delimiter=";"
        ),
        "--decimal",
        ",",
    ),
    "quoted decimal commas": (
        lambda text: rewritten(text, lambda c: re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", c)),
        "--decimal",
        ",",
    ),
    "title": (lambda text: "Survey\n" + text, "--skip-rows", 1),
    "totals": (lambda text: text + "Total" + "," * width(text) + "\n", "--skip-footer", 1),
    "full title": (
        lambda text: ",".join(f"t{n}" for n in range(width(text) + 1)) + "\n" + text,
        "--skip-rows",
        1,
    ),
    "%m/%d/%y": (dates_as("%m/%d/%y"), "--date-format", "%m/%d/%y"),
    "latin-1": (lambda text: text.encode("latin-1"), "--encoding", "latin-1"),
    "cp1252": (lambda text: text.encode("cp1252"), "--encoding", "cp1252"),
    "utf-16": (lambda text: text.encode("utf-16"), "--encoding", "utf-16"),
}


def saved(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def exported(content, *flags, name="t.csv"):
    run("export", saved(content, name), "out", "--overwrite", *flags)
    rows = as_json("head", "out", "-n", 1000)["records"]
    return {key: [row[key] for row in rows] for key in rows[0]}


@pytest.fixture(params=["own", "penguins"])
def sample(request):
    if request.param == "own":
        return CLEAN, RIGHT
    text = (request.getfixturevalue("corpus") / "palmerpenguins/penguins_raw.csv").read_text()
    text = text.replace("Not", "Nöt")
    return text, exported(text)


@pytest.mark.parametrize("form", SAME)
def test_an_ordinary_form_gives_the_clean_file_s_values(sample, form):
    assert exported(SAME[form](sample[0])) == sample[1]


@pytest.mark.parametrize("form", NEEDS_A_FLAG)
def test_an_ambiguous_form_stops_and_names_the_flag_that_then_gives_the_clean_values(sample, form):
    change, flag, value = NEEDS_A_FLAG[form]
    (finding, *_) = as_json("export", saved(change(sample[0])), "new", exits=1)["findings"]
    assert (finding["code"], finding["severity"]) == ("misread-table", "error")
    assert flag in finding["help"]
    assert not Path("new").exists()
    assert exported(change(sample[0]), flag, value) == sample[1]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"])
def test_dates_need_a_flag_unless_a_day_above_12_shows_their_order(sample, form):
    text, values = dates_as(form)(sample[0]), sample[1]
    if sample[0] == CLEAN:
        (finding,) = as_json("export", saved(text), "new", exits=1)["findings"]
        assert (finding["code"], finding["severity"]) == ("misread-table", "error")
        assert "--date-format" in finding["help"]
    else:
        assert exported(text) == values
    assert exported(text, "--date-format", form) == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9999999999999999999", "1"], None),
        (["99999999999999999999", "1"], ["99999999999999999999", "1"]),
        (["0x1F", "12"], ["0x1F", "12"]),
        (["1_000", "12"], ["1_000", "12"]),
        (["12E3", "1234"], ["12E3", "1234"]),
        (["9007199254740993", "5.0"], ["9007199254740993", "5.0"]),
        (["2020-01-01", "infinity"], ["2020-01-01", "infinity"]),
        (["2020-01-01 00:00:00.123456789"], ["2020-01-01T00:00:00.123456789"]),
        (["9999/12/31", "1 Mar 2024"], ["9999-12-31", "2024-03-01"]),
        (["3456-7-8", "4567-8-9"], ["3456-7-8", "4567-8-9"]),
        (["2024-01-05  9:00:00"], ["2024-01-05T09:00:00.000000"]),
        (["F", "F"], ["F", "F"]),
        (["+1", "-2", "0"], [1, -2, 0]),
        (["+1.5", "+2.5"], [1.5, 2.5]),
        (["+47.00390625", "-2.5"], [47.00390625, -2.5]),
        (["+4712345678", "-1"], ["+4712345678", "-1"]),
        (["+47", "+1"], ["+47", "+1"]),
        (["+47.12345678", "+1.4155550123"], ["+47.12345678", "+1.4155550123"]),
        (["+01", "-02"], ["+01", "-02"]),
        (["1/25/2024 1:05 PM"], ["2024-01-25T13:05:00.000000"]),
        (["25/01/2024 10:00:01.5+02:00"], ["2024-01-25T08:00:01.500000Z"]),
        (["True", "false"], [True, False]),
        (["1", "2", "inf"], [1.0, 2.0, "Infinity"]),
        (["12:30", "13:00"], ["12:30", "13:00"]),
        (["2024-01-01T01:00:00+01:00"], ["2024-01-01T00:00:00.000000Z"]),
        (["1"] * 30_000 + ["0.5"], [1.0] * 1000),
        (["1"] * 30_000 + ["02"], ["1"] * 1000),
    ],
    ids=lambda cells: cells and str(cells[-1]),
)
def test_no_guess_of_a_type_changes_a_value(cells, values):
    text = "v,other\n" + "".join(f"{cell},x\n" for cell in cells)
    if values is None:
        assert "--raw 'v'" in run("export", saved(text), "out", exits=1).stderr
        assert exported(text, "--raw", "v")["v"] == list(map(int, cells))
    else:
        assert list(map(repr, exported(text)["v"])) == list(map(repr, values))


def test_a_row_of_na_is_kept_and_na_can_be_a_value():
    assert exported("a,b\nNA,NA\n,\n1,x\n") == {"a": [None, 1], "b": [None, "x"]}
    assert exported("a,b\nNA,?\nDE,2\n", "--na", "?") == {"a": ["NA", "DE"], "b": [None, 2]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nothing at all"),
        ("a,b\n1,2020-01-01 10:00:00\n2,2020-01-01 10:00:00+02:00\n", "dates have"),
        pytest.param("a,b,c\n" + "1,2,3\n" * 30_000 + "1,2,3,4\n", "line 30002", id="extra cell"),
        ("a,b,c,d,\n1,2,3,4,\n1,2,3,4,5\n", "'5' on line 3"),
        ("1.5,2.5,a\n3.5,4.5,b\n", "looks like data"),
        ("1.5,2.5\n", "looks like data"),
        ("a,b\nx,1\ny,2\nTotal,\n", "sum of the rows"),
        ("a,b\n1,01/02/03 10:00\n", "dates have"),
        ("a,b\n1,25/01/2024\n2,01/25/2024\n", "dates have"),
        ("a,b\n1,1.13.2024\n", "dates have"),
        pytest.param("a\n" + "25/01/2024\n" * 500_000 + "01/25/2024\n", "dates have", id="late"),
        ("a,b\n1,2024/01/13\n2,2024/13/01\n", "'2024/13/01' on line 3"),
        ('a,b\n"x\ny",1\n"p"q,2\n', "line 4 closes a quote"),
        (b"a,b\n1,x\n2,\xe9\n", "line 3 is not in the encoding"),
        ('a,b\n1,"open\n2,x\n', "reader stopped"),
    ],
)
def test_a_broken_table_names_its_cause(text, cause):
    assert codes_of("check", saved(text), exits=1) == ["misread-table"]
    assert cause in run("check", saved(text), "--sep", ",", exits=1).stdout


def test_one_word_among_numbers_is_reported_by_check_and_export():
    name = saved("a,b\n" + "".join(f"{n},{n}\n" for n in range(20)) + "#REF!,5\n")
    assert codes_of("check", name) == codes_of("export", name, "out") == ["numbers-as-text"]


def test_repeated_names_are_not_renamed_silently():
    assert "duplicate-key" in codes_of("check", saved("a,a\n1,2\n"), exits=1)
    assert list(exported("a,A\n1,2\n")) == ["a", "A"]


def test_a_file_s_name_is_neither_a_pattern_nor_sql_and_may_be_gzipped():
    saved("id\n1\n", "t1'.csv")
    assert exported(CLEAN, name="t[1]'.csv") == RIGHT
    assert exported(gzip.compress(CLEAN.encode()), name="T.CSV.gz") == RIGHT
    assert len(nbfeed.open_tfrecord("out")) == 4


def test_a_year_of_two_digits_does_not_fit_a_format_of_four():
    call = ["check", saved("a,b\n1,01/02/20\n"), "--date-format"]
    assert codes_of(*call, "%d/%m/%Y", exits=1) == ["misread-table"]
    assert codes_of(*call, "%d/%m/%y") == []


def test_a_column_can_be_kept_as_text():
    assert exported("v,n\n1.10,1\n1.1,2\n", "--text", "v")["v"] == ["1.10", "1.1"]
    assert codes_of("check", "t.csv", "--text", "v") == []
    assert "'w'" in run("check", "t.csv", "--text", "w", exits=2).stderr


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("title and a blank line", ["--skip-rows", 2]),
        ("padded title", ["--skip-rows", 1]),
        ("%d %b %Y", ["--date-format", "%d %b %Y"]),
        ("%Y/%m/%d", ["--date-format", "%Y/%m/%d"]),
        ("BOM", ["--encoding", "utf8"]),
    ],
)
def test_a_flag_that_is_not_needed_does_no_harm(sample, form, flags):
    assert exported(SAME[form](sample[0]), *flags) == sample[1]


def test_what_was_skipped_is_said():
    message = run("export", saved("sep=;\nSurvey\n\na;b\n1;2\n\n;\n3;4\n"), "out").stderr
    assert all(part in message for part in ("'sep=;'", "the title 'Survey'", "2 empty rows"))
    assert "Skipped" not in run("export", saved(CLEAN), "other").stderr


def test_no_flipped_bit_of_a_gzip_file_changes_a_value():
    whole = gzip.compress(b"a,b\n1,100\n2,200\n", 0)
    for at in range(10, len(whole)):  # the header's time and system have no checksum
        damaged = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        message = run("export", saved(damaged, "t.csv.gz"), "out", exits=1).stderr
        assert "gzip data is damaged" in message
    assert not Path("out").exists()


def test_a_late_zone_is_refused_with_its_line():
    text = "t,n\n" + "2024-01-01 10:00:00,1\n" * 5000 + "2024-01-01 10:00:00+09:00,1\n"
    assert "on line 5002" in run("export", saved(text), "out", exits=1).stderr


def test_a_tsv_file_is_split_on_tabs_whatever_its_cells_hold():
    assert exported("a,x\tb,y\np,q\tr,s\n", name="t.tsv") == {"a,x": ["p,q"], "b,y": ["r,s"]}


@pytest.mark.parametrize(
    ("text", "flags", "values"),
    [
        ("name\nLee, A\nKim, B\n", ["--sep", ";"], {"name": ["Lee, A", "Kim, B"]}),
        ("v,n\n2024.1.2,1\n", ["--date-format", ""], {"v": ["2024.1.2"], "n": [1]}),
        ("#c\na,b\n1,2\n", ["--skip-rows", 1], {"a": [1], "b": [2]}),
        (
            "k,a,b\nx,1,2\nsum,5,\n",
            ["--skip-footer", 0],
            {"k": ["x", "sum"], "a": [1, 5], "b": [2, None]},
        ),
    ],
)
def test_what_has_two_readings_stops_with_its_line_and_a_way_through(text, flags, values):
    message = run("export", saved(text), "out", exits=1).stderr
    assert re.search(r"line \d", message)
    assert flags[0] in message
    assert exported(text, *flags) == values


def test_in_python_the_error_shows_a_pandas_line_that_reads_the_file():
    (finding,) = nbfeed.check(saved("a;b\n1,5;x\n2,5;y\n")).findings
    frame = eval(re.search(r"pd\.read_csv\(.*\)", finding.help)[0])
    assert frame.to_dict("list") == {"a": [1.5, 2.5], "b": ["x", "y"]}


def test_short_lines_spaces_before_quotes_and_fractions_of_seconds():
    text = 't,s,n\n01/02/2024 10:00:00.250, "a,b",1\n02/02/2024 10:00:00.500,c\n'
    assert exported(text, "--date-format", "%d/%m/%Y %H:%M:%S.%f") == {
        "t": ["2024-02-01T10:00:00.250000", "2024-02-02T10:00:00.500000"],
        "s": ["a,b", "c"],
        "n": [1, None],
    }


def test_wrong_flags_are_wrong_calls():
    for form in ("%Q", "%d/%m/%Y %H:%m", "mixed"):
        assert form in run("check", saved(CLEAN), "--date-format", form, exits=2).stderr
    assert "'hex'" in run("check", "t.csv", "--encoding", "hex", exits=2).stderr


@pytest.mark.slow
def test_5000_columns_and_a_cell_of_10_mb():
    wide = pd.DataFrame({f"c{n}": [n, -n] for n in range(5000)})
    long = pd.DataFrame({"a": [1, 2], "b": ['a "b",\n' * 1_500_000, "c"]})
    for frame in (wide, long):
        run("export", saved(frame.to_csv(index=False)), "out", "--overwrite")
        assert nbfeed.read_tfrecord("out").to_dict("list") == frame.to_dict("list")


def test_a_single_column_that_starts_with_a_missing_value_has_no_title():
    assert exported("text\n\nhello, you\nyes\nno\n") == {"text": [None, "hello, you", "yes", "no"]}


def test_a_file_that_changes_between_the_passes_is_refused():
    source = open_table(Path(saved("a,b\n1,x\n")), None)
    saved("a,b\n007,x\n2,y\n")
    with pytest.raises(nbfeed.DataError, match="changed"):
        source.load()


def test_rows_above_an_empty_line_are_no_title():
    assert exported("a;b\n1;x\n\n2;p,q\n3;r,s\n") == {"a": [1, 2, 3], "b": ["x", "p,q", "r,s"]}
    assert exported("a;b\n\n2;p,q,r\n3;r,s,t\n") == {"a": [2, 3], "b": ["p,q,r", "r,s,t"]}


@pytest.mark.parametrize("block", [1, 40, 1000])
@pytest.mark.slow
def test_whatever_the_csv_module_writes_is_read_back_wherever_blocks_end(block, monkeypatch):
    monkeypatch.setattr("nbfeed.sources.tables.lines.block_bytes", lambda _: block)
    for seed in range(30):
        rng = random.Random(seed)
        rows = [["x" + "".join(rng.choices('a é"\n\r,;\t|', k=4)) for _ in "ab"] for _ in range(9)]
        out = io.StringIO(newline="")
        csv.writer(out, delimiter=rng.choice(",;\t|")).writerows([["a", "b"], *rows])
        nbfeed.write_tfrecord("out", saved(out.getvalue()), overwrite=True)
        assert nbfeed.read_tfrecord("out").to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("cell", "form", "value"),
    [
        ("01/02/2024 10:30:15", "%d/%m/%Y %X", "2024-02-01T10:30:15.000000"),
        ("1 Feb 24 10:30:15", "%-d %h %y %T", "2024-02-01T10:30:15.000000"),
        ("2024-02-01 10h30", "%F %Hh%M", "2024-02-01T10:30:00.000000"),
        ("01/02/2024 10:30+09", "%d/%m/%Y %H:%M%z", "2024-02-01T01:30:00.000000Z"),
        ("Thu Feb  1 10:30:15 2024", "%c", "2024-02-01T10:30:15.000000"),
        ("01/02/2024 30:15", "%d/%m/%Y %M:%S", "2024-02-01T00:30:15.000000"),
    ],
)
def test_a_format_with_any_part_of_a_time_keeps_it(cell, form, value):
    assert exported(f"t,n\n{cell},1\n", "--date-format", form)["t"] == [value]


@pytest.mark.parametrize(("form", "day"), [("%Y-W%U", 18), ("%Y-W%W", 12), ("%G-W%V", 12)])
def test_a_week_is_read_as_its_first_day(form, day):
    assert exported("t,n\n2024-W07,1\n,2\n", "--date-format", form)["t"] == [f"2024-02-{day}", None]


@pytest.mark.parametrize("block", [1, 12, 1000])
def test_odd_rows_among_plain_ones_keep_their_values_and_lines(block, monkeypatch):
    monkeypatch.setattr("nbfeed.sources.tables.lines.block_bytes", lambda _: block)
    text = 'a,b\n1,"p\nq"\n2\n3, "r,\r\ns" \n\n4,5" t,\n5, u\n'
    assert exported(text) == {"a": [1, 2, 3, 4, 5], "b": ["p\nq", None, "r,\r\ns", '5" t', " u"]}
    assert "'w' on line 10" in run("check", saved(text + "6,v,w\n"), exits=1).stdout


def test_a_separator_inside_quotes_is_not_chosen():
    assert exported('a;"b,c,d"\n1;"p,q,r"\n') == {"a": [1], "b,c,d": ["p,q,r"]}


@pytest.mark.parametrize("sep", ["||", "§", " "])
def test_any_separator_can_be_named(sep):
    text = f'a{sep}b\n"p{sep}q"{sep}|r\n'
    assert exported(text, "--sep", sep) == {"a": [f"p{sep}q"], "b": ["|r"]}


def test_utf_16_needs_no_mark_and_the_other_byte_order_is_not_misread():
    assert exported(CLEAN.encode("utf-16-le"), "--encoding", "utf-16") == RIGHT
    assert exported(f"\ufeff{CLEAN}".encode("utf-16-be"), "--encoding", "utf-16-be") == RIGHT
    assert "utf-16-be" in run("check", "t.csv", "--encoding", "utf-16", exits=1).stdout


def test_a_number_beyond_float64_stays_text_with_a_warning():
    assert exported("a,b\n1e999,x\n1.5,y\n")["a"] == ["1e999", "1.5"]
    assert codes_of("export", "t.csv", "new") == ["numbers-as-text"]


@pytest.mark.parametrize(
    "text", ['a\n1\n""\n2\n\n', "a\n1\n\n2\n \n\n", 'a\r\r\n1\r\r\n""\r\r\n2\r\r\n']
)
def test_a_single_column_has_no_rows_for_stray_blank_lines(text):
    assert exported(text) == {"a": [1, None, 2]}


def test_a_single_column_keeps_a_last_missing_value_and_skips_its_footer():
    assert exported(pd.DataFrame({"a": [1.5, None]}).to_csv(index=False)) == {"a": [1.5, None]}
    assert exported("a\n1\n2\nTotal\n\n", "--skip-footer", 1) == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.csv", 'tags\n""\nred|blue\nbig|old\n'), ("t.tsv", "Last, First\nDoe, Jane\nRoe, Rick\n")],
)
def test_a_single_column_is_not_split_on_another_separator(name, text):
    Path(name).write_text(text)
    message = run("check", name, exits=1).stdout
    sep = re.search("one column,(?: pass)? --sep '(.+?)'", " ".join(message.split()))[1]
    run("export", name, "out", "--sep", sep)
    expected = pd.read_csv(name, sep="\t")
    assert nbfeed.read_tfrecord("out").fillna("").to_dict() == expected.fillna("").to_dict()


@pytest.mark.parametrize(
    "text", [b'a\r\r\n1.150\r\r\n""\r\r\n870\r\r\n5\r\r\n', b"a\n1.150\n\n870\n5\n\n"]
)
def test_the_pandas_call_for_a_single_column_has_each_row_once(text):
    Path("t.csv").write_bytes(text)
    with pytest.raises(nbfeed.DataError) as raised:
        nbfeed.Feed("t.csv")
    frame = eval(re.search(r"pd\.read_csv\(.*?\)(\.dropna\(.*?\))?", str(raised.value))[0])
    assert frame["a"].fillna(0).tolist() == [1150, 0, 870, 5]
