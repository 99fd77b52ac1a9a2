/**
 * What keeps JupyterLab from downloading, copying or saving over a viewed file.
 *
 * Save looks only at a file's `writable` flag, which a rename can bring back, and would write the
 * viewer's empty model over the data. Save As deletes its target before it writes.
 */
import type { JupyterFrontEnd } from "@jupyterlab/application";
import { showErrorMessage } from "@jupyterlab/apputils";
import { type DocumentRegistry, TextModelFactory } from "@jupyterlab/docregistry";
import {
  type Contents,
  type IContentProvider,
  RestContentProvider,
  type ServerConnection,
} from "@jupyterlab/services";

export const READ_ONLY = "nbfeed-read-only";
const VIEWING = "nbfeed-viewing";
const REFUSAL = "The TFRecord viewer never writes. To copy the file, use the file browser.";

export class NoContentFactory extends TextModelFactory {
  override get name() {
    return READ_ONLY;
  }

  override get fileFormat(): Contents.FileFormat {
    return null;
  }
}

export class MetadataProvider implements IContentProvider {
  private readonly rest: RestContentProvider;

  constructor(serverSettings: ServerConnection.ISettings) {
    this.rest = new RestContentProvider({ apiEndpoint: "api/contents", serverSettings });
  }

  async get(path: string): Promise<Contents.IModel> {
    const model = await this.rest.get(path, { content: false, hash: false });
    return { ...model, content: "", writable: false };
  }

  save(): Promise<Contents.IModel> {
    return Promise.reject(new Error(REFUSAL));
  }
}

/** Early releases of JupyterLab 4.4 save past the provider. */
export function refuseSaving(context: DocumentRegistry.Context): void {
  context.save = () => Promise.reject(new Error(REFUSAL));
  context.saveAs = async () => {
    await showErrorMessage("Read-only", REFUSAL);
    return false;
  };
}

/** Ctrl+S is a habit. JupyterLab would answer it with a complaint, and the browser with a dialog. */
export function ignoreSaveKey({ commands }: JupyterFrontEnd, isViewing: () => boolean): void {
  const command = "nbfeed:ignore-save";
  commands.addCommand(command, { execute: () => {} });
  // More specific than JupyterLab's own binding, wherever the focus is.
  commands.addKeyBinding({ command, keys: ["Accel S"], selector: `body.${VIEWING}` });
  const mark = (event: KeyboardEvent) => {
    const isSave = (event.ctrlKey || event.metaKey) && event.key === "s" && isViewing();
    document.body.classList.toggle(VIEWING, isSave);
  };
  window.addEventListener("keydown", mark, true);
}
