import io
import os
import secrets

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.lab import Lab, click, column_cells, enter, finish, jupyter, open_tab, rows_shown
from support.records import write_examples
from support.tools import needs, wait_until

import nbfeed

ROWS = {"n": np.arange(500), "word": [f"<w{n}>" for n in range(500)]}


@pytest.fixture
def folder(server):
    made = server.root / secrets.token_hex(4)
    made.mkdir()
    return made


def double_click(lab, path):
    lab.command("filebrowser:go-to-path", path=path.parent.name)
    listing = lab.page.get_by_role("region", name="File Browser Section")
    listing.get_by_text(path.name, exact=True).dblclick()
    return lab.widget()


@pytest.mark.parametrize(
    "name",
    [
        *("a b.tfrecord", "a[1].tfrecords.gz", "a.tfr", "a-00000-of-00001.gz"),
        *("a.record", "a.tfrec", "a.b.recordio.gz", "a.record-00000-of-00001", "a-0001-of-0001"),
    ],
)
def test_a_double_click_opens_the_file(lab, folder, name):
    nbfeed.write_tfrecord(folder / name, ROWS)
    viewer = double_click(lab, folder / name)
    expect(viewer).to_contain_text("500 records")
    expect(viewer.get_by_role("columnheader", name="n int64")).to_contain_text("0 to 499")
    enter(viewer, "Go to record", 498)
    expect(column_cells(viewer, 3).last).to_have_text("<w499>")
    example = open_tab(viewer, "Example")
    enter(example, "Record", 300)
    expect(example.get_by_role("button", name="value ac 02")).to_be_visible()
    expect(open_tab(viewer, "Parse code")).to_contain_text(repr(name))
    assert lab.server.request("api/kernels") == (200, b"[]")


def test_images_in_another_writer_s_shards_show_as_thumbnails(lab, folder, tf):
    png = io.BytesIO()
    Image.new("RGB", (20, 10), "red").save(png, "png")
    for shard in range(2):
        with tf.io.TFRecordWriter(str(folder / f"i.tfrecord-0000{shard}-of-00002")) as writer:
            for _ in range(3 + shard):
                writer.write(nbfeed.create_example(image=png.getvalue()).SerializeToString())
    viewer = double_click(lab, folder / "i.tfrecord-00000-of-00002")
    expect(viewer.get_by_role("img", name="PNG 20")).to_have_count(3)
    viewer.get_by_role("combobox", name="Shard").select_option("i.tfrecord-00001-of-00002")
    expect(viewer).to_contain_text("4 records")
    viewer.get_by_role("combobox", name="Shard").select_option(label="all 2 shards")
    expect(viewer.get_by_role("img", name="PNG 20")).to_have_count(7)

    click(viewer, "Open in notebook")
    expect(lab.page.get_by_role("tab", name="Batches")).to_be_visible()
    expect(lab.widget()).to_contain_text("7 records")


def test_damage_is_reported_with_its_offset_beside_the_good_records(lab, folder):
    (path,) = nbfeed.write_tfrecord(folder / "bad.tfrecord", {"n": np.arange(100)}).paths
    data = bytearray(path.read_bytes())
    each = len(data) // 100
    data[50 * each + 14] ^= 1
    path.write_bytes(data)
    viewer = double_click(lab, path)
    expect(viewer).to_contain_text("99 records")
    enter(viewer, "Go to record", 49)
    expect(column_cells(viewer, 2).nth(1)).to_have_text("51")
    lines = viewer.locator("tbody tr")
    expect(lines.nth(1)).to_contain_text("1 record missing here")
    expect(lines.nth(1)).to_contain_text(f"byte {50 * each}")
    expect(viewer).to_contain_text("1 record lost")
    column_cells(viewer, 2).first.focus()
    lab.page.keyboard.press("ArrowDown")
    expect(column_cells(viewer, 2).nth(1)).to_be_focused()
    finding = open_tab(viewer, "Checks").get_by_role("listitem", name="bad-checksum")
    expect(finding).to_contain_text("record 50")
    expect(finding).to_contain_text(f"byte {50 * each}")
    expect(open_tab(viewer, "Parse code")).to_contain_text("# Warning: some records are damaged")


@pytest.mark.parametrize("tab", ["Batches", "Export"])
def test_damage_can_be_skipped_in_a_notebook(lab, tab):
    lab.cells("""
        (path,) = nbfeed.write_tfrecord("a.tfrecord", {"n": np.arange(100)}).paths
        path.write_bytes(path.read_bytes()[:-3])
        nbfeed.inspect("a.tfrecord")
    """)
    panel = open_tab(lab.widget(), tab)
    expect(panel).to_contain_text("truncated-record")
    click(panel, "Skip the damaged records")
    expect(panel).to_contain_text("99 rows")
    expect(panel).not_to_contain_text("truncated-record")
    click(lab.widget(), "Undo")
    expect(panel).to_contain_text("truncated-record")


def test_a_record_that_is_too_large_is_counted_and_keeps_its_place(lab, folder):
    rows = [{"n": n, "pad": bytes(33 << 20 if n == 1 else 1)} for n in range(4)]
    write_examples(path := folder / "a.tfrecord", rows)
    viewer = double_click(lab, path)
    expect(viewer).to_contain_text("4 records · 1 too large to show")
    expect(column_cells(viewer, 2)).to_have_text(["0", "(too large)", "2", "3"])
    expect(open_tab(viewer, "Checks")).to_contain_text("warning over-limit")


def test_a_key_of_two_kinds_is_a_column_with_its_finding(lab, folder):
    rows = [{"n": n, "price": b"n/a" if n % 10 == 9 else n / 2} for n in range(90)]
    write_examples(path := folder / "a.tfrecord", rows)
    viewer = double_click(lab, path)
    expect(viewer).to_contain_text("90 records · 2 features")
    expect(column_cells(viewer, 3).nth(1)).to_have_text("0.5")
    click(open_tab(viewer, "Checks"), "Show records")
    expect(column_cells(viewer, 2)).to_have_text(["b'n/a'"] * 9)  # brought to the front
    expect(open_tab(viewer, "Parse code")).to_contain_text("MIXED_KINDS = ['price']")


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
@pytest.mark.parametrize("is_in_notebook", [False, True])
def test_a_file_is_sorted_filtered_and_read_whole(lab, folder, name, is_in_notebook):
    n = np.random.default_rng(0).permutation(12_000)
    texts = [f"{'odd' if k % 2 else 'even'} {'-' * 1000} end{k}" for k in n]
    nbfeed.write_tfrecord(folder / name, {"n": n, "text": texts})
    if is_in_notebook:
        lab.cells(f"nbfeed.inspect({str(folder / name)!r})")
    view = lab.widget() if is_in_notebook else double_click(lab, folder / name)
    click(view, "Change the sort by n")
    expect(column_cells(view, 2).nth(3)).to_have_text("3")
    expect(column_cells(view, 1).nth(3)).to_have_text(str(n.argsort()[3]))
    view.get_by_role("searchbox", name="Search the text").fill("odd")
    expect(rows_shown(view)).to_have_text("6,000 of 12,000 records")
    expect(column_cells(view, 2).nth(3)).to_have_text("7")
    column_cells(view, 3).nth(3).click()
    expect(view.locator(".whole")).to_contain_text(f"odd {'-' * 1000} end7")


def test_a_long_sort_shows_its_progress_and_can_be_cancelled(lab, folder):
    rows = {"n": np.arange(1_000_000)[::-1]}
    (path,) = nbfeed.write_tfrecord(folder / "a.tfrecord.gz", rows).paths
    path.write_bytes(path.read_bytes() * 30)
    viewer = double_click(lab, path)
    expect(viewer).to_contain_text("30,000,000 records")
    click(viewer, "Change the sort by n")
    filters = viewer.get_by_role("region", name="Filters")
    expect(filters).to_contain_text("Sorting: ")
    click(filters, "Cancel")
    expect(filters.get_by_role("progressbar")).to_have_count(0)
    expect(column_cells(viewer, 2).first).to_have_text("999999")


def test_open_with_serves_any_name_and_other_records_show_as_bytes(lab, folder, tf):
    with tf.io.TFRecordWriter(str(folder / "events.out")) as writer:
        for number in range(30):
            writer.write(b"\xffrecord %d" % number)
    lab.command("filebrowser:go-to-path", path=folder.name)
    lab.page.get_by_text("events.out", exact=True).click(button="right")
    lab.page.get_by_role("menu").get_by_text("Open With").click()
    lab.page.get_by_role("menuitem", name="TFRecord Viewer").click()
    expect(lab.widget()).to_contain_text("30 records")
    expect(column_cells(lab.widget(), 2).first).to_have_text(r"b'\xffrecord 0'")
    expect(open_tab(lab.widget(), "Example")).to_contain_text("ff 72 65 63")
    expect(open_tab(lab.widget(), "Checks")).to_contain_text("not-example")


def test_no_way_of_saving_changes_copies_or_downloads_the_file(lab, folder):
    (path,) = nbfeed.write_tfrecord(folder / "keep.tfrecord", ROWS).paths
    before, requests = path.read_bytes(), []
    lab.page.on("request", lambda request: requests.append((request.method, request.url)))
    expect(double_click(lab, path)).to_contain_text("500 records")

    def save_in_every_way():
        lab.page.locator(".jp-mod-current.lm-TabBar-tab").click()
        attempts = [
            lambda: lab.page.keyboard.press("Control+s"),
            *(
                lambda n=n: lab.start_command(f"docmanager:{n}")
                for n in ("save", "save-all", "save-as")
            ),
            lambda: lab.page.evaluate("""() => {
                jupyterapp.shell.currentWidget.context.save()
                    .catch(() => {}).then(() => { window.finished = true })
            }"""),
        ]
        for attempt in attempts:
            finish(lab.page, attempt)

    save_in_every_way()
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.rename('kept.tfrecord')")
    expect(lab.widget()).to_contain_text("500 records")
    save_in_every_way()
    assert (folder / "kept.tfrecord").read_bytes() == before
    assert {p.name for p in folder.rglob("*") if p.is_file()} == {
        "kept.tfrecord",
        "_keep_tfrecord.nbfeed.json",
    }
    about_it = [(method, url) for method, url in requests if ".tfrecord" in url]
    assert {method for method, _ in about_it} == {"GET", "PATCH"}
    assert not [url for _, url in about_it if "content=1" in url or "/files/" in url]


def test_a_file_that_changes_says_so_and_is_shown_anew_on_request(lab, folder):
    (path,) = nbfeed.write_tfrecord(folder / "a.tfrecord", ROWS).paths
    viewer = double_click(lab, path)
    expect(viewer).to_contain_text("No problems found")

    nbfeed.write_tfrecord(path, {"m": np.arange(100, 130)}, overwrite=True)
    expect(viewer).to_contain_text("Out of date")
    enter(viewer, "Go to record", 20)
    expect(column_cells(viewer, 2).first).to_have_text("0")
    click(viewer, "Refresh")
    expect(viewer).to_contain_text("30 records")
    expect(column_cells(viewer, 2).first).to_have_text("100")

    before = path.stat()
    with path.open("r+b") as file:
        file.seek(14)
        file.write(b"?")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    expect(viewer).to_contain_text("Out of date")
    lab.command("docmanager:reload")
    expect(viewer).to_contain_text("29 records")
    expect(open_tab(viewer, "Checks")).to_contain_text("bad-checksum")

    path.unlink()
    expect(viewer).to_contain_text("Out of date")
    lab.command("docmanager:reload")
    expect(viewer).to_contain_text("No such file")
    nbfeed.write_tfrecord(path, ROWS, overwrite=True)
    click(viewer, "Try again")
    expect(viewer).to_contain_text("500 records")


def test_a_file_that_the_server_has_forgotten_gives_the_same_answers(lab, folder):
    rows = [{"n": n} for n in range(100)] + [{"n": 100, "late": 1.5}]
    write_examples(path := folder / "a.tfrecord", rows)
    viewer = double_click(lab, path)
    expect(viewer).to_contain_text("101 records · 2 features")
    for other in range(6):
        nbfeed.write_tfrecord(folder / str(other), ROWS)
        assert lab.server.request(f"nbfeed/findings?path={folder.name}/{other}")[0] == 200
    expect(open_tab(viewer, "Parse code")).to_contain_text("'late': tf.io.RaggedFeature")
    expect(viewer).not_to_contain_text("Out of date")


@pytest.mark.parametrize(
    "name", ["a-0000{}-of-00003.tfrecord", "a-000{}-of-0003.tfr", "a-{}.tfrec"]
)
def test_all_shards_stay_chosen_and_a_double_click_makes_one_notebook(lab, folder, name):
    for shard in (1, 2, 3):
        write_examples(folder / name.format(shard), [{"n": shard}] * shard)
    viewer = double_click(lab, folder / name.format(3))
    viewer.get_by_role("combobox", name="Shard").select_option(label="all 3 shards")
    expect(viewer).to_contain_text("6 records")
    lab.command("docmanager:reload")
    wait_until(lambda: name.format(3).encode() in lab.server.request("lab/api/workspaces")[1])
    lab.reload()
    expect(viewer).to_contain_text("6 records")
    expect(viewer).to_contain_text("No problems found")
    viewer.get_by_role("button", name="Open in notebook").dblclick()
    expect(lab.page.get_by_role("tab", name="Batches")).to_be_visible()
    expect(lab.widget()).to_contain_text("6 records")
    assert len(list(folder.glob("*.ipynb"))) == 1


def test_the_save_key_does_nothing(lab, folder):
    (path,) = nbfeed.write_tfrecord(folder / "a.tfrecord", ROWS).paths
    viewer = double_click(lab, path)
    lab.page.evaluate("""() => {
        window.heard = [];
        jupyterapp.commands.commandExecuted.connect((_, { id }) => heard.push(id));
        const note = (event) => setTimeout(() => heard.push(event.defaultPrevented));
        addEventListener("keydown", (event) => event.key === "s" && note(event), true);
    }""")
    tab, files = lab.page.locator(".jp-mod-current.lm-TabBar-tab"), ".jp-DirListing-content"
    for place in (tab, lab.page.locator(files), column_cells(viewer, 2).first):
        place.click()
        lab.page.keyboard.press("Control+s")
    expect(open_tab(viewer, "Checks")).to_contain_text("intact")
    heard = lab.page.evaluate("heard")
    assert [item for item in heard if item != "nbfeed:ignore-save"] == [True] * 3
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


def test_files_that_are_not_on_the_server_s_disk_are_refused(browser, tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text(
        "from jupyter_server.services.contents.filemanager import FileContentsManager\n"
        "from jupyter_server.services.contents.manager import ContentsManager\n"
        "from jupyter_server.services.contents.filecheckpoints import GenericFileCheckpoints\n"
        "class Bucket(ContentsManager):\n"
        "    checkpoints_class, store = GenericFileCheckpoints, FileContentsManager(root_dir='.')\n"
        "    get, is_hidden = store.get, store.is_hidden\n"
        "    file_exists, dir_exists = store.file_exists, store.dir_exists\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with jupyter(tmp_path, "--ServerApp.contents_manager_class=elsewhere.Bucket") as server:
        nbfeed.write_tfrecord(server.root / "a.tfrecord", ROWS)
        lab = Lab(browser, server)
        lab.command("docmanager:open", path="a.tfrecord")
        expect(lab.widget()).to_contain_text("this server's files come from Bucket")
        lab.page.close()


def test_notebook_7_opens_the_file(browser, tmp_path):
    needs("notebook")
    with jupyter(tmp_path, app="notebook") as server:
        (path,) = nbfeed.write_tfrecord(server.root / "a.tfrecord", ROWS).paths
        before, page = path.read_bytes(), browser.new_page()
        page.goto(f"{server.url}tree?token={server.token}")
        with page.context.expect_page() as opened:
            page.get_by_text("a.tfrecord", exact=True).dblclick()
        viewer = opened.value.get_by_role("region", name="nbfeed", exact=True)
        expect(viewer).to_contain_text("500 records")
        enter(viewer, "Go to record", 10)
        expect(column_cells(viewer, 3).first).to_have_text("<w10>")
        opened.value.keyboard.press("Control+s")  # which runs no command if saving is disabled
        save = "() => { jupyterapp.commands.execute('docmanager:save').catch(() => {}) }"
        finish(opened.value, lambda: opened.value.evaluate(save))
        assert path.read_bytes() == before
        assert not list(server.root.glob(".ipynb_checkpoints/*"))


def test_images_in_only_some_records_leave_the_rows_still_and_the_end_in_reach(lab, folder):
    png = io.BytesIO()
    Image.new("RGB", (20, 20), "red").save(png, "png")
    records = [{"n": n} | ({"image": png.getvalue()} if n >= 395 else {}) for n in range(400)]
    write_examples(folder / "some.tfrecord", records)
    viewer = double_click(lab, folder / "some.tfrecord")
    expect(rows_shown(viewer)).to_have_text("400 records")
    expect(viewer.get_by_role("progressbar")).to_have_count(0)
    viewer.locator("td[tabindex='0']").press("End")
    last_row = viewer.locator("tbody tr").last
    expect(last_row.locator("img")).to_be_visible()
    expect(last_row.locator("th")).to_have_text("399")
    expect(last_row.locator("td[tabindex='0']")).to_be_focused()

    height = last_row.bounding_box()["height"]
    lab.page.keyboard.press("Home")
    expect(viewer.locator("tbody tr").first.locator("th")).to_have_text("0")
    assert last_row.bounding_box()["height"] == pytest.approx(height, abs=1)
