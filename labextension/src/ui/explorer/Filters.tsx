import { useEffect, useRef, useState } from "preact/hooks";
import { Action, IconButton, Name } from "../controls";
import { counted, grouped } from "../format";
import { useSession } from "../session";
import { type Exploration, keyOf } from "./exploration";

const TYPING_PAUSE_MS = 300;

/** The count, a chip for each filter, and what can be done with the rows that they leave. */
export function Filters({
  exploration,
  onEmptied,
}: {
  exploration: Exploration;
  onEmptied: () => void;
}) {
  const { state, change } = useSession();
  const { wanted, shown, pending } = exploration;
  const { query, labels, total } = shown;
  const count = shown.shown ?? total;
  const isSettled = keyOf(wanted) === keyOf(query) && shown.revision === state.revision;
  const remove = (at: number) => {
    const gone = JSON.stringify(query.filters[at]);
    exploration.set({
      ...wanted,
      filters: wanted.filters.filter((filter) => JSON.stringify(filter) !== gone),
    });
    onEmptied();
  };
  const choose = (is_kept: boolean) =>
    isSettled && change("choose_rows", { query, is_kept }).then(onEmptied);
  return (
    <section class="filters" aria-label="Filters">
      <output aria-label="Rows shown">
        {labels.length > 0 && <b>{grouped(count)} of </b>}
        {counted(total, state.noun)}
      </output>
      {labels.map((label, at) => (
        <span class="chip">
          <Name text={label} />
          <IconButton
            icon="close"
            label={`Remove the filter ${label}`}
            onClick={() => remove(at)}
          />
        </span>
      ))}
      {pending !== null && (
        <span class="working">
          {pending.working}
          <progress
            aria-label="Progress"
            value={pending.share ?? undefined}
            key={pending.share === null}
          />
          <button type="button" onClick={exploration.cancel}>
            Cancel
          </button>
        </span>
      )}
      {state.can_choose_rows && labels.length > 0 && 0 < count && count < total && (
        <span class="keeping">
          <Action onAct={() => choose(true)}>Keep these rows</Action>
          <Action onAct={() => choose(false)}>Drop these rows</Action>
        </span>
      )}
    </section>
  );
}

/** A search box, which filters once the typing pauses. */
export function TextSearch({ exploration }: { exploration: Exploration }) {
  const inForce =
    exploration.wanted.filters.find((filter) => filter.kind === "text")?.keys[0] ?? "";
  const [draft, setDraft] = useState<string | null>(null);
  const latest = useRef(exploration);
  latest.current = exploration;
  useEffect(() => {
    if (draft === null) return;
    const timer = setTimeout(() => {
      latest.current.filter(null, draft ? { kind: "text", column: null, keys: [draft] } : null);
      setDraft(null);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [draft]);
  return (
    <input
      type="search"
      aria-label="Search the text"
      placeholder="Search the text"
      value={draft ?? inForce}
      onInput={(event) => setDraft(event.currentTarget.value)}
    />
  );
}
