import { useEffect, useState } from "preact/hooks";
import { Interrupted, type Query, type Snapshot, type Summary } from "../../protocol";
import { messageOf, useSession } from "../session";

const SUMMARIES_A_REQUEST = 8;

/** `isFresh` is false for one that stands in until that of the new filters has come. */
export type Summaries = Record<string, Summary & { isFresh: boolean }>;

/** They come a few at a time, so that scrolling need not wait for all of them. */
export function useSummaries(handles: string[], query: Query, snapshot: Snapshot): Summaries {
  const { ask, state } = useSession();
  const version = JSON.stringify([state.revision, query.filters]);
  const [held, setHeld] = useState(() =>
    stamped(snapshot.summaries, JSON.stringify([snapshot.state.revision, []])),
  );
  const lacking = handles.filter((handle) => held[handle]?.version !== version);
  const wanted = JSON.stringify({ columns: lacking.slice(0, SUMMARIES_A_REQUEST), query });
  useEffect(() => {
    const params: { columns: string[]; query: Query } = JSON.parse(wanted);
    if (!params.columns.length) return;
    let isWanted = true;
    const keep = (listed: Summary[], caption = "") => {
      const blanks = params.columns.map((handle) => blank(handle, caption));
      if (isWanted) setHeld((old) => ({ ...old, ...stamped([...blanks, ...listed], version) }));
    };
    ask("summaries", params).then(
      keep,
      (error) => error instanceof Interrupted || keep([], messageOf(error)),
    );
    return () => {
      isWanted = false;
    };
  }, [ask, wanted, version]);
  return Object.fromEntries(
    handles.flatMap((handle) => {
      const known = held[handle];
      return known ? [[handle, { ...known.summary, isFresh: known.version === version }]] : [];
    }),
  );
}

const stamped = (listed: Summary[], version: string) =>
  Object.fromEntries(listed.map((summary) => [summary.handle, { summary, version }]));

const blank = (handle: string, caption: string): Summary => ({
  id: -1,
  handle,
  bars: [],
  is_ranges: false,
  caption,
  missing: null,
  infinite: null,
  coverage: null,
  scale: 1,
});
