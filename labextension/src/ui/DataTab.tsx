import { useEffect, useState } from "preact/hooks";
import {
  type Finding,
  PAGE_COLUMNS,
  PAGE_ROWS,
  type PageColumn,
  type PageQuery,
  type Snapshot,
  type Summary,
} from "../protocol";
import { ColumnPanel } from "./ColumnPanel";
import { Bars } from "./charts";
import { Awaited, IconButton, Pager, Stepper } from "./controls";
import { counted } from "./format";
import { Grid, PlainHead } from "./Grid";
import { messageOf, useAnswer, useSession } from "./session";

const SUMMARIES_A_REQUEST = 6;

interface DataProps {
  snapshot: Snapshot;
  finding: Finding | null;
  onLeaveFinding: () => void;
}

export function DataTab({ snapshot, finding, onLeaveFinding }: DataProps) {
  const { state } = useSession();
  const [query, setQuery] = useState<PageQuery>({ start: 0, search: "", first_column: 0 });
  const [opened, setOpened] = useState<number | null>(null);
  const rows = finding?.rows.length ? finding.rows : undefined;
  const focus = finding && { rows, leading: finding.columns, search: "", first_column: 0 };
  const answer = useAnswer("page", { ...query, ...focus }, null, snapshot.page);
  const page = answer.value;
  const summaries = useSummaries(page?.columns.map((column) => column.id) ?? [], snapshot);
  const move = (changes: Partial<PageQuery>) => {
    setQuery({ ...query, ...changes });
    onLeaveFinding();
  };
  const head = (column: PageColumn) => (
    <button
      type="button"
      class="head"
      aria-expanded={opened === column.id}
      onClick={() => setOpened(opened === column.id ? null : column.id)}
    >
      <PlainHead {...column} />
      <HeadSummary summary={summaries[column.id]} />
    </button>
  );
  const coverage = page?.columns.map(({ id }) => summaries[id]?.coverage).find(Boolean);
  return (
    <>
      <div class="toolbar">
        {finding ? (
          <div class="chip">
            <code>{finding.code}</code>
            {rows &&
              (rows.length < finding.count
                ? `${rows.length} of its ${counted(finding.count, state.noun)}`
                : `its ${counted(rows.length, state.noun)}`)}
            <IconButton icon="close" label={`Show all ${state.noun}s`} onClick={onLeaveFinding} />
          </div>
        ) : (
          <Stepper
            label={`From ${state.noun}`}
            unit={`${state.noun}s`}
            at={query.start}
            count={state.rows}
            step={PAGE_ROWS}
            onMove={(start) => move({ start })}
          />
        )}
        <span class="spacer" />
        {page && (
          <Pager
            unit="columns"
            from={page.first_column}
            to={page.last_column}
            count={page.matched}
            step={PAGE_COLUMNS}
            onMove={(first_column) => move({ first_column })}
          />
        )}
        <input
          type="search"
          aria-label="Find a column"
          placeholder="Find a column"
          value={query.search}
          onInput={(event) => move({ search: event.currentTarget.value, first_column: 0 })}
        />
      </div>
      <Awaited answer={answer}>
        {(shown) => (
          <>
            {shown.columns.length > 0 && (
              <Grid
                name="Data"
                page={shown}
                rowHead={state.noun}
                labelHead="index"
                marked={finding?.columns}
                head={head}
              />
            )}
            {shown.matched === 0 && query.search ? (
              <p class="empty">No feature has “{query.search}” in its name.</p>
            ) : (
              (shown.columns.length === 0 || shown.rows.length === 0) && (
                <p class="empty">
                  There is nothing to show{state.problems ? ". Checks says why." : "."}
                </p>
              )
            )}
          </>
        )}
      </Awaited>
      {state.working !== null && state.noun === "record" && (
        <p class="footnote">
          So far, types and distributions are from the first {counted(state.rows, "record")}.
        </p>
      )}
      {coverage && <p class="footnote">Some distributions are {coverage}.</p>}
      {opened !== null && <ColumnPanel column={opened} onClose={() => setOpened(null)} />}
    </>
  );
}

/** They come a few at a time, so that paging need not wait for all of them. */
function useSummaries(ids: number[], snapshot: Snapshot): Record<number, Summary> {
  const { ask, state } = useSession();
  const byId = (listed: Summary[]) => Object.fromEntries(listed.map((one) => [one.id, one]));
  const [held, setHeld] = useState({
    revision: snapshot.state.revision,
    known: byId(snapshot.summaries),
  });
  const { revision } = state;
  const known = held.revision === revision ? held.known : {};
  const wanted = JSON.stringify(ids.filter((id) => !known[id]).slice(0, SUMMARIES_A_REQUEST));
  useEffect(() => {
    const columns: number[] = JSON.parse(wanted);
    if (!columns.length) return;
    let isWanted = true;
    const blanks = (caption: string): Summary[] =>
      columns.map((id) => ({
        id,
        caption,
        bars: [],
        is_ranges: false,
        missing: null,
        coverage: null,
      }));
    ask("summaries", { columns })
      .catch((error) => blanks(messageOf(error)))
      .then((listed) => {
        const fresh = byId([...blanks(""), ...listed]);
        if (!isWanted) return;
        setHeld((old) => ({
          revision,
          known: { ...(old.revision === revision && old.known), ...fresh },
        }));
      });
    return () => {
      isWanted = false;
    };
  }, [ask, wanted, revision]);
  return known;
}

function HeadSummary({ summary }: { summary?: Summary }) {
  return (
    <span class="summary">
      <Bars bars={summary?.bars ?? []} isRanges={summary?.is_ranges ?? false} />
      <span class="type" title={summary?.caption}>
        {summary?.caption ?? "computing…"}
      </span>{" "}
      <span class="type missing-share">{summary?.missing && `${summary.missing} missing`}</span>
    </span>
  );
}
