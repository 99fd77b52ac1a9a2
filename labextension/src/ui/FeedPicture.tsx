import type { FeedMap } from "../protocol";
import { classes, counted, grouped, percent } from "./format";
import { useAnswer, useSession } from "./session";

type MapBatch = FeedMap["batches"][number];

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
  if (error !== undefined) return null; // the batch below has the same error to tell
  if (!map) return <p class="empty">Drawing the feed…</p>;
  const nearest = map.batches.findLast((batch) => batch.number <= current);
  const mix = nearest?.number === current ? nearest.counts : [];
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
                (count, at) => count > 0 && <i class={`class-${at}`} style={{ flexGrow: count }} />,
              )}
            </span>
          </button>
        ))}
      </div>
      {map.epochs.length > 0 && (
        <div class="epochs">
          {starts.map((start, epoch) => (
            <span style={{ width: percent((starts[epoch + 1] ?? 1) - start) }}>
              {starts.length > 8 ? epoch : `epoch ${epoch}`}
            </span>
          ))}
        </div>
      )}
      <figcaption>
        {map.target === null ? (
          <span>Each bar is a batch.</span>
        ) : (
          <span>
            {map.target} in batch {grouped(current)}:
          </span>
        )}
        {map.classes.map((label, at) => (
          <span class="legend">
            <i class={`class-${at}`} />
            {label} {mix.length > 0 && <span class="muted">×{grouped(mix[at] ?? 0)}</span>}
          </span>
        ))}
        <span class="spacer" />
        <span>{map.notes.join("; ")}</span>
      </figcaption>
    </figure>
  );
}

function describe(map: FeedMap, batch: MapBatch): string {
  const mix = map.classes.flatMap((label, at) =>
    batch.counts[at] ? [`${label}: ${batch.counts[at]}`] : [],
  );
  return [`Batch ${batch.number}: ${counted(batch.rows, "row")}`, ...mix].join("\n");
}
