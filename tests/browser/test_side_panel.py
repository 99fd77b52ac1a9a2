import json

from playwright.sync_api import expect
from support.lab import click, finish
from support.tools import wait_until


def open_panel(lab):
    lab.command("nbfeed:inspect-variable")
    return lab.page.get_by_role("region", name="nbfeed variables")


def test_the_side_panel_lists_data_and_inserts_a_cell(lab):
    lab.notebook(
        "df = pd.DataFrame({'a': [1, 2, 3]}); y = np.ones(3); d = {'i': np.ones((3, 8))}; n = 1"
    )
    traces = "[sorted(globals()), len(In), get_ipython().execution_count]"
    before = lab.evaluate(traces)
    lab.command("apputils:activate-command-palette")
    lab.page.keyboard.type("inspect a variable")
    lab.page.get_by_role("menuitem", name="Inspect a Variable with nbfeed").click()
    panel = lab.page.get_by_role("region", name="nbfeed variables")
    expect(panel.get_by_role("rowheader")).to_have_text(
        ["df DataFrame (3, 1)", "y ndarray (3,)", "d dict i (3, 8)"]
    )
    assert lab.evaluate(traces) == before
    panel.get_by_role("checkbox", name="df as x").check()
    panel.get_by_role("checkbox", name="y as y").check()
    click(panel, "Inspect")
    expect(lab.widget()).to_contain_text("3 rows · 1 feature · 1 target")
    assert lab.evaluate("In[-1]") == "import nbfeed\n\nnbfeed.inspect(df, y)"


def test_the_panel_names_its_notebook_and_brings_it_forward_for_one_new_cell(lab):
    folder = lab.notebook("a = np.ones(3)", "a")
    panel = open_panel(lab)
    expect(panel.get_by_role("rowheader")).to_have_text(["a ndarray (3,)"])
    expect(panel.get_by_role("heading")).to_have_text("Data in test.ipynb")
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.rename('other.ipynb')")
    expect(panel.get_by_role("heading")).to_have_text("Data in other.ipynb")
    (folder / "notes.txt").write_text("in front")
    lab.command("docmanager:open", path=f"{folder.name}/notes.txt")
    expect(lab.page.get_by_text("in front")).to_be_visible()
    panel.get_by_role("checkbox", name="a as x").check()
    panel.get_by_role("button", name="Inspect").dblclick()
    expect(lab.widget()).to_be_visible()
    assert lab.evaluate("sum('nbfeed.inspect' in cell for cell in In)") == 1


def test_the_panel_resets_when_the_notebook_or_the_kernel_changes(lab):
    lab.notebook("a = np.ones(3)")
    panel = open_panel(lab)
    tick = panel.get_by_role("checkbox", name="a as x")
    tick.check()
    lab.notebook("a = np.ones(5)")
    expect(panel.get_by_role("rowheader")).to_have_text(["a ndarray (5,)"])
    expect(tick).not_to_be_checked()
    tick.check()
    finish(lab.page, lambda: lab.start_command("notebook:restart-kernel"))
    expect(panel).to_contain_text("There is no DataFrame")
    lab.command("notebook:run-all-cells")
    expect(tick).not_to_be_checked()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(panel).to_contain_text("Open a notebook with a running Python kernel")


def test_the_panel_stays_open_across_a_reload(lab):
    lab.notebook("a = np.ones(3)")
    panel = open_panel(lab)
    lab.command("docmanager:save")
    wait_until(lambda: _is_saved_as_open(lab))
    lab.reload()
    expect(panel.get_by_role("rowheader")).to_have_text(["a ndarray (3,)"])


def _is_saved_as_open(lab):
    """JupyterLab saves its layout a while after each change."""
    path = lab.page.evaluate("jupyterapp.shell.currentWidget.context.path")
    workspaces = json.loads(lab.server.request("lab/api/workspaces")[1])["workspaces"]["values"]
    layouts = [workspace["data"].get("layout-restorer:data", {}) for workspace in workspaces]
    return any(
        layout.get("right", {}).get("current") == "nbfeed-variables" and path in str(layout["main"])
        for layout in layouts
    )
