"""The Data tab, by mouse and by keyboard."""

import numpy as np
from playwright.sync_api import expect
from support.lab import click, column_cells, enter, open_tab, rows_shown, texts

import nbfeed

TABLE = """
    n = np.arange(1000)
    df = pd.DataFrame({"n": n, "half": n / 2, "kind": np.array(["ant", "bee"])[n % 2]})
    df.loc[::10, "half"] = np.nan
"""


def bars(panel, key):
    return panel.get_by_role("group", name=f"Filter by {key}").get_by_role("button")


def drag(page, start, end):
    start.hover()
    page.mouse.down()
    box = end.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5, steps=3)
    page.mouse.up()


def test_filters_and_a_sort_give_the_selection_which_can_be_kept(lab):
    lab.cells(TABLE, "w = nbfeed.inspect(df); w")
    data = open_tab(widget := lab.widget(), "Data")
    drag(lab.page, bars(data, "n").nth(2), bars(data, "n").nth(3))
    expect(rows_shown(data)).to_have_text("100 of 1,000 rows")
    bars(data, "kind").first.click()
    expect(rows_shown(data)).to_have_text("50 of 1,000 rows")
    expect(bars(data, "kind").last).to_have_accessible_name("bee: 500 rows, 0 of those shown")
    data.get_by_role("button", name="20% missing").click()
    data.get_by_role("button", name="sort by n").dblclick()
    expect(column_cells(data, 1)).to_have_text(texts(range(190, 99, -10)))
    assert lab.evaluate("w.selection.tolist()") == list(range(190, 99, -10))

    click(data, "Remove the filter kind: ant")
    click(data, "Remove the filter n: 100 to 199")
    expect(rows_shown(data)).to_have_text("100 of 1,000 rows")
    data.get_by_role("button", name="Drop these rows").dblclick()
    expect(rows_shown(data)).to_have_text("900 rows")
    expect(widget).to_contain_text("No problems found")
    expect(open_tab(widget, "Export")).to_contain_text("900 rows")
    click(widget, "Undo")
    expect(widget.get_by_role("tabpanel", name="Export")).to_contain_text("1,000 rows")


def test_the_keyboard_filters_sorts_scrolls_resizes_and_opens_a_cell(lab):
    lab.cells(TABLE, "nbfeed.inspect(df)")
    data, keys = open_tab(lab.widget(), "Data"), lab.page.keyboard
    bars(data, "n").first.focus()
    for key in ("ArrowRight", "Shift+ArrowRight"):
        keys.press(key)
    expect(data.get_by_role("region", name="Filters")).to_contain_text("n: 50 to 149")
    data.get_by_role("searchbox", name="Search the text").fill("BE")
    expect(rows_shown(data)).to_have_text("50 of 1,000 rows")

    header = data.get_by_role("columnheader", name="n int64")
    width = header.bounding_box()["width"]
    data.get_by_role("separator", name="Width of n").press("ArrowRight")
    expect(header).to_have_css("width", f"{width + 16:g}px")
    data.get_by_role("button", name="Hide half").press("Enter")
    expect(data.get_by_role("columnheader", name="half")).to_have_count(0)
    column_cells(data, 2).first.focus()
    keys.press("End")
    expect(column_cells(data, 1).last).to_have_text("149")
    keys.press("ArrowRight")
    keys.press("Enter")
    expect(data.get_by_role("region", name="Value")).to_contain_text("kind, row 149")
    click(data, "Show 1 hidden column")
    expect(data.get_by_role("columnheader", name="half")).to_be_visible()
    expect(lab.page.locator(".jp-CodeCell")).to_have_count(3)


def test_every_row_of_a_long_table_can_be_scrolled_to(lab):
    lab.cells("nbfeed.inspect({'n': np.arange(3_000_000)})")
    data = open_tab(lab.widget(), "Data")
    expect(lab.widget().get_by_role("progressbar")).to_have_count(0)
    column_cells(data, 2).first.hover()
    lab.page.mouse.wheel(0, 100)
    expect(column_cells(data, 2).first).to_have_text("4")
    data.locator(".scroller").evaluate("box => box.scrollTo(0, box.scrollHeight)")
    expect(column_cells(data, 2).last).to_have_text("2999999")
    expect(data.get_by_role("columnheader", name="n int64")).to_be_in_viewport()
    enter(data, "Go to row", "1,234,567")
    expect(column_cells(data, 2)).to_have_text(texts(range(1_234_567, 1_234_577)))


def test_the_end_of_a_long_table_stays_put_when_its_rows_arrive(lab):
    lab.cells("nbfeed.inspect({'n': np.arange(3_000_000)})")
    data = open_tab(lab.widget(), "Data")
    box = data.locator(".scroller")
    for zoom in (1, 0.67, 1.1):
        box.evaluate("(box, zoom) => { box.style.zoom = zoom; box.scrollTo(0, 0) }", zoom)
        expect(column_cells(data, 2).first).to_have_text("0")
        box.evaluate("box => box.scrollTo(0, box.scrollHeight)")
        expect(column_cells(data, 2).last).to_have_text("2999999")
        assert box.evaluate("box => box.scrollHeight - box.clientHeight - box.scrollTop") <= 1


def test_a_finding_s_column_comes_into_view_with_all_of_its_rows(lab):
    lab.cells(TABLE, "nbfeed.inspect({f'c{k}': n + k for k in range(30)} | {'half': df.half})")
    checks = open_tab(lab.widget(), "Checks")
    click(checks.get_by_role("listitem", name="missing-values"), "Show rows")
    expect(rows_shown(lab.widget())).to_have_text("100 of 1,000 rows")
    expect(lab.widget().get_by_role("columnheader", name="half")).to_be_in_viewport(ratio=0.9)
    expect(lab.widget().get_by_role("searchbox", name="Search the text")).to_have_count(0)


def test_a_panel_stays_with_its_column_and_the_last_page_of_findings_turns_back(lab):
    lab.cells("nbfeed.inspect({f'c{k}': np.r_[np.arange(99.0) + k, np.nan] for k in range(21)})")
    click(open_tab(widget := lab.widget(), "Data"), "c1")
    checks = open_tab(widget, "Checks")
    checks.get_by_role("button", name="Drop 'c0' from x").dblclick()
    expect(widget.get_by_role("region", name="Fixes").locator(".chip")).to_have_count(1)
    expect(widget.get_by_role("alert")).to_have_count(0)
    panel = open_tab(widget, "Data").get_by_role("region", name="Column")
    expect(widget.get_by_role("columnheader", name="c0")).to_have_count(0)
    expect(panel).to_contain_text("min125%25.5")

    click(widget, "Undo")
    click(open_tab(widget, "Checks"), "Next findings")
    click(checks, "Drop 'c20' from x")
    expect(checks.get_by_role("listitem", name="missing-values")).to_have_count(20)


def test_the_viewer_filters_a_file_and_a_long_sort_can_be_cancelled(lab):
    n = np.arange(4_000_000)
    nbfeed.write_tfrecord(lab.root / "long.tfrecord.gz", {"n": n, "kind": n % 3})
    lab.command("docmanager:open", path="long.tfrecord.gz")
    viewer = lab.widget()
    expect(rows_shown(viewer)).to_have_text("4,000,000 records")
    viewer.get_by_role("button", name="sort by kind").click()
    click(viewer.get_by_role("region", name="Filters"), "Cancel")
    expect(viewer.get_by_role("progressbar")).to_have_count(0)
    expect(column_cells(viewer, 1).nth(1)).to_have_text("1")

    bars(viewer, "kind").last.click()
    expect(rows_shown(viewer)).to_have_text("1,333,333 of 4,000,000 records")
    expect(column_cells(viewer, 2).nth(1)).to_have_text("5")
