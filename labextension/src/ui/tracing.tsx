import { useEffect, useRef, useState } from "preact/hooks";
import type { Params, Result } from "../messages";
import type { Remark, Value } from "../protocol";
import { Icon, Notice } from "./controls";
import { useAnswer, useLasting, useSession } from "./session";

const POLL_MS = 250;

/** A view that runs the pipeline. The request is repeated for as long as the kernel says to wait. */
export function useTracing<M extends "steps" | "epochs", T>(
  method: M,
  params: Params<M>,
  viewOf: (reply: Result<M>) => T | null,
  onShown?: () => void,
) {
  const { state, peer } = useSession();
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
  const isSlow = useLasting(isBusy);
  const reason = {
    cell: "A cell is running, and may be using this pipeline. This is drawn once it ends.",
    pipeline: "Running the pipeline…",
    peer: `Waiting for ${peer}…`,
  }[waiting ?? "peer"];
  const status =
    error !== undefined && !isLoading ? (
      <Notice level="error">{error}</Notice>
    ) : isSlow ? (
      <Notice level="pending">{reason}</Notice>
    ) : (
      last.current === null && <p class="empty">Loading…</p>
    );
  return { view: last.current, status, isBusy };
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
    <span class="value words">
      {words.map(({ text, is_changed }) => (
        <>{is_changed ? <mark>{text}</mark> : <span>{text}</span>} </>
      ))}
    </span>
  );
}
