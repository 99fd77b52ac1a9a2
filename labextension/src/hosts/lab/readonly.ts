/**
 * What keeps JupyterLab from downloading, copying or saving over a viewed file.
 *
 * Save looks only at a file's `writable` flag, which a rename can bring back, and would write the
 * viewer's empty model over the data. Save As deletes its target before it writes.
 */
import { showErrorMessage } from "@jupyterlab/apputils";
import { type DocumentRegistry, TextModelFactory } from "@jupyterlab/docregistry";
import {
  type Contents,
  type IContentProvider,
  RestContentProvider,
  type ServerConnection,
} from "@jupyterlab/services";

export const READ_ONLY = "nbfeed-read-only";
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
