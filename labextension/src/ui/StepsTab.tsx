import {
  type KeyChange,
  type Passage,
  STEP_ROWS,
  type StageCard,
  type Steps,
  type TextChange,
} from "../protocol";
import { Icon, Notice, Pager, Stepper } from "./controls";
import { classes, counted, percent } from "./format";
import { useResetting } from "./session";
import { Legend, Tokens } from "./TextView";
import { Remarks, TracingFrame, useTracing, ValueView } from "./tracing";

interface StepsProps {
  /** The finding whose stage was asked for. It is a new object each time. */
  finding: { key: string } | null;
  onShown?: () => void;
}

export function StepsTab({ finding, onShown }: StepsProps) {
  const [number, setNumber] = useResetting<number | null>(null, finding);
  const [stage, setStage] = useResetting<number | null>(null, finding);
  const [start, setStart] = useResetting<number | null>(null, number, finding);
  const [token, setToken] = useResetting<number | null>(null, start, number);
  const [sought, setFinding] = useResetting(finding, finding);
  const { view, progress } = useTracing(
    "steps",
    { number, stage, start, token, finding: sought?.key ?? null },
    (reply) => reply.steps,
    onShown,
  );
  const moveTo = (to: number) => {
    if (view?.stages.length) setStage(stage ?? view.chosen);
    setNumber(to);
  };
  const seekError = () => {
    setNumber(null);
    setStage(null);
    setStart(null);
    setFinding(null);
  };
  const controls = (
    <>
      <Stepper
        label="Batch"
        unit="batch"
        at={number ?? view?.number ?? 0}
        count={view?.count ?? null}
        onMove={moveTo}
        isCountUnknown
      />
      {view?.can_seek_error && (
        <button type="button" class="link" onClick={seekError}>
          Go to the error
        </button>
      )}
    </>
  );
  return (
    <TracingFrame progress={progress} controls={controls}>
      {view && (
        <>
          {view.note && <p class="muted">{view.note}</p>}
          {view.stages.length > 0 && (
            <>
              <Strip stages={view.stages} chosen={stage ?? view.chosen} onChoose={setStage} />
              <Stage view={view} onPage={setStart} onToken={setToken} />
            </>
          )}
        </>
      )}
    </TracingFrame>
  );
}

function Strip(props: { stages: StageCard[]; chosen: number; onChoose: (at: number) => void }) {
  const { stages, onChoose } = props;
  const chosen = Math.min(props.chosen, stages.length - 1);
  const onKeyDown = (event: KeyboardEvent) => {
    const [back, on, end] = [chosen - 1, chosen + 1, stages.length - 1];
    const moves = {
      ArrowLeft: back,
      ArrowUp: back,
      ArrowRight: on,
      ArrowDown: on,
      Home: 0,
      End: end,
    };
    const to = (moves as Record<string, number>)[event.key];
    if (to === undefined) return;
    event.preventDefault();
    if (to < 0 || to > end) return;
    onChoose(to);
    (event.currentTarget as HTMLElement).querySelectorAll("button")[to]?.focus();
  };
  return (
    <div class="stages" role="toolbar" aria-label="Stages" onKeyDown={onKeyDown}>
      {stages.map((stage, at) => (
        <button
          type="button"
          class={classes(stage.keys.length === 0 && !stage.error && "is-empty")}
          aria-pressed={at === chosen}
          tabIndex={at === chosen ? 0 : -1}
          onClick={() => onChoose(at)}
        >
          <b>
            <span class="muted">{at + 1}</span> {stage.name}
          </b>
          {stage.keys.map(([key, type]) => (
            <span class="fact">
              {key} <span class="muted">{type}</span>
            </span>
          ))}
          {stage.unlisted_keys > 0 && (
            <span class="fact muted">and {counted(stage.unlisted_keys, "more key")}</span>
          )}
          {stage.is_by_row && stage.keys.length > 0 && <span class="fact muted">for each row</span>}
          {stage.error !== null ? (
            <span class="flag">
              <Icon name="error" /> raises
            </span>
          ) : (
            stage.remarks.map(({ code, severity }) => (
              <span class="flag">
                <Icon name={severity} /> {code}
              </span>
            ))
          )}
          {stage.time !== null && (
            <span class={classes("time", stage.is_slowest && "is-slowest")}>
              {stage.time}
              {stage.is_slowest && ", slowest"}
              <i style={{ width: percent(stage.share) }} />
            </span>
          )}
        </button>
      ))}
    </div>
  );
}

type Move = (to: number) => void;

function Stage({ view, onPage, onToken }: { view: Steps; onPage: Move; onToken: Move }) {
  const { stages, chosen, batch } = view;
  const [stage, before] = [stages[chosen], stages[chosen - 1]];
  if (!stage || !batch) return null;
  const { note, keys, unlisted_keys, texts, start, rows } = batch;
  const hasInput = before !== undefined && keys.some((key) => key.before !== null);
  return (
    <section class="tracing" aria-label="The batch at this stage">
      <h3>
        {stage.error !== null && hasInput ? `The input of ${stage.name}` : stage.name}
        {stage.error === null && hasInput && <span class="muted">, after {before.name}</span>}
      </h3>
      {stage.error !== null ? (
        <Notice level="error">
          <pre>{stage.error}</pre>
        </Notice>
      ) : (
        <Remarks remarks={stage.remarks} />
      )}
      {note && <p>{note}</p>}
      {texts.length > 0 && <Texts texts={texts} onMove={onToken} />}
      {keys.map((key) => (
        <Key change={key} showsRows={texts.length === 0} />
      ))}
      {unlisted_keys > 0 && <p class="muted">and {counted(unlisted_keys, "more key")}</p>}
      <Pager
        unit="rows"
        from={start}
        to={Math.min(start + STEP_ROWS, rows)}
        count={rows}
        step={STEP_ROWS}
        onMove={onPage}
      />
      <p class="muted">
        Types, ranges and times are those of this one batch. Each stage was run by itself, with
        nothing in parallel, so training may be faster.
      </p>
    </section>
  );
}

function Texts({ texts, onMove }: { texts: TextChange[]; onMove: Move }) {
  const side = (title: string, passages: Passage[], others: Passage[]) => (
    <div>
      {passages.map((passage) => (
        <Tokens
          title={title}
          passage={passage}
          other={others.find(({ key }) => key === passage.key)}
          onMove={onMove}
        />
      ))}
    </div>
  );
  return (
    <>
      <Legend>
        {" "}
        <span class="changed">changed</span>
      </Legend>
      <ul class="texts text-pairs" aria-label="Text before and after">
        {texts.map(({ label, before, after }) => (
          <li>
            {before.length > 0 && side(`${label}, before`, before, after)}
            {after.length > 0 && side(`${label}, after`, after, before)}
          </li>
        ))}
      </ul>
    </>
  );
}

function Key({ change: key, showsRows }: { change: KeyChange; showsRows: boolean }) {
  const facts = [...new Set([key.before, key.after])].filter(Boolean);
  const isWide = key.rows.some(({ before, after }) =>
    [before, after].some(
      (v) => v && !v.cell.image && (v.words ?? []).length + v.cell.text.length / 8 > 8,
    ),
  );
  return (
    <section class="key-change" aria-label={key.key}>
      <p>
        <b>{key.key}</b>{" "}
        {key.is_target && key.key !== "target" && <span class="muted">target </span>}
        <span class="muted">{facts.join(" → ")}</span>{" "}
        {key.change === "same" || key.change === "alone" ? key.summary : <mark>{key.summary}</mark>}
      </p>
      <ul class={classes("pairs", isWide && "is-wide")} hidden={!showsRows && isWide}>
        {key.rows.map(({ label, before, after, change }) => (
          <li class={`is-${change}`}>
            <p class="muted">
              {label} {change !== "alone" && change !== key.change && change}
              {change === "changed" && key.change === "changed" && <b>changed</b>}
            </p>
            <div>
              {before && change !== "same" && <ValueView value={before} />}
              {before && after && change !== "same" && (
                <span class="muted" role="img" aria-label="becomes">
                  →
                </span>
              )}
              {after && <ValueView value={after} />}
            </div>
          </li>
        ))}
      </ul>
    </section>
  );
}
