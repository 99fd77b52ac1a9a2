import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";
import { type Ask, Interrupted, type Listen, unwrap } from "../../messages";

const NO_EXTENSION =
  "nbfeed's server extension does not answer. Install nbfeed beside the Jupyter server, and restart it.";
const WATCH_MS = 1500;

/** Sends requests to the server. If the files change after the first reply, it is interrupted. */
export function askServer(
  settings: ServerConnection.ISettings,
  path: string,
  allShards: boolean,
): Ask {
  let version: string | undefined;
  let isCounting = false;
  return async (method, params) => {
    const query = new URLSearchParams({ path, params: JSON.stringify(params) });
    if (allShards) query.set("shards", "all");
    if (version) query.set("version", version);
    // The view then says that it shows the first records. Later, the server may have to start over.
    if (isCounting) query.set("early", "yes");
    const url = `${URLExt.join(settings.baseUrl, "nbfeed", method)}?${query}`;
    const response = await ServerConnection.makeRequest(url, {}, settings);
    const body = await response.json().catch(() => ({ message: NO_EXTENSION }));
    if (response.status === 404 && version) throw new Interrupted("changed");
    if (!response.ok) throw new Error(body.message ?? response.statusText);
    version ??= body.version;
    const state = method === "state" ? body.result : body.result?.state;
    if (state) isCounting = state.working !== null;
    return unwrap(body);
  };
}

/** Reports news when the files change on disk. It polls only while the view `isShown`. */
export function watchFiles(ask: Ask, isShown: () => boolean): Listen {
  return (listener) => {
    let isWanted = true;
    const look = async () => {
      const start = performance.now();
      const error = isShown() && (await ask("version", {}).catch((failure) => failure));
      if (!isWanted) return;
      if (error instanceof Interrupted) return listener("news");
      // Thousands of shards take the server a while.
      timer = setTimeout(look, Math.max(WATCH_MS, 5 * (performance.now() - start)));
    };
    let timer = setTimeout(look, WATCH_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  };
}
