import type { AnyModel, RenderProps } from "@anywidget/types";
import { h } from "preact";
import { type Ask, Interrupted, type Listen, type Reply, unwrap } from "../messages";
import { App } from "../ui/App";
import { mount } from "../ui/mount";
import { LIVE_CLASS, STATIC_EVENT } from "./saved";

type Traits = { _snapshot: string; _channel_id: string };

/** What ipywidgets' own models and anywidget's stand-ins share. Only the former know their comm. */
type Channel = Pick<AnyModel, "on" | "off" | "send"> & { comm_live?: boolean };

/** The layout's model where the host has one, for the reason given in widget.py. */
async function channelOf(model: AnyModel<Traits>): Promise<Channel> {
  try {
    const layout: Channel = await model.widget_manager.get_model(model.get("_channel_id"));
    return layout.comm_live === undefined ? model : layout;
  } catch {
    return model;
  }
}

/** Every view of a widget hears every reply, so each takes only those with its own ids. */
function connect(channel: Channel): { ask: Ask; listen: Listen } {
  const view = Math.random().toString(36).slice(2);
  const waiting = new Map<string, [(reply: Reply) => void, (error: Error) => void]>();
  let sent = 0;
  const ask: Ask = async (method, params) => {
    const id = `${view}-${sent++}`;
    try {
      if (channel.comm_live === false) throw new Error("The comm is closed.");
      channel.send({ id, method, params });
    } catch {
      throw new Interrupted("gone");
    }
    return unwrap(await new Promise<Reply>((...ends) => waiting.set(id, ends)));
  };
  const listen: Listen = (listener) => {
    const hear = (reply: Reply & { id: string; is_news: boolean }) => {
      if (reply.is_news && !waiting.has(reply.id)) listener("news");
      waiting.get(reply.id)?.[0](reply);
      waiting.delete(reply.id);
    };
    const follow = () => {
      listener(channel.comm_live ? "back" : "gone");
      if (channel.comm_live) return;
      for (const [, reject] of waiting.values()) reject(new Interrupted("gone"));
      waiting.clear();
    };
    channel.on("msg:custom", hear);
    channel.on("comm_live_update", follow);
    return () => {
      channel.off("msg:custom", hear);
      channel.off("comm_live_update", follow);
    };
  };
  return { ask, listen };
}

async function render({ model, el }: RenderProps<Traits>) {
  const { ask, listen } = connect(await channelOf(model));
  const host = el.appendChild(document.createElement("div"));
  host.className = LIVE_CLASS;
  const onMoreToSave = () =>
    ask("static", {}).then(
      (detail) => host.dispatchEvent(new CustomEvent(STATIC_EVENT, { detail, bubbles: true })),
      () => {}, // the saved form then stays as it was
    );
  const snapshot = JSON.parse(model.get("_snapshot"));
  mount(host, h(App, { ask, listen, onMoreToSave, snapshot, peer: "the kernel" }));
  return () => mount(host, null);
}

export default { render };
