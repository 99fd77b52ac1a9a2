import { useRef } from "preact/hooks";
import type { Cell, Page } from "../../protocol";
import type { Summaries } from "./summaries";

const PADDING = 22;
const BUTTON = 24; // beside a column's name, and beside its type
const SPARKLINE = 80;
const USUAL = 124;
const WIDEST_NAME = 190;
const WIDEST = 300;
const WIDEST_RANGE = 440; // two times, with their zones

let context: CanvasRenderingContext2D | null | undefined;

type Measure = (text: string) => number;

/** Measures text in the table's font, which base.css takes from the same variables. */
function measurer(size?: string, weight = 400): Measure {
  context ??= document.createElement("canvas").getContext("2d");
  const style = getComputedStyle(document.body);
  const family = style.getPropertyValue("--jp-ui-font-family") || "system-ui, sans-serif";
  const font = `${weight} ${size ?? (style.getPropertyValue("--jp-ui-font-size1") || "13px")} ${family}`;
  const widthOf: Measure = (text) => {
    if (!context) return 0;
    context.font = font;
    return context.measureText(text).width;
  };
  // The table's digits are all equally wide, which a canvas cannot be told.
  const widest = [..."0123456789"].reduce((a, b) => (widthOf(b) > widthOf(a) ? b : a));
  return (text) => Math.ceil(widthOf(text.replace(/\d/g, widest)));
}

interface ColumnWidths {
  usual: number;
  /** The width below which a number or a time would be cut. */
  least: number;
}

/** Widths by column handle. They only grow, so that columns keep still while scrolling. */
export function useColumnWidths(page: Page, summaries: Summaries): Record<string, ColumnWidths> {
  const { current: widths } = useRef<Record<string, ColumnWidths>>({});
  const measured = useRef<Page | null>(null);
  const small = measurer("11px");
  if (measured.current !== page) {
    measured.current = page;
    const [plain, bold] = [measurer(), measurer(undefined, 600)];
    const widthOf = ({ text, class_name, spark }: Cell) =>
      plain(class_name ? `${text} ${class_name}` : text) + (spark ? SPARKLINE : 0) + PADDING;
    for (const { handle, key, type, cells } of page.columns) {
      const written = cells.filter((cell): cell is Cell => cell !== null && !cell.image);
      const uncut = written.filter(({ kind }) => kind === "number" || kind === "time");
      const name = Math.min(Math.max(bold(key), small(type)) + BUTTON, WIDEST_NAME) + PADDING;
      const known = widths[handle] ?? {
        usual: Math.min(Math.max(USUAL, name, ...written.map(widthOf)), WIDEST),
        least: 0,
      };
      const least = Math.max(known.least, ...uncut.map(({ text }) => plain(text) + PADDING));
      widths[handle] = { usual: Math.max(known.usual, least), least };
    }
  }
  for (const [handle, { caption }] of Object.entries(summaries)) {
    const known = widths[handle];
    if (known)
      known.usual = Math.max(known.usual, Math.min(small(caption) + PADDING, WIDEST_RANGE));
  }
  return widths;
}

/** The widths of the row numbers and, if there are any, of the index labels. */
export function leadingWidths({ labels, numbers }: Page, noun: string, total: number): number[] {
  const measure = measurer("12px");
  const columns = [
    [noun, String(Math.max(total, ...(numbers ?? [])))],
    ...(labels ? [["index", ...labels]] : []),
  ];
  return columns.map((texts) => Math.max(...texts.map(measure)) + PADDING);
}
