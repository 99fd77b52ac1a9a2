import { useRef, useState } from "preact/hooks";
import type { Summary } from "../../protocol";
import { classes, counted, grouped, percent } from "../format";
import type { Exploration } from "./exploration";

/** If a smaller share of the rows is selected, their bars are magnified to stay readable. */
const LEAST_DRAWN_SHARE = 0.2;

export const isMagnified = ({ shown }: Exploration) =>
  shown.query.filters.length > 0 && (shown.shown ?? 0) < LEAST_DRAWN_SHARE * shown.total;

interface HistogramProps {
  name: string;
  summary: Summary;
  exploration: Exploration;
}

/** A column's bars. A click or drag filters; the arrow keys move, Enter picks, Shift extends. */
export function Histogram({ name, summary, exploration }: HistogramProps) {
  const { bars, handle: column, scale } = summary;
  const box = useRef<HTMLFieldSetElement>(null);
  const [drag, setDrag] = useState<[number, number] | null>(null);
  const [cursor, setCursor] = useState({ anchor: 0, at: 0 });
  const columnFilter = exploration.wanted.filters.find((filter) => filter.column === column);
  const keysOf = (from: number, to: number) =>
    bars.slice(Math.min(from, to), Math.max(from, to) + 1).map((bar) => bar.key);
  const current = columnFilter?.kind === "bars" ? columnFilter.keys : [];
  const chosen = drag ? keysOf(...drag) : current;

  const choose = (keys: string[]) =>
    exploration.filter(column, keys.length ? { kind: "bars", column, keys } : null);
  const toggle = (at: number, event: MouseEvent) => {
    const [key = ""] = keysOf(at, at);
    const others = current.filter((other) => other !== key);
    const isAdding = event.shiftKey || event.ctrlKey || event.metaKey;
    if (isAdding) choose(current.includes(key) ? others : [...others, key]);
    else choose(current.includes(key) && !others.length ? [] : [key]);
    setCursor({ anchor: at, at });
  };
  const within = (at: number) => Math.max(0, Math.min(at, bars.length - 1));
  const barAt = ({ clientX }: PointerEvent) => {
    const { left = 0, width = 1 } = box.current?.getBoundingClientRect() ?? {};
    return within(Math.floor(((clientX - left) / width) * bars.length));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const moves: Record<string, number> = {
      ArrowLeft: cursor.at - 1,
      ArrowRight: cursor.at + 1,
      Home: 0,
      End: bars.length,
    };
    if (event.key === "Escape" && columnFilter) choose([]);
    const move = moves[event.key];
    if (move === undefined) return;
    event.preventDefault();
    const at = within(move);
    setCursor({ anchor: event.shiftKey ? cursor.anchor : at, at });
    if (event.shiftKey) choose(keysOf(cursor.anchor, at));
    box.current?.querySelectorAll("button")[at]?.focus();
  };

  const tallest = Math.max(1, ...bars.map((bar) => bar.count));
  const tallestChosen = Math.max(1, ...bars.map((bar) => bar.selected ?? 0));
  const unit = isMagnified(exploration) ? 1 / tallestChosen : scale / tallest;
  const height = (share: number) => (share ? `max(1px, ${percent(Math.min(share, 1))})` : 0);
  return (
    <fieldset
      ref={box}
      class={classes("bars", "choosable", summary.is_ranges && "ranges")}
      aria-label={`Filter by ${name}`}
      onKeyDown={onKeyDown}
      onPointerDown={(event) => {
        if (event.button !== 0 || !bars.length) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        setDrag([barAt(event), barAt(event)]);
      }}
      onPointerMove={(event) => drag && setDrag([drag[0], barAt(event)])}
      onPointerCancel={() => setDrag(null)}
      onPointerUp={(event) => {
        if (drag && drag[0] === barAt(event)) toggle(drag[0], event);
        else if (drag) choose(keysOf(drag[0], barAt(event)));
        setDrag(null);
      }}
    >
      {bars.map(({ key, label, count, selected }, at) => {
        const rows = counted(count, summary.coverage ? "sampled row" : "row");
        const description = `${label}: ${rows}${selected === null ? "" : `, ${grouped(selected)} of those shown`}`;
        return (
          <button
            type="button"
            title={description}
            aria-label={description}
            aria-pressed={chosen.includes(key)}
            tabIndex={at === within(cursor.at) ? 0 : -1}
            onClick={(event) => event.detail === 0 && toggle(at, event)}
          >
            <i
              class={selected === null ? undefined : "all"}
              style={{ height: height(count / tallest) }}
            />
            {selected !== null && (
              <i class="selected" style={{ height: height(selected * unit) }} />
            )}
          </button>
        );
      })}
    </fieldset>
  );
}
