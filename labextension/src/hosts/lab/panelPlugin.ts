import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";
import { h } from "preact";
import { mount } from "../../ui/mount";
import { messageOf } from "../../ui/session";
import { icon } from "./icon";
import { runNewCell } from "./notebooks";
import { type Variable, Variables } from "./Variables";

const COMMAND = "nbfeed:inspect-variable";
// An expression in a silent request binds no name, and leaves no history.
const LISTING = "__import__('nbfeed.views.variables', fromlist=['Listing']).Listing(globals())";

interface Evaluated {
  status: string;
  ename?: string;
  evalue?: string;
  data?: { "application/json"?: { variables: Variable[] } };
}

async function listVariables(panel: NotebookPanel | null): Promise<Variable[] | string> {
  const kernel = panel?.sessionContext.session?.kernel;
  if (!kernel) return "Open a notebook with a running Python kernel.";
  if ((await kernel.info).language_info.name !== "python") return "This kernel is not Python.";
  const request = { code: "", silent: true, store_history: false, user_expressions: { LISTING } };
  const { content } = await kernel.requestExecute(request).done;
  if (content.status !== "ok") return "The kernel did not answer. Refresh to try again.";
  const found = content.user_expressions.LISTING as unknown as Evaluated;
  if (found.ename === "ModuleNotFoundError") return "Install nbfeed in this kernel's environment.";
  if (found.status !== "ok") return `${found.ename}: ${found.evalue}`;
  const variables = found.data?.["application/json"]?.variables ?? [];
  return variables.length ? variables : "There is no DataFrame, array or dict of arrays yet.";
}

class SidePanel extends Widget {
  private readonly host = this.node.appendChild(document.createElement("div"));
  private isListing = false;
  private isOutdated = false;

  constructor(private readonly notebooks: INotebookTracker) {
    super();
    this.id = "nbfeed-variables";
    this.title.icon = icon;
    this.title.caption = "nbfeed";
    this.host.className = "nbfeed-full";
    notebooks.currentChanged.connect(this.restart, this);
    NotebookActions.executed.connect(this.refresh, this);
  }

  protected override onAfterShow(): void {
    this.restart();
  }

  private restart(): void {
    this.isListing = false;
    this.draw("Waiting for the kernel…");
    this.refresh();
  }

  private async refresh(): Promise<void> {
    this.isOutdated = this.isListing;
    if (!this.isVisible || this.isListing) return;
    this.isListing = true;
    const panel = this.notebooks.currentWidget;
    const listing = await listVariables(panel).catch(messageOf);
    if (panel !== this.notebooks.currentWidget) return;
    this.isListing = false;
    this.draw(listing);
    if (this.isOutdated) this.refresh();
  }

  private draw(listing: Variable[] | string): void {
    const onInspect = (names: string[]) => {
      const panel = this.notebooks.currentWidget;
      if (panel) runNewCell(panel, `import nbfeed\n\nnbfeed.inspect(${names.join(", ")})`);
    };
    mount(this.host, h(Variables, { listing, onInspect, onRefresh: () => this.refresh() }));
  }
}

export const panelPlugin: JupyterFrontEndPlugin<void> = {
  id: "nbfeed:variables",
  description: "Lists the notebook's data, and opens it in the inspector.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate(app, notebooks: INotebookTracker, palette: ICommandPalette | null) {
    const panel = new SidePanel(notebooks);
    app.shell.add(panel, "right", { rank: 900 });
    app.commands.addCommand(COMMAND, {
      label: "Inspect a Variable with nbfeed",
      execute: () => app.shell.activateById(panel.id),
    });
    palette?.addItem({ command: COMMAND, category: "nbfeed" });
  },
};
