import { useState } from "preact/hooks";
import { MAX_TILES, type Snapshot } from "../../protocol";
import { Pager } from "../controls";
import { Gallery } from "../Gallery";
import { useAnswer, useResetting, useSession } from "../session";
import { ColumnPanel } from "./ColumnPanel";
import { type Exploration, keyOf } from "./exploration";
import { Head } from "./Head";
import { samplingNote, useSummaries } from "./summaries";

/** The rows that the filters leave as a grid, under the headers that filter and sort them. */
export function Pictures({
  snapshot,
  exploration,
}: {
  snapshot: Snapshot;
  exploration: Exploration;
}) {
  const { state } = useSession();
  const { query } = exploration.shown;
  const [start, setStart] = useResetting(0, keyOf(query));
  const [opened, setOpened] = useState<string | null>(null);
  const columns = useAnswer("heads", { query }).value?.columns ?? [];
  const handles = columns.map(({ handle }) => handle);
  const summaries = useSummaries(handles, query, snapshot);
  const note = samplingNote(summaries);
  return (
    <>
      <div class="heads">
        {columns.map((column) => (
          <section key={column.handle} aria-label={`${column.key} ${column.type}`}>
            <Head
              column={column}
              summary={summaries[column.handle]}
              exploration={exploration}
              isOpen={opened === column.handle}
              onOpen={() => setOpened(opened === column.handle ? null : column.handle)}
            />
          </section>
        ))}
      </div>
      {opened !== null && (
        <ColumnPanel column={opened} exploration={exploration} onClose={() => setOpened(null)} />
      )}
      <Gallery
        name="Gallery"
        noun={state.noun}
        method="gallery"
        params={{ query }}
        start={start}
        pager={({ start: from, tiles, count }) => (
          <>
            <Pager
              unit="pictures"
              from={from}
              to={from + tiles.length}
              count={count}
              step={MAX_TILES}
              onMove={setStart}
            />
            {note && <span class="footnote">{note}</span>}
          </>
        )}
      />
    </>
  );
}
