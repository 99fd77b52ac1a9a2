import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { Panel, Widget } from "@lumino/widgets";
import { LIVE_CLASS, STATIC_EVENT } from "../saved";

const OWN_TYPE = "application/vnd.nbfeed.inspector+json";
const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";
const HTML_TYPE = "text/html";
const RANK = -20; // before the widgets' own renderer, at -10

type Renderer = ReturnType<NotebookPanel["content"]["rendermime"]["createRenderer"]>;
type Output = Parameters<Renderer["renderModel"]>[0];

/** Shows the output's HTML until the widget comes alive, which without its kernel it never does. */
class InspectorOutput extends Panel {
  private readonly watcher = new MutationObserver(() => this.showWidget());
  private output?: Output;
  private widget?: Renderer;
  private factory?: unknown;
  private saved: Widget[] = [];

  constructor(private readonly notebook: NotebookPanel) {
    super();
    this.node.addEventListener(STATIC_EVENT, (event) => this.save((event as CustomEvent).detail));
    // The widgets' renderer is replaced by a working one some time after the kernel is there.
    notebook.sessionContext.statusChanged.connect(this.renderWidget, this);
    notebook.sessionContext.ready.then(() => setTimeout(() => this.renderWidget()));
  }

  async renderModel(output: Output): Promise<void> {
    const isSame = widgetOf(output) === (this.output && widgetOf(this.output));
    this.output = output;
    if (isSame) return;
    for (const child of [...this.widgets]) child.dispose();
    const note = new Widget();
    note.node.textContent = "This is the saved view. If it stays so, run the cell again.";
    note.node.style.color = "var(--jp-ui-font-color2)";
    const html = this.notebook.content.rendermime.createRenderer(HTML_TYPE);
    this.saved = [html, note];
    for (const child of this.saved) this.addWidget(child);
    this.factory = undefined;
    this.watcher.observe(this.node, { childList: true, subtree: true });
    this.renderWidget();
    await html.renderModel(output);
  }

  override dispose(): void {
    this.watcher.disconnect();
    super.dispose();
  }

  private renderWidget(): void {
    if (this.isDisposed || !this.output || !this.saved.length) return;
    const { rendermime } = this.notebook.content;
    if (rendermime.getFactory(WIDGET_TYPE) === this.factory) return;
    this.factory = rendermime.getFactory(WIDGET_TYPE);
    this.widget?.dispose();
    this.widget = rendermime.createRenderer(WIDGET_TYPE);
    this.widget.hide();
    this.addWidget(this.widget);
    this.widget.renderModel(this.output);
  }

  private showWidget(): void {
    if (!this.node.querySelector(`.${LIVE_CLASS}`)) return;
    this.watcher.disconnect();
    for (const child of this.saved.splice(0)) child.dispose();
    this.widget?.show();
  }

  private save(html: string): void {
    const data = this.output?.data;
    if (data && data[HTML_TYPE] !== html)
      this.output?.setData({ data: { ...data, [HTML_TYPE]: html } });
  }
}

const widgetOf = (output: Output) => JSON.stringify(output.data[WIDGET_TYPE]);

export const outputPlugin: JupyterFrontEndPlugin<void> = {
  id: "nbfeed:output",
  description: "Shows an inspector's saved view when its kernel is gone.",
  autoStart: true,
  activate(app) {
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew(notebook: NotebookPanel) {
        const createRenderer = () => new InspectorOutput(notebook);
        const factory = { safe: false, mimeTypes: [OWN_TYPE], createRenderer };
        notebook.content.rendermime.addFactory(factory, RANK);
      },
    });
  },
};
