import type { AnyModel, RenderProps } from "@anywidget/types";
import { h } from "preact";
import { type Ask, type Reply, unwrap } from "../protocol";
import { App } from "../ui/App";
import { mount } from "../ui/mount";

type Traits = { _snapshot: string };

/** Every view of a widget hears every reply, so each takes only those with its own ids. */
function connect(model: AnyModel<Traits>): [Ask, () => void] {
  const view = Math.random().toString(36).slice(2);
  const waiting = new Map<string, (reply: Reply) => void>();
  let sent = 0;
  const hear = (reply: Reply & { id: string }) => {
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
  };
  model.on("msg:custom", hear);
  const ask: Ask = async (method, params) => {
    const id = `${view}-${sent++}`;
    const reply = new Promise<Reply>((resolve) => waiting.set(id, resolve));
    model.send({ id, method, params });
    return unwrap(await reply);
  };
  return [ask, () => model.off("msg:custom", hear)];
}

function render({ model, el }: RenderProps<Traits>) {
  const [ask, disconnect] = connect(model);
  const host = el.appendChild(document.createElement("div"));
  mount(host, h(App, { ask, snapshot: JSON.parse(model.get("_snapshot")), peer: "the kernel" }));
  return () => {
    mount(host, null);
    disconnect();
  };
}

export default { render };
