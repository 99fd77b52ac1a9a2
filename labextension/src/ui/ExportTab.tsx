import { useEffect, useState } from "preact/hooks";
import type { Estimate, ExportForm, ExportStatus } from "../protocol";
import { Meter } from "./charts";
import { Awaited, CodeBlock, Notice, Toggle } from "./controls";
import { counted } from "./format";
import { messageOf, useAnswer, useSession } from "./session";

const POLL_MS = 200;
const IDLE: ExportStatus = {
  phase: "idle",
  text: "",
  share: null,
  read_back: null,
  warnings: [],
  parse_code: null,
};

const STARTING: ExportStatus = { ...IDLE, phase: "running", text: "Starting" };

export function ExportTab({ onExported }: { onExported: () => void }) {
  const { ask, state } = useSession();
  const [form, setForm] = useState<ExportForm>({
    path: "data.tfrecord",
    shards: "1",
    compression: "infer",
    as_fed: false,
  });
  const [status, setStatus] = useState(IDLE);
  const answer = useAnswer("estimate", { as_fed: form.as_fed }, state.options);
  const follow = (reply: Promise<ExportStatus>) =>
    reply.then(setStatus, (error) =>
      setStatus({ ...IDLE, phase: "failed", text: messageOf(error) }),
    );
  const start = (overwrite: boolean) => {
    setStatus(STARTING);
    follow(ask("export", { ...form, overwrite }));
  };
  const edit = (changes: Partial<ExportForm>) => {
    setForm({ ...form, ...changes });
    if (status.phase === "exists") setStatus(IDLE); // the question was about another path
  };
  useEffect(() => {
    if (status.phase !== "running") return onExported();
    if (status === STARTING) return; // a poll now could be answered about the export before
    const timer = setTimeout(() => follow(ask("export_status", {})), POLL_MS);
    return () => clearTimeout(timer);
  }, [ask, status]);

  const isRunning = status.phase === "running";
  const isCompressed =
    form.compression === "infer" ? /\.gz\s*$/i.test(form.path) : form.compression !== "";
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
            onInput={(event) => edit({ path: event.currentTarget.value })}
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
            onChange={(event) => edit({ compression: event.currentTarget.value })}
          >
            <option value="infer">by name</option>
            <option value="">none</option>
            <option value="gzip">gzip</option>
            <option value="zlib">zlib</option>
          </select>
        </label>
        <Toggle label="As fed" isOn={form.as_fed} onToggle={(as_fed) => edit({ as_fed })} />
        <button type="submit" class="primary" aria-disabled={isRunning}>
          Export
        </button>
      </form>
      <Outcome
        status={status}
        onOverwrite={() => start(true)}
        onKeep={() => setStatus(IDLE)}
        onCancel={() => follow(ask("cancel_export", {}))}
      />
      <Awaited answer={answer}>
        {(estimate) => (
          <>
            <p class="estimate">
              <b>
                {estimate.rows}, about {isCompressed ? estimate.compressed : estimate.plain}.
              </b>{" "}
              <span class="muted">
                {form.as_fed
                  ? "In the order of the batches, epochs included."
                  : "Each row once, in source order."}
              </span>{" "}
              {!isCompressed && estimate.is_worth_compressing && (
                <button
                  type="button"
                  class="link"
                  onClick={() =>
                    edit({
                      path: `${form.path.trim().replace(/\.gz$/i, "")}.gz`,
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
    </>
  );
}

function Outcome(props: {
  status: ExportStatus;
  onOverwrite: () => void;
  onKeep: () => void;
  onCancel: () => void;
}) {
  const { phase, text, share, read_back, warnings } = props.status;
  switch (phase) {
    case "idle":
      return null;
    case "running":
      return (
        <div class="toolbar">
          <progress aria-label="Export" value={share ?? 0} />
          <span>{text}</span>
          <button type="button" onClick={props.onCancel}>
            Cancel
          </button>
        </div>
      );
    case "exists":
      return (
        <Notice level="warning">
          {text} Overwrite it?
          <span class="choices">
            <button type="button" onClick={props.onOverwrite}>
              Overwrite
            </button>
            <button type="button" onClick={props.onKeep}>
              Keep it
            </button>
          </span>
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
            <tr key={column.id}>
              <th scope="row">{column.key}</th>
              <td class="muted">{column.type}</td>
              <td>
                {column.can_be_raw ? (
                  <select
                    aria-label={`Encoding of ${column.key}`}
                    value={column.is_raw ? "raw" : "list"}
                    onChange={(event) =>
                      change("set_raw", {
                        column: column.id,
                        is_raw: event.currentTarget.value === "raw",
                      })
                    }
                  >
                    <option value="list">{column.stored_as}</option>
                    <option value="raw">raw bytes</option>
                  </select>
                ) : (
                  <span class="fixed">{column.stored_as}</span>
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
