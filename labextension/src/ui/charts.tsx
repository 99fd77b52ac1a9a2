import type { Bar } from "../protocol";
import { classes, counted, percent } from "./format";

export function Bars({
  bars,
  isRanges,
}: {
  bars: Pick<Bar, "label" | "count">[];
  isRanges: boolean;
}) {
  const tallest = Math.max(1, ...bars.map((bar) => bar.count));
  return (
    <span class={classes("bars", isRanges && "ranges")}>
      {bars.map(({ label, count }) => (
        <span title={`${label}: ${counted(count, "row")}`}>
          <i style={{ height: count ? `max(1px, ${percent(count / tallest)})` : 0 }} />
        </span>
      ))}
    </span>
  );
}

export function Meter({ share, isMarked }: { share: number; isMarked?: boolean }) {
  return (
    <span class={classes("meter", isMarked && "marked")}>
      <i style={{ width: share ? `max(1px, ${percent(share)})` : 0 }} />
    </span>
  );
}

export function Sparkline({ heights }: { heights: (number | null)[] }) {
  const path = heights.map((height, at) => {
    const pen = typeof heights[at - 1] === "number" ? "L" : "M";
    return height === null ? "" : `${pen}${at} ${100 - height}`;
  });
  return (
    <svg
      class="spark"
      viewBox={`0 -6 ${heights.length - 1} 112`}
      preserveAspectRatio="none"
      role="img"
      aria-label="Sparkline"
    >
      <path d={path.join("")} />
    </svg>
  );
}
