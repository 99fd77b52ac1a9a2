import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Interrupted, type Params, type Result } from "../messages";
import type { Remark, Value } from "../protocol";
import { Icon, Notice } from "./controls";
import { messageOf, useAnswer, useLasting, useSession } from "./session";

const POLL_MS = 250;

type Waiting = Result<"run_again">;

interface Progress {
  isBusy: boolean;
  waiting: Waiting;
  error?: string;
}

/** A view that runs the pipeline. The request is repeated for as long as the kernel says to wait. */
export function useTracing<M extends "steps" | "epochs", T>(
  method: M,
  params: Params<M>,
  viewOf: (reply: Result<M>) => T | null,
  onShown?: () => void,
) {
  const { state } = useSession();
  const [polls, setPolls] = useState(0);
  const { value, error, isLoading } = useAnswer(method, params, [polls, state.options]);
  const waiting = value?.waiting ?? null;
  const fresh = value === undefined ? null : viewOf(value);
  const last = useRef(fresh);
  if (fresh !== null || error !== undefined) last.current = fresh;
  useEffect(() => {
    const timer = waiting ? setTimeout(() => setPolls(polls + 1), POLL_MS) : undefined;
    return () => clearTimeout(timer);
  }, [value]);
  useEffect(() => {
    if (fresh !== null) onShown?.();
  }, [fresh]);
  const isBusy = isLoading || waiting !== null;
  const progress: Progress = { isBusy, waiting, error: isLoading ? undefined : error };
  return { view: last.current, progress };
}

/** Has the kernel check the pipeline as it is now. Every tab then follows the new state. */
function useRerun(): [Progress | null, () => void] {
  const { ask, change, state } = useSession();
  const [progress, setProgress] = useState<Progress | null>(null);
  useEffect(() => setProgress((old) => (old?.isBusy ? old : null)), [state.revision]);
  const rerun = async () => {
    if (progress?.isBusy) return;
    try {
      let waiting: Waiting = null;
      do {
        setProgress({ isBusy: true, waiting });
        if (waiting) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        waiting = await ask("run_again", {});
      } while (waiting);
      await change("state", {});
      setProgress(null);
    } catch (error) {
      const failure = { isBusy: false, waiting: null, error: messageOf(error) };
      setProgress(error instanceof Interrupted ? null : failure);
    }
  };
  return [progress, rerun];
}

/** The frame of Steps and Epochs: a bar with the tab's `controls`, any wait, and the picture. */
export function TracingFrame(props: {
  progress: Progress;
  controls: ComponentChildren;
  children: ComponentChildren;
}) {
  const { peer } = useSession();
  const [rerunning, rerun] = useRerun();
  const { isBusy, waiting, error } = rerunning ?? props.progress;
  const isSlow = useLasting(isBusy);
  const reason = {
    cell: "A cell is running, and may be using this pipeline. This is drawn once it ends.",
    pipeline: "Running the pipeline…",
    peer: `Waiting for ${peer}…`,
  }[waiting ?? "peer"];
  return (
    <div class="tracing">
      <div class="toolbar">
        {props.controls}
        <button
          type="button"
          class="link run-again"
          title="Check the pipeline as it is now, and draw it again"
          aria-disabled={rerunning?.isBusy}
          onClick={(event) => event.detail > 1 || rerun()}
        >
          Run again
        </button>
      </div>
      {error !== undefined ? (
        <Notice level="error">{error}</Notice>
      ) : isSlow ? (
        <Notice level="pending">{reason}</Notice>
      ) : (
        !props.children && <p class="empty">Loading…</p>
      )}
      {props.children && (
        <div class="tracing" aria-busy={isBusy}>
          {props.children}
        </div>
      )}
    </div>
  );
}

export function Remarks({ remarks }: { remarks: Remark[] }) {
  return (
    <ul class="findings remarks" aria-label="Findings">
      {remarks.map(({ code, severity, message, help }) => (
        <li aria-label={code}>
          <Icon name={severity} />
          <div>
            <p class="label">
              <b>{severity}</b> <code>{code}</code>
            </p>
            <p class="message">{message}</p>
            <p class="muted">help: {help}</p>
          </div>
        </li>
      ))}
    </ul>
  );
}

/** A picture, or words with the changed ones marked, or a single value. */
export function ValueView({ value: { cell, words } }: { value: Value }) {
  if (cell.image) return <img class="value" src={cell.image} alt={cell.text} title={cell.text} />;
  if (words === null) return <span class="value">{cell.text}</span>;
  return (
    <span class="value">
      {words.map(({ text, is_changed }) => (
        <>{is_changed ? <mark>{text}</mark> : <span>{text}</span>} </>
      ))}
    </span>
  );
}
