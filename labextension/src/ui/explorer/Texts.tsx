import { type RowText, TEXT_ROWS } from "../../protocol";
import { Pager } from "../controls";
import { useResetting, useSession } from "../session";
import { TextView } from "../TextView";
import { type Exploration, keyOf } from "./exploration";

/** The rows that the filters leave, as text. */
export function Texts({
  exploration,
  previews,
}: {
  exploration: Exploration;
  previews?: RowText[];
}) {
  const { state } = useSession();
  const { query, shown, total } = exploration.shown;
  const count = shown ?? total;
  const [start, setStart] = useResetting(0, keyOf(query), count);
  const stop = Math.min(start + TEXT_ROWS, count);
  if (count === 0) return <p class="empty">No {state.noun} passes the filters.</p>;
  return (
    <>
      <Pager
        unit={`${state.noun}s`}
        from={start}
        to={stop}
        count={count}
        step={TEXT_ROWS}
        onMove={setStart}
      />
      <TextView
        name="Texts"
        noun={state.noun}
        method="text"
        params={{ query }}
        previews={previews}
        indices={Array.from({ length: stop - start }, (_, at) => start + at)}
      />
    </>
  );
}
