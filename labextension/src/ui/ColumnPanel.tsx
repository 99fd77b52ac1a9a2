import type { Detail } from "../protocol";
import { Bars, Meter } from "./charts";
import { Awaited, IconButton } from "./controls";
import { grouped } from "./format";
import { useAnswer, useSession } from "./session";

export function ColumnPanel({ column, onClose }: { column: number; onClose: () => void }) {
  const { state, change } = useSession();
  const answer = useAnswer("detail", { column });
  const chooseTarget = (detail: Detail) => {
    onClose();
    change("choose_target", { column, is_target: !detail.is_target });
  };
  return (
    <section class="column-panel" aria-label="Column">
      <IconButton icon="close" label="Close the column" onClick={onClose} />
      <Awaited answer={answer}>
        {(detail) => (
          <>
            <header>
              <h3>{detail.key}</h3>
              <span class="muted">
                {[detail.type, detail.measured, detail.summary.coverage]
                  .filter(Boolean)
                  .join(" · ")}
              </span>
              {state.can_choose_target && (
                <button type="button" onClick={() => chooseTarget(detail)}>
                  {detail.is_target ? "Use as a feature" : "Use as the target"}
                </button>
              )}
            </header>
            <div class="parts">
              <dl>
                {detail.statistics.map(([name, value]) => (
                  <>
                    <dt>{name}</dt>
                    <dd>{value}</dd>
                  </>
                ))}
              </dl>
              <Distribution detail={detail} />
              {detail.target !== null && detail.summary.bars.length > 0 && (
                <Split detail={detail} />
              )}
            </div>
          </>
        )}
      </Awaited>
    </section>
  );
}

function Distribution({ detail: { summary } }: { detail: Detail }) {
  const most = Math.max(1, ...summary.bars.map((bar) => bar.count));
  if (summary.is_ranges || summary.bars.length === 0 || summary.bars.length > 12) {
    return (
      <figure class="histogram">
        <Bars bars={summary.bars} isRanges={summary.is_ranges} />
        <figcaption>{summary.caption}</figcaption>
      </figure>
    );
  }
  return (
    <table class="plain" aria-label="Values">
      <tbody>
        {summary.bars.map(({ label, count }) => (
          <tr>
            <th scope="row">{label}</th>
            <td class="wide">
              <Meter share={count / most} />
            </td>
            <td class="numeric">{grouped(count)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Split({ detail }: { detail: Detail }) {
  const { bars, is_ranges } = detail.summary;
  const hasMeans = detail.groups.some((group) => group.mean !== null);
  return (
    <table class="plain" aria-label="Split by target">
      <thead>
        <tr>
          <th scope="col" colSpan={2}>
            by {detail.target}
          </th>
          <th scope="col" class="numeric">
            rows
          </th>
          {hasMeans && (
            <th scope="col" class="numeric">
              mean
            </th>
          )}
        </tr>
      </thead>
      <tbody>
        {detail.groups.map((group) => (
          <tr>
            <th scope="row">{group.label}</th>
            <td class="wide">
              <Bars
                isRanges={is_ranges}
                bars={bars.map(({ label }, at) => ({ label, count: group.counts[at] ?? 0 }))}
              />
            </td>
            <td class="numeric">{grouped(group.rows)}</td>
            {hasMeans && <td class="numeric">{group.mean}</td>}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
