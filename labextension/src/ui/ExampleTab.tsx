import { useRef, useState } from "preact/hooks";
import type { ExampleView, Span } from "../protocol";
import { Awaited, Icon, Stepper } from "./controls";
import { classes, counted } from "./format";
import { useAnswer, useSession } from "./session";

const ROLES = ["tag", "length", "key", "value", "checksum"];
const DATA = /("(?:[^"\\]|\\.)*"|\[[^\]]*\])/;
const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function ExampleTab() {
  const { state } = useSession();
  const [wanted, setWanted] = useState({ row: 0, is_backwards: false });
  const asked = { ...wanted, row: Math.max(Math.min(wanted.row, state.last_row), 0) };
  const answer = useAnswer("example", asked, state.options?.batch_size);
  // The reply skips rows that are not in the feed.
  const row = answer.isLoading ? asked.row : (answer.value?.row ?? asked.row);
  if (state.rows === 0) return <p class="empty">There are no {state.noun}s to show.</p>;
  return (
    <>
      <div class="toolbar">
        <Stepper
          label={state.noun === "row" ? "Row" : "Record"}
          unit={state.noun}
          at={row}
          count={state.last_row + 1}
          onMove={(to) => setWanted({ row: to, is_backwards: to < row })}
        />
        {answer.value && <span class="muted">{counted(answer.value.bytes, "byte")} on disk</span>}
        <span class="spacer" />
        <span>
          {ROLES.map((role) => (
            <span class={`span is-${role}`}>{role}</span>
          ))}
        </span>
      </div>
      <Awaited answer={answer}>{(example) => <Listing example={example} />}</Awaited>
    </>
  );
}

function Listing({ example }: { example: ExampleView }) {
  const spans = example.lines.flatMap((line) => line.spans);
  const [chosen, setChosen] = useState<number | null>(null);
  const listing = useRef<HTMLTableElement>(null);
  const active = chosen === null ? undefined : spans[chosen];
  // One tab stop for all the bytes; the arrow keys go from one part to the next.
  const step = (event: KeyboardEvent, at: number) => {
    const by = STEPS[event.key];
    if (!by) return;
    event.preventDefault();
    listing.current?.querySelectorAll("button")[at + by]?.focus();
  };
  const part = (span: Span) => {
    const at = spans.indexOf(span);
    return (
      <button
        type="button"
        class={classes("span", `is-${span.role}`, span === active && "active")}
        tabIndex={span === (active ?? spans[0]) ? 0 : -1}
        aria-label={`${span.role} ${span.hex}`}
        onMouseEnter={() => setChosen(at)}
        onFocus={() => setChosen(at)}
        onKeyDown={(event) => step(event, at)}
      >
        {span.hex}
      </button>
    );
  };
  return (
    <>
      <output class="meaning" aria-label="Meaning">
        {active ? (
          <>
            <b>
              {active.size === 1
                ? `Byte ${active.start}:`
                : `Bytes ${active.start} to ${active.start + active.size - 1}:`}
            </b>{" "}
            {active.meaning}
          </>
        ) : (
          <span class="muted">
            Point at any bytes, or tab to them and use the arrow keys, to see what they mean.
          </span>
        )}
      </output>
      <div class="listing">
        <table ref={listing} aria-label="Example text and wire bytes">
          <tbody>
            {example.lines.map((line) => (
              <tr>
                <td
                  class={classes("text", line.depth > 0 && "inner")}
                  style={{ "--depth": line.depth }}
                >
                  <code>
                    {line.text.split(DATA).map((text, at) => (at % 2 ? <b>{text}</b> : text))}
                  </code>
                  {line.change && (
                    <p class="change">
                      <Icon name={line.is_lossy ? "warning" : "info"} /> {line.change}
                    </p>
                  )}
                </td>
                <td class="bytes">{line.spans.map(part)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {example.note && <p class="footnote">{example.note}</p>}
    </>
  );
}
