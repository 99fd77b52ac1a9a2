import type { ComponentChildren } from "preact";
import type { Cell, Page, PageColumn } from "../protocol";
import { Sparkline } from "./charts";
import { classes } from "./format";

interface GridProps {
  name: string;
  page: Page;
  rowHead: string;
  labelHead: string;
  marked?: number[];
  head?: (column: PageColumn) => ComponentChildren;
}

export function Grid({ name, page, rowHead, labelHead, marked = [], head = PlainHead }: GridProps) {
  const { columns, labels } = page;
  const targets = columns.filter((column) => column.is_target).length;
  const looks = columns.map((column, at) =>
    classes(
      column.cells.some((cell) => cell?.kind === "number") && "numeric",
      column.is_target && "target",
      at === targets && at > 0 && "first-feature",
      marked.includes(column.id) && "marked",
    ),
  );
  return (
    <div class="grid">
      <table aria-label={name}>
        <thead>
          {targets > 0 && (
            <tr class="sides">
              <td colSpan={labels ? 2 : 1} />
              <th colSpan={targets} scope="colgroup" class="target">
                {targets > 1 ? "Targets" : "Target"}
              </th>
              {targets < columns.length && (
                <th colSpan={columns.length - targets} scope="colgroup" class="first-feature">
                  Features
                </th>
              )}
              <td />
            </tr>
          )}
          <tr>
            <th scope="col" class="position">
              {rowHead}
            </th>
            {labels && (
              <th scope="col" class="position">
                {labelHead}
              </th>
            )}
            {columns.map((column, at) => (
              <th scope="col" key={column.id} class={looks[at]}>
                {head(column)}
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
                <td class={looks[position]}>
                  <CellView cell={column.cells[at]} />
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

export function PlainHead(column: PageColumn) {
  return (
    <>
      <span class="key" title={column.key}>
        {column.key}
      </span>{" "}
      <span class="type">{column.type}</span>
    </>
  );
}

function CellView({ cell }: { cell: Cell | null | undefined }) {
  if (!cell) return <span class="absent">no row</span>;
  if (cell.image) return <img src={cell.image} alt={cell.text} title={cell.text} />;
  return (
    <span class={`cell is-${cell.kind}`} title={cell.text.length > 24 ? cell.text : undefined}>
      {cell.spark && <Sparkline heights={cell.spark} label="Sparkline" />}
      {cell.text}
    </span>
  );
}
