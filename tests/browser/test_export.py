"""The Export tab, used impatiently."""

import numpy as np
import pytest
from playwright.sync_api import expect
from support.lab import click, enter, open_tab
from support.tools import wait_until

import nbfeed

# The export stops in its last batch for as long as the file "hold" exists.
PAUSED = """
    import os, time
    def held(x):
        while x["n"][-1] == 99 and os.path.exists("hold"):
            time.sleep(0.05)
        return x
    nbfeed.write_tfrecord("data.tfrecord", {"precious": [1, 2, 3]}, shards=2)
    w = nbfeed.inspect(nbfeed.Feed({"n": np.arange(100)}, batch_size=10).map(held)); w
"""


def paused_export(lab, subshells=False):
    folder = lab.notebook(PAUSED, subshells=subshells)
    panel = open_tab(lab.widget(), "Export")
    expect(panel).to_contain_text("100 rows, about")
    click(panel, "Export")
    expect(panel.get_by_role("listitem")).to_have_text(
        [f"data-0000{n}-of-00002.tfrecord" for n in (0, 1)] + ["_data_tfrecord.nbfeed.json"]
    )
    (folder / "hold").touch()
    panel.get_by_role("button", name="Overwrite").dblclick()
    expect(panel).to_contain_text("Writing")
    return folder, panel


BUSY = """
open("busy", "w").close()
while not os.path.exists("cancelled"):
    time.sleep(0.05)
os.remove("hold")
from nbfeed.views.tabs.export import ExportTab
while not (w._session.export_job.is_over or w._session.tab(ExportTab).cancel_window.is_closed):
    time.sleep(0.05)
"""


@pytest.mark.parametrize("subshells", [True, False])
def test_a_cancel_during_a_running_cell_keeps_the_earlier_files(lab, subshells):
    folder, panel = paused_export(lab, subshells)
    lab.start_code(BUSY)
    wait_until((folder / "busy").exists)
    if not subshells:
        expect(panel).to_contain_text("Waiting for the kernel")
    click(panel, "Cancel")
    expect(panel).to_contain_text("Cancelling")
    (folder / "cancelled").touch()
    expect(panel).to_contain_text("Nothing was written")
    assert nbfeed.read_tfrecord(folder / "data.tfrecord")["precious"].tolist() == [1, 2, 3]


def test_progress_and_the_form_return_after_a_reload(lab):
    folder, panel = paused_export(lab)
    lab.command("docmanager:save")
    lab.reload()
    expect(panel).to_contain_text("Writing")
    (folder / "hold").unlink()
    expect(panel).to_contain_text("Read back 100 records")
    assert len(nbfeed.read_tfrecord(folder / "data.tfrecord")) == 100


def test_a_double_click_is_one_export(lab):
    lab.cells("w = nbfeed.inspect({'n': [1, 2, 3]}); w")
    panel = open_tab(lab.widget(), "Export")
    panel.get_by_role("button", name="Export").dblclick(delay=300)
    expect(panel).to_contain_text("Read back 3 records")
    assert lab.evaluate("w._session.export_count") == 1
    expect(panel.get_by_role("button", name="Overwrite")).to_have_count(0)
    enter(panel, "Path", "other.tfrecord")
    expect(panel).to_contain_text("in 'other.tfrecord'")


def test_unix_times_are_exported_exactly_and_the_tab_says_so(lab):
    frame = 'df = pd.DataFrame({"time": 1.7e9 + np.arange(100.0), "size": np.arange(100) / 3})'
    folder = lab.cells(f"{frame}\nw = nbfeed.inspect(df); w")
    panel = open_tab(lab.widget(), "Export")
    expect(panel.get_by_role("row").filter(has_text="time")).to_contain_text("raw")
    enter(panel, "Path", "times.tfrecord")
    expect(panel).to_contain_text("Read back 100 records")
    assert nbfeed.read_tfrecord(folder / "times.tfrecord")["time"].nunique() == 100


def test_a_split_shows_the_fill_that_came_from_its_training_rows(lab):
    lab.cells("nbfeed.inspect(pd.DataFrame({'a': np.r_[np.nan, np.arange(1, 40) ** 2]}))")
    widget = lab.widget()
    click(open_tab(widget, "Checks"), "Fill 'a' with the median")
    expect(widget).to_contain_text("Fill 'a' with 400.0")
    panel = open_tab(widget, "Export")
    panel.get_by_role("combobox", name="Split").select_option("80/20")
    click(panel, "Export")
    expect(panel).to_contain_text("Read back 40 records")
    values = np.r_[np.nan, np.arange(1, 40) ** 2]
    median = nbfeed.Feed({"a": values}).split([0.8, 0.2])[0].to_pandas()["a"].median()
    assert median != 400
    expect(widget).to_contain_text(f"Fill 'a' with {median}")


def test_a_split_has_one_parse_code_and_warnings_that_name_their_parts(lab):
    lab.cells("nbfeed.inspect({'a': [1, 2]})")
    panel = open_tab(lab.widget(), "Export")
    panel.get_by_role("combobox", name="Split").select_option("80/10/10")
    click(panel, "Export")
    expect(panel).to_contain_text("In validation and test: no rows were written")
    code = panel.get_by_role("region", name="Read it with TensorFlow")
    for part in ("train", "validation", "test"):
        expect(code).to_contain_text(f"data-{part}.tfrecord")


# A mapped feed is written as one file, and then cut. The cutting stops while "hold" exists.
CUTTING = """
    import os, time
    from unittest.mock import patch
    from nbfeed.storage.shards import _ShardFile

    ended, end = [], _ShardFile.end
    def held(shard):
        ended.append(shard)
        while len(ended) == 10 and os.path.exists("hold"):
            open("cutting", "w").close()
            time.sleep(0.05)
        return end(shard)
    (patched := patch.object(_ShardFile, "end", held)).start()
    nbfeed.inspect(nbfeed.Feed({"n": np.arange(5000)}, batch_size=1000).map(lambda x: x))
"""


def test_too_many_shards_are_refused_and_many_can_be_cancelled_while_they_are_cut(lab):
    folder = lab.cells(CUTTING)
    panel = open_tab(lab.widget(), "Export")
    enter(panel, "Shards", 99_999)
    expect(panel.get_by_role("alert")).to_contain_text("99,999 shards are too many for 5,000 rows")
    (folder / "hold").touch()
    enter(panel, "Shards", 5000)
    wait_until((folder / "cutting").exists)
    click(panel, "Cancel")
    expect(panel).to_contain_text("Cancelling")
    lab.evaluate("None")  # which the kernel answers after the click
    (folder / "hold").unlink()
    expect(panel).to_contain_text("Nothing was written")
    assert lab.evaluate("[patched.stop(), len(ended)][1]") < 100
    assert [path.name for path in folder.iterdir()] == ["cutting"]
