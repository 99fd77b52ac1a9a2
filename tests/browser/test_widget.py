import json
import re

from playwright.sync_api import expect
from support.lab import click, column_cells, enter, open_tab, texts

import nbfeed

TABLE = """
    df = pd.DataFrame({"n": np.arange(100), "half": np.arange(100) / 2, "kind": ["a", "b"] * 50})
    df.loc[[7, 42], "half"] = np.nan
"""


def test_the_data_tab_searches_opens_a_column_and_chooses_the_target(lab):
    lab.cells(TABLE, "w = nbfeed.inspect(df.assign(**{f'c{n}': df.n + n for n in range(50)})); w")
    data = open_tab(lab.widget(), "Data")
    table = data.get_by_role("table", name="Data")
    expect(table.get_by_role("columnheader", name="half")).to_contain_text("2% missing")
    click(data, "Next columns")
    expect(table.get_by_role("columnheader", name="c49")).to_contain_text("49 to 148")
    data.get_by_role("searchbox", name="Find a column").fill("nothing")
    expect(data).to_contain_text("No column has")
    data.get_by_role("searchbox", name="Find a column").fill("KIN")
    click(table, "kind")
    click(data, "Use as the target")
    expect(lab.widget()).to_contain_text("1 target")
    assert lab.evaluate("w.feed.batch(0)[1][:2].tolist()") == ["a", "b"]

    data.get_by_role("searchbox", name="Find a column").fill("")
    click(table, "n")
    split = data.get_by_role("table", name="Split by target")
    expect(column_cells(split, 4)).to_have_text(["49", "50"])
    click(data, "Close the column")
    expect(split).to_have_count(0)


def test_a_finding_leads_to_its_rows_and_a_fix_can_be_undone(lab):
    lab.cells(TABLE, "w = nbfeed.inspect(df, 'kind'); w")
    widget = lab.widget()
    click(open_tab(widget, "Checks"), "Show rows")
    table = widget.get_by_role("table", name="Data")
    expect(column_cells(table, 1)).to_have_text(["7", "42"])
    expect(column_cells(table, 3)).to_have_text(["NaN", "NaN"])  # brought beside the target
    click(widget, "Remove the filter missing-values in half")
    expect(column_cells(table, 1)).to_have_count(10)

    click(open_tab(widget, "Checks"), "Fill 'half' with the median")
    expect(widget).to_contain_text("No problems found")
    click(widget, "Code")
    expect(widget.get_by_role("region", name="The same in Python")).to_contain_text(
        ".fillna(25.25)"
    )
    assert lab.evaluate("[w.feed.batch(0)[0]['half'][7], int(df.half.isna().sum())]") == [25.25, 2]
    click(widget, "Undo")
    expect(widget.get_by_role("listitem", name="missing-values")).to_be_visible()
    expect(widget.get_by_role("region", name="The same in Python")).not_to_contain_text("fillna")


def test_only_a_column_with_values_can_be_filled(lab):
    lab.cells("nbfeed.inspect(pd.DataFrame({'gappy': [1, np.nan, 3], 'empty': [np.nan] * 3}))")
    checks = open_tab(lab.widget(), "Checks")
    expect(checks.get_by_role("button", name="Drop 'empty' from x").first).to_be_visible()
    expect(checks.get_by_role("button", name="Fill")).to_have_count(1)
    click(checks, "Fill 'gappy' with the median")
    expect(lab.widget()).to_contain_text("Fill 'gappy' with 2.0")


def test_the_code_for_a_sample_gives_the_same_rows(lab):
    lab.cells(TABLE, "nbfeed.inspect(df.sample(10))")
    click(widget := lab.widget(), "Code")
    code = widget.get_by_role("region", name="The same in Python").locator("pre").inner_text()
    rows = lab.evaluate(f"exec({code!r}, globals()) or feed.to_pandas()['n'].tolist()")
    expect(column_cells(widget.get_by_role("table", name="Data"), 3)).to_have_text(texts(rows))


def test_every_batch_control_changes_the_feed(lab):
    lab.cells(TABLE, "w = nbfeed.inspect(df, 'kind', batch_size=30); w")
    panel = open_tab(lab.widget(), "Batches")
    sources = column_cells(panel.get_by_role("table", name="Batch"), 2)
    bars = panel.get_by_role("figure", name="Map of the feed").get_by_role("button")
    expect(bars).to_have_count(4)
    bars.last.click()
    expect(panel).to_contain_text("10 rows · epoch 0, short of 30")
    enter(panel, "Epochs", 2)
    expect(panel).to_contain_text("epochs 0 to 1")
    expect(panel.get_by_role("columnheader", name="half")).to_contain_text("float64 (30,)")
    click(panel, "Next rows")
    expect(sources).to_have_text(texts(range(10)))
    panel.get_by_role("checkbox", name="Drop remainder").check()
    expect(bars).to_have_count(6)

    panel.get_by_role("checkbox", name="Shuffle").check()
    enter(panel, "Seed", 2**63 + 1)
    enter(panel, "Batch", 5)
    click(panel, "Previous batch")
    feed = nbfeed.Feed(range(100), batch_size=30, num_epochs=2, shuffle=True, seed=2**63 + 1)
    expect(sources).to_have_text(texts(feed.rows(4)[:10]))
    click(panel, "Play")
    expect(sources).to_have_text(texts(feed.rows(5)[:10]))
    expect(panel.get_by_role("button", name="Play")).to_be_visible()

    enter(panel, "Batch size", 0)
    expect(lab.widget().get_by_role("alert")).to_contain_text("batch_size")
    enter(panel, "Epochs", "")
    expect(panel).to_contain_text("with no end")
    click(panel, "Play")
    expect(sources).to_have_text(texts(feed.rows(5)[:10]))
    click(panel, "Pause")


def test_the_keyboard_reaches_tabs_and_bytes_and_fires_no_notebook_command(lab):
    lab.cells("nbfeed.inspect({'n': [300, 5], 'x': [0.1, 0.5]})")
    widget, keys = lab.widget(), lab.page.keyboard
    widget.get_by_role("searchbox", name="Find a column").click()
    keys.type("ddabxm")
    expect(widget.get_by_role("searchbox", name="Find a column")).to_have_value("ddabxm")
    expect(lab.page.locator(".jp-CodeCell")).to_have_count(2)

    widget.get_by_role("tab", name="Data").focus()
    keys.press("End")
    keys.press("ArrowLeft")
    expect(widget.get_by_role("tab", name="Example")).to_be_focused()
    panel = widget.get_by_role("tabpanel", name="Example")
    expect(panel).to_contain_text("float32 rounds 0.1 to 0.10000000149011612")
    for _ in range(5):  # Code, previous, next, the row, the bytes
        keys.press("Tab")
    keys.press("ArrowRight")
    expect(panel.get_by_role("status", name="Meaning")).to_contain_text("Bytes 8 to 11: The masked")
    panel.get_by_role("button", name="value ac 02").hover()
    expect(panel.get_by_role("status", name="Meaning")).to_contain_text("300 as a varint")
    click(panel, "Next row")
    expect(panel).to_contain_text("value: [5]")


def test_two_widgets_keep_apart_and_show_values_as_they_are(lab):
    lab.cells(
        """
        key = '<img src=x onerror="window.ran=1">'
        x = {key: ["<word>", "&amp;"], "id": [2**63 - 1, 2**53 + 1], "x": [np.nan, 1.0]}
        nbfeed.inspect(x, [1])
        """,
        "nbfeed.inspect({'image': np.arange(30 * 64.0).reshape(30, 8, 8), 'v': np.ones((30, 9))})",
    )
    first, second = open_tab(lab.widget(0), "Data"), open_tab(lab.widget(1), "Data")
    enter(second, "Go to row", 10)
    expect(column_cells(second, 1).first).to_have_text("10")
    expect(second.locator("img[src^='data:image/png']")).to_have_count(10)
    expect(second.get_by_role("img", name="Sparkline")).to_have_count(10)
    expect(first.get_by_role("cell").filter(has_text=re.compile("."))).to_have_text(
        ["1", "<word>", "9223372036854775807", "NaN", "no row", "&amp;", "9007199254740993", "1.0"]
    )
    expect(first.get_by_role("columnheader", name="<img src=x")).to_be_visible()
    for name in ("Checks", "Batches", "Example", "Export"):
        expect(open_tab(lab.widget(0), name)).to_contain_text("length-mismatch")
    assert lab.page.evaluate("window.ran") is None


def test_an_export_fails_in_the_widget_asks_before_overwriting_and_follows_its_form(lab):
    folder = lab.cells(TABLE, "w = nbfeed.inspect(df, 'kind', num_epochs=2); w")
    panel = open_tab(lab.widget(), "Export")
    enter(panel, "Path", "nowhere/data.tfrecord")
    expect(panel.get_by_role("alert")).to_contain_text("Cannot write 'nowhere/data.tfrecord'")

    (folder / "old.tfr").write_bytes(b"precious")
    enter(panel, "Path", "old.tfr")
    click(panel, "Keep it")
    assert (folder / "old.tfr").read_bytes() == b"precious"
    click(panel, "Export")
    click(panel, "Overwrite")
    expect(panel).to_contain_text("Read back 100 records")

    panel.get_by_role("textbox", name="Shards").fill("2")
    panel.get_by_role("combobox", name="Compression").select_option("gzip")
    panel.get_by_role("combobox", name="Encoding of half").select_option("raw")
    panel.get_by_role("checkbox", name="In batch order").check()
    expect(panel).to_contain_text("200 rows, about")
    enter(panel, "Path", "new.tfr")
    expect(panel).to_contain_text("Read back 200 records")
    assert (folder / "new-00001-of-00002.tfr").read_bytes()[:2] == b"\x1f\x8b"
    assert nbfeed.open_tfrecord(folder / "new.tfr").schema["half"].raw
    click(panel, "Copy")
    expect(panel.get_by_role("button", name="Copied")).to_be_visible()
    assert "tf.io.decode_raw" in lab.page.evaluate("navigator.clipboard.readText()")


def test_a_long_export_shows_progress_and_can_be_cancelled(lab):
    folder = lab.cells(
        """
        feed = nbfeed.Feed({"n": np.arange(1_000_000)}, batch_size=1)
        nbfeed.inspect(feed.map(lambda batch: batch))
        """
    )
    expect(open_tab(lab.widget(), "Batches").get_by_role("table")).to_have_count(2)
    panel = open_tab(lab.widget(), "Export")
    click(panel, "Export")
    expect(panel).to_contain_text("of about 1,000,000 rows")
    expect(panel.get_by_role("progressbar")).to_be_visible()
    click(panel, "Cancel")
    expect(panel).to_contain_text("Nothing was written")
    assert not [path for path in folder.iterdir() if "ipynb" not in path.name]


def test_the_host_selector_shows_each_host_s_batches(lab):
    lab.cells(
        """
        def input_fn(params):
            feed = nbfeed.Feed({"n": np.arange(90)}, batch_size=params["batch_size"])
            return feed.shard(2, params["context"].current_host % 2)
        nbfeed.inspect(input_fn, batch_size=12, num_hosts=3)
        """
    )
    panel = open_tab(lab.widget(), "Batches")
    values = column_cells(panel.get_by_role("table", name="Batch"), 3)
    expect(values).to_have_text(["0", "2", "4", "6"])
    lab.widget().get_by_role("combobox", name="Host").select_option("1")
    expect(values).to_have_text(["1", "3", "5", "7"])
    expect(column_cells(panel.get_by_role("table", name="Rows of each host"), 3)).to_have_text(
        ["45 rows, 45 shared", "45 rows, none shared", "45 rows, 45 shared"]
    )


def test_large_data_is_checked_after_the_first_paint_and_findings_are_paged(lab):
    lab.cells(
        "nbfeed.inspect({f'c{n}': np.r_[np.arange(29_999.0) + n, np.nan] for n in range(30)})"
    )
    expect(lab.widget().get_by_role("button", name="30 warnings")).to_be_visible()
    expect(lab.widget().get_by_role("columnheader", name="c29")).to_contain_text("<0.1% missing")
    lab.widget().get_by_role("button", name="30 warnings").click()
    click(lab.widget(), "Next findings")
    expect(lab.widget().get_by_role("listitem", name="missing-values").last).to_contain_text(
        "'c29'"
    )
    export = open_tab(lab.widget(), "Export")
    export.get_by_role("button", name="Use gzip").click()
    expect(export.get_by_role("textbox", name="Path")).to_have_value("data.tfrecord.gz")


def test_running_a_cell_again_does_not_grow_the_saved_state(lab):
    lab.cells(TABLE, "nbfeed.inspect(df, seed=0)")
    state = "__import__('ipywidgets').Widget.get_manager_state()"
    once = len(json.dumps(lab.evaluate(state)))
    for _ in range(3):
        lab.command("notebook:run-all-cells")
    assert len(json.dumps(lab.evaluate(state))) == once
    enter(lab.widget(), "Go to row", 10)
    expect(column_cells(lab.widget(), 1).first).to_have_text("10")


def test_the_model_is_drawn_with_the_data_and_follows_a_fix(lab):
    lab.cells(
        """
        x = np.random.default_rng(0).random((50, 3), np.float32)
        nbfeed.inspect({"v": x, "id": np.arange(50)}, x[:, 0] * x[:, 1],
                       model=lambda x: x["v"][:, :1], loss="mse")
        """
    )
    chain = lab.widget().get_by_role("figure", name="The data and the model")
    expect(chain.get_by_role("note", name="Loss and Target")).to_contain_text("does not fit")
    expect(chain.get_by_role("region", name="Output")).to_contain_text("float32 (n, 1)")
    expect(chain.get_by_role("region", name="Features")).to_contain_text("0 to 49")
    click(lab.widget(), "Drop 'id' from x")
    expect(chain.get_by_role("region", name="Features")).not_to_contain_text("0 to 49")


def test_a_rule_s_rows_are_shown_and_a_double_click_drops_them_once(lab):
    lab.cells(
        """
        @nbfeed.rule("too-large", severity="error", help="drop them")
        def too_large(features, target):
            "n is over 92."
            return features["n"] > 92

        w = nbfeed.inspect({"n": np.arange(100)}, np.arange(100) % 2, rules=[too_large]); w
        """
    )
    widget = lab.widget()
    finding = open_tab(widget, "Checks").get_by_role("listitem", name="too-large")
    click(finding, "Show rows")
    table = widget.get_by_role("table", name="Data")
    expect(column_cells(table, 1)).to_have_text(texts(range(93, 100)))
    open_tab(widget, "Checks")
    finding.get_by_role("button", name="Drop the rows").dblclick()
    expect(widget.get_by_role("region", name="Fixes").locator(".chip")).to_have_text(
        ["Drop 7 rows with too-large"]
    )
    assert lab.evaluate("w.feed.batch(0)[0]['n'].tolist()") == list(range(93))
