import { PathExt } from "@jupyterlab/coreutils";
import type { ServerConnection } from "@jupyterlab/services";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Ask } from "../../messages";
import { App } from "../../ui/App";
import type { Host } from "../../ui/connection";
import { Notice } from "../../ui/controls";
import { messageOf } from "../../ui/session";
import { askServer, watchFiles } from "./transport";

/** The prefix that turns a shard's name into the choice of its whole set. */
const ALL = "/";

/** Where the chosen shard is kept, so that it outlasts a reload of the page. */
export const choiceKey = (path: string) => `nbfeed-shard:${path}`;

interface ViewerProps {
  settings: ServerConnection.ISettings;
  path: string;
  /** The files are read anew whenever this goes up. */
  reloads: number;
  isShown: () => boolean;
  onReload: () => void;
  /** `data` is the Python for the files, from their folder. */
  onNotebook: (folder: string, data: string) => Promise<unknown>;
}

export function Viewer({ settings, path, reloads, isShown, onReload, onNotebook }: ViewerProps) {
  const folder = PathExt.dirname(path);
  const [chosen, setChosen] = useState(
    () => sessionStorage.getItem(choiceKey(path)) || PathExt.basename(path),
  );
  const isAll = chosen.startsWith(ALL);
  const file = isAll ? chosen.slice(ALL.length) : chosen;
  const [splits, setSplits] = useState<[string, string[]][]>([]);
  const split = splits.find(([, names]) => names.includes(file));
  // The shards on offer are those of the opened file, unless another split has been chosen.
  const openedName = PathExt.basename(path);
  const member = split && !split[1].includes(openedName) ? (split[1][0] ?? openedName) : openedName;
  const [shards, setShards] = useState<string[]>([]);
  const [opened, setOpened] = useState<(Omit<Host, "peer"> & { key: string }) | string>();
  const [isLeaving, setIsLeaving] = useState(false);
  const reloaded = useRef(reloads);
  useEffect(() => {
    let isWanted = true;
    const send = askServer(settings, PathExt.join(folder, file), isAll);
    const ask: Ask = (method, params) => {
      if (method !== "refresh") return send(method, params);
      onReload();
      return new Promise(() => {}); // a new view replaces this one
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
    return () => {
      isWanted = false;
    };
  }, [settings, folder, chosen, file, isAll, reloads, isShown, onReload]);
  useEffect(() => {
    let isWanted = true;
    const ask = askServer(settings, PathExt.join(folder, member), false);
    const ignore = () => {}; // the snapshot shows the same error
    ask("shards", {}).then((names) => isWanted && setShards(names), ignore);
    ask("splits", {}).then((listed) => isWanted && setSplits(listed), ignore);
    return () => {
      isWanted = false;
    };
  }, [settings, folder, member, chosen, reloads]);

  if (opened === undefined) return <p class="empty">Reading the first records…</p>;
  const choose = (name: string) => {
    sessionStorage.setItem(choiceKey(path), name);
    setChosen(name);
  };
  const toNotebook = (event: MouseEvent) => {
    if (isLeaving || event.detail > 1) return;
    setIsLeaving(true);
    // A JSON string is also a Python string literal.
    const named = JSON.stringify(isAll && shards.length > 1 ? shards : file, null, 4);
    const line = typeof opened === "string" ? undefined : opened.snapshot.state.reading?.line;
    onNotebook(folder, line ?? named).finally(() => setIsLeaving(false));
  };
  const hasGone = !split && ![openedName, ...shards].includes(file) && shards.length > 0;
  const splitChoice = split && (
    <label>
      <span>Split</span>
      <select value={split[1][0]} onChange={(event) => choose(ALL + event.currentTarget.value)}>
        {splits.map(([name, names]) => (
          <option value={names[0]}>{name}</option>
        ))}
      </select>
    </label>
  );
  const choice = (shards.length > 1 || hasGone) && (
    <label>
      <span>Shard</span>
      <select
        value={isAll ? "" : chosen}
        onChange={(event) => choose(event.currentTarget.value || ALL + member)}
      >
        <option value="">all {shards.length} shards</option>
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
          {splitChoice}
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
      {splitChoice}
      {choice}
      <button type="button" aria-disabled={isLeaving} onClick={toNotebook}>
        Open in notebook
      </button>
    </>
  );
  const { key, ...host } = opened;
  return <App key={key} {...host} peer="the server" actions={actions} />;
}
