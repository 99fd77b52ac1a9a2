"""Run the lessons in a real JupyterLab, and save outputs that read well with no kernel.

python scripts/render_demo.py [NOTEBOOK ...]

A widget needs a kernel, and GitHub strips the styles from HTML. So a cell whose metadata has
{"nbfeed": {"picture": TAB}} is saved with a screenshot of that tab of its widget, or of its whole
output if TAB is "output". Every other output is saved as plain text.
"""

import base64
import io
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from PIL import Image
from playwright.sync_api import Locator, expect

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from support.lab import Lab, chromium, jupyter, open_tab  # noqa: E402

LESSONS = [PROJECT / "demo.ipynb", PROJECT / "pipeline-faults.ipynb"]
SCALE = 1.5


def screenshot(cell: Locator, tab: str) -> Image.Image:
    if tab == "output":
        target = cell.locator(".jp-OutputArea-output").last
    else:
        target = cell.get_by_role("region", name="nbfeed", exact=True)
        open_tab(target, tab)
        if tab == "Epochs":
            target.get_by_role("region", name="Epoch 0").wait_for()
        expect(target.locator("[aria-busy=true]")).to_have_count(0)
    cell.page.mouse.move(0, 0)
    cell.page.wait_for_timeout(1500)  # for the distributions and thumbnails
    return Image.open(io.BytesIO(target.screenshot()))


def add_picture(output: nbformat.NotebookNode, picture: Image.Image) -> None:
    png = io.BytesIO()
    picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(png, "png", optimize=True)
    output.data["image/png"] = base64.b64encode(png.getvalue()).decode()
    output.metadata["image/png"] = {"width": round(picture.width / SCALE)}


def render(lab: Lab, path: Path) -> None:
    notebook = nbformat.read(path, 4)
    shutil.copy(path, lab.root)
    lab.run(path.name)
    executed = lab.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type != "code":
            continue
        cell.execution_count = executed[index]["execution_count"]
        cell.outputs = nbformat.from_dict(executed[index]["outputs"])
        for output in cell.outputs:
            if "data" in output:
                output.data, output.metadata = {"text/plain": output.data["text/plain"]}, {}
        if tab := cell.metadata.get("nbfeed", {}).get("picture"):
            add_picture(cell.outputs[-1], screenshot(lab.page.locator(".jp-Cell").nth(index), tab))
    nbformat.write(notebook, path)
    lab.close_all()


def main(paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as home, jupyter(home) as server, chromium() as browser:
        viewport = {"width": 1220, "height": 1400}
        lab = Lab(browser, server, viewport=viewport, device_scale_factor=SCALE)
        lab.command("application:toggle-left-area")
        for path in paths:
            render(lab, path)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or LESSONS)
