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
import { mount } from "../../ui/mount";
import { icon } from "./icon";
import { openInNotebook } from "./notebooks";
import { MetadataProvider, NoContentFactory, READ_ONLY, refuseSaving } from "./readonly";
import { Viewer } from "./Viewer";

const FACTORY = "TFRecord Viewer";
const FILE_TYPE = "tfrecord";
const ENDINGS = [".tfrecord", ".tfrecords", ".tfr"].flatMap((ending) => [ending, `${ending}.gz`]);
// Shards of other formats, such as model-00001-of-00002.safetensors, have other endings.
const SHARD = String.raw`(-\d{5}-of-\d{5}(\.gz)?|\.(tfrecords?|tfr)(\.gz)?-\d+(-of-\d+)?)$`;
const CHECKPOINT = String.raw`\.data-\d{5}-of-\d{5}$`;

class ViewerFactory extends ABCWidgetFactory<DocumentWidget> {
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

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    refuseSaving(context);
    const content = new Widget();
    const host = content.node.appendChild(document.createElement("div"));
    host.className = "nbfeed-full";
    const settings = this.app.serviceManager.serverSettings;
    const onNotebook = (folder: string, names: string[]) =>
      openInNotebook(this.app, folder, names).catch((error) =>
        showErrorMessage("Open in notebook", error),
      );
    const show = () =>
      mount(host, h(Viewer, { key: context.path, path: context.path, settings, onNotebook }));
    show();
    context.pathChanged.connect(show, content);
    content.disposed.connect(() => mount(host, null));
    const widget = new DocumentWidget({ content, context });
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
      extensions: ENDINGS,
      pattern: `^(?!.*${CHECKPOINT}).*${SHARD}`,
      mimeTypes: ["application/octet-stream"],
      fileFormat: "base64",
      icon,
    });
    app.docRegistry.addModelFactory(new NoContentFactory());
    app.docRegistry.addWidgetFactory(factory);

    const tracker = new WidgetTracker<DocumentWidget>({ namespace: "nbfeed-viewer" });
    factory.widgetCreated.connect((_, widget) => {
      tracker.add(widget);
      widget.context.pathChanged.connect(() => tracker.save(widget));
    });
    restorer?.restore(tracker, {
      command: "docmanager:open",
      args: (widget) => ({ path: widget.context.path, factory: FACTORY }),
      name: (widget) => widget.context.path,
    });
  },
};
