import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { showErrorMessage, WidgetTracker } from "@jupyterlab/apputils";
import { ABCWidgetFactory, type DocumentRegistry, DocumentWidget } from "@jupyterlab/docregistry";
import { type Contents, IDefaultDrive } from "@jupyterlab/services";
import { Widget } from "@lumino/widgets";
import { h } from "preact";
import { Notice } from "../../ui/controls";
import { mount } from "../../ui/mount";
import { icon } from "./icon";
import { openInNotebook } from "./notebooks";
import {
  ignoreSaveKey,
  MetadataProvider,
  NoContentFactory,
  READ_ONLY,
  refuseSaving,
} from "./readonly";
import { choiceKey, Viewer } from "./Viewer";

const FACTORY = "TFRecord Viewer";
const FILE_TYPE = "tfrecord";
const KINDS = ["tfrecord", "tfrecords", "tfrec", "tfr", "record", "recordio"];
const SUFFIXES = KINDS.flatMap((kind) => [`.${kind}`, `.${kind}.gz`]);
// Shards of other formats, such as model-00001-of-00002.safetensors, have other suffixes.
const BARE_SHARD = String.raw`-\d{4,6}-of-\d{4,6}`;
const NUMBERED = String.raw`\.(${KINDS.join("|")})(\.gz)?[-_]\d+([-_]of[-_]\d+)?`;
const SHARD = String.raw`(${BARE_SHARD}|${NUMBERED})(\.gz)?$`;
const CHECKPOINT = String.raw`\.data-\d{5}-of-\d{5}$`;
const OTHER_DRIVE =
  "The viewer reads only the server's own disk, and this file is on another drive. Copy it there first.";

class ViewerContent extends Widget {
  private readonly host = this.node.appendChild(document.createElement("div"));
  private reloads = 0;

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly context: DocumentRegistry.Context,
  ) {
    super();
    this.host.className = "nbfeed-full";
    context.pathChanged.connect(this.draw, this);
    this.draw();
  }

  readonly reload = (): void => {
    this.reloads += 1;
    this.draw();
  };

  override dispose(): void {
    if (this.isDisposed) return;
    sessionStorage.removeItem(choiceKey(this.context.path));
    mount(this.host, null);
    super.dispose();
  }

  private readonly isShown = () => this.isVisible && !document.hidden;

  private draw(): void {
    const { app, reloads, isShown, reload: onReload } = this;
    const { contents, serverSettings: settings } = app.serviceManager;
    const { path } = this.context;
    const onNotebook = (folder: string, data: string) =>
      openInNotebook(app, folder, data).catch((error) =>
        showErrorMessage("Open in notebook", error),
      );
    const view = contents.driveName(path)
      ? h(Notice, { level: "error", children: OTHER_DRIVE })
      : h(Viewer, { key: path, path, settings, reloads, isShown, onReload, onNotebook });
    mount(this.host, view);
  }
}

type ViewerWidget = DocumentWidget<ViewerContent>;

class ViewerFactory extends ABCWidgetFactory<ViewerWidget> {
  constructor(private readonly app: JupyterFrontEnd) {
    super({
      name: FACTORY,
      modelName: READ_ONLY,
      contentProviderId: READ_ONLY,
      fileTypes: [FILE_TYPE, "*"],
      defaultFor: [FILE_TYPE],
      readOnly: true,
    });
  }

  protected createNewWidget(context: DocumentRegistry.Context): ViewerWidget {
    refuseSaving(context);
    const widget = new DocumentWidget({ content: new ViewerContent(this.app, context), context });
    widget.title.icon = icon;
    return widget;
  }
}

export const viewerPlugin: JupyterFrontEndPlugin<void> = {
  id: "nbfeed:viewer",
  description: "Opens TFRecord files, without a kernel and without downloading them.",
  autoStart: true,
  requires: [IDefaultDrive],
  optional: [ILayoutRestorer],
  activate(app, drive: Contents.IDrive, restorer: ILayoutRestorer | null) {
    // Without the provider a save could destroy the file, so then there is no viewer at all.
    if (!drive.contentProviderRegistry) return;
    drive.contentProviderRegistry.register(
      READ_ONLY,
      new MetadataProvider(app.serviceManager.serverSettings),
    );
    const factory = new ViewerFactory(app);
    app.docRegistry.addFileType({
      name: FILE_TYPE,
      displayName: "TFRecord",
      extensions: SUFFIXES,
      pattern: `^(?!.*${CHECKPOINT}).*${SHARD}`,
      mimeTypes: ["application/octet-stream"],
      fileFormat: "base64",
      icon,
    });
    app.docRegistry.addModelFactory(new NoContentFactory());
    app.docRegistry.addWidgetFactory(factory);

    const tracker = new WidgetTracker<ViewerWidget>({ namespace: "nbfeed-viewer" });
    factory.widgetCreated.connect((_, widget) => {
      tracker.add(widget);
      widget.context.pathChanged.connect(() => tracker.save(widget));
      // Reload from Disk calls this. The model that it would fill is always empty.
      widget.context.revert = async () => {
        for (const viewer of tracker.filter(({ context }) => context === widget.context))
          viewer.content.reload();
      };
    });
    ignoreSaveKey(
      app,
      () => app.shell.currentWidget !== null && tracker.has(app.shell.currentWidget),
    );
    restorer?.restore(tracker, {
      command: "docmanager:open",
      args: (widget) => ({ path: widget.context.path, factory: FACTORY }),
      name: (widget) => widget.context.path,
    });
  },
};
