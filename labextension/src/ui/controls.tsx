import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { classes, grouped, ungrouped } from "./format";
import { type Answer, useLasting, useSession } from "./session";

const KEPT_LETTERS = 7;

const ICONS = {
  previous: "M10 3 5 8l5 5",
  next: "m6 3 5 5-5 5",
  close: "m4 4 8 8m0-8-8 8",
  unsorted: "M5 6.5l3-3 3 3m-6 3 3 3 3-3",
  ascending: "M8 13V3M4.5 6.5 8 3l3.5 3.5",
  descending: "M8 3v10M4.5 9.5 8 13l3.5-3.5",
  hide: "M2 8s2.2-4 6-4 6 4 6 4-2.2 4-6 4-6-4-6-4m1 5L13 3",
  play: "M5 3v10l8-5z",
  pause: "M5.5 3v10m5-10v10",
  ok: "M8 1.5a6.5 6.5 0 1 0 .01 0M5 8.2l2.2 2.2L11 6",
  error: "M8 1.5a6.5 6.5 0 1 0 .01 0M5.7 5.7l4.6 4.6m0-4.6-4.6 4.6",
  warning: "M8 2 1.5 13.5h13zm0 4.5v3.2m0 1.8v.1",
  info: "M8 1.5a6.5 6.5 0 1 0 .01 0M8 7.5v3.7M8 5v.1",
  pending: "M8 1.5A6.5 6.5 0 1 1 1.5 8",
};

type IconName = keyof typeof ICONS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon ${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

/** An icon button. It uses aria-disabled, since a disabled button would lose the focus. */
export function IconButton(props: {
  icon: IconName;
  label: string;
  isOff?: boolean;
  onClick: () => void;
}) {
  return (
    <button
      type="button"
      class="square"
      aria-label={props.label}
      title={props.label}
      aria-disabled={props.isOff}
      onClick={() => props.isOff || props.onClick()}
    >
      <Icon name={props.icon} />
    </button>
  );
}

/** A button that changes something. It ignores double-clicks, and clicks during a change. */
export function Action(props: {
  class?: string;
  label?: string;
  onAct: () => void;
  children: ComponentChildren;
}) {
  const { isChanging } = useSession();
  return (
    <button
      type="button"
      class={props.class}
      aria-label={props.label}
      aria-disabled={isChanging}
      onClick={(event) => isChanging || event.detail > 1 || props.onAct()}
    >
      {props.children}
    </button>
  );
}

/** Text that is cut in its middle where it does not fit, since names often differ only at the end. */
export function Name({ text, class: kind }: { text: string; class?: string }) {
  const letters = [...text];
  if (letters.length <= 2 * KEPT_LETTERS) return <span class={kind}>{text}</span>;
  return (
    <span class={classes(kind, "name")} title={text}>
      <span>{letters.slice(0, -KEPT_LETTERS).join("")}</span>
      <span>{letters.slice(-KEPT_LETTERS).join("")}</span>
    </span>
  );
}

/** A text field that commits on Enter or on blur, and then shows the value in effect. */
export function Field(props: {
  label: string;
  value: string;
  width: number;
  placeholder?: string;
  onCommit: (text: string) => Promise<unknown>;
}) {
  const [draft, setDraft] = useState<string | null>(null);
  const commit = async (text: string) => {
    await props.onCommit(text);
    setDraft((typed) => (typed === text ? null : typed));
  };
  return (
    <label>
      <span>{props.label}</span>
      <input
        inputMode="numeric"
        style={{ width: `${props.width + 2}ch` }}
        value={draft ?? props.value}
        placeholder={props.placeholder}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onChange={(event) => commit(event.currentTarget.value)}
      />
    </label>
  );
}

export function Toggle(props: {
  label: string;
  isOn: boolean;
  onToggle: (isOn: boolean) => unknown;
}) {
  const [asked, setAsked] = useState<boolean | null>(null);
  return (
    <label>
      <input
        type="checkbox"
        checked={asked ?? props.isOn}
        onChange={async ({ currentTarget: { checked } }) => {
          setAsked(checked);
          await props.onToggle(checked);
          setAsked((latest) => (latest === checked ? null : latest));
        }}
      />
      {props.label}
    </label>
  );
}

/** Previous, a number to type, and next. `count` is null where there is no end. */
export function Stepper(props: {
  label: string;
  unit: string;
  at: number;
  count: number | null;
  isCountUnknown?: boolean;
  onMove: (to: number) => void;
}) {
  const { at, unit, onMove } = props;
  const last = props.count === null ? 10 ** 12 : Math.max(props.count - 1, 0);
  const [draft, setDraft] = useState<string | null>(null);
  const jump = (text: string) => {
    const digits = ungrouped(text);
    if (/^\d+$/.test(digits)) onMove(Math.min(Number(digits), last));
    setDraft(null);
  };
  return (
    <div class="stepper">
      <IconButton
        icon="previous"
        label={`Previous ${unit}`}
        isOff={at <= 0}
        onClick={() => onMove(at - 1)}
      />
      <IconButton
        icon="next"
        label={`Next ${unit}`}
        isOff={at >= last}
        onClick={() => onMove(at + 1)}
      />
      <label>
        <span>{props.label}</span>
        <input
          inputMode="numeric"
          style={{ width: `${Math.min(String(last).length, 9) + 3}ch` }}
          value={draft ?? String(at)}
          onInput={(event) => setDraft(event.currentTarget.value)}
          onChange={(event) => jump(event.currentTarget.value)}
        />
      </label>
      <span class="muted">
        {props.count === null
          ? `(from 0${props.isCountUnknown ? "" : ", with no end"})`
          : `(0 to ${grouped(last)})`}
      </span>
    </div>
  );
}

/** Previous and next buttons, around the range that is shown. */
export function Pager(props: {
  unit: string;
  from: number;
  to: number;
  count: number;
  step: number;
  onMove: (to: number) => void;
}) {
  const { unit, from, to, count, onMove } = props;
  if (from === 0 && to >= count) return null;
  return (
    <div class="stepper">
      <IconButton
        icon="previous"
        label={`Previous ${unit}`}
        isOff={from === 0}
        onClick={() => onMove(Math.max(from - props.step, 0))}
      />
      <IconButton
        icon="next"
        label={`Next ${unit}`}
        isOff={to >= count}
        onClick={() => onMove(to)}
      />
      <span class="muted">
        {unit} {grouped(from + 1)} to {grouped(to)} of {grouped(count)}
      </span>
    </div>
  );
}

export function Notice(props: { level: IconName; children: ComponentChildren }) {
  return (
    <div class={`notice ${props.level}`} role={props.level === "error" ? "alert" : "status"}>
      <Icon name={props.level} />
      <div>{props.children}</div>
    </div>
  );
}

/** A reply's content, or else its error or a loading message. */
export function Awaited<T>(props: {
  answer: Answer<T>;
  children: (value: T) => ComponentChildren;
}) {
  const { value, error, isLoading } = props.answer;
  const { peer } = useSession();
  const isSlow = useLasting(isLoading);
  const waiting = `Waiting for ${peer}…`;
  if (error !== undefined) return <Notice level="error">{error}</Notice>;
  if (value === undefined) return <p class="empty">{isSlow ? waiting : "Loading…"}</p>;
  return (
    <div class="awaited" aria-busy={isLoading}>
      {props.children(value)}
      {isSlow && <output class="waiting">{waiting}</output>}
    </div>
  );
}

export function CodeBlock({ title, code }: { title: string; code: string }) {
  const block = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState<string | null>(null);
  const copy = async () => {
    // There is no clipboard on plain http, so the text is also selected for Ctrl+C.
    if (block.current) getSelection()?.selectAllChildren(block.current);
    await navigator.clipboard?.writeText(code).then(() => setCopied(code));
  };
  return (
    <section class="code" aria-label={title}>
      <header>
        <h3>{title}</h3>
        <button type="button" onClick={copy}>
          {copied === code ? "Copied" : "Copy"}
        </button>
      </header>
      <pre ref={block}>{code}</pre>
    </section>
  );
}
