import type { JupyterFrontEnd } from "@jupyterlab/application";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

/** Adds a code cell below the active one, and runs it alone. */
export async function runNewCell(panel: NotebookPanel, source: string): Promise<void> {
  const { content: notebook, sessionContext } = panel;
  notebook.deselectAll(); // the actions below apply to every selected cell
  const active = notebook.activeCell?.model;
  if (active?.type !== "code" || active.sharedModel.getSource().trim()) {
    NotebookActions.insertBelow(notebook);
    NotebookActions.changeCellType(notebook, "code");
  }
  notebook.activeCell?.model.sharedModel.setSource(source);
  await NotebookActions.run(notebook, sessionContext);
}

/** Makes a notebook beside the files, where their bare names are paths that its kernel knows. */
export async function openInNotebook(app: JupyterFrontEnd, folder: string, data: string) {
  const { contents, kernelspecs } = app.serviceManager;
  const source = `import nbfeed\n\nnbfeed.inspect(${data})`;
  const cell = {
    cell_type: "code",
    id: "inspect",
    metadata: {},
    source,
    outputs: [],
    execution_count: null,
  };
  await kernelspecs.ready;
  const spec = kernelspecs.specs?.kernelspecs[kernelspecs.specs.default];
  const metadata = spec ? { kernelspec: { name: spec.name, display_name: spec.display_name } } : {};
  const { path } = await contents.newUntitled({ path: folder, type: "notebook" });
  const content = { cells: [cell], metadata, nbformat: 4, nbformat_minor: 5 };
  await contents.save(path, { type: "notebook", format: "json", content });
  // Notebook 7 opens it in a new browser tab, and gives nothing back.
  const panel: NotebookPanel | undefined = await app.commands.execute("docmanager:open", { path });
  if (!panel) return;
  // Not awaited, since a kernel may never start.
  Promise.all([panel.revealed, panel.context.ready, panel.sessionContext.ready]).then(() =>
    NotebookActions.runAll(panel.content, panel.sessionContext),
  );
}
