import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { Params } from "../messages";
import { type Chat, PAGE_TOKENS, type Passage, type RowText, type TokenSpan } from "../protocol";
import { Awaited, Icon, Pager } from "./controls";
import { classes, counted, grouped } from "./format";
import { useAnswer, useResetting } from "./session";

type Method = "text" | "batch_text";

interface RowProps<M extends Method> {
  noun: string;
  method: M;
  params: Omit<Params<M>, "index" | "starts">;
  version?: unknown;
  /** What to show of the first rows until the peer answers. */
  previews?: RowText[];
}

/** The rows at `indices` as text. Each is asked for by itself, so that a long one pages alone. */
export function TextView<M extends Method>(
  props: RowProps<M> & { name: string; indices: number[] },
) {
  return (
    <>
      <Legend />
      <ul class="texts" aria-label={props.name}>
        {props.indices.map((index, at) => (
          <li key={at}>
            <Row {...props} index={index} />
          </li>
        ))}
      </ul>
    </>
  );
}

/** The styles hide it above rows that have no tokens. */
export function Legend({ children }: { children?: ComponentChildren }) {
  return (
    <p class="tokens token-legend">
      <span class="trained">trained</span> <span class="masked">masked</span>{" "}
      <span class="padding">padding</span> <span class="special">special</span>{" "}
      <span class="at-fault">at fault</span>
      {children}
    </p>
  );
}

function Row<M extends Method>(props: RowProps<M> & { index: number }) {
  const { noun, method, params, version, index } = props;
  const [starts, setStarts] = useResetting<number[]>([], index, JSON.stringify(params));
  const answer = useAnswer(method, { ...params, index, starts } as Params<M>, version);
  const isUnanswered = answer.isLoading && answer.value === undefined;
  const preview = isUnanswered ? props.previews?.[index] : undefined;
  return (
    <Awaited<RowText> answer={preview ? { value: preview, isLoading: false } : answer}>
      {({ row, parts }: RowText) => {
        const title = `${noun} ${grouped(row)}`;
        const shown = parts.map((part) => ("spans" in part ? part.start : 0));
        if (parts.length === 0) return <p class="muted">This {noun} has no text.</p>;
        return parts.map((part, at) =>
          "spans" in part ? (
            <Tokens title={title} passage={part} onMove={(to) => setStarts(shown.with(at, to))} />
          ) : (
            <Turns title={title} chat={part} />
          ),
        );
      }}
    </Awaited>
  );
}

/** The tokens that differ from those of `other`, at the same positions, are marked. */
export function Tokens(props: {
  title: string;
  passage: Passage;
  other?: Passage;
  onMove: (start: number) => void;
}) {
  const { title, passage, other, onMove } = props;
  const { spans } = passage;
  const [current, setCurrent] = useResetting<number | null>(null, passage);
  const box = useRef<HTMLDivElement>(null);
  const tokenAt = (at: number) => box.current?.children[at] as HTMLElement | undefined;
  const firstFault = spans.findIndex((span) => span.faults.length > 0);
  // The tokens are drawn once, and only the class of the current one changes.
  const tokens = useMemo(() => {
    const ids = new Map(other?.spans.map((span) => [span.position, String(span.ids)]));
    return spans.map((span) => (
      <Token span={span} isChanged={other && ids.get(span.position) !== String(span.ids)} />
    ));
  }, [spans, other]);
  useEffect(() => {
    const token = current === null ? undefined : box.current?.children[current];
    token?.classList.add("current");
    return () => token?.classList.remove("current");
  }, [current]);
  useEffect(() => {
    const fault = spans[firstFault] && (box.current?.children[firstFault] as HTMLElement);
    box.current?.scrollTo(0, fault ? fault.offsetTop - box.current.clientHeight / 2 : 0);
  }, [spans, firstFault]);

  const point = ({ target }: Event) => {
    const at = [...(box.current?.children ?? [])].findIndex((t) => t.contains(target as Node));
    if (at >= 0) setCurrent(at);
  };
  /** The token on the next line up or down that is nearest to the current one. */
  const onNextLine = (from: number, step: number) => {
    const origin = tokenAt(from)?.getClientRects()[0];
    let at = from;
    let lineTop: number | undefined;
    for (let next = from + step; origin && spans[next]; next += step) {
      const rect = tokenAt(next)?.getClientRects()[0];
      if (!rect || Math.abs(rect.top - origin.top) < origin.height / 2) continue;
      lineTop ??= rect.top;
      if (Math.abs(rect.top - lineTop) > origin.height / 2) break;
      at = next;
      if (rect.left <= origin.left + 1 && origin.left + 1 < rect.right) break;
    }
    return at;
  };
  const move = (event: KeyboardEvent) => {
    const from = current ?? 0;
    const moves: Record<string, () => number> = {
      ArrowLeft: () => from - 1,
      ArrowRight: () => from + 1,
      ArrowUp: () => onNextLine(from, -1),
      ArrowDown: () => onNextLine(from, 1),
      Home: () => 0,
      End: () => spans.length - 1,
    };
    if (event.key === "PageDown" && passage.stop < passage.length) onMove(passage.stop);
    else if (event.key === "PageUp") onMove(Math.max(passage.start - PAGE_TOKENS, 0));
    else if (event.key in moves) {
      const to = Math.max(0, Math.min(moves[event.key]?.() ?? 0, spans.length - 1));
      setCurrent(to);
      tokenAt(to)?.scrollIntoView({ block: "nearest" });
    } else return;
    event.preventDefault();
    event.stopPropagation();
  };
  const span = current === null ? undefined : spans[current];
  return (
    <section class="passage" aria-label={`${passage.key} of ${title}`}>
      <Heading title={title} name={passage.key} facts={passage.facts}>
        {passage.faults.map((code) => (
          <span class="fault-code">
            <Icon name="warning" /> {code}
          </span>
        ))}
        <span class="spacer" />
        <Pager
          unit="tokens"
          from={passage.start}
          to={passage.stop}
          count={passage.length}
          step={PAGE_TOKENS}
          onMove={onMove}
        />
      </Heading>
      <div
        class="tokens"
        role="application"
        aria-label="Text. The arrow keys move between its tokens."
        // biome-ignore lint/a11y/noNoninteractiveTabindex: its keys move between the tokens
        tabIndex={0}
        ref={box}
        onPointerMove={point}
        onPointerDown={point}
        onPointerLeave={({ currentTarget }) => currentTarget.matches(":focus") || setCurrent(null)}
        onFocus={() => current === null && setCurrent(Math.max(firstFault, 0))}
        onBlur={() => setCurrent(null)}
        onKeyDown={move}
      >
        {tokens}
      </div>
      <output class="footnote" aria-label="Token">
        {span && described(span)}
      </output>
    </section>
  );
}

function Heading(props: {
  title: string;
  name: string;
  facts: string;
  children?: ComponentChildren;
}) {
  return (
    <header>
      <b>{props.title}</b>
      <span class="muted">
        {props.name} · {props.facts}
      </span>
      {props.children}
    </header>
  );
}

function Token({ span, isChanged }: { span: TokenSpan; isChanged?: boolean }) {
  const isTrained = span.labels.some((label) => label >= 0);
  return (
    <span
      class={classes(
        span.role,
        span.role === "padding" && isTrained && "trained",
        span.is_special && "special",
        isChanged && "changed",
        span.faults.length > 0 && "at-fault",
      )}
    >
      {span.text.replaceAll("\n", "↵\n").replaceAll("\t", "→\t") || "∅"}
      {span.repeats > 1 && <small> × {grouped(span.repeats)}</small>}
    </span>
  );
}

function described({ text, position, ids, labels, role, is_special, faults, repeats }: TokenSpan) {
  const last = position + ids.length * repeats - 1;
  const plural = ids.length > 1 ? "s" : "";
  return [
    last > position
      ? `positions ${grouped(position)} to ${grouped(last)}`
      : `position ${grouped(position)}`,
    `id${plural} ${ids.join(", ")}`,
    labels.length > 0 && `label${plural} ${labels.join(", ")}`,
    role !== "unlabelled" && role,
    is_special && "special",
    ...faults,
    `“${text.replaceAll("\n", "\\n").replaceAll("\t", "\\t")}”`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function Turns({ title, chat }: { title: string; chat: Chat }) {
  const shown = chat.turns.length < chat.length ? `the first ${chat.turns.length} of ` : "";
  return (
    <section class="passage" aria-label={`${chat.key} of ${title}`}>
      <Heading title={title} name={chat.key} facts={shown + counted(chat.length, "turn")} />
      <dl class="turns">
        {chat.turns.map(({ role, text, is_at_fault }) => (
          <>
            <dt class={classes(is_at_fault && "at-fault")}>{role}</dt>
            <dd>{text.trim() ? text : <i class="muted">empty</i>}</dd>
          </>
        ))}
      </dl>
    </section>
  );
}
