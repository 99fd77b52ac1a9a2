import { useState } from "preact/hooks";
import { FINDINGS_PER_PAGE, type Findings, type FindingView, type KeyDiagram } from "../protocol";
import { ChainPicture } from "./ChainPicture";
import { Meter } from "./charts";
import { Action, Awaited, Icon, Name, Notice, Pager } from "./controls";
import { counted, grouped } from "./format";
import { useAnswer, useSession } from "./session";

interface ChecksProps {
  first?: Findings;
  onShow: (finding: FindingView) => void;
}

export function ChecksTab({ first, onShow }: ChecksProps) {
  const { state } = useSession();
  const [wanted, setWanted] = useState(0);
  const answer = useAnswer("findings", { start: wanted }, state.options, first);
  return (
    <Awaited answer={answer}>
      {({ items, total, start, chain }) => (
        <>
          {chain && <ChainPicture parts={chain} />}
          {state.working !== null ? (
            <Notice level="pending">{state.working}. More findings may follow.</Notice>
          ) : (
            total === 0 &&
            state.level === "ok" && (
              <Notice level="ok">
                {state.tabs.includes("Export")
                  ? state.left_out.length > 0
                    ? "Every check that was run passed."
                    : "Every check passed."
                  : "Every record is intact. Open it in a notebook to check its values."}
              </Notice>
            )
          )}
          {total === 0 && state.level === "error" && <Notice level="error">{state.verdict}</Notice>}
          {state.left_out.length > 0 && (
            <Notice level="info">Left out of the check: {state.left_out.join("; ")}.</Notice>
          )}
          <ul class="findings" aria-label="Findings">
            {items.map((finding) => (
              <FindingItem key={finding.message} finding={finding} onShow={onShow} />
            ))}
          </ul>
          <Pager
            unit="findings"
            from={start}
            to={start + items.length}
            count={total}
            step={FINDINGS_PER_PAGE}
            onMove={setWanted}
          />
        </>
      )}
    </Awaited>
  );
}

function FindingItem({ finding, onShow }: { finding: FindingView; onShow: ChecksProps["onShow"] }) {
  const { state, change } = useSession();
  const hasRows = finding.rows.length > 0 && state.rows > 0;
  return (
    <li aria-label={finding.code}>
      <Icon name={finding.severity} />
      <div>
        <p class="label">
          <b>{finding.severity}</b> <code>{finding.code}</code>
        </p>
        <p>{finding.message}</p>
        <p class="muted">help: {finding.help}</p>
        {finding.diagram?.kind === "lengths" && <Lengths {...finding.diagram} />}
        {finding.diagram?.kind === "clash" && <Clash {...finding.diagram} />}
      </div>
      <div class="actions">
        {finding.fixes.map((label) => (
          <Action onAct={() => change("fix", { finding: finding.position, label })}>{label}</Action>
        ))}
        {(hasRows || finding.columns.length > 0) && (
          <button type="button" class="link" onClick={() => onShow(finding)}>
            {hasRows ? `Show ${state.noun}s` : "Show in Data"}
          </button>
        )}
      </div>
    </li>
  );
}

function Lengths({ keys, unlisted }: KeyDiagram) {
  const longest = Math.max(1, ...keys.map((key) => key.rows));
  const usual = keys.find((key) => !key.is_marked)?.rows ?? longest;
  const others = unlisted.reduce((sum, count) => sum + count, 0);
  return (
    <table class="plain lengths" aria-label="Rows for each key">
      <tbody>
        {keys.map(({ key, is_target, rows, is_marked }) => (
          <tr class={is_marked ? "marked" : undefined}>
            <td class="muted">{is_target ? "y" : "x"}</td>
            <th scope="row">
              <Name text={key} />
            </th>
            <td class="wide">
              <Meter share={rows / longest} isMarked={is_marked} />
            </td>
            <td class="numeric">{grouped(rows)}</td>
            <td>
              {is_marked && `${grouped(Math.abs(rows - usual))} ${rows < usual ? "fewer" : "more"}`}
            </td>
          </tr>
        ))}
      </tbody>
      {others > 0 && <caption>and {counted(others, "more key")}</caption>}
    </table>
  );
}

function Clash({ keys, unlisted }: KeyDiagram) {
  return (
    <div class="clash">
      {(["x", "y"] as const).map((side, at) => (
        <>
          <span class="muted">{side}</span>
          <ul aria-label={`Keys of ${side}`}>
            {keys
              .filter((key) => key.is_target === (side === "y"))
              .map(({ key, is_marked }) => (
                <li>
                  {is_marked ? (
                    <mark>
                      {key} <small>in both</small>
                    </mark>
                  ) : (
                    <span>{key}</span>
                  )}
                </li>
              ))}
            {Boolean(unlisted[at]) && <li class="muted">and {grouped(unlisted[at] ?? 0)} more</li>}
          </ul>
        </>
      ))}
    </div>
  );
}
