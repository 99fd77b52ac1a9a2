"""Steps and Epochs wait for a running cell, work by keyboard, and are saved with the notebook."""

import ipykernel
from playwright.sync_api import expect
from support.lab import click, open_tab
from support.tools import wait_until


def test_a_finding_leads_to_its_step_which_waits_for_the_running_cell(lab):
    folder = lab.notebook(
        """
        import os, time

        def spoil(x):
            return {"n": np.where(x["n"] == 25, np.inf, x["n"])}

        def negate(x):
            return {"n": -x["n"]}

        feed = nbfeed.Feed({"n": np.arange(40, dtype="float32")}, batch_size=4)
        nbfeed.inspect(feed.map(spoil).map(negate))
        """,
        subshells=True,
    )
    checks = open_tab(widget := lab.widget(), "Checks")
    lab.start_code("open('started', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.05)")
    wait_until((folder / "started").exists)
    click(checks, "Show in Steps")
    has_subshells = ipykernel.version_info >= (7,)
    expect(widget).to_contain_text(
        "A cell is running" if has_subshells else "Waiting for the kernel"
    )
    expect(widget.get_by_role("toolbar", name="Stages")).to_have_count(0)
    (folder / "go").touch()
    chosen = widget.get_by_role("toolbar", name="Stages").get_by_role("button", pressed=True)
    expect(chosen).to_contain_text("map(spoil)")
    rows = widget.get_by_role("region", name="n", exact=True).get_by_role("listitem")
    expect(rows.nth(1)).to_have_text("row 25 changed25.0→inf")
    chosen.press("ArrowRight")
    expect(chosen).to_be_focused()
    expect(rows.nth(0)).to_have_text("row 24 changed24.0→-24.0")
    epoch = open_tab(widget, "Epochs").get_by_role("region", name="Epoch 2")
    expect(epoch).to_contain_text("same order as epoch 0")

    lab.start_code("spoil.__code__ = negate.__code__\nopen('changed', 'w').close()")
    wait_until((folder / "changed").exists)
    click(open_tab(widget, "Steps"), "Run again")
    expect(widget).to_contain_text("No problems found")
    expect(rows.nth(1)).to_have_text("row 1 changed-1.0→1.0")

    def is_saved():
        lab.command("docmanager:save")
        saved = (folder / "test.ipynb").read_text()
        return "No problems found" in saved and "same order as epoch 0" in saved

    expect(open_tab(widget, "Epochs")).to_contain_text("same order as epoch 0")
    wait_until(is_saved)
    assert "n at map(negate): changed in 3 of 4 rows" in (folder / "test.ipynb").read_text()
