"""The grid of pictures, in the widget and in the file viewer."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from support.lab import click, column_cells, open_tab, rows_shown
from support.photos import coco, encoded, put, segmentation_folder, voc

import nbfeed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")


@pytest.fixture
def records(lab):
    """Thirty images with one box each, of which that of row 27 is outside its image."""
    for n in range(30):
        put(f"photos/{n:02}.jpg", encoded(n, (80, 40)))
    boxes = [(n, 7, [70 if n == 27 else 20, 10, 40, 20]) for n in range(30)]
    data = nbfeed.images(
        "photos", annotations=coco([(f"{n:02}.jpg", 80, 40) for n in range(30)], boxes)
    )
    return nbfeed.write_tfrecord(lab.root / "boxes.tfrecord", data, overwrite=True).paths[0]


def test_a_finding_leads_to_its_picture_which_enlarges(lab, records):
    lab.cells(f"nbfeed.inspect({str(records)!r})")
    widget = lab.widget()
    click(widget, "Grid")
    tiles = widget.get_by_role("list", name="Gallery").get_by_role("listitem")
    expect(tiles).to_have_count(24)
    image, box = (tiles.first.locator(part).bounding_box() for part in ("img", ".box"))
    assert (box["x"] - image["x"]) / image["width"] == pytest.approx(0.25, abs=0.01)
    assert box["height"] / image["height"] == pytest.approx(0.5, abs=0.02)

    click(open_tab(widget, "Checks").get_by_role("listitem", name="bad-box"), "Show records")
    expect(rows_shown(widget)).to_have_text("1 of 30 records")
    expect(tiles).to_contain_text(["dog: outside"])
    click(widget, "Enlarge record 27")
    expect(widget.get_by_role("dialog")).to_contain_text("27.jpg")
    lab.page.keyboard.press("Escape")
    expect(widget.get_by_role("button", name="Enlarge record 27")).to_be_focused()


def test_batches_show_the_pixels_before_and_after_the_steps(lab, records):
    lab.cells(
        f"nbfeed.inspect(nbfeed.Feed({str(records)!r}, batch_size=4).decode_images((32, 32)))"
    )
    click(panel := open_tab(lab.widget(), "Batches"), "Grid")
    for name, described in (("Before", "JPEG 80"), ("After", "uint8 32")):
        expect(
            panel.get_by_role("list", name=name).get_by_role("img", name=described)
        ).to_have_count(4)
    expect(panel.locator(".box")).to_have_count(8)


def test_a_photo_or_an_annotation_that_is_repaired_on_disk_is_not_dropped(lab):
    for n in range(5):
        put(f"data/images/{n}.jpg", b"no photo" if n == 0 else encoded(n))
        put(f"data/annotations/{n}.xml", voc(f"{n}.jpg", ("cat", 30 if n > 2 else 5, 5, 20, 20)))
    lab.cells(f"w = nbfeed.inspect({str(Path('data').absolute())!r}); w")
    checks = open_tab(widget := lab.widget(), "Checks")
    repairs = {
        "bad-image": ("data/images/0.jpg", encoded(0)),
        "bad-box": ("data/annotations/3.xml", voc("3.jpg", ("cat", 5, 5, 20, 20))),
    }
    for code, repair in repairs.items():
        drop = checks.get_by_role("listitem", name=code).get_by_role("button", name="Drop the rows")
        expect(drop).to_be_visible()
        put(*repair)
        drop.click()
        expect(widget).to_contain_text("The data has changed")
        click(widget, "Refresh")
        expect(widget).not_to_contain_text("The data has changed")
    click(checks.get_by_role("listitem", name="bad-box"), "Drop the rows")
    expect(widget).to_contain_text("Drop 1 row with bad-box")
    assert lab.evaluate("w.selection.tolist()") == [0, 1, 2, 3]


def test_the_viewer_s_grid_opens_on_the_photos_and_breaks_only_what_is_meant_as_one(lab):
    columns = {
        "a_mask": [np.ones((20 + n, 30, 1), np.uint8) for n in range(2)],
        "frame": [np.ones((20 + n, 30, 3), np.uint8) for n in range(2)],
    }
    encodings = dict.fromkeys(columns, "tensor")
    columns["attachment"] = [encoded(), b"a letter, and no picture"]
    nbfeed.write_tfrecord(lab.root / "frames.tfrecord", columns, encodings=encodings)
    lab.command("docmanager:open", path="frames.tfrecord")
    expect(column_cells(viewer := lab.widget(), 5)).to_have_text(["(20, 30, 3)", "(21, 30, 3)"])
    click(viewer, "Grid")
    choice = viewer.get_by_role("combobox", name="Pictures of")
    expect(choice.locator("option:checked")).to_have_text("frame")
    choice.select_option(label="attachment")
    expect(viewer.locator(".no-picture")).to_have_count(1)
    expect(viewer.locator(".is-broken")).to_have_count(0)


def test_the_viewer_has_the_grid_too(lab, records):
    lab.command("docmanager:open", path=records.name)
    click(viewer := lab.widget(), "Grid")
    click(viewer, "Next pictures")
    expect(viewer.get_by_role("list", name="Gallery").get_by_role("listitem")).to_have_count(6)
    expect(viewer).to_contain_text("1 box, 1 bad")


def test_masks_cover_their_images_and_fade(lab):
    segmentation_folder(2)
    lab.cells(f"nbfeed.inspect({str(Path('data').absolute())!r})")
    click(widget := lab.widget(), "Grid")
    expect(widget.get_by_role("list", name="Classes")).to_contain_text("in these 2 pictures")
    image, mask = (widget.get_by_role("img", name=name).first for name in ("JPEG", "Mask"))
    assert image.bounding_box() == mask.bounding_box()
    widget.get_by_role("slider", name="Mask").fill("0")
    expect(mask).to_have_css("opacity", "0")
