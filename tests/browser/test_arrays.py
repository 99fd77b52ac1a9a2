import numpy as np
from playwright.sync_api import expect
from support.lab import click, open_tab
from support.tfds import library, write_folder

FOREIGN_RECORDS = """
    image = np.arange(12 * 16 * 3, dtype=np.uint8).tobytes()
    floats = np.arange(16, dtype=np.float32).tobytes()
    rows = {"image": [image] * 3, "height": [12] * 3, "width": [16] * 3, "blob": [floats] * 3}
    nbfeed.write_tfrecord("t", rows)
    inspector = nbfeed.inspect("t")
    inspector"""
SHAPES = "[list(column.shape) for column in inspector.feed.batch(0).values()]"


def test_bytes_become_arrays_by_recognition_and_by_the_form(lab):
    lab.cells(FOREIGN_RECORDS)
    widget = lab.widget()
    expect(widget.locator("td img")).to_have_count(3)
    note = widget.get_by_role("region", name="Encodings")
    expect(note).to_contain_text("nbfeed.Raw('uint8', ('height', 'width', 3))")
    note.get_by_role("button", name="Read as arrays").dblclick()
    expect(note).to_have_count(0)

    widget.get_by_text("(64 bytes)").first.click()
    form = widget.get_by_role("group", name="Read as an array")
    form.get_by_label("dtype").select_option("float32")
    form.get_by_label("Shape").fill("5")
    expect(form).to_contain_text("holds 64 bytes, but float32 of shape (5,) takes 20")
    click(form, "(4, 4)")
    expect(form.get_by_role("table", name="Array")).to_contain_text("15.0")
    click(form, "Read the column this way")
    expect(widget.get_by_role("columnheader", name="blob")).to_contain_text("float32 (4, 4)")
    assert lab.evaluate(SHAPES) == [[3, 12, 16, 3], [3], [3], [3, 4, 4]]
    click(widget, "Undo")
    expect(widget.get_by_role("columnheader", name="blob")).to_contain_text("bytes")


def test_an_encoding_fixes_a_shape_mismatch_and_can_be_changed(lab):
    lab.cells("nbfeed.inspect({'x': [np.ones((9, 8), 'u1'), np.ones((8, 9), 'u1')]})")
    widget = lab.widget()
    click(widget, "Store 'x' as PNG")
    expect(widget).to_contain_text("No problems found")
    choice = open_tab(widget, "Export").get_by_label("Encoding of x")
    expect(choice).to_have_value("png")
    choice.select_option("sequence")
    expect(open_tab(widget, "Example")).to_contain_text("one feature for each of its 9 steps")


def test_the_viewer_offers_a_folder_s_splits(lab, server):
    f = library().features
    features = {
        "label": f.ClassLabel(names=["cat", "dog"]),
        "v": f.Tensor(shape=(2,), dtype=np.int8, encoding="zlib"),
    }
    rows = [{"label": n % 2, "v": np.int8([n, 7])} for n in range(5)]
    folder = write_folder(server.root, features, {"train": rows, "test": rows[3:]}, "pets")
    path = (folder / "pets-train.tfrecord-00000-of-00001").relative_to(server.root).as_posix()
    lab.command("docmanager:open", path=path)
    expect(lab.widget()).to_contain_text("5 records")
    expect(lab.widget().get_by_role("row").filter(has_text="[3, 7]")).to_contain_text("1 dog")
    (folder / "label.labels.txt").write_text("cat\nwolf\n")
    (info := folder / "dataset_info.json").write_text(info.read_text() + "\n")
    expect(lab.widget()).to_contain_text("Out of date")
    click(lab.widget(), "Refresh")
    expect(lab.widget().get_by_role("row").filter(has_text="[3, 7]")).to_contain_text("1 wolf")
    lab.widget().get_by_role("combobox", name="Split").select_option(label="test")
    expect(lab.widget()).to_contain_text("2 records")
    click(lab.widget(), "Open in notebook")
    expect(lab.page.locator(".jp-Notebook:visible")).to_contain_text(
        "open_tfrecord('.', split='test')"
    )
    expect(lab.page.locator(".jp-Notebook:visible")).to_contain_text("2 records")
