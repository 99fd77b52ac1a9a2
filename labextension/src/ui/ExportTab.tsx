import { useEffect, useState } from "preact/hooks";
import type { Estimate } from "../protocol";
import { Meter } from "./charts";
import { Action, Awaited, CodeBlock, Notice, Toggle } from "./controls";
import type { ExportFields, Exporting } from "./exporting";
import { counted } from "./format";
import { useAnswer, useSession } from "./session";

const ENCODINGS: Record<string, string> = {
  raw: "raw bytes",
  tensor: "tensor",
  png: "PNG",
  jpeg: "JPEG (lossy)",
  sequence: "feature list",
};

const GZ = /\.gz\s*$/i;

/** Whether the name says gzip and the compression does not. The field changed last then wins. */
const contradicts = (path: string, compression: string) =>
  GZ.test(path) && !["infer", "gzip"].includes(compression);

export function ExportTab({ exporting }: { exporting: Exporting }) {
  const { state } = useSession();
  const { status } = exporting;
  const [form, setForm] = useState<ExportFields>({
    path: "data.tfrecord",
    shards: "1",
    compression: "infer",
    in_batch_order: false,
    split: "",
    stratify: false,
  });
  // An export that began before a reload, or in another view, brings its form along.
  useEffect(() => {
    if (status.form === null) return;
    const { path, shards, compression, in_batch_order, split, stratify } = status.form;
    setForm({
      path,
      shards: String(shards ?? 1),
      compression: compression ?? "",
      in_batch_order,
      split: split.join("/"),
      stratify,
    });
  }, [JSON.stringify(status.form)]);
  const answer = useAnswer("estimate", { in_batch_order: form.in_batch_order }, state.options);
  const start = (overwrite: boolean) =>
    exporting.start({ ...form, stratify: form.stratify && state.can_stratify }, overwrite);
  const edit = (changes: Partial<ExportFields>) => {
    setForm({ ...form, ...changes });
    if (status.phase === "exists") exporting.dismiss(); // the question was about other files
  };

  const isRunning = status.phase === "running";
  const isCompressed = form.compression === "infer" ? GZ.test(form.path) : form.compression !== "";
  return (
    <>
      <form
        class="toolbar"
        onSubmit={(event) => {
          event.preventDefault();
          if (!isRunning) start(false);
        }}
      >
        <label class="grows">
          <span>Path</span>
          <input
            value={form.path}
            spellcheck={false}
            onInput={({ currentTarget: { value: path } }) =>
              edit(contradicts(path, form.compression) ? { path, compression: "infer" } : { path })
            }
          />
        </label>
        <label>
          <span>Shards</span>
          <input
            inputMode="numeric"
            style={{ width: "6ch" }}
            value={form.shards}
            onInput={(event) => edit({ shards: event.currentTarget.value })}
          />
        </label>
        <label>
          <span>Compression</span>
          <select
            value={form.compression}
            onChange={({ currentTarget: { value: compression } }) =>
              edit({
                compression,
                path: contradicts(form.path, compression) ? form.path.replace(GZ, "") : form.path,
              })
            }
          >
            <option value="infer">by name</option>
            <option value="">none</option>
            <option value="gzip">gzip</option>
            <option value="zlib">zlib</option>
          </select>
        </label>
        <label>
          <span>Split</span>
          <select
            value={state.preprocessed?.split ?? form.split}
            disabled={state.preprocessed !== null}
            onChange={(event) => edit({ split: event.currentTarget.value })}
          >
            <option value="">none</option>
            {["80/20", "90/10", "80/10/10", "70/15/15"].map((split) => (
              <option value={split}>{split}</option>
            ))}
          </select>
        </label>
        {form.split && state.can_stratify && !state.preprocessed && (
          <Toggle
            label="Stratify"
            isOn={form.stratify}
            onToggle={(stratify) => edit({ stratify })}
          />
        )}
        <Toggle
          label="In batch order"
          isOn={form.in_batch_order}
          onToggle={(in_batch_order) => edit({ in_batch_order })}
        />
        <button
          type="submit"
          class="primary"
          aria-disabled={isRunning}
          onClick={(event) => event.detail > 1 && event.preventDefault()}
        >
          Export
        </button>
      </form>
      <Outcome exporting={exporting} onOverwrite={() => start(true)} />
      <Awaited answer={answer}>
        {(estimate) => (
          <>
            <p>
              <b>
                {estimate.rows}, about {isCompressed ? estimate.compressed : estimate.plain}
                {estimate.part && `, from ${estimate.part}`}.
              </b>{" "}
              <span class="muted">
                {form.in_batch_order
                  ? "In the order of the batches, epochs included."
                  : `Each row once, in ${estimate.is_bucketed ? "buckets" : "source order"}.`}{" "}
                {state.preprocessed?.split && "The test rows go to a file of their own. "}
                {form.split &&
                  !state.preprocessed &&
                  `Split at random into train${form.split.split("/").length > 2 ? ", validation" : ""} and test files.`}{" "}
                {estimate.note}
              </span>{" "}
              {!isCompressed && estimate.is_worth_compressing && (
                <button
                  type="button"
                  class="link"
                  onClick={() =>
                    edit({
                      path: `${form.path.trim().replace(GZ, "")}.gz`,
                      compression: "gzip",
                    })
                  }
                >
                  Use gzip: about {estimate.compressed}
                </button>
              )}
            </p>
            <Columns estimate={estimate} />
          </>
        )}
      </Awaited>
      {status.parse_code && <CodeBlock title="Read it with TensorFlow" code={status.parse_code} />}
      {status.label_map && <CodeBlock title="Label map" code={status.label_map} />}
    </>
  );
}

function Outcome({ exporting, onOverwrite }: { exporting: Exporting; onOverwrite: () => void }) {
  const { status, isWaiting, isCancelling } = exporting;
  const { phase, text, share, files, read_back, warnings } = status;
  // Behind a busy kernel, only an export that would replace files waits to hear of a Cancel.
  const canCancel = status.can_cancel && !isCancelling && (!isWaiting || status.form?.overwrite);
  switch (phase) {
    case "idle":
      return null;
    case "running":
      return (
        <div class="toolbar">
          <progress aria-label="Export" value={share ?? 0} />
          <span>{isCancelling ? "Cancelling" : text}</span>
          {canCancel && <Action onAct={exporting.cancel}>Cancel</Action>}
          {isWaiting && <span class="muted">Waiting for the kernel…</span>}
        </div>
      );
    case "exists":
      return (
        <Notice level="warning">
          {text}
          <ul class="files" aria-label="Files that would go">
            {files.map((name) => (
              <li>{name}</li>
            ))}
          </ul>
          <div class="choices">
            <Action onAct={onOverwrite}>Overwrite</Action>
            <Action onAct={exporting.dismiss}>{files.length > 1 ? "Keep them" : "Keep it"}</Action>
          </div>
        </Notice>
      );
    case "failed":
      return <Notice level="error">{text}</Notice>;
    case "cancelled":
      return <Notice level="info">{text}</Notice>;
    case "done":
      return (
        <>
          <Notice level="ok">
            {text}
            <p class="muted">{read_back}</p>
          </Notice>
          {warnings.length > 0 && <Notice level="warning">{warnings.join("\n")}</Notice>}
        </>
      );
  }
}

function Columns({ estimate }: { estimate: Estimate }) {
  const { change } = useSession();
  return (
    <div class="sizes">
      <table class="plain" aria-label="Columns to export">
        <thead>
          <tr>
            <th scope="col">column</th>
            <th scope="col">type</th>
            <th scope="col">stored as</th>
            <th scope="col" colSpan={2} class="numeric">
              size before compression
            </th>
          </tr>
        </thead>
        <tbody>
          {estimate.columns.map((column) => (
            <tr key={column.handle}>
              <th scope="row">{column.key}</th>
              <td class="muted">{column.type}</td>
              <td>
                {column.encodings.length > 1 ? (
                  <select
                    aria-label={`Encoding of ${column.key}`}
                    value={column.encoding}
                    onChange={({ currentTarget: { value } }) =>
                      change("set_encoding", {
                        column: column.handle,
                        encoding: value === "list" ? null : value,
                      })
                    }
                  >
                    {column.encodings.map((name) => (
                      <option value={name}>{ENCODINGS[name] ?? column.stored_as}</option>
                    ))}
                  </select>
                ) : (
                  <span class="fixed">{ENCODINGS[column.encoding] ?? column.stored_as}</span>
                )}
              </td>
              <td class="wide">
                <Meter share={column.share} />
              </td>
              <td class="numeric">{column.size}</td>
            </tr>
          ))}
        </tbody>
        {estimate.unlisted > 0 && (
          <caption>and {counted(estimate.unlisted, "smaller column")}</caption>
        )}
      </table>
    </div>
  );
}
