import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";
import { type Ask, unwrap } from "../../protocol";

const NO_EXTENSION =
  "nbfeed's server extension does not answer. Install nbfeed beside the Jupyter server, and restart it.";

export function askServer(
  settings: ServerConnection.ISettings,
  path: string,
  allShards: boolean,
): Ask {
  return async (method, params) => {
    const query = new URLSearchParams({ path, params: JSON.stringify(params) });
    if (allShards) query.set("shards", "all");
    const url = `${URLExt.join(settings.baseUrl, "nbfeed", method)}?${query}`;
    const response = await ServerConnection.makeRequest(url, {}, settings);
    const body = await response.json().catch(() => ({ message: NO_EXTENSION }));
    if (!response.ok) throw new Error(body.message ?? response.statusText);
    return unwrap(body);
  };
}
