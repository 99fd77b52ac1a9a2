import { useState } from "preact/hooks";
import type { FeedMap, MapBatch } from "../protocol";
import { classes, counted, grouped, percent } from "./format";
import { useAnswer, useSession } from "./session";

const COLOURS = [
  "#3b82c4",
  "#eba02c",
  "#2ea98a",
  "#c9608f",
  "#7fc4e8",
  "#cf5c28",
  "#8d6fc7",
  "#bcc546",
  "#96705b",
  "#5d7584",
];
const GOLDEN_ANGLE = 137.5;

/** A column for each batch, as tall as its rows and coloured by its labels. */
export function FeedPicture({
  current,
  onPick,
}: {
  current: number;
  onPick: (to: number) => void;
}) {
  const { state } = useSession();
  const { value: map, error } = useAnswer("feed_map", {}, state.options);
  const [singled, setSingled] = useState<number | null>(null);
  if (error !== undefined) return null; // the batch below shows the same error
  if (!map) return <p class="empty">Drawing the feed…</p>;
  const nearest = map.batches.findLast((batch) => batch.number <= current);
  const shown = nearest?.number === current ? nearest : null;
  const starts = [0, ...map.epochs];
  return (
    <figure class="feed-map" aria-label="Map of the feed">
      <div class={classes("batches", map.batches.length > 100 && "dense")}>
        {map.batches.map((batch) => (
          <button
            type="button"
            tabIndex={-1}
            title={describe(map, batch)}
            aria-label={describe(map, batch)}
            aria-current={batch === nearest}
            onClick={() => onPick(batch.number)}
          >
            <span style={{ height: `max(2px, ${percent(batch.rows / map.batch_size)})` }}>
              {batch.counts.map(
                (count, at) =>
                  count > 0 && (
                    <i
                      class={classes(singled !== null && singled !== at && "faint")}
                      style={{ flexGrow: count, background: colourOf(map, at) }}
                    />
                  ),
              )}
            </span>
          </button>
        ))}
      </div>
      {map.epochs.length > 0 && (
        <div class="epochs">
          {starts.map((start, epoch) => (
            <span style={{ width: percent((starts[epoch + 1] ?? 1) - start) }}>
              {starts.length <= 8 && "epoch "}
              {map.first_epoch + epoch}
            </span>
          ))}
        </div>
      )}
      <figcaption>
        {map.target === null ? (
          <span>Each bar is a batch.</span>
        ) : (
          <span>
            {map.target}
            {shown && ` in ${counting(shown)}`}:
          </span>
        )}
        {map.classes.map((label, at) => (
          <span
            class="legend"
            onPointerEnter={() => setSingled(at)}
            onPointerLeave={() => setSingled(null)}
          >
            <i style={{ background: colourOf(map, at) }} />
            {label} {shown && <span class="muted">×{grouped(shown.counts[at] ?? 0)}</span>}
          </span>
        ))}
        <span class="spacer" />
        {map.padding && <b>{map.padding}</b>}
        <span>{map.notes.join("; ")}</span>
      </figcaption>
      {map.batches.some((batch) => batch.origins.length > 0) && (
        <Origins map={map} current={nearest} />
      )}
    </figure>
  );
}

/** A dot for each row, under its batch and as far down as it is in the source. */
function Origins({ map, current }: { map: FeedMap; current?: MapBatch }) {
  const dots = (batch: MapBatch, at: number) =>
    batch.origins
      .map((origin, n) => `M${at + (n + 0.5) / batch.origins.length} ${origin}h0`)
      .join("");
  const isSample = map.batches.some((batch) => batch.origins.length < batch.rows);
  return (
    <>
      <svg
        class="origins"
        role="img"
        aria-label="Where the rows come from"
        viewBox={`0 -30 ${map.batches.length} 1060`}
        preserveAspectRatio="none"
      >
        <path d={map.batches.map(dots).join("")} />
        {current && <path class="current" d={dots(current, map.batches.indexOf(current))} />}
      </svg>
      <p class="footnote">
        Where {isSample ? "a sample of " : ""}each batch's rows come from, with the source's first
        row at the top.
      </p>
    </>
  );
}

/** A class's colour. Among many classes, neighbours differ in both hue and lightness. */
function colourOf(map: FeedMap, at: number): string | undefined {
  if (at >= map.coloured) return at === map.coloured ? "#aaa" : "#777";
  if (map.coloured <= COLOURS.length) return COLOURS[at];
  return `oklch(${[0.55, 0.8, 0.68][at % 3]} 0.14 ${250 + at * GOLDEN_ANGLE})`;
}

/** Says how many of a batch's rows were counted. */
function counting({ number, rows, counts }: MapBatch): string {
  const sample = counts.reduce((sum, count) => sum + count, 0);
  const batch = `batch ${grouped(number)}`;
  return sample < rows ? `a sample of ${counted(sample, "row")} of ${batch}` : batch;
}

function describe(map: FeedMap, batch: MapBatch): string {
  const mix = map.classes.flatMap((label, at) =>
    batch.counts[at] ? [`${label}: ${batch.counts[at]}`] : [],
  );
  const heading = mix.length > 0 ? [`In ${counting(batch)}:`] : [];
  return [`Batch ${batch.number}: ${counted(batch.rows, "row")}`, ...heading, ...mix].join("\n");
}
