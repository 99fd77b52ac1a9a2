import { type ComponentChildren, render } from "preact";
import base from "./styles/base.css";
import chain from "./styles/chain.css";
import charts from "./styles/charts.css";
import explorer from "./styles/explorer.css";
import frame from "./styles/frame.css";
import gallery from "./styles/gallery.css";
import series from "./styles/series.css";
import tables from "./styles/tables.css";
import tabs from "./styles/tabs.css";
import texts from "./styles/texts.css";
import tracing from "./styles/tracing.css";

const STYLES = [
  base,
  frame,
  tables,
  charts,
  explorer,
  tabs,
  chain,
  series,
  gallery,
  texts,
  tracing,
].join("");

const NO_SHORTCUTS = "data-lm-suppress-shortcuts";

const hosts = new WeakSet<Element>();

const keepInside = (event: Event) => event.stopPropagation();

/** Lets the notebook hear Ctrl+S, alone among its shortcuts, while the focus is in a view. */
function letSaveThrough(event: KeyboardEvent): void {
  if (!(event.target instanceof HTMLElement && hosts.has(event.target))) return;
  const isSave = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
  event.target.toggleAttribute(NO_SHORTCUTS, !isSave);
}

/** Renders in a shadow root, which the page's styles do not reach. Null content unmounts. */
export function mount(host: HTMLElement, content: ComponentChildren): void {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  // Seen from outside, keys typed in a shadow root are not in a text field, and fire commands
  // or are cancelled.
  host.toggleAttribute(NO_SHORTCUTS, true);
  hosts.add(host);
  window.addEventListener("keydown", letSaveThrough, true);
  root.addEventListener("beforeinput", keepInside);
  render(
    content && (
      <>
        <style>{STYLES}</style>
        {content}
      </>
    ),
    root,
  );
}
