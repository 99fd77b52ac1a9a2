import { useState } from "preact/hooks";
import { Action, Awaited, CodeBlock, Notice } from "../controls";
import { useAnswer, useResetting, useSession } from "../session";
import { Value } from "../ValuePanel";

const DTYPES = [
  ...["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"],
  ...["float16", "float32", "float64", "complex64", "complex128", "bool"],
];

/** Says how a file's bytes are shown, with the line that reads them that way. */
export function ReadingNote() {
  const { state, change } = useSession();
  if (!state.reading) return null;
  return (
    <section class="reading" aria-label="Encodings">
      <CodeBlock title={state.reading.text} code={state.reading.line} />
      {state.reading.can_apply && (
        <Action onAct={() => change("read_arrays", {})}>Read as arrays</Action>
      )}
    </section>
  );
}

/** Tries a dtype and a shape on one cell's bytes. */
export function RawForm({ row, column }: { row: number; column: string }) {
  const { state, change } = useSession();
  const [dtype, setDtype] = useState("uint8");
  const [shape, setShape] = useState("");
  const [start, setStart] = useResetting(0, dtype, shape);
  const answer = useAnswer("preview_raw", { row, column, dtype, shape, start });
  return (
    <fieldset class="raw-form" aria-label="Read as an array">
      <div class="toolbar">
        <h3>Read as an array</h3>
        <label>
          <span>dtype</span>
          <select value={dtype} onChange={(event) => setDtype(event.currentTarget.value)}>
            {DTYPES.map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
        </label>
        <label>
          <span>Shape</span>
          <input
            value={shape}
            placeholder="height, width, 3"
            spellcheck={false}
            onInput={(event) => setShape(event.currentTarget.value)}
          />
        </label>
        {Boolean(answer.value?.shapes.length) && <span class="muted">These fit:</span>}
        {answer.value?.shapes.map((text) => (
          <button type="button" aria-pressed={text === shape} onClick={() => setShape(text)}>
            ({text})
          </button>
        ))}
      </div>
      <Awaited answer={answer}>
        {({ value, line, problem }) => (
          <>
            {problem !== null && <Notice level="warning">{problem}</Notice>}
            {value !== null && <Value title="Preview" value={value} onMove={setStart} />}
            {line !== null && (
              <div class="reading">
                <CodeBlock title="Code to read it this way" code={line} />
                {state.tabs.includes("Batches") && (
                  <Action onAct={() => change("read_arrays", { column, dtype, shape })}>
                    Read the column this way
                  </Action>
                )}
              </div>
            )}
          </>
        )}
      </Awaited>
    </fieldset>
  );
}
