import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Params } from "../messages";
import type { Gallery as Reply, Tile } from "../protocol";
import { Awaited, Icon, IconButton, Name } from "./controls";
import { classes, counted, grouped, percent } from "./format";
import { Legend, MaskSlider } from "./Masks";
import { useAnswer } from "./session";

const BOX_COLOURS = ["#4fc3f7", "#ffd54f", "#81e08b", "#d6a4ff", "#5ff0dc", "#ffffff"];
const MAX_NAMED_BOXES = 6;

type Method = "gallery" | "batch_gallery";

interface GalleryProps<M extends Method> {
  name: string;
  noun: string;
  method: M;
  params: Omit<Params<M>, "start" | "column" | "is_large">;
  version?: unknown;
  start: number;
  pager?: (reply: Reply) => ComponentChildren;
}

type View = "Table" | "Grid" | "Text";

/** The view of the rows, and the switch for it. Rows that can be read as text start as text. */
export function useView(hasPictures: boolean, hasText: boolean): [View, ComponentChildren] {
  const [wanted, setWanted] = useState<View>("Text");
  const offered = { Table: true, Grid: hasPictures, Text: hasText };
  const views = (["Table", "Grid", "Text"] as const).filter((name) => offered[name]);
  const view = offered[wanted] ? wanted : "Table";
  return [
    view,
    views.length > 1 && (
      <span class="switch">
        {views.map((name) => (
          <button type="button" aria-pressed={view === name} onClick={() => setWanted(name)}>
            {name}
          </button>
        ))}
      </span>
    ),
  ];
}

/** A page of pictures. A click enlarges one. */
export function Gallery<M extends Method>(props: GalleryProps<M>) {
  const { name, noun, method, params, version, start } = props;
  const [column, setColumn] = useState(0);
  const [enlarged, setEnlarged] = useState<number | null>(null);
  const [opacity, setOpacity] = useState(0.5);
  const answer = useAnswer(
    method,
    { ...params, start, column, is_large: false } as Params<M>,
    version,
  );
  return (
    <Awaited answer={answer}>
      {(reply: Reply) => (
        <>
          {reply.tiles.length === 0 && <p class="empty">There are no pictures to show.</p>}
          {reply.tiles.some((tile) => tile.overlay?.url) && (
            <div class="mask-bar">
              <MaskSlider opacity={opacity} onChange={setOpacity} />
              <Legend tiles={reply.tiles} />
            </div>
          )}
          <ul class="gallery" aria-label={name}>
            {reply.tiles.map((tile, at) => (
              <li>
                <button
                  type="button"
                  aria-label={`Enlarge ${noun} ${tile.row}`}
                  onClick={() => setEnlarged(reply.start + at)}
                >
                  <Picture
                    tile={tile}
                    opacity={opacity}
                    isNamed={tile.boxes.length <= MAX_NAMED_BOXES}
                  />
                </button>
                <Caption tile={tile} />
              </li>
            ))}
          </ul>
          <div class="toolbar">
            {reply.keys.length > 1 && (
              <label>
                <span>Pictures of</span>
                <select
                  value={column}
                  onChange={(event) => setColumn(Number(event.currentTarget.value))}
                >
                  {reply.keys.map((key, at) => (
                    <option value={at}>{key}</option>
                  ))}
                </select>
              </label>
            )}
            {props.pager?.(reply)}
          </div>
          {enlarged !== null && (
            <Enlarged
              {...props}
              start={enlarged}
              column={column}
              count={reply.count}
              opacity={opacity}
              onOpacity={setOpacity}
              onMove={setEnlarged}
            />
          )}
        </>
      )}
    </Awaited>
  );
}

function Enlarged<M extends Method>(
  props: GalleryProps<M> & {
    column: number;
    count: number;
    opacity: number;
    onOpacity: (opacity: number) => void;
    onMove: (to: number | null) => void;
  },
) {
  const { noun, start, column, count, opacity, onMove } = props;
  const answer = useAnswer(
    props.method,
    { ...props.params, start, column, is_large: true } as Params<M>,
    props.version,
  );
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  const step = (by: number) => onMove(Math.max(0, Math.min(start + by, count - 1)));
  const onKeyDown = (event: KeyboardEvent) => {
    event.stopPropagation(); // or the notebook takes Escape for itself
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && !(event.target instanceof HTMLInputElement)) step(by);
    if (event.key === "Escape") dialog.current?.close();
  };
  return (
    <dialog
      class="enlarged"
      aria-label="Enlarged picture"
      ref={dialog}
      onClose={() => onMove(null)}
      onKeyDown={onKeyDown}
    >
      <div class="toolbar">
        <IconButton
          icon="previous"
          label="Previous picture"
          isOff={start === 0}
          onClick={() => step(-1)}
        />
        <IconButton
          icon="next"
          label="Next picture"
          isOff={start >= count - 1}
          onClick={() => step(1)}
        />
        <span class="muted">
          {grouped(start + 1)} of {grouped(count)}
        </span>
        <span class="spacer" />
        {answer.value?.tiles.some((tile) => tile.overlay?.url) && (
          <MaskSlider opacity={opacity} onChange={props.onOpacity} />
        )}
        <IconButton
          icon="close"
          label="Close the picture"
          onClick={() => dialog.current?.close()}
        />
      </div>
      <Awaited answer={answer}>
        {({ tiles }: Reply) =>
          tiles.map((tile) => (
            <figure>
              <div class="easel">
                <Picture tile={tile} opacity={opacity} isNamed />
              </div>
              <figcaption>
                {[
                  `${noun} ${tile.row}`,
                  tile.label,
                  tile.file,
                  tile.url && tile.description,
                  boxSummary(tile),
                  tile.overlay?.problem,
                ]
                  .filter(Boolean)
                  .join(" · ")}
              </figcaption>
              <Legend tiles={[tile]} />
            </figure>
          ))
        }
      </Awaited>
    </dialog>
  );
}

function Picture({ tile, opacity, isNamed }: { tile: Tile; opacity: number; isNamed: boolean }) {
  if (tile.url === null) {
    return (
      <span class={classes("no-picture", tile.is_broken && "is-broken")}>
        {tile.is_broken && <Icon name="error" />}
        {tile.description}
      </span>
    );
  }
  const isTiny = Math.max(tile.width, tile.height) <= 64;
  return (
    <span
      class={classes("picture", isTiny && "tiny")}
      style={{ "--ratio": tile.width / tile.height }}
    >
      <img src={tile.url} alt={tile.description} />
      {tile.overlay?.url && (
        <img class="overlay" src={tile.overlay.url} alt="Mask" style={{ opacity }} />
      )}
      {tile.boxes
        .toReversed()
        .map(({ corners: [left = 0, top = 0, right = 1, bottom = 1], name, fault }) => (
          <span
            class={classes(
              "box",
              fault !== null && "is-bad",
              left > 0.5 && "is-right",
              top > 0.15 && "has-room",
            )}
            title={name}
            style={{
              inset: [top, 1 - right, 1 - bottom, left].map(percent).join(" "),
              "--colour": colourOf(name),
            }}
          >
            {(fault !== null || (isNamed && name)) && (
              <span>{[name, fault].filter(Boolean).join(": ")}</span>
            )}
          </span>
        ))}
    </span>
  );
}

function Caption({ tile }: { tile: Tile }) {
  const isBad = tile.boxes.some((box) => box.fault !== null);
  return (
    <>
      <p>
        <span class="muted">#{tile.row}</span>
        {tile.label !== null && <b>{tile.label}</b>}
        <span class={isBad ? "absent" : "muted"}>{boxSummary(tile)}</span>
        {tile.overlay &&
          (tile.overlay.problem ? (
            <span class="absent" title={tile.overlay.problem}>
              bad mask
            </span>
          ) : (
            <span class="muted">{counted(tile.overlay.class_count, "class", "classes")}</span>
          ))}
      </p>
      {tile.file !== null && <Name class="type" text={tile.file} />}
      {tile.file === null && tile.url !== null && <span class="type">{tile.description}</span>}
    </>
  );
}

function boxSummary({ boxes, box_count }: Tile): string {
  const bad = boxes.filter((box) => box.fault !== null).length;
  const drawn = boxes.length < box_count && `${boxes.length} drawn`;
  const all = box_count > 0 && counted(box_count, "box", "boxes");
  return [all, bad > 0 && `${bad}${drawn && bad === boxes.length ? " or more" : ""} bad`, drawn]
    .filter(Boolean)
    .join(", ");
}

/** A class's colour, which is the same everywhere. Red is kept for bad boxes. */
function colourOf(name: string): string | undefined {
  const sum = [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 9973, 0);
  return BOX_COLOURS[sum % BOX_COLOURS.length];
}
