"""The widget when the browser is slow, the kernel goes, or the data changes."""

import json

from playwright.sync_api import expect
from support.lab import click, column_cells, enter, jupyter, open_tab, rows_shown, write_notebook
from support.tools import needs

TABLE = """
    n = np.arange(100)
    df = pd.DataFrame({"gappy": n / 2, "n": n + 1000, "k": ["a", "b"] * 50})
    df.loc[[7, 42], "gappy"] = np.nan
"""


def test_widgets_connect_in_a_slow_browser(lab):
    devtools = lab.page.context.new_cdp_session(lab.page)
    path = write_notebook(lab.root, TABLE, *["nbfeed.inspect(df)"] * 4)
    lab.open(path)
    devtools.send("Emulation.setCPUThrottlingRate", {"rate": 20})
    try:
        lab.command("notebook:run-all-cells")
        expect(lab.widget(3)).to_be_attached(timeout=240_000)
    finally:
        devtools.send("Emulation.setCPUThrottlingRate", {"rate": 1})
    for number in range(4):
        expect(open_tab(lab.widget(number), "Batches")).to_contain_text("100 rows")


def test_the_last_view_stays_when_the_kernel_restarts(lab):
    lab.notebook(TABLE, "nbfeed.inspect(df)")
    enter(widget := lab.widget(), "Go to row", 50)
    expect(column_cells(widget, 3).first).to_have_text("1050")
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    widget.get_by_role("tab", name="Batches").click()
    expect(widget).to_contain_text("run the cell again")
    expect(column_cells(widget, 3).first).to_have_text("1050")
    expect(open_tab(widget, "Checks")).to_contain_text("'gappy' is missing")
    lab.command("notebook:run-all-cells")
    expect(open_tab(lab.widget(), "Batches")).to_contain_text("100 rows")


def test_a_reopened_notebook_is_live_with_its_kernel_and_shows_its_saved_view_without(lab):
    large = "nbfeed.inspect({'late': np.r_[np.arange(3e6), np.nan]})"
    folder = lab.notebook(TABLE, "nbfeed.inspect(df)", large)
    expect(lab.widget(1).get_by_role("button", name="1 warning")).to_be_visible()
    lab.page.wait_for_function(
        'jupyterapp.shell.currentWidget.model.toString().includes("&#x27;late&#x27; is missing")'
    )
    lab.command("docmanager:save")
    lab.reload()
    lab.open(folder / "test.ipynb")
    expect(open_tab(lab.widget(), "Batches")).to_contain_text("100 rows")

    lab.close_all()
    lab.reload()
    lab.open(folder / "test.ipynb")
    small, large = lab.page.locator(".jp-OutputArea-output").all()
    for text in ("1 warning", "'gappy' is missing in 2 of 100 rows", "1004", "run the cell again"):
        expect(small).to_contain_text(text, use_inner_text=True)
    expect(small).not_to_contain_text("model not found", use_inner_text=True)
    expect(large).to_contain_text("'late' is missing", use_inner_text=True)
    assert len(json.dumps(json.loads((folder / "test.ipynb").read_text()))) < 50_000


def test_a_change_in_place_is_reported_and_can_be_refreshed(lab):
    lab.cells(TABLE, "nbfeed.inspect(df)")
    expect(rows_shown(widget := lab.widget())).to_have_text("100 rows")
    lab.evaluate("[df.dropna(inplace=True), df.drop(columns='k', inplace=True)]")
    enter(widget, "Go to row", 50)
    expect(widget).to_contain_text("The data has changed")
    expect(widget.get_by_role("button", name="Out of date")).to_be_visible()
    click(widget, "Refresh")
    expect(rows_shown(widget)).to_have_text("98 rows")
    expect(widget).to_contain_text("No problems found")
    expect(widget.get_by_role("columnheader", name="k text")).to_have_count(0)


def test_two_views_of_one_inspector_are_both_right(lab):
    lab.cells(TABLE, "w = nbfeed.inspect(df); w", "w")
    click(open_tab(lab.widget(0), "Checks"), "Drop 'gappy' from x")
    open_tab(lab.widget(0), "Data").get_by_role("button", name="a: 50 rows").click()
    for view in map(lab.widget, (0, 1)):
        expect(rows_shown(view)).to_have_text("50 of 100 rows")
        expect(view.get_by_role("columnheader", name="gappy")).to_have_count(0)
        expect(view.get_by_role("columnheader", name="n int64")).to_contain_text("1000 to 1099")


def test_an_older_reply_does_not_undo_a_click(lab):
    lab.cells(
        "it = nbfeed.inspect({'a': [3, 1, 2], 'b': [5, 6, 4]}); it",
        "it",
        """
        import time
        answer, is_slow = it._session.answer, False
        def slow(method, *more):
            time.sleep(3 * (is_slow and method == "state"))
            return answer(method, *more)
        it._session.answer = slow
        """,
    )
    first, second = lab.widget(0), lab.widget(1)
    expect(second).to_contain_text("No problems found")
    lab.evaluate("globals().update(is_slow=True)")
    click(first, "Change the sort by a")  # so the second view asks what has changed
    expect(column_cells(first.get_by_role("table", name="Data"), 2)).to_have_text(["1", "2", "3"])
    click(second, "Change the sort by b")
    lab.evaluate("globals().update(is_slow=False)")
    for view in (second, first):
        table = view.get_by_role("table", name="Data")
        expect(column_cells(table, 3)).to_have_text(["4", "5", "6"])
    assert lab.evaluate("it.selection.tolist()") == [2, 0, 1]


def test_the_widget_works_in_notebook_7(browser, tmp_path):
    needs("notebook")
    with jupyter(tmp_path, app="notebook") as server:
        path, page = write_notebook(server.root, TABLE, "nbfeed.inspect(df)"), browser.new_page()
        page.goto(f"{server.url}notebooks/{path.relative_to(server.root)}?token={server.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'",
            timeout=60_000,
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        widget = page.get_by_role("region", name="nbfeed", exact=True)
        widget.get_by_role("button", name="2% missing").click()
        table = widget.get_by_role("table", name="Data")
        expect(column_cells(table, 1)).to_have_text(["7", "42"])
        expect(open_tab(widget, "Batches")).to_contain_text("100 rows")
