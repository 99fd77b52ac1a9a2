import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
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
const WAITING = "Waiting for the kernel…";
const VOIDING = ["restarting", "autorestarting", "dead"];

interface Evaluated {
  status: string;
  ename?: string;
  evalue?: string;
  data?: { "application/json"?: { variables: Variable[] } };
}

async function listVariables(panel: NotebookPanel | null): Promise<Variable[] | string> {
  const kernel = panel?.sessionContext.session?.kernel;
  if (!kernel || kernel.status === "dead") return "Open a notebook with a running Python kernel.";
  if ((await kernel.info).language_info.name !== "python") return "This kernel is not Python.";
  const request = { code: "", silent: true, store_history: false, user_expressions: { LISTING } };
  const { content } = await kernel.requestExecute(request).done;
  if (content.status !== "ok") return "The kernel did not answer. Refresh to try again.";
  const reply = content.user_expressions.LISTING as unknown as Evaluated;
  if (reply.ename === "ModuleNotFoundError") return "Install nbfeed in this kernel's environment.";
  if (reply.status !== "ok") return `${reply.ename}: ${reply.evalue}`;
  const variables = reply.data?.["application/json"]?.variables ?? [];
  return variables.length ? variables : "There is no DataFrame, array or dict of arrays yet.";
}

class SidePanel extends Widget {
  private readonly host = this.node.appendChild(document.createElement("div"));
  private notebook: NotebookPanel | null = null;
  private listing: Variable[] | string = WAITING;
  /** Counts changes of notebook or kernel. Each clears the checkboxes and voids late replies. */
  private turn = 0;
  private isListing = false;
  private isOutdated = false;

  constructor(
    private readonly shell: JupyterFrontEnd.IShell,
    private readonly notebooks: INotebookTracker,
  ) {
    super();
    this.id = "nbfeed-variables";
    this.title.icon = icon;
    this.title.caption = "nbfeed";
    this.host.className = "nbfeed-full";
    notebooks.currentChanged.connect(this.follow, this);
    NotebookActions.executed.connect(this.refresh, this);
    this.follow();
  }

  protected override onAfterShow(): void {
    this.refresh();
  }

  private follow(): void {
    this.notebook?.context.pathChanged.disconnect(this.draw, this);
    this.notebook?.sessionContext.kernelChanged.disconnect(this.restart, this);
    this.notebook?.sessionContext.statusChanged.disconnect(this.onStatus, this);
    this.notebook = this.notebooks.currentWidget;
    this.notebook?.context.pathChanged.connect(this.draw, this);
    this.notebook?.sessionContext.kernelChanged.connect(this.restart, this);
    this.notebook?.sessionContext.statusChanged.connect(this.onStatus, this);
    this.restart();
  }

  private onStatus(_: unknown, status: string): void {
    if (VOIDING.includes(status)) this.restart();
    else if (status === "idle" && this.listing === WAITING && !this.isListing) this.refresh();
  }

  private restart(): void {
    this.turn += 1;
    this.isListing = false;
    this.listing = WAITING;
    this.draw();
    this.refresh();
  }

  private async refresh(): Promise<void> {
    // A kernel that is restarting would drop the request. It is asked once it is idle.
    const status = this.notebook?.sessionContext.session?.kernel?.status;
    if (status === "restarting" || status === "autorestarting") return;
    this.isOutdated = this.isListing;
    if (!this.isVisible || this.isListing) return;
    this.isListing = true;
    const { turn } = this;
    const listing = await listVariables(this.notebook).catch(messageOf);
    if (turn !== this.turn) return;
    this.isListing = false;
    this.listing = listing;
    this.draw();
    if (this.isOutdated) this.refresh();
  }

  private draw(): void {
    const { notebook: panel, listing, turn: key } = this;
    const onInspect = (names: string[]) => {
      if (!panel) return;
      this.shell.activateById(panel.id);
      runNewCell(panel, `import nbfeed\n\nnbfeed.inspect(${names.join(", ")})`);
    };
    const notebook = panel && PathExt.basename(panel.context.path);
    const onRefresh = () => this.refresh();
    mount(this.host, h(Variables, { key, notebook, listing, onInspect, onRefresh }));
  }
}

export const panelPlugin: JupyterFrontEndPlugin<void> = {
  id: "nbfeed:variables",
  description: "Lists the notebook's data, and opens it in the inspector.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, ILayoutRestorer],
  activate(
    app,
    notebooks: INotebookTracker,
    palette: ICommandPalette | null,
    restorer: ILayoutRestorer | null,
  ) {
    const panel = new SidePanel(app.shell, notebooks);
    app.shell.add(panel, "right", { rank: 900 });
    restorer?.add(panel, panel.id);
    app.commands.addCommand(COMMAND, {
      label: "Inspect a Variable with nbfeed",
      execute: () => app.shell.activateById(panel.id),
    });
    palette?.addItem({ command: COMMAND, category: "nbfeed" });
  },
};
