"""A real Jupyter server on 127.0.0.1, and JupyterLab in Chromium."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import textwrap
import urllib.error
import urllib.request
import warnings
from contextlib import contextmanager
from pathlib import Path

from support.tools import wait_until

_IMPORTS = "import nbfeed, numpy as np, pandas as pd"
_IN_TIME = """argument => Promise.race([
    (%s)(argument),
    new Promise((_, fail) => setTimeout(fail, 180_000, new Error("no answer in 3 minutes"))),
])"""
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, root, port, base_url, token, pid):
        self.root, self.token, self.pid = root, token, pid
        self.url = f"http://127.0.0.1:{port}{base_url}"

    def request(self, route, method="GET", token=True):
        """The status and the body."""
        headers = {"Authorization": f"token {self.token}"} if token else {}
        request = urllib.request.Request(self.url + route, headers=headers, method=method)
        try:
            with _DIRECT.open(request, timeout=120) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()


@contextmanager
def jupyter(folder, *options, app="jupyterlab", base_url="/", launcher=None):
    """`launcher` is a script that starts the server, and hands its arguments on."""
    root, token = Path(folder, "root"), secrets.token_hex(16)
    root.mkdir(exist_ok=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    command = [
        *([launcher] if launcher else [sys.executable, "-m", app]),
        *("--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *(f"--port={port}", "--ServerApp.port_retries=0", f"--ServerApp.root_dir={root}"),
        *(f"--IdentityProvider.token={token}", f"--ServerApp.base_url={base_url}"),
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *options,
    ]
    settings = Path(folder, homes[0], "lab/user-settings/@jupyterlab")
    for plugin, values in {
        "apputils-extension/notification": {"fetchNews": "false"},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }.items():
        (settings / plugin).parent.mkdir(parents=True, exist_ok=True)
        (settings / f"{plugin}.jupyterlab-settings").write_text(json.dumps(values))
    log = Path(folder, "server.log")
    with log.open("w") as output:
        environment = os.environ | {name: str(Path(folder, name)) for name in homes}
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, cwd=root)
    try:
        server = Server(root, port, base_url, token, process.pid)
        wait_until(lambda: process.poll() is not None or _is_up(server))
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        process.terminate()
        process.wait(60)


def _is_up(server):
    try:
        return server.request("api/status")[0] == 200
    except OSError:
        return False


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


class Lab:
    """One browser tab of JupyterLab."""

    def __init__(self, browser, server, **context):
        self.server, self.root = server, server.root
        self._shared_path = None
        context = {"viewport": {"width": 1400, "height": 1200}} | context
        self.page = browser.new_context(
            permissions=["clipboard-read", "clipboard-write"], **context
        ).new_page()
        self.page.set_default_timeout(60_000)
        self.page.goto(f"{server.url}lab?token={server.token}&reset")
        self._wait_for_the_app()

    def reload(self):
        self.page.reload()
        self._wait_for_the_app()

    def _wait_for_the_app(self):
        self.page.wait_for_function("window.jupyterapp")
        self._await("() => jupyterapp.restored.then(() => null)")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        # Only now does it open the file that its address names, and bring that to the front.
        self.page.locator(".jp-mod-restoring").first.wait_for(state="detached")

    def _await(self, function, argument=None):
        """The result of a JavaScript function. `page.evaluate` would wait for it for ever."""
        return self.page.evaluate(_IN_TIME % function, argument)

    def command(self, name, **arguments):
        run = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self._await(run, [name, arguments])

    def start_command(self, name):
        """For a command that waits for a dialog, or for a long cell."""
        self.page.evaluate("name => { jupyterapp.commands.execute(name).catch(() => {}) }", name)

    def start_code(self, code):
        """Keeps the current notebook's kernel busy, as a long cell does."""
        self.page.evaluate(
            """code => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                kernel.requestExecute({ code });
            }""",
            code,
        )

    def close_all(self):
        self._shared_path = None
        self._await("""async () => {
            for (const widget of [...jupyterapp.shell.widgets("main")]) widget.dispose();
            await jupyterapp.serviceManager.sessions.shutdownAll();
        }""")

    def tidy(self):
        """Closes everything or, if the notebook of `cells` is alone in use, only empties that."""
        paths = self.page.evaluate(
            "[...jupyterapp.shell.widgets('main')].flatMap(widget => widget.context?.path ?? [])"
        )
        if self._shared_path is None or [self.root / path for path in paths] != [self._shared_path]:
            return self.close_all()
        self._set_cells([])
        return self.evaluate("__import__('ipywidgets').Widget.close_all()")

    def cells(self, *sources):
        """As `notebook`, but with the kernel of the last such call, since a new one is slow."""
        if self._shared_path is None:
            self.close_all()
            self._shared_path = write_notebook(self.root)
        self.open(self._shared_path)
        (folder := self.root / secrets.token_hex(4)).mkdir()
        self._set_cells([f"%reset -f\n%cd -q {folder}\n{_IMPORTS}", *sources])
        self.run(self._shared_path)
        return folder

    def _set_cells(self, sources):
        self.page.evaluate(
            """sources => {
                const { sharedModel } = jupyterapp.shell.currentWidget.model;
                const old = sharedModel.cells.length;
                const cells = sources.map(source => ({ cell_type: "code", source }));
                sharedModel.insertCells(old, cells);
                sharedModel.deleteCellRange(0, old);
            }""",
            [textwrap.dedent(source).strip() for source in sources or [""]],
        )

    def open(self, path):
        """A notebook, once its kernel is ready."""
        from playwright.sync_api import TimeoutError

        path = (self.root / path).relative_to(self.root).as_posix()
        self.command("docmanager:open", path=path)
        try:
            self._wait_for_the_kernel(path)
        except TimeoutError:
            # Jupyter itself can fail to connect to a new kernel, before any cell has run.
            context = "jupyterapp.shell.currentWidget.sessionContext"
            if self.page.evaluate(f"{context}.session?.kernel?.status") == "busy":
                raise
            warnings.warn(f"The kernel of {path} did not start, and is replaced.", stacklevel=2)
            self._await(f"async () => {{ await {context}.changeKernel({{ name: 'python3' }}) }}")
            self._wait_for_the_kernel(path)

    def _wait_for_the_kernel(self, path):
        self.page.wait_for_function(
            """path => {
                const panel = jupyterapp.shell.currentWidget;
                return panel?.context?.path === path && panel.context.isReady
                    && panel.sessionContext.session?.kernel?.status === "idle";
            }""",
            arg=path,
        )

    def run(self, path, subshells=False):
        """Without subshells, a widget gets no reply while a cell runs."""
        self.open(path)
        kernel = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"
        mode = "perCommTarget" if subshells else "disabled"  # the default varies by version
        self.page.evaluate(f"{kernel}.commsOverSubshells = {mode!r}")
        self.command("notebook:run-all-cells")
        errors = self.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert "Traceback" not in "".join(errors.all_inner_texts()), errors.all_inner_texts()

    def notebook(self, *sources, subshells=False):
        """Runs the cells in a new folder, with a new kernel, and gives that folder."""
        if self._shared_path is not None:
            self.close_all()
        self.run(path := write_notebook(self.root, *sources), subshells)
        return path.parent

    def evaluate(self, expression):
        """The JSON value of a Python expression, in the current notebook's kernel."""
        reply = self._await(
            """async it => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                const request = { code: "", silent: true, user_expressions: { it } };
                return (await kernel.requestExecute(request).done).content.user_expressions.it;
            }""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def widget(self, number=0):
        return self.page.get_by_role("region", name="nbfeed", exact=True).nth(number)


def write_notebook(root, *sources):
    """In a new folder, after a cell of imports."""
    path = root / secrets.token_hex(4) / "test.ipynb"
    path.parent.mkdir()
    cells = [
        {"cell_type": "code", "id": f"c{n}", "metadata": {}, "outputs": []}
        | {"execution_count": None, "source": textwrap.dedent(source).strip()}
        for n, source in enumerate([_IMPORTS, *sources])
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    content = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    path.write_text(json.dumps(content))
    return path


def finish(page, action):
    """Do something that runs a command, say yes to whatever it asks, and wait until it is over."""
    page.evaluate("""() => {
        window.finished = false;
        const watch = (_, { result }) => {
            jupyterapp.commands.commandExecuted.disconnect(watch);
            result.catch(() => {}).then(() => { window.finished = true });
        };
        jupyterapp.commands.commandExecuted.connect(watch);
    }""")
    action()
    while True:
        page.wait_for_function("window.finished || document.querySelector('.jp-Dialog')")
        if (dialog := page.query_selector(".jp-Dialog")) is None:
            return
        dialog.query_selector_all("button")[-1].click()
        dialog.wait_for_element_state("hidden")


def open_tab(widget, name):
    widget.get_by_role("tab", name=name).click()
    return widget.get_by_role("tabpanel", name=name)


def enter(panel, label, text):
    field = panel.get_by_role("textbox", name=label, exact=True)
    field.fill(str(text))
    field.press("Enter")


def click(panel, name):
    panel.get_by_role("button", name=name, exact=True).click()


def column_cells(table, position):
    """Counted from 1, with the row numbers as the first."""
    return table.locator(f"tbody tr > :nth-child({position})")


def rows_shown(widget):
    return widget.get_by_role("status", name="Rows shown")


def texts(numbers):
    return [str(number) for number in numbers]
