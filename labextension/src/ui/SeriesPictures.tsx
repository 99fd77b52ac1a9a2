import { useState } from "preact/hooks";
import type { WindowPlot, WindowPlots } from "../protocol";
import { counted, grouped, percent } from "./format";
import { useAnswer, useSession } from "./session";

/** When the inputs and targets of each part of a split lie. Other feeds show nothing. */
export function TimelinePicture() {
  const timeline = useAnswer("timeline", {}).value;
  if (!timeline) return null;
  const spans = (ranges: [number, number][], look: string) =>
    ranges.map(([from, to]) => (
      <i class={look} style={{ left: percent(from), width: percent(to - from) }} />
    ));
  return (
    <figure class="timeline" aria-label="Timeline">
      {timeline.parts.map((part) => (
        <div aria-current={part.is_current}>
          <p>
            {part.name}
            {part.is_current && " (this feed)"}
            <span class="muted">
              {[
                " ",
                counted(part.windows, "window"),
                part.period && `${timeline.has_targets ? "targets " : ""}${part.period}`,
              ]
                .filter(Boolean)
                .join(" · ")}
            </span>
          </p>
          <span class="track">
            {spans(part.inputs, "inputs")}
            {spans(part.targets, "targets")}
          </span>
        </div>
      ))}
      <p class="ends muted">
        <span>{timeline.start}</span>
        <span>{timeline.end}</span>
      </p>
      <figcaption>
        <span class="legend">
          <i class="inputs" />
          inputs
        </span>
        {timeline.has_targets && (
          <span class="legend">
            <i class="targets" />
            targets
          </span>
        )}
        {timeline.left_out > 0 && (
          <span>Left out at the split: {counted(timeline.left_out, "window")} across a cut</span>
        )}
      </figcaption>
    </figure>
  );
}

/** A line plot of each window on the batch's page. Other feeds show nothing. */
export function WindowPictures({ number, start }: { number: number; start: number }) {
  const { state } = useSession();
  const [line, setLine] = useState(0);
  const page = useAnswer("window_plots", { number, start, line }, state.options).value;
  if (!page?.plots.length) return null;
  return (
    <section aria-label="Windows">
      <div class="toolbar">
        <label>
          <span>Plot</span>
          <select value={line} onChange={(event) => setLine(Number(event.currentTarget.value))}>
            {page.lines.map((name, at) => (
              <option value={at}>{name}</option>
            ))}
          </select>
        </label>
        <span class="muted">
          {counted(page.length, "step")}
          {page.horizon > 0 && `, then a horizon of ${grouped(page.horizon)} (shaded)`}
          {page.is_before_steps && " · values as they were cut"}
        </span>
      </div>
      <div class="windows">
        {page.plots.map((plot) => (
          <Plot plot={plot} page={page} />
        ))}
      </div>
    </section>
  );
}

function Plot({ plot, page }: { plot: WindowPlot; page: WindowPlots }) {
  const width = page.length + page.horizon;
  return (
    <figure>
      <figcaption>
        row {plot.row} <span class="muted">· {plot.extent}</span>
      </figcaption>
      <svg
        viewBox={`-0.5 -10 ${width} 120`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${page.lines[page.line]} in row ${plot.row}: ${plot.extent}`}
      >
        <rect class="horizon" x={page.length - 0.5} y={-10} width={page.horizon} height={120} />
        <path class="past" d={pathOf(plot.past)} />
        <path class="future" d={pathOf([...plot.past.slice(-1), ...plot.future])} />
        <path class="dots" d={pathOf(page.horizon <= 12 ? plot.future : [], true)} />
      </svg>
      <p>{plot.series}</p>
      <p class="muted">{plot.period}</p>
    </figure>
  );
}

/** A missing value breaks the line. A point with no neighbour is drawn as a dot. */
function pathOf(points: WindowPlot["past"], asDots = false): string {
  const commands = points.map(([step, height], at) => {
    if (height === null) return "";
    const isJoined = !asDots && typeof points[at - 1]?.[1] === "number";
    return isJoined ? `L${step} ${100 - height}` : `M${step} ${100 - height}h0`;
  });
  return commands.join("");
}
