import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Params } from "../messages";
import type { WholeValue } from "../protocol";
import { Awaited, IconButton, Pager } from "./controls";
import { useAnswer } from "./session";

const LINE_HEIGHT = 19;
const DRAWN_LINES = 20; // enough to fill the box, which is at most 320px high
const MAX_CELL_LETTERS = 24;

interface ValueProps<M extends "cell" | "batch_cell"> {
  title: string;
  method: M;
  place: Omit<Params<M>, "start">;
  /** Shown below bytes that could be tried as an array. */
  rawForm?: ComponentChildren;
  onClose: () => void;
}

/** A panel that shows one cell in full. */
export function ValuePanel<M extends "cell" | "batch_cell">({
  title,
  method,
  place,
  rawForm,
  onClose,
}: ValueProps<M>) {
  const [start, setStart] = useState(0);
  const answer = useAnswer(method, { ...place, start } as Params<M>);
  const panel = useRef<HTMLElement>(null);
  const hasValue = answer.value !== undefined;
  useEffect(() => {
    if (hasValue) panel.current?.scrollIntoView({ block: "nearest" });
  }, [hasValue]);
  return (
    <section class="column-panel" aria-label="Value" ref={panel}>
      <IconButton icon="close" label="Close the value" onClick={onClose} />
      <Awaited answer={answer}>
        {(value) => <Value title={title} value={value} onMove={setStart} />}
      </Awaited>
      {answer.value?.may_be_raw && rawForm}
    </section>
  );
}

export function Value(props: { title: string; value: WholeValue; onMove: (to: number) => void }) {
  const { title, value, onMove } = props;
  const [scrollTop, setScrollTop] = useState(0);
  return (
    <>
      <header>
        <h3>{title}</h3>
        <span class="muted">{value.description}</span>
        <Pager
          unit={value.unit}
          from={value.start}
          to={value.stop}
          count={value.count}
          step={value.step}
          onMove={onMove}
        />
      </header>
      <div class="whole">
        {value.image && <img src={value.image} alt={value.description} />}
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
        <div tabIndex={0} onScroll={({ currentTarget: box }) => setScrollTop(box.scrollTop)}>
          {value.text !== null ? (
            <pre>{value.text}</pre>
          ) : (
            <HeatGrid lines={value.lines} scrollTop={scrollTop} />
          )}
        </div>
      </div>
    </>
  );
}

/** Only the lines in view are drawn. Thousands of sticky cells would slow the whole page. */
function HeatGrid({ lines, scrollTop }: { lines: WholeValue["lines"]; scrollTop: number }) {
  const lastFirst = Math.max(lines.length - DRAWN_LINES, 0);
  const first = Math.max(Math.min(Math.floor(scrollTop / LINE_HEIGHT) - 1, lastFirst), 0);
  const longest = useMemo(
    () => Math.max(...lines.flatMap(({ values }) => values.map((text) => text.length))),
    [lines],
  );
  const sizes = {
    "--line-height": `${LINE_HEIGHT}px`,
    "--cell-width": `${Math.min(longest, MAX_CELL_LETTERS)}ch`,
    paddingTop: `${first * LINE_HEIGHT}px`,
    paddingBottom: `${(lastFirst - first) * LINE_HEIGHT}px`,
  };
  return (
    <table class="heat" aria-label="Array" aria-rowcount={lines.length + 1} style={sizes}>
      <thead>
        <tr>
          <td />
          {lines[0]?.values.map((_, at) => (
            <th scope="col">{at}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {lines.slice(first, first + DRAWN_LINES).map(({ label, values, heat, padding }) => (
          <tr key={label}>
            <th scope="row">{label}</th>
            {values.map((text, at) =>
              at >= values.length - padding ? (
                <td class="padding" title="padding">
                  {text}
                </td>
              ) : (
                <td style={{ "--heat": heat[at] ?? 0 }}>{text}</td>
              ),
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
