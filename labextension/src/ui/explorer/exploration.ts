import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Interrupted } from "../../messages";
import type { Explored, Filter, Query, Snapshot } from "../../protocol";
import { messageOf, type Session } from "../session";

const POLL_MS = 200;

export interface Exploration {
  /** What was last asked for. */
  wanted: Query;
  /** What the table shows, and the revision of the data that it comes from. */
  shown: Explored & { revision: string };
  /** The search that is under way, once it has taken a while. */
  pending: Explored | null;
  problem: string | null;
  set: (query: Query) => void;
  /** Puts `filter` in the place of the column's filter, or of the text search. Null only removes. */
  filter: (column: string | null, filter: Filter | null) => void;
  cancel: () => void;
}

const same = (first: Query, second: Query) => keyOf(first) === keyOf(second);

export const keyOf = ({ filters, sort, is_descending }: Query) =>
  JSON.stringify([
    filters.map(({ kind, column, keys }) => [kind, column, keys]),
    sort,
    is_descending,
  ]);

/** The table's query. No search starts until the shared query is known, as it would replace it. */
export function useExploration(
  session: Session,
  snapshot: Snapshot,
  shared: Query | null,
): Exploration {
  const { ask, state } = session;
  const [local, setLocal] = useState<{ query: Query; since: Query | null } | null>(null);
  const [shown, setShown] = useState({ ...snapshot.explored, revision: state.revision });
  const [pending, setPending] = useState<Explored | null>(null);
  const [problem, setProblem] = useState<string | null>(null);
  const running = useRef<Query | null>(null);
  const isLocal = local !== null && (local.since === shared || local.since === null);
  const wanted = isLocal ? local.query : (shared ?? snapshot.explored.query);
  const put = (query: Query) => setLocal({ query, since: shared });
  if (local?.since === null && shared !== null) put(local.query);

  const latest = useRef({ wanted, shown, put });
  latest.current = { wanted, shown, put };
  const request = shared && `${keyOf(wanted)} ${state.revision}`;
  // At once, so that no reply can come between a click and its request.
  useLayoutEffect(() => {
    const { wanted: query, shown: before } = latest.current;
    const isShown = same(query, before.query) && before.revision === state.revision;
    if (request === null || (isShown && running.current === null)) return;
    let isWanted = true;
    let timer: number | undefined;
    const poll = async () => {
      const abandoned = running.current && !same(running.current, query) ? running.current : null;
      running.current = query;
      try {
        const explored = await ask("explore", { query, abandoned });
        if (!isWanted) return;
        setPending(explored.shown === null ? explored : null);
        if (explored.shown === null) timer = setTimeout(poll, POLL_MS);
        else {
          running.current = null;
          setShown({ ...explored, revision: state.revision });
          latest.current.put(explored.query);
        }
      } catch (error) {
        if (!isWanted) return;
        setPending(null);
        if (!(error instanceof Interrupted)) setProblem(messageOf(error));
        latest.current.put(
          before.revision === state.revision ? before.query : snapshot.explored.query,
        );
      }
    };
    poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [ask, request, state.revision, snapshot]);

  const set = (query: Query) => {
    setProblem(null);
    put(query);
  };
  const isFilterOn = (column: string | null, item: Filter) =>
    item.column === column && item.kind !== "finding";
  return {
    wanted,
    shown,
    pending,
    problem,
    set,
    filter: (column, filter) => {
      const { wanted: query } = latest.current;
      const others = query.filters.filter((item) => !isFilterOn(column, item));
      set({ ...query, filters: filter ? [...others, filter] : others });
    },
    cancel: () => set(same(wanted, shown.query) ? snapshot.explored.query : shown.query),
  };
}
