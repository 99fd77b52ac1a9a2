"""Run demo.ipynb, and keep only the outputs that read well with no kernel."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DEMO = Path(__file__).resolve().parents[1] / "demo.ipynb"

notebook = nbformat.read(DEMO, 4)
with tempfile.TemporaryDirectory() as folder:
    client = NotebookClient(
        notebook, store_widget_state=False, record_timing=False, coalesce_streams=True
    )
    client.execute(cwd=folder)
notebook.metadata.language_info = {"name": "python"}
for cell in notebook.cells:
    for output in cell.get("outputs", []):
        # Without its kernel, a widget view shows "model not found" instead of the HTML.
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
nbformat.write(notebook, DEMO)
