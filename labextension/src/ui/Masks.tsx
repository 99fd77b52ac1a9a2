import type { LegendEntry, Tile } from "../protocol";
import { counted } from "./format";

const MAX_ENTRIES = 24;

/** How strongly masks cover their pictures. */
export function MaskSlider(props: { opacity: number; onChange: (opacity: number) => void }) {
  return (
    <label class="mask-slider">
      <span>Mask</span>
      <input
        type="range"
        min={0}
        max={1}
        step={0.1}
        value={props.opacity}
        onInput={(event) => props.onChange(event.currentTarget.valueAsNumber)}
      />
    </label>
  );
}

/** The classes in the masks of `tiles`, the largest first, each with its share of the pixels. */
export function Legend({ tiles }: { tiles: Tile[] }) {
  const masked = tiles.filter((tile) => tile.overlay?.url);
  const area = masked.reduce((sum, tile) => sum + tile.width * tile.height, 0);
  const byLabel = new Map<number, LegendEntry>();
  for (const { overlay, width, height } of masked) {
    for (const entry of overlay?.legend ?? []) {
      const earlier = byLabel.get(entry.label)?.share ?? 0;
      byLabel.set(entry.label, {
        ...entry,
        share: earlier + (entry.share * width * height) / area,
      });
    }
  }
  const entries = [...byLabel.values()].sort((a, b) => b.share - a.share).slice(0, MAX_ENTRIES);
  if (entries.length === 0) return null;
  const count = Math.max(byLabel.size, ...masked.map((tile) => tile.overlay?.class_count ?? 0));
  return (
    <ul class="mask-legend" aria-label="Classes">
      {entries.map(({ label, name, colour, share }) => (
        <li>
          <i style={{ background: colour }} />
          <b>{label}</b> {name} <span class="muted">{shareText(share)}</span>
        </li>
      ))}
      <li class="muted">
        {count > entries.length && "and smaller classes, "}
        of the pixels{masked.length > 1 && ` in these ${counted(masked.length, "picture")}`}
      </li>
    </ul>
  );
}

function shareText(share: number): string {
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}
