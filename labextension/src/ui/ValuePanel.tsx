import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Params } from "../messages";
import type { WholeValue } from "../protocol";
import { Awaited, IconButton, Pager } from "./controls";
import { useAnswer } from "./session";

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
        <div tabIndex={0}>
          {value.text !== null ? <pre>{value.text}</pre> : <HeatGrid lines={value.lines} />}
        </div>
      </div>
    </>
  );
}

function HeatGrid({ lines }: { lines: WholeValue["lines"] }) {
  return (
    <table class="heat" aria-label="Array">
      <thead>
        <tr>
          <td />
          {lines[0]?.values.map((_, at) => (
            <th scope="col">{at}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {lines.map(({ label, values, heat, padding }) => (
          <tr>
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
