"""The Batches tab's numbers and legends match the feed."""

import re

from playwright.sync_api import expect
from support.lab import click, enter, open_tab


def test_the_legend_counts_what_a_map_gives_and_tells_26_classes_apart(lab):
    lab.cells(
        """
        feed = nbfeed.Feed({"n": np.arange(5200)}, np.zeros(5200, int), batch_size=2600)
        nbfeed.inspect(feed.map(lambda x, y: (x, x["n"] % 26)))
        """
    )
    legend = open_tab(lab.widget(), "Batches").locator(".feed-map .legend")
    expect(legend).to_have_text([f"{n} \N{MULTIPLICATION SIGN}100" for n in range(26)])
    colours = "marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"
    assert len(set(legend.locator("i").evaluate_all(colours))) == 26


def test_a_legend_from_a_sample_says_so(lab):
    lab.cells("nbfeed.inspect(np.zeros(2_000_000), np.arange(2_000_000) % 2, batch_size=10**6)")
    expect(open_tab(lab.widget(), "Batches")).to_contain_text("a sample of 500,001 rows of batch 0")


def test_a_refused_setting_returns_to_the_one_in_force_and_the_focus_stays(lab):
    lab.cells("nbfeed.inspect({'n': np.arange(21)}, batch_size=1)")
    panel = open_tab(lab.widget(), "Batches")
    size = panel.get_by_role("textbox", name="Batch size")
    enter(panel, "Batch size", "ten")
    expect(lab.widget().get_by_role("alert")).to_contain_text("whole number")
    expect(size).to_have_value("1")
    expect(size).to_be_focused()
    expect(panel).to_contain_text("(0 to 20)")
    click(panel, "Next batch")
    for number in (1, 2, 3):
        expect(panel.get_by_role("table").get_by_role("cell").nth(-2)).to_have_text(str(number))
        expect(panel.get_by_role("button", name="Next batch")).to_be_focused()
        lab.page.keyboard.press("Enter")


def test_the_target_stays_in_view_among_150_features_and_the_weights_are_shown(lab):
    lab.cells(
        """
        feed = nbfeed.Feed({f"f{n}": np.arange(4) + n for n in range(150)}, [0, 1, 1, 0])
        nbfeed.inspect(feed.map(lambda x, y: (x, y, y + 0.5)))
        """
    )
    panel = open_tab(lab.widget(), "Batches")
    click(panel, "Next columns")
    table = panel.get_by_role("table", name="After")
    expect(table.get_by_role("columnheader", name="weights float64")).to_be_visible()
    table.get_by_role("columnheader", name="f79").scroll_into_view_if_needed()
    expect(table.get_by_role("columnheader", name="target int64")).to_be_in_viewport(ratio=0.9)


def test_the_example_of_a_shard_steps_through_its_own_rows(lab):
    lab.cells("nbfeed.inspect(nbfeed.Feed({'n': np.arange(20)}).select([3, 7, 9]).map(dict))")
    panel = open_tab(lab.widget(), "Example")
    row = panel.get_by_role("textbox", name="Row")
    for step, expected in [(None, 3), ("Next row", 7), ("Next row", 9), ("Previous row", 7)]:
        if step:
            click(panel, step)
        expect(panel.get_by_role("button", name=f"value 0{expected}")).to_be_visible()
        expect(row).to_have_value(str(expected))


def test_a_small_buffer_warns_and_buckets_cut_the_padding(lab):
    folder = lab.cells(
        """
        lengths = np.random.default_rng(0).lognormal(2, 0.6, 2000).astype(int) + 1
        x = {"tokens": [np.arange(n) + k for k, n in enumerate(lengths)]}
        nbfeed.inspect(x, np.arange(2000) // 500, batch_size=16, shuffle=True, seed=0)
        """
    )
    widget, panel = lab.widget(), open_tab(lab.widget(), "Batches")
    expect(panel.get_by_role("img", name="Where the rows come from")).to_be_visible()
    enter(panel, "Buffer", 20)
    expect(open_tab(widget, "Checks")).to_contain_text("weak-shuffle")
    open_tab(widget, "Batches").get_by_role("combobox", name="Bucket by").select_option("tokens")
    expect(panel).to_contain_text(re.compile(r"Padding would be \d(\.\d)?% of tokens"))
    enter(panel, "Replicas", 4)
    expect(panel).to_contain_text("4 rows · epoch 0")

    (export := open_tab(widget, "Export")).get_by_role("combobox", name="Split").select_option(
        "80/20"
    )
    click(export, "Export")
    expect(export).to_contain_text("Read back 2,000 records")
    assert (folder / "data-test.tfrecord").exists()


def test_windows_have_a_timeline_and_plots_that_follow_the_batch(lab):
    lab.cells(
        """
        feed = nbfeed.Feed({"t": np.arange(40), "y": np.arange(40)}, "y", batch_size=4)
        nbfeed.inspect(feed.window(8, horizon=2, time="t").split([0.8, 0.2])[0])
        """
    )
    panel = open_tab(lab.widget(), "Batches")
    expect(panel.get_by_role("figure", name="Timeline")).to_contain_text("part 1 (this feed)")
    expect(panel.locator(".windows .horizon")).to_have_count(4)
    click(panel, "Next batch")
    expect(panel.get_by_role("img", name="y in row 4: 4 to 13")).to_be_visible()


def test_encoding_names_the_features_and_fixes_the_exports_split(lab):
    lab.cells("nbfeed.inspect({'city': ['Oslo', 'Rome'] * 5, 'y': np.arange(10)}, 'y')")
    panel = open_tab(lab.widget(), "Batches")
    panel.get_by_role("button", name="Encode for a model").dblclick()
    expect(lab.widget()).to_contain_text("Fitted on 8 training rows. 2 test rows held out")
    expect(panel).to_contain_text("city_Rome")
    split = open_tab(lab.widget(), "Export").get_by_role("combobox", name="Split")
    expect(split).to_have_value("80/20")
    expect(split).to_be_disabled()


def test_a_batch_too_small_for_the_replicas_is_mentioned_and_the_switch_keeps_the_buffer(lab):
    lab.cells("nbfeed.inspect(np.arange(10), batch_size=4, shuffle=True, shuffle_buffer=5)")
    panel = open_tab(lab.widget(), "Batches")
    enter(panel, "Replicas", 3)
    expect(panel).to_contain_text("The last batch is left out: it has 2 rows, too few for 3")
    buffer = panel.get_by_role("textbox", name="Buffer")
    panel.get_by_role("checkbox", name="Shuffle").uncheck()
    expect(buffer).to_have_count(0)
    panel.get_by_role("checkbox", name="Shuffle").check()
    expect(buffer).to_have_value("5")


def test_the_example_of_a_bucketed_and_padded_feed_is_the_row_that_was_picked(lab):
    lab.cells(
        """
        x = {"id": np.arange(100, 112), "t": [[1] * (1 + 7 * n % 9) for n in range(12)]}
        feed = nbfeed.Feed(x, batch_size=4, shuffle=True, seed=0)
        nbfeed.inspect(feed.bucket("t").pad({"t": 0}))
        """
    )
    panel = open_tab(lab.widget(), "Example")
    for row in (1, 5, 11):
        enter(panel, "Row", row)
        expect(panel).to_contain_text(f"value: [{100 + row}]")


def test_the_verdict_follows_the_batch_size_and_the_focus_stays(lab):
    lab.cells(
        """
        feed = nbfeed.Feed(np.arange(96.0), batch_size=32)
        nbfeed.inspect(feed.map(lambda x: x.reshape(32, 1)))
        """
    )
    panel = open_tab(widget := lab.widget(), "Batches")
    for size, verdict in [("16", "1 error"), ("32", "No problems found")] * 2:
        enter(panel, "Batch size", size)
        expect(widget).to_contain_text(verdict)
        expect(panel.get_by_role("textbox", name="Batch size")).to_be_focused()
