import type { Cell, Page, PageColumn } from "../protocol";
import { Sparkline } from "./charts";
import { Name } from "./controls";
import { classes } from "./format";

/** Longer text is taken for prose, and is cut at its end instead of its middle. */
const LONGEST_LABEL = 80;

interface GridProps {
  name: string;
  page: Page;
  onOpen: (row: number, column: PageColumn) => void;
}

/** One page of a batch. */
export function Grid({ name, page, onOpen }: GridProps) {
  const { columns, labels } = page;
  const cellClasses = columnClasses(columns);
  return (
    <div class="grid">
      <table aria-label={name}>
        <thead>
          <Sides page={page} />
          <tr>
            <th scope="col" class="position">
              #
            </th>
            {labels && (
              <th scope="col" class="position">
                source row
              </th>
            )}
            {columns.map((column, at) => (
              <th scope="col" key={column.id} class={cellClasses[at]}>
                <Name class="key" text={column.key} /> <span class="type">{column.type}</span>
              </th>
            ))}
            <td class="filler" />
          </tr>
        </thead>
        <tbody>
          {page.rows.map((row, at) => (
            <tr>
              <th scope="row" class="position">
                {row}
              </th>
              {labels && <td class="position">{labels[at]}</td>}
              {columns.map((column, position) => (
                <td class={cellClasses[position]}>
                  {isCut(column.cells[at]) ? (
                    <button type="button" class="opens" onClick={() => onOpen(row, column)}>
                      <CellView cell={column.cells[at]} />
                    </button>
                  ) : (
                    <CellView cell={column.cells[at]} />
                  )}
                </td>
              ))}
              <td class="filler" />
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

const isCut = (cell?: Cell | null) =>
  Boolean(cell && (cell.image || cell.text.startsWith("[") || cell.text.length > 40));

function sideOf(column?: PageColumn): string {
  if (column?.is_target) return "Target";
  if (column?.is_extra) return "Weights";
  return column?.is_derived ? "Derived" : "Features";
}

export const hasSides = (columns: PageColumn[]) =>
  columns.some((column) => sideOf(column) !== "Features");

/** The classes of each column's cells. */
export function columnClasses(columns: PageColumn[]): string[] {
  return columns.map((column, at) =>
    classes(
      (column.cells.some((cell) => cell?.kind === "number") ||
        /^(u?int|float)\d+$/.test(column.type)) &&
        "numeric",
      column.is_target && "target",
      column.is_target && at === 0 && "pinned",
      at > 0 && sideOf(column) !== sideOf(columns[at - 1]) && "starts-side",
    ),
  );
}

/** The row above the columns' names, which separates targets from features. */
export function Sides({ page: { columns, labels } }: { page: Page }) {
  if (!hasSides(columns)) return null;
  const starts = [...columns.keys()].filter(
    (at) => at === 0 || sideOf(columns[at]) !== sideOf(columns[at - 1]),
  );
  return (
    <tr class="sides">
      <td colSpan={labels ? 2 : 1} />
      {starts.map((start, at) => {
        const [side, count] = [sideOf(columns[start]), (starts[at + 1] ?? columns.length) - start];
        const isTarget = side === "Target";
        return (
          <th
            colSpan={count}
            scope="colgroup"
            class={classes(
              isTarget && "target",
              isTarget && count === 1 && "pinned",
              at > 0 && "starts-side",
            )}
          >
            {isTarget && count > 1 ? "Targets" : side}
          </th>
        );
      })}
      <td />
    </tr>
  );
}

/** An array's text in parts that an ellipsis hides whole, so that no number loses its end. */
const elementsOf = (text: string) =>
  text.split(/(?<=, )/).map((element) => <span class="element">{element}</span>);

export function CellView({ cell }: { cell: Cell | null | undefined }) {
  if (!cell) return <span class="absent">no row</span>;
  if (cell.image) return <img src={cell.image} alt={cell.text} title={cell.text} />;
  if (cell.kind === "text" && cell.text.length <= LONGEST_LABEL)
    return <Name class="cell" text={cell.text} />;
  return (
    <span class={`cell is-${cell.kind}`} title={cell.text.length > 24 ? cell.text : cell.exact}>
      {cell.spark && !cell.class_name && <Sparkline heights={cell.spark} />}
      {cell.text.startsWith("[") && cell.kind === "other" ? elementsOf(cell.text) : cell.text}
      {cell.class_name && <span class="muted"> {cell.class_name}</span>}
    </span>
  );
}
