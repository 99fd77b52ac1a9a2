import { PathExt } from "@jupyterlab/coreutils";
import type { ServerConnection } from "@jupyterlab/services";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Ask } from "../../protocol";
import { App } from "../../ui/App";
import type { Host } from "../../ui/connection";
import { Notice } from "../../ui/controls";
import { messageOf } from "../../ui/session";
import { askServer, watchFiles } from "./transport";

const ALL = "";

/** Where the chosen shard is kept, so that it outlasts a reload of the page. */
export const choiceKey = (path: string) => `nbfeed-shard:${path}`;

interface ViewerProps {
  settings: ServerConnection.ISettings;
  path: string;
  /** The files are read anew whenever this goes up. */
  reloads: number;
  isShown: () => boolean;
  onReload: () => void;
  onNotebook: (folder: string, names: string[]) => Promise<unknown>;
}

export function Viewer({ settings, path, reloads, isShown, onReload, onNotebook }: ViewerProps) {
  const folder = PathExt.dirname(path);
  const [chosen, setChosen] = useState(
    () => sessionStorage.getItem(choiceKey(path)) ?? PathExt.basename(path),
  );
  const [shards, setShards] = useState<string[]>([]);
  const [opened, setOpened] = useState<(Omit<Host, "peer"> & { key: string }) | string>();
  const [isLeaving, setIsLeaving] = useState(false);
  const reloaded = useRef(reloads);
  useEffect(() => {
    let isWanted = true;
    const send = askServer(settings, chosen ? PathExt.join(folder, chosen) : path, chosen === ALL);
    const ask: Ask = (method, params) => {
      if (method !== "refresh") return send(method, params);
      onReload();
      return new Promise(() => {}); // a new view takes this one's place
    };
    const open = async () => {
      if (reloaded.current !== reloads) await send("refresh", {});
      reloaded.current = reloads;
      const snapshot = await send("snapshot", {});
      return { key: `${reloads} ${chosen}`, ask, snapshot, listen: watchFiles(send, isShown) };
    };
    open()
      .catch(messageOf)
      .then((next) => isWanted && setOpened(next));
    // The snapshot has the same error to tell.
    askServer(settings, path, false)("shards", {}).then(setShards, () => {});
    return () => {
      isWanted = false;
    };
  }, [settings, path, folder, chosen, reloads, isShown, onReload]);

  if (opened === undefined) return <p class="empty">Reading the first records…</p>;
  const choose = (name: string) => {
    sessionStorage.setItem(choiceKey(path), name);
    setChosen(name);
  };
  const toNotebook = (event: MouseEvent) => {
    if (isLeaving || event.detail > 1) return;
    setIsLeaving(true);
    const all = shards.length ? shards : [PathExt.basename(path)];
    onNotebook(folder, chosen === ALL ? all : [chosen]).finally(() => setIsLeaving(false));
  };
  const hasGone = ![ALL, PathExt.basename(path), ...shards].includes(chosen) && shards.length > 0;
  const choice = (shards.length > 1 || hasGone) && (
    <label>
      <span>Shard</span>
      <select value={chosen} onChange={(event) => choose(event.currentTarget.value)}>
        <option value={ALL}>all {shards.length} shards</option>
        {[...shards, ...(hasGone ? [chosen] : [])].map((name) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    </label>
  );
  if (typeof opened === "string") {
    return (
      <section class="body" aria-label="nbfeed">
        <Notice level="error">{opened}</Notice>
        <div class="toolbar">
          {choice}
          <button type="button" onClick={onReload}>
            Try again
          </button>
        </div>
      </section>
    );
  }
  const actions = (
    <>
      {choice}
      <button type="button" aria-disabled={isLeaving} onClick={toNotebook}>
        Open in notebook
      </button>
    </>
  );
  const { key, ...host } = opened;
  return <App key={key} {...host} peer="the server" actions={actions} />;
}
