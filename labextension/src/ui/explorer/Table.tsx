import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Page, PageColumn, Query } from "../../protocol";
import { Icon } from "../controls";
import { classes } from "../format";
import { CellView, columnClasses, hasSides, Sides } from "../Grid";
import { Resizer } from "./Head";
import { useScrolling } from "./scrolling";
import type { Summaries } from "./summaries";
import { leadingWidths, useColumnWidths } from "./widths";

/**
 * Gives a page's row height. A column that has shown an image stays tall: the height decides which
 * rows are fetched, so it must not depend on them in turn.
 */
export function useRowHeights(): (page?: Page) => number {
  const { current: tall } = useRef(new Set<string>());
  return (page) => {
    const columns = page?.columns ?? [];
    for (const { handle, cells } of columns)
      if (cells.some((cell) => cell?.image)) tall.add(handle);
    return columns.some(({ handle }) => tall.has(handle)) ? 43 : 25;
  };
}

export interface Place {
  row: number;
  /** The row's number as it is shown. */
  number: number;
  column: PageColumn;
}

interface TableProps {
  noun: string;
  /** The rows that have been fetched. Other rows on screen are drawn empty. */
  page: Page;
  summaries: Summaries;
  query: Query;
  count: number;
  total: number;
  first: number;
  visible: number;
  rowHeight: number;
  marked: string[];
  opened: Place | null;
  head: (column: PageColumn) => ComponentChildren;
  onMove: (first: number) => void;
  onOpen: (place: Place) => void;
}

/** A table that renders only the rows on screen. Arrow keys move, and Enter opens a cell. */
export function Table(props: TableProps) {
  const { page, query, count, first, rowHeight, marked, opened, onOpen } = props;
  const { columns, labels } = page;
  const visible = Math.min(props.visible, count);
  const last = count - visible;
  const box = useRef<HTMLDivElement>(null);
  // At the end, it stays there even if fewer rows then fit.
  const onMove = (row: number) => props.onMove(row > 0 && row >= last ? count : row);
  const { spare, onScroll, onWheel } = useScrolling(box, first, last, rowHeight, onMove);
  const [resized, setResized] = useState<Record<string, number | null>>({});
  const [cursor, setCursor] = useState({ slot: 0, column: 0 });
  const measured = useColumnWidths(page, props.summaries);
  const widths = columns.map(({ handle }) => {
    const { usual = 0, least = 0 } = measured[handle] ?? {};
    return Math.max(resized[handle] ?? usual, least);
  });
  const leading = leadingWidths(page, props.noun, props.total);

  const reveal = columns.findIndex((column) => marked.includes(column.handle));
  useLayoutEffect(() => {
    if (reveal < 0 || !box.current) return;
    const left = widths.slice(0, reveal).reduce((sum, width) => sum + width, leading[1] ?? 0);
    const room = box.current.clientWidth - (leading[0] ?? 0) - (widths[reveal] ?? 0);
    box.current.scrollLeft = left <= room ? 0 : left - room / 2;
  }, [marked, reveal]);

  const hadFocus = box.current?.matches(":focus-within");
  useLayoutEffect(() => {
    if (!hadFocus || box.current?.matches(":focus-within")) return;
    box.current?.querySelector<HTMLElement>("td[tabindex='0']")?.focus({ preventScroll: true });
  }, [visible]);

  const placeAt = (slot: number, at: number): Place | undefined => {
    const line = first + slot - page.start;
    const [row, column] = [page.rows[line], columns[at]];
    if (row === undefined || column === undefined) return undefined;
    return { row, number: page.numbers?.[line] ?? row, column };
  };
  const open = (slot: number, column: number) => {
    setCursor({ slot, column });
    const place = placeAt(slot, column);
    if (place) onOpen(place);
  };
  const slot = Math.min(cursor.slot, visible - 1);
  const across = Math.min(cursor.column, columns.length - 1);
  const onKeyDown = (event: KeyboardEvent) => {
    const moves: Record<string, [number, number]> = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
      PageUp: [-visible, 0],
      PageDown: [visible, 0],
      Home: [-count, 0],
      End: [count, 0],
      Enter: [0, 0],
    };
    const move = moves[event.key];
    if (move === undefined) return;
    event.preventDefault();
    if (event.key === "Enter") return open(slot, across);
    const at = Math.max(0, Math.min(first + slot + move[0], count - 1));
    const top = Math.min(Math.max(first, at - visible + 1), at);
    const column = Math.max(0, Math.min(across + move[1], columns.length - 1));
    onMove(top);
    setCursor({ slot: at - top, column });
    const lines = (event.currentTarget as HTMLElement).querySelectorAll("tr");
    const cells = [...lines].filter((line) => !line.matches(".lost"))[at - top]?.cells;
    cells?.[leading.length + column]?.focus();
  };

  const cellClasses = columnClasses(columns).map((names, at) =>
    classes(names, marked.includes(columns[at]?.handle ?? "") && "marked"),
  );
  const onScreen = Array.from(
    { length: visible },
    (_, line) => page.rows[first + line - page.start],
  );
  const end = onScreen.at(-1) === props.total - 1 ? props.total : undefined;
  const missing = new Map<number | undefined, string>(page.missing);
  const marks = [...onScreen, end].map((row) => missing.get(row));
  const mark = (line: number) =>
    marks[line] !== undefined && (
      <tr class="lost">
        <td colSpan={leading.length + columns.length + 1} title={marks[line]}>
          <Icon name="error" /> {marks[line]}
        </td>
      </tr>
    );
  const sizes = {
    "--row-height": `${rowHeight}px`,
    "--rows": visible + marks.filter(Boolean).length,
    "--sides": Number(hasSides(columns)),
    "--width": `${[...leading, ...widths].reduce((sum, width) => sum + width)}px`,
    scrollPaddingLeft: leading[0],
  };
  const order = query.is_descending ? "descending" : "ascending";
  return (
    <div
      class="grid scroller"
      ref={box}
      style={sizes}
      tabIndex={-1}
      onScroll={onScroll}
      onWheel={onWheel}
    >
      {/* Rows differ in height by parts of a pixel, which must not change the scroll range. */}
      <div style={{ height: `calc(100% + ${spare}px)` }}>
        <table aria-label="Data" aria-rowcount={count + 1}>
          <colgroup>
            {[...leading, ...widths].map((width) => (
              <col style={{ width: `${width}px` }} />
            ))}
            <col />
          </colgroup>
          <thead>
            <Sides page={page} />
            <tr>
              {[props.noun, ...(labels ? ["index"] : [])].map((name) => (
                <th scope="col" class="position">
                  {name}
                </th>
              ))}
              {columns.map((column, at) => (
                <th
                  scope="col"
                  key={column.handle}
                  class={cellClasses[at]}
                  aria-label={`${column.key} ${column.type}`}
                  aria-sort={query.sort === column.handle ? order : undefined}
                >
                  {props.head(column)}
                  <Resizer
                    name={column.key}
                    width={widths[at] ?? 0}
                    onResize={(width) => setResized((old) => ({ ...old, [column.handle]: width }))}
                  />
                </th>
              ))}
              <td class="filler" />
            </tr>
          </thead>
          <tbody onKeyDown={onKeyDown}>
            {onScreen.map((row, line) => {
              const at = first + line - page.start;
              return (
                <>
                  {mark(line)}
                  <tr aria-rowindex={first + line + 2}>
                    <th scope="row" class="position">
                      {page.numbers?.[at] ?? row ?? "…"}
                    </th>
                    {labels && (
                      <td class="position" title={labels[at]}>
                        {labels[at]}
                      </td>
                    )}
                    {columns.map((column, position) => (
                      // biome-ignore lint/a11y/useKeyWithClickEvents: the body takes the keys
                      <td
                        class={classes(
                          cellClasses[position],
                          opened?.row === row &&
                            opened?.column.handle === column.handle &&
                            "opened",
                        )}
                        tabIndex={line === slot && position === across ? 0 : -1}
                        onClick={() => open(line, position)}
                      >
                        {row !== undefined && <CellView cell={column.cells[at]} />}
                      </td>
                    ))}
                    <td class="filler" />
                  </tr>
                </>
              );
            })}
            {mark(visible)}
          </tbody>
        </table>
      </div>
    </div>
  );
}
