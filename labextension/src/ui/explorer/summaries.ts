import { useEffect, useState } from "preact/hooks";
import { Interrupted } from "../../messages";
import type { Query, Snapshot, Summary } from "../../protocol";
import { messageOf, useSession } from "../session";

const SUMMARIES_PER_REQUEST = 8;

/** By column handle. `isFresh` is false for an old summary, shown until the new one arrives. */
export type Summaries = Record<string, Summary & { isFresh: boolean }>;

/** The columns' summaries. They are fetched a few at a time, so that scrolling need not wait. */
export function useSummaries(handles: string[], query: Query, snapshot: Snapshot): Summaries {
  const { ask, state } = useSession();
  const version = JSON.stringify([state.revision, query.filters]);
  const [stored, setStored] = useState(() =>
    stamped(snapshot.summaries, JSON.stringify([snapshot.state.revision, []])),
  );
  const outdated = handles.filter((handle) => stored[handle]?.version !== version);
  const wanted = JSON.stringify({ columns: outdated.slice(0, SUMMARIES_PER_REQUEST), query });
  useEffect(() => {
    const params: { columns: string[]; query: Query } = JSON.parse(wanted);
    if (!params.columns.length) return;
    let isWanted = true;
    const keep = (listed: Summary[], caption = "") => {
      const blanks = params.columns.map((handle) => blank(handle, caption));
      if (isWanted) setStored((old) => ({ ...old, ...stamped([...blanks, ...listed], version) }));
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
      const known = stored[handle];
      return known ? [[handle, { ...known.summary, isFresh: known.version === version }]] : [];
    }),
  );
}

/** The footnote for distributions that come from a sample, if any does. */
export function samplingNote(summaries: Summaries): string | undefined {
  const sampled = Object.values(summaries).find(({ coverage }) => coverage);
  return sampled && `Distributions marked ≈ are ${sampled.coverage}.`;
}

const stamped = (listed: Summary[], version: string) =>
  Object.fromEntries(listed.map((summary) => [summary.handle, { summary, version }]));

const blank = (handle: string, caption: string): Summary => ({
  handle,
  bars: [],
  is_ranges: false,
  caption,
  missing: null,
  infinite: null,
  coverage: null,
  scale: 1,
});
