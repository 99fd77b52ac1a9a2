import { useState } from "preact/hooks";
import {
  FINDINGS_PER_PAGE,
  type Findings,
  type FindingView,
  type KeyDiagram,
  type TabName,
} from "../protocol";
import { ChainPicture } from "./ChainPicture";
import { Meter } from "./charts";
import { Action, Awaited, Icon, Name, Notice, Pager } from "./controls";
import { counted, grouped } from "./format";
import { useAnswer, useSession } from "./session";

interface ChecksProps {
  first: Findings;
  onShow: (finding: FindingView, tab?: TabName) => void;
}

export function ChecksTab({ first, onShow }: ChecksProps) {
  const { state } = useSession();
  const [wanted, setWanted] = useState(0);
  const answer = useAnswer("findings", { start: wanted }, state.options, first);
  return (
    <Awaited answer={answer}>
      {({ items, total, start, chain, summary, unlisted_keys, checked }) => (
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
          <ul class="findings" aria-label="Findings">
            {entriesOf(items).map((entry) =>
              entry[0].entry === null ? (
                <FindingItem key={entry[0].message} finding={entry[0]} onShow={onShow} />
              ) : (
                <Entry key={entry[0].severity + entry[0].code} entry={entry} onShow={onShow} />
              ),
            )}
          </ul>
          <Pager
            unit="findings"
            from={start}
            to={start + items.length}
            count={total}
            step={FINDINGS_PER_PAGE}
            onMove={setWanted}
          />
          {summary.length > 0 && <Summary rows={summary} unlisted={unlisted_keys} />}
          {(checked || state.left_out.length > 0) && (
            <p class="coverage muted">
              {checked && `Checked: ${checked}. `}
              {state.left_out.length > 0 && (
                <b>Left out of the check: {state.left_out.join("; ")}.</b>
              )}
            </p>
          )}
        </>
      )}
    </Awaited>
  );
}

type FindingGroup = [FindingView, ...FindingView[]];

/** The findings of one code and severity lie side by side. */
function entriesOf(items: FindingView[]): FindingGroup[] {
  const entries: FindingGroup[] = [];
  for (const item of items) {
    const last = entries.at(-1);
    if (last?.[0].code === item.code && last[0].severity === item.severity) last.push(item);
    else entries.push([item]);
  }
  return entries;
}

interface FindingProps {
  finding: FindingView;
  onShow: ChecksProps["onShow"];
}

function FindingItem({ finding, onShow }: FindingProps) {
  return (
    <li aria-label={finding.code}>
      <Icon name={finding.severity} />
      <div>
        <Label finding={finding} />
        <p class="message">{finding.message}</p>
        <p class="muted">help: {finding.help}</p>
        <Diagram finding={finding} />
      </div>
      <Actions finding={finding} onShow={onShow} />
    </li>
  );
}

function Entry({ entry, onShow }: { entry: FindingGroup; onShow: ChecksProps["onShow"] }) {
  const [first] = entry;
  return (
    <li role="presentation" class="entry">
      <Icon name={first.severity} />
      <div>
        <Label finding={first} />
        <ul aria-label={`${first.entry?.heading} with this ${first.severity}`}>
          {entry.map((finding) => (
            <li key={finding.message} aria-label={finding.code}>
              <b>{finding.cells[0]}</b>
              <div class="problem">
                <p class="message">{finding.cells[1]}</p>
                <Actions finding={finding} onShow={onShow} />
                <Diagram finding={finding} />
              </div>
            </li>
          ))}
        </ul>
        {first.entry?.helps.map((help) => (
          <p class="muted">help: {help}</p>
        ))}
      </div>
    </li>
  );
}

function Label({ finding }: { finding: FindingView }) {
  return (
    <p class="label">
      <b>{finding.severity}</b> <code>{finding.code}</code> {finding.entry?.heading}
    </p>
  );
}

function Diagram({ finding: { diagram } }: { finding: FindingView }) {
  if (!diagram) return null;
  return diagram.kind === "lengths" ? <Lengths {...diagram} /> : <Clash {...diagram} />;
}

function Actions({ finding, onShow }: FindingProps) {
  const { state, change } = useSession();
  const hasRows = finding.rows.length > 0 && state.rows > 0;
  return (
    <div class="actions">
      {finding.fixes.map((label) => (
        <Action
          class={finding.entry ? "link" : undefined}
          label={label}
          onAct={() => change("fix", { finding: finding.position, label })}
        >
          {/* In an entry's table, the row already starts with the key. */}
          {finding.cells[0] ? label.replace(` ${finding.cells[0]}`, "") : label}
        </Action>
      ))}
      {(hasRows || finding.columns.length > 0) && (
        <button type="button" class="link" onClick={() => onShow(finding)}>
          {hasRows ? `Show ${state.noun}s` : "Show in Data"}
        </button>
      )}
      {finding.tabs.map((tab) => (
        <button type="button" class="link" onClick={() => onShow(finding, tab)}>
          Show in {tab}
        </button>
      ))}
    </div>
  );
}

function Summary({ rows, unlisted }: { rows: string[][]; unlisted: number }) {
  return (
    <div class="key-summary">
      <table class="plain" aria-label="What goes in">
        <tbody>
          {rows.map(([key, type, ...others]) => (
            <tr>
              <th scope="row">{key}</th>
              <td class="muted">{type}</td>
              {others.map((text) => (
                <td>{text}</td>
              ))}
            </tr>
          ))}
        </tbody>
        {unlisted > 0 && <caption>and {counted(unlisted, "more key")}, in the Data tab</caption>}
      </table>
    </div>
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
