import datetime as dt
import sys

import openpyxl
import pytest

from nbfeed import DataError, DataWarning, Feed
from nbfeed.sources.tables.formats import open_table
from nbfeed.sources.tables.text_options import TextOptions

ROWS = [["name", "age", "score"], ["Ann", 31, 1.5], ["Bo", 42, 2]]
COLUMNS = {"name": ["Ann", "Bo"], "age": [31, 42], "score": [1.5, 2.0]}


@pytest.fixture
def save(tmp_path):
    def saved(*sheets):
        book = openpyxl.Workbook()
        for number, rows in enumerate(sheets):
            sheet = book.create_sheet(f"s{number}")
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return saved


def read(path, **flags):
    table = open_table(path, None, TextOptions(**flags)).load()
    return {c.key: c.data.batch(slice(0, table.rows)).tolist() for c in table.columns}


def test_cells_keep_their_types(save):
    noon = dt.datetime(2024, 1, 2, 12)
    rows = [
        ["zip", "n", "when", "clock", "ok", "country"],
        ["007", 1, noon, dt.time(8, 30), True, "NA"],
        ["010", "N/A", dt.datetime(2024, 1, 3), None, False, "NO"],
    ]
    frame = Feed(save(rows)).to_pandas()
    assert frame.astype(object).where(frame.notna(), None).to_numpy().tolist() == [
        rows[1],
        ["010", None, *rows[2][2:]],
    ]
    assert str(frame["n"].dtype) == "Int64"


def test_a_title_and_empty_rows_and_columns_are_skipped(save):
    rows = [["Sales report"], [], ROWS[0], ROWS[1], [], ROWS[2]]
    with pytest.warns(DataWarning, match="Skipped the title 'Sales report' and 1 empty row"):
        assert read(save([[None, *row] for row in rows])) == COLUMNS


def test_years_and_an_empty_first_cell_are_a_header(save):
    assert read(save([[None, 2020], ["a", 5]])) == {"column0": ["a"], "2020": [5]}


def test_several_sheets_need_a_name(save):
    path = save([["other"], [1]], ROWS)
    with pytest.raises(DataError, match=r"(?s)2 sheets: 's0' and 's1'.*sheet_name='s0'"):
        Feed(path)
    assert read(path, sheet="s1") == COLUMNS
    with pytest.raises(ValueError, match="--sheet names 's2'"):
        read(path, sheet="s2")


@pytest.mark.parametrize(
    ("rows", "message", "flags"),
    [
        ([*ROWS, ["Total", None, 3.5]], "row 4, 'Total', looks like a sum", {"skip_footer": 1}),
        ([*ROWS, ["Total", 73, 3.5]], "row 4, 'Total', looks like a sum", {"skip_footer": 1}),
        ([*ROWS, [], ["Grand Total", 73, 3.5]], "row 5, .* a sum", {"skip_footer": 1}),
        ([*ROWS, [], ["Source: us"]], "row 5, .* a note below", {"skip_footer": 1}),
        ([["Report", "May"], [], *ROWS], "row 1, 'Report', looks like a title", {"skip_rows": 2}),
        ([["Who", "What"], *ROWS], "--skip-rows 1", {"skip_rows": 1}),
    ],
)
def test_rows_around_the_table_are_named_with_their_flag(save, rows, message, flags):
    with pytest.raises(DataError, match=message):
        read(save(rows))
    assert read(save(rows), **flags) == COLUMNS


@pytest.mark.parametrize("last", [["Total", 50, 1.0], ["Cy", 73, 3.5]])
def test_a_last_row_that_is_only_named_total_or_only_adds_up_is_data(save, last):
    assert read(save([*ROWS, last]))["name"] == ["Ann", "Bo", last[0]]


def test_a_sheet_with_no_header_is_refused_until_that_is_said(save):
    with pytest.raises(DataError, match="row 1 looks like data"):
        read(save(ROWS[1:]))
    assert read(save(ROWS[1:]), header=False, text=("column1",))["column1"] == ["31", "42"]


def test_other_faults_name_their_cause(save, monkeypatch):
    with pytest.raises(DataError, match="has 'a' twice"):
        read(save([["a", "a"], [1, 2]]))
    with pytest.raises(DataError, match="row 2 has 'years' above numbers"):
        read(save([ROWS[0], [None, "years"], *ROWS[1:]]))
    with pytest.raises(DataError, match="no header and no row"):
        read(path := save([]))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="cannot be read as Excel"):
        read(path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match="pip install python-calamine"):
        read(path)
