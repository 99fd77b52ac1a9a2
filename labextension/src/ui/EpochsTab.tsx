import { useState } from "preact/hooks";
import type { LaneView, SampledRow, Track } from "../protocol";
import { Icon, Toggle } from "./controls";
import { classes, grouped } from "./format";
import { Remarks, TracingFrame, useTracing, ValueView } from "./tracing";

export function EpochsTab({ onShown }: { onShown?: () => void }) {
  const [callsSetEpoch, setCallsSetEpoch] = useState(true);
  const { view, progress } = useTracing(
    "epochs",
    { calls_set_epoch: callsSetEpoch },
    (reply) => reply.epochs,
    onShown,
  );
  const tracks = new Set(view?.lanes.flatMap((lane) => lane.tracks.map((track) => track.name)));
  const generators = [...tracks].filter((name) => name !== "rows" && name !== "values");
  const controls = (
    <>
      <span class="muted">The first rows of the first batches, in each epoch</span>
      {(view?.has_set_epoch || !callsSetEpoch) && (
        <Toggle label="The loop calls set_epoch" isOn={callsSetEpoch} onToggle={setCallsSetEpoch} />
      )}
    </>
  );
  return (
    <TracingFrame progress={progress} controls={controls}>
      {view && (
        <>
          <Remarks remarks={view.remarks} />
          <div class="epoch-picture">
            {[...new Set(view.lanes.map((lane) => lane.epoch))].map((epoch) => (
              <section aria-label={`Epoch ${epoch}`}>
                <h3>Epoch {epoch}</h3>
                {view.lanes
                  .filter((lane) => lane.epoch === epoch)
                  .map((lane) => (
                    <Lane
                      lane={lane}
                      onlyGenerator={generators.length === 1 ? generators[0] : undefined}
                    />
                  ))}
              </section>
            ))}
          </div>
          <p class="muted">
            {view.notes.join(" ")}
            {tracks.has("values") &&
              " Letters stand for a row's values: equal values get equal letters."}
            {generators.length > 0 &&
              ` Letters stand for the state of ${generators.join(" or ")} after a batch: equal draws leave equal letters.`}
          </p>
          {view.sampled.length > 0 && <Sampled rows={view.sampled} />}
        </>
      )}
    </TracingFrame>
  );
}

function Lane({ lane, onlyGenerator }: { lane: LaneView; onlyGenerator?: string }) {
  return (
    <section class="lane" aria-label={lane.name || "All batches"}>
      {lane.tracks.map((track, at) => (
        <>
          <span class="track-name">
            {at === 0 && <span>{lane.name}</span>}{" "}
            <span class="muted">{track.name === onlyGenerator ? "draws" : track.name}</span>
          </span>
          <Chips track={track} />
          <span class={classes("track-verdict", !track.is_fault && "muted")}>
            {track.is_fault && <Icon name="warning" />}
            {track.verdict}
          </span>
        </>
      ))}
    </section>
  );
}

function Chips({ track }: { track: Track }) {
  return (
    <span class="track">
      {track.batches.map((chips, at) => (
        <span class="batch">
          {chips.map(({ text, hue, is_marked }) => (
            <span class={classes("row-tile", is_marked && "is-marked")} style={{ "--hue": hue }}>
              {text}
            </span>
          ))}
          <span class="more muted">{track.has_more[at] && "…"}</span>
        </span>
      ))}
    </span>
  );
}

function Sampled({ rows }: { rows: SampledRow[] }) {
  const [chosen, setChosen] = useState(0);
  const row = rows[chosen] ?? rows[0];
  if (!row) return null;
  return (
    <section class="tracing" aria-label="One row in each epoch">
      <div class="toolbar">
        <h3>One row in each epoch</h3>
        <label>
          <span>Row</span>
          <select value={chosen} onChange={(event) => setChosen(Number(event.currentTarget.value))}>
            {rows.map((option, at) => (
              <option value={at}>{grouped(option.row)}</option>
            ))}
          </select>
        </label>
        <span class="muted">{row.keys.join(", ")}</span>
      </div>
      <ul class="pairs">
        {row.samples.map(({ epoch, lane, values, same_as }) => (
          <li>
            <p class="muted">{[`epoch ${epoch}`, lane].filter(Boolean).join(", ")}</p>
            <div>
              {values.map((value) => (
                <ValueView value={value} />
              ))}
            </div>
            {same_as !== null && <p>= {same_as}</p>}
          </li>
        ))}
      </ul>
    </section>
  );
}
