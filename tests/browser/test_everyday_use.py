"""What only a browser shows of an ordinary session, in one notebook to spare time."""

import json

from playwright.sync_api import expect
from support.lab import click, column_cells, open_tab

NUMBERS = """
    times = pd.date_range("2024-03-01 09:00:00.25", periods=30, tz="Asia/Kolkata")
    df = pd.DataFrame({"tiny": np.arange(1, 31) * 3.2e-7 / 3, "at": times, "label": [0, 1] * 15})
    df.index = df["id"] = 10**17 + np.arange(30) * 888_888_888_888_888
    nbfeed.inspect(df.rename_axis(None), "label")
"""
PICTURES = """
    rng = np.random.default_rng(0)
    views = {f"view{n}": rng.integers(0, 255, (10, 40, 40, 3), np.uint8) for n in range(10)}
    nbfeed.inspect(views)
"""
CUT_TEXTS = """table => [...table.querySelectorAll(".cell, .position, .summary > .type")]
    .filter(node => node.scrollWidth > node.clientWidth).map(node => node.textContent)"""


def test_an_ordinary_session(lab):
    folder = lab.notebook(NUMBERS, PICTURES, "runs = globals().get('runs', 0) + 1", "")
    numbers, pictures = lab.widget(0), lab.widget(1)
    numbers_are_never_cut(numbers)
    the_target_is_found_and_the_save_key_saves(lab, numbers, folder)
    every_picture_column_is_there_and_an_array_scrolls(pictures)
    the_name_follows_the_compression(pictures)
    the_side_panel_runs_only_its_own_cell(lab)

    lab.evaluate("views.clear()")
    open_tab(pictures, "Example")
    expect(pictures.get_by_role("button", name="Refresh")).to_be_visible()
    expect(open_tab(pictures, "Batches")).to_contain_text("until the view is refreshed")
    lab.evaluate("views.update(a=[1, 2, 3])")
    click(pictures, "Refresh")
    expect(pictures.get_by_role("tabpanel", name="Batches")).to_contain_text("3 rows")

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    open_tab(numbers, "Batches")
    expect(numbers).to_contain_text("run the cell again")
    click(numbers, "Code")
    expect(numbers).to_contain_text("nbfeed.Feed(inspected_x, 'label'")


def numbers_are_never_cut(widget):
    table = widget.get_by_role("table", name="Data")
    expect(column_cells(table, 4).first).to_have_text("1.06667e-07")
    expect(column_cells(table, 5).first).to_have_text("2024-03-01T09:00:00.25+05:30")
    expect(table).not_to_contain_text("computing")
    assert table.evaluate(CUT_TEXTS) == []
    for _ in range(8):
        widget.get_by_role("separator", name="Width of tiny").press("ArrowLeft")
    assert [text for text in table.evaluate(CUT_TEXTS) if " to " not in text] == []


def the_target_is_found_and_the_save_key_saves(lab, widget, folder):
    search = widget.get_by_role("searchbox", name="Find a column")
    search.press_sequentially("zz")
    expect(widget).to_contain_text("No column has")
    search.press("Control+a")
    search.press_sequentially("label")
    expect(widget).not_to_contain_text("No column has")
    expect(widget.get_by_role("columnheader", name="label int64")).to_be_visible()
    expect(widget.get_by_role("columnheader", name="tiny")).to_have_count(0)
    with lab.page.expect_response(
        lambda response: response.request.method == "PUT" and "/contents/" in response.url
    ):
        search.press("Control+s")
    assert json.loads((folder / "test.ipynb").read_text())["cells"][1]["outputs"]


def every_picture_column_is_there_and_an_array_scrolls(widget):
    expect(widget.get_by_role("columnheader", name="view9")).to_be_attached()
    column_cells(widget, 2).first.click()
    array = widget.get_by_role("table", name="Array")
    expect(array.get_by_role("rowheader").first).to_have_text("0, 0")
    assert array.get_by_role("row").count() < 30
    array.evaluate("table => table.parentElement.scrollTo(0, 1e6)")
    expect(array.get_by_role("rowheader").last).to_have_text("34, 4")
    click(widget, "Grid")
    expect(widget.get_by_role("combobox", name="Pictures of").get_by_role("option")).to_have_count(
        10
    )


def the_name_follows_the_compression(widget):
    panel = open_tab(widget, "Export")
    path, compression = panel.get_by_label("Path"), panel.get_by_label("Compression")
    path.fill("a.tfrecord.gz")
    compression.select_option("")
    expect(path).to_have_value("a.tfrecord")
    path.fill("b.tfrecord.gz")
    expect(compression).to_have_value("infer")


def the_side_panel_runs_only_its_own_cell(lab):
    lab.page.evaluate("""() => {
        const notebook = jupyterapp.shell.currentWidget.content;
        notebook.activeCellIndex = 3;
        notebook.extendContiguousSelectionTo(4);
    }""")
    lab.command("nbfeed:inspect-variable")
    panel = lab.page.get_by_role("region", name="nbfeed variables")
    panel.get_by_role("checkbox", name="df as x").check()
    click(panel, "Inspect")
    expect(lab.widget(2)).to_contain_text("30 rows")
    assert lab.evaluate("runs") == 1
