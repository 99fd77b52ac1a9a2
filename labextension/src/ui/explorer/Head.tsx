import { useRef } from "preact/hooks";
import type { PageColumn } from "../../protocol";
import { IconButton, Name } from "../controls";
import { classes } from "../format";
import type { Exploration } from "./exploration";
import { Histogram } from "./Histogram";
import type { Summaries } from "./summaries";

const NARROWEST = 56;
const WIDEST = 1200;
const KEY_STEP = 16;

interface HeadProps {
  column: PageColumn;
  summary?: Summaries[string];
  exploration: Exploration;
  isOpen: boolean;
  onOpen: () => void;
  onHide?: () => void;
}

export function Head({ column, summary, exploration, isOpen, onOpen, onHide }: HeadProps) {
  const { key, handle } = column;
  const { wanted } = exploration;
  const order =
    wanted.sort !== handle ? "unsorted" : wanted.is_descending ? "descending" : "ascending";
  const sortNext = () =>
    exploration.set({
      ...wanted,
      sort: order === "descending" ? null : handle,
      is_descending: order === "ascending",
    });
  const columnFilter = wanted.filters.find((filter) => filter.column === handle);
  return (
    <div class="head">
      <div class={order}>
        <button
          type="button"
          class="opens"
          aria-label={key}
          aria-expanded={isOpen}
          onClick={onOpen}
        >
          <Name class="key" text={key} />
        </button>
        <IconButton
          icon={order}
          label={`Change the sort by ${key}`}
          isOff={column.type.startsWith("object") || handle.startsWith("record")}
          onClick={sortNext}
        />
      </div>
      <div class="on-hover">
        <span class="type" title={column.type}>
          {column.type}
        </span>
        {onHide && <IconButton icon="hide" label={`Hide ${key}`} onClick={onHide} />}
      </div>
      <div class={classes("summary", summary && !summary.isFresh && "outdated")}>
        {summary ? (
          <Histogram name={key} summary={summary} exploration={exploration} />
        ) : (
          <span class="bars" />
        )}
        <span class="type" title={summary?.caption}>
          {summary?.caption ?? "computing…"}
        </span>
        <span class="shares">
          {(["missing", "infinite"] as const).map(
            (kind) =>
              summary?.[kind] && (
                <button
                  type="button"
                  class={classes("link type", summary[kind].replace("≈", "") !== "0%" && "some")}
                  title={`${summary[kind]} ${kind}: show only those`}
                  aria-pressed={columnFilter?.kind === kind}
                  onClick={() =>
                    exploration.filter(
                      handle,
                      columnFilter?.kind === kind ? null : { kind, column: handle, keys: [] },
                    )
                  }
                >
                  {summary[kind]} {kind}
                </button>
              ),
          )}
        </span>
      </div>
    </div>
  );
}

/** The handle that resizes a column. A width of null restores the default. */
export function Resizer(props: {
  name: string;
  width: number;
  onResize: (width: number | null) => void;
}) {
  const { width, onResize } = props;
  const grip = useRef<number | null>(null);
  const resize = (wanted: number) => onResize(Math.max(NARROWEST, Math.min(wanted, WIDEST)));
  return (
    <hr
      class="resizer"
      tabIndex={0}
      aria-label={`Width of ${props.name}`}
      aria-orientation="vertical"
      aria-valuenow={width}
      aria-valuemin={NARROWEST}
      aria-valuemax={WIDEST}
      onPointerDown={(event) => {
        event.preventDefault();
        event.currentTarget.setPointerCapture(event.pointerId);
        grip.current = event.clientX - width;
      }}
      onPointerMove={(event) => grip.current === null || resize(event.clientX - grip.current)}
      onLostPointerCapture={() => {
        grip.current = null;
      }}
      onDblClick={() => onResize(null)}
      onKeyDown={(event) => {
        const step = { ArrowLeft: -KEY_STEP, ArrowRight: KEY_STEP }[event.key];
        if (step === undefined) return;
        event.preventDefault();
        resize(width + step);
      }}
    />
  );
}
