import { PathExt } from "@jupyterlab/coreutils";
import type { ServerConnection } from "@jupyterlab/services";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Ask, Snapshot } from "../../protocol";
import { App } from "../../ui/App";
import { Notice } from "../../ui/controls";
import { messageOf } from "../../ui/session";
import { askServer } from "./transport";

const ALL = "";

interface ViewerProps {
  settings: ServerConnection.ISettings;
  path: string;
  onNotebook: (folder: string, names: string[]) => void;
}

export function Viewer({ settings, path, onNotebook }: ViewerProps) {
  const folder = PathExt.dirname(path);
  const [chosen, setChosen] = useState(PathExt.basename(path));
  const [shards, setShards] = useState<string[]>([]);
  const [opened, setOpened] = useState<{ chosen: string; ask: Ask; snapshot: Snapshot } | string>();
  const ask = useMemo(
    () => askServer(settings, chosen === ALL ? path : PathExt.join(folder, chosen), chosen === ALL),
    [settings, path, folder, chosen],
  );
  useEffect(() => {
    let isWanted = true;
    ask("snapshot", {})
      .then((snapshot) => ({ chosen, ask, snapshot }), messageOf)
      .then((next) => isWanted && setOpened(next));
    ask("shards", {}).then(setShards, () => {}); // the snapshot has the same error to tell
    return () => {
      isWanted = false;
    };
  }, [ask, chosen]);

  if (opened === undefined) return <p class="empty">Reading the first records…</p>;
  const actions = (
    <>
      {shards.length > 1 && (
        <label>
          <span>Shard</span>
          <select value={chosen} onChange={(event) => setChosen(event.currentTarget.value)}>
            <option value={ALL}>all {shards.length} shards</option>
            {shards.map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
        </label>
      )}
      <button type="button" onClick={() => onNotebook(folder, chosen === ALL ? shards : [chosen])}>
        Open in notebook
      </button>
    </>
  );
  if (typeof opened === "string") {
    return (
      <div class="body">
        <div class="toolbar">{actions}</div>
        <Notice level="error">{opened}</Notice>
      </div>
    );
  }
  return (
    <App
      key={opened.chosen}
      ask={opened.ask}
      snapshot={opened.snapshot}
      peer="the server"
      actions={actions}
    />
  );
}
