import { useEffect, useRef } from "preact/hooks";
import type { Detail } from "../../protocol";
import { Bars, Meter } from "../charts";
import { Action, Awaited, IconButton, Name } from "../controls";
import { grouped } from "../format";
import { useAnswer, useSession } from "../session";
import type { Exploration } from "./exploration";
import { Histogram } from "./Histogram";

interface PanelProps {
  column: string;
  exploration: Exploration;
  onClose: () => void;
}

export function ColumnPanel({ column, exploration, onClose }: PanelProps) {
  const { state, change } = useSession();
  const { query } = exploration.shown;
  const answer = useAnswer("detail", { column, query });
  const chooseTarget = (detail: Detail) =>
    change("choose_target", { column: detail.summary.handle, is_target: !detail.is_target });
  const panel = useRef<HTMLElement>(null);
  const shownColumn = answer.value?.summary.handle;
  useEffect(() => {
    if (shownColumn) panel.current?.scrollIntoView({ block: "nearest" });
  }, [shownColumn]);
  return (
    <section class="column-panel" aria-label="Column" ref={panel}>
      <IconButton icon="close" label="Close the column" onClick={onClose} />
      <Awaited answer={answer}>
        {(detail) => (
          <>
            <header>
              <h3>{detail.key}</h3>
              <span class="muted">
                {[
                  detail.type,
                  detail.measured,
                  query.filters.length && `of the ${state.noun}s shown`,
                  detail.statistics.some(([name]) => name === "sampled") && "from a sample",
                  detail.statistics.some(([name]) => name === "infinite") &&
                    "min to std leave out infinities",
                ]
                  .filter(Boolean)
                  .join(" · ")}
              </span>
              {state.can_choose_target && !detail.is_derived && (
                <Action onAct={() => chooseTarget(detail)}>
                  {detail.is_target ? "Use as a feature" : "Use as the target"}
                </Action>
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
              {detail.summary.is_ranges && (
                <figure class="histogram">
                  <Histogram name={detail.key} summary={detail.summary} exploration={exploration} />
                  <figcaption>
                    <span>{detail.summary.bars[0]?.label}</span>
                    {detail.summary.bars.length > 1 && (
                      <span>{detail.summary.bars.at(-1)?.label}</span>
                    )}
                  </figcaption>
                </figure>
              )}
              {detail.values.length > 0 && <Values values={detail.values} />}
              {detail.target !== null && detail.groups.length > 0 && <Split detail={detail} />}
            </div>
          </>
        )}
      </Awaited>
    </section>
  );
}

function Values({ values }: { values: Detail["values"] }) {
  const most = Math.max(1, ...values.map(([, count]) => count));
  return (
    <table class="plain" aria-label="Values">
      <tbody>
        {values.map(([label, count]) => (
          <tr>
            <th scope="row">
              <Name text={label} />
            </th>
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
            <th scope="row">
              <Name text={group.label} />
            </th>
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
