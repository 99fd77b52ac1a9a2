import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Interrupted } from "../../messages";
import {
  type FindingView,
  PAGE_COLUMNS,
  PAGE_ROWS,
  type PageColumn,
  type Snapshot,
} from "../../protocol";
import { Awaited, Notice, Pager } from "../controls";
import { counted, ungrouped } from "../format";
import { useView } from "../Gallery";
import { messageOf, SessionContext, useAnswer, useResetting, useSession } from "../session";
import { ValuePanel } from "../ValuePanel";
import { RawForm } from "./Arrays";
import { ColumnPanel } from "./ColumnPanel";
import { type Exploration, keyOf } from "./exploration";
import { Filters, TextSearch } from "./Filters";
import { Head } from "./Head";
import { isMagnified } from "./Histogram";
import { Pictures } from "./Pictures";
import { samplingNote, useSummaries } from "./summaries";
import { type Place, Table, useRowHeights } from "./Table";
import { Texts } from "./Texts";

const MARGIN = 20;
const MAX_VISIBLE_ROWS = 100;
const HEIGHT_AROUND_THE_ROWS = 330;

interface DataProps {
  snapshot: Snapshot;
  exploration: Exploration;
  /** The finding that the user came from. It is a new object each time. */
  finding: FindingView | null;
}

export function DataTab(props: DataProps) {
  const session = useSession();
  const { exploration } = props;
  const [search, setSearch] = useState("");
  const [view, viewSwitch] = useView(exploration.shown.has_pictures, exploration.shown.has_text);
  const bar = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (props.finding) setSearch("");
  }, [props.finding]);
  // The table follows a change only once its rows have been found again, which can take a while.
  const { revision, note } = exploration.shown;
  return (
    <>
      <div class="toolbar explorer-bar" ref={bar} tabIndex={-1}>
        <Filters
          exploration={exploration}
          onEmptied={() => bar.current?.focus({ preventScroll: true })}
        />
        {view !== "Text" && exploration.shown.can_search && (
          <TextSearch exploration={exploration} />
        )}
        {viewSwitch}
        <input
          hidden={view !== "Table"}
          type="search"
          aria-label="Find a column"
          placeholder="Find a column"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </div>
      {exploration.problem !== null && <Notice level="error">{exploration.problem}</Notice>}
      {note !== null && <Notice level="info">{note}</Notice>}
      <SessionContext.Provider value={{ ...session, state: { ...session.state, revision } }}>
        {view === "Table" && <Rows {...props} search={search} />}
        {view === "Grid" && <Pictures {...props} />}
        {view === "Text" && <Texts exploration={exploration} previews={firstPaint(props)?.texts} />}
      </SessionContext.Provider>
    </>
  );
}

/** The snapshot, unless the rows have changed since: a view may be switched to at any time. */
function firstPaint({ snapshot, exploration }: Omit<DataProps, "finding">): Snapshot | undefined {
  const { query, revision } = exploration.shown;
  const isSame = keyOf(query) === keyOf(snapshot.explored.query);
  return isSame && revision === snapshot.state.revision ? snapshot : undefined;
}

function Rows({ snapshot, exploration, finding, search }: DataProps & { search: string }) {
  const { state } = useSession();
  const { query, total } = exploration.shown;
  const count = exploration.shown.shown ?? total;
  const [wantedFirst, setFirst] = useResetting(0, keyOf(query));
  const [firstColumn, setFirstColumn] = useResetting(0, search, finding);
  const [hidden, setHidden] = useState<PageColumn[]>([]);
  const [column, setColumn] = useState<string | null>(null);
  const [cell, setCell] = useResetting<Place | null>(null, keyOf(query));
  const rowHeightOf = useRowHeights();
  const [rowHeight, setRowHeight] = useState(rowHeightOf(snapshot.page));
  const foot = useRef<HTMLDivElement>(null);
  const visible = useVisibleRows(foot, rowHeight);

  // A finding's columns stay marked for as long as its filter stands, or else until the next finding.
  const isFiltered = query.filters.some((filter) => filter.keys[0] === finding?.key);
  const marked = useMemo(
    () => (finding && (isFiltered || !finding.rows.length) ? [...finding.columns] : []),
    [finding, isFiltered],
  );
  useEffect(
    () => setHidden((old) => old.filter(({ handle }) => !marked.includes(handle))),
    [marked],
  );

  const first = Math.max(0, Math.min(wantedFirst, count - visible));
  const params = {
    start: Math.max(0, (Math.floor(first / MARGIN) - 1) * MARGIN),
    count: first === 0 ? visible : visible + 3 * MARGIN,
    search,
    first_column: firstColumn,
    leading: marked,
    hidden: hidden.map(({ handle }) => handle),
    query,
  };
  const firstPage = firstPaint({ snapshot, exploration })?.page;
  const answer = useAnswer("page", params, null, firstPage, !snapshot.is_page_cut);
  const page = answer.value;
  useEffect(() => setRowHeight(rowHeightOf(page)), [page]);
  const handles = page?.columns.map(({ handle }) => handle) ?? [];
  const summaries = useSummaries(handles, query, snapshot);

  const head = (pageColumn: PageColumn) => (
    <Head
      column={pageColumn}
      summary={summaries[pageColumn.handle]}
      exploration={exploration}
      isOpen={column === pageColumn.handle}
      onOpen={() => setColumn(column === pageColumn.handle ? null : pageColumn.handle)}
      onHide={() => {
        setHidden([...hidden, pageColumn]);
        foot.current?.focus({ preventScroll: true });
      }}
    />
  );
  const notes = [
    state.working !== null &&
      state.facts[0]?.startsWith("the first") &&
      "So far, this is from the first records.",
    samplingNote(summaries),
    count > 0 && isMagnified(exploration) && "The bars of the rows shown are magnified.",
  ];
  return (
    <>
      <Awaited answer={answer}>
        {(shown) => (
          <>
            {shown.columns.length > 0 && (
              <Table
                noun={state.noun}
                page={shown}
                {...{ query, count, total, first, visible, marked, head, summaries }}
                rowHeight={rowHeightOf(shown)}
                opened={cell}
                onMove={setFirst}
                onOpen={setCell}
              />
            )}
            {shown.matched === 0 && search ? (
              <p class="empty">No column has “{search}” in its name.</p>
            ) : count === 0 && total > 0 ? (
              <p class="empty">No {state.noun} passes the filters.</p>
            ) : (
              ((shown.columns.length === 0 && !hidden.length) || count === 0) && (
                <p class="empty">
                  There is nothing to show{state.problems ? ". Checks says why." : "."}
                </p>
              )
            )}
          </>
        )}
      </Awaited>
      <div class="toolbar" ref={foot} tabIndex={-1}>
        {count > visible && <Jump exploration={exploration} onMove={setFirst} />}
        {hidden.length > 0 && (
          <button
            type="button"
            class="link"
            title={hidden.map(({ key }) => key).join(", ")}
            onClick={() => setHidden([])}
          >
            Show {counted(hidden.length, "hidden column")}
          </button>
        )}
        <span class="footnote grows">{notes.filter(Boolean).join(" ")}</span>
        {page && (
          <Pager
            unit="columns"
            from={page.first_column}
            to={page.last_column}
            count={page.matched}
            step={PAGE_COLUMNS}
            onMove={setFirstColumn}
          />
        )}
      </div>
      {cell !== null && (
        <ValuePanel
          key={`${cell.row} ${cell.column.handle}`}
          title={`${cell.column.key}, ${state.noun} ${cell.number}`}
          method="cell"
          place={{ row: cell.row, column: cell.column.handle }}
          rawForm={<RawForm row={cell.row} column={cell.column.handle} />}
          onClose={() => setCell(null)}
        />
      )}
      {column !== null && (
        <ColumnPanel column={column} exploration={exploration} onClose={() => setColumn(null)} />
      )}
    </>
  );
}

function Jump({
  exploration,
  onMove,
}: {
  exploration: Exploration;
  onMove: (place: number) => void;
}) {
  const { ask, state } = useSession();
  const [problem, setProblem] = useResetting<string | null>(null, exploration.shown);
  const jump = async (text: string) => {
    const digits = ungrouped(text);
    if (!/^\d{1,15}$/.test(digits)) return setProblem(digits && "Type a whole number.");
    try {
      onMove(await ask("locate", { row: Number(digits), query: exploration.shown.query }));
      setProblem(null);
    } catch (error) {
      if (!(error instanceof Interrupted)) setProblem(messageOf(error));
    }
  };
  return (
    <>
      <label>
        <span>Go to {state.noun}</span>
        <input
          inputMode="numeric"
          style={{ width: "12ch" }}
          aria-invalid={Boolean(problem)}
          onKeyDown={(event) => event.key === "Enter" && jump(event.currentTarget.value)}
        />
      </label>
      {problem && <output class="muted">{problem}</output>}
    </>
  );
}

/** The number of rows to show: as many as fit in the viewer's pane, or a page in a notebook. */
function useVisibleRows(inside: { current: HTMLElement | null }, rowHeight: number): number {
  const [height, setHeight] = useState(0);
  useLayoutEffect(() => {
    const host = (inside.current?.getRootNode() as ShadowRoot | undefined)?.host;
    if (!host?.classList.contains("nbfeed-full")) return;
    const watcher = new ResizeObserver(() => host.clientHeight && setHeight(host.clientHeight));
    watcher.observe(host);
    return () => watcher.disconnect();
  }, [inside]);
  const fitting = Math.floor((height - HEIGHT_AROUND_THE_ROWS) / rowHeight);
  return Math.max(PAGE_ROWS, Math.min(fitting, MAX_VISIBLE_ROWS));
}
