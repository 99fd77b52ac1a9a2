import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { INTERRUPTIONS } from "../messages";
import type { FindingView, TabName } from "../protocol";
import { BatchesTab } from "./BatchesTab";
import { ChecksTab } from "./ChecksTab";
import { type Connection, type Host, useConnection } from "./connection";
import { Action, Awaited, CodeBlock, Icon, Notice } from "./controls";
import { EpochsTab } from "./EpochsTab";
import { ExampleTab } from "./ExampleTab";
import { ExportTab } from "./ExportTab";
import { ReadingNote } from "./explorer/Arrays";
import { DataTab } from "./explorer/DataTab";
import { useExploration } from "./explorer/exploration";
import { useExporting } from "./exporting";
import { StepsTab } from "./StepsTab";
import { SessionContext, useAnswer, useLasting, useSession } from "./session";
import { Tabs } from "./Tabs";

interface AppProps extends Host {
  /** The host's own controls, for the header. */
  actions?: ComponentChildren;
  /** Called when there is more to save than the first paint had: late checks, steps or epochs. */
  onMoreToSave?: () => void;
}

export function App({ actions, onMoreToSave, ...host }: AppProps) {
  const { snapshot, peer } = host;
  const { session, interruption, refusal, clearRefusal, shared } = useConnection(host);
  const { state } = session;
  const exploration = useExploration(session, snapshot, shared);
  const [tab, setTab] = useState<TabName>(
    state.level === "error" && state.noun === "row" ? "Checks" : "Data",
  );
  const [visited, setVisited] = useState<TabName[]>(["Data", "Checks"]);
  const [finding, setFinding] = useState<FindingView | null>(null);
  const [traced, setTraced] = useState<FindingView | null>(null);
  const exporting = useExporting(session);
  const [showsCode, setShowsCode] = useState(false);
  const isKeptWaiting = useLasting(session.isChanging);

  const isChecked = state.working === null && state.fixes.length === 0;
  useEffect(() => {
    if (isChecked && state.revision !== snapshot.state.revision) onMoreToSave?.();
  }, [isChecked, state.revision, snapshot, onMoreToSave]);

  const open = (name: TabName) => {
    setTab(name);
    clearRefusal();
  };
  // A tab that is first opened during an interruption has nothing to show until that is over.
  if (interruption === null && !visited.includes(tab)) setVisited([...visited, tab]);
  // After a reload, the export that is under way is what the user came back for.
  useEffect(() => {
    if (state.is_exporting && !visited.includes("Export")) open("Export");
  }, [state.is_exporting]);
  const show = (shown: FindingView, place: TabName = "Data") => {
    if (place === "Steps") setTraced({ ...shown });
    if (place !== "Data") return open(place);
    const filters = [{ kind: "finding" as const, column: null, keys: [shown.key] }];
    if (shown.rows.length) exploration.set({ filters, sort: null, is_descending: false });
    setFinding({ ...shown });
    open("Data");
  };
  const panels: Record<TabName, ComponentChildren> = {
    Data: <DataTab snapshot={snapshot} exploration={exploration} finding={finding} />,
    Checks: <ChecksTab first={snapshot.findings} onShow={show} />,
    Batches: <BatchesTab isShown={tab === "Batches"} />,
    Steps: <StepsTab finding={traced} onShown={onMoreToSave} />,
    Epochs: <EpochsTab onShown={onMoreToSave} />,
    Example: <ExampleTab />,
    Export: <ExportTab exporting={exporting} />,
    "Parse code": <Source title="Read it with TensorFlow" method="parse_code" />,
  };

  return (
    <SessionContext.Provider value={session}>
      <section class="app" aria-label="nbfeed">
        <Header
          isOutdated={interruption === "changed"}
          isLive={interruption === null}
          onVerdict={() => open("Checks")}
        >
          {actions}
        </Header>
        <nav>
          <Tabs names={state.tabs} chosen={tab} problems={state.problems} onChoose={open} />
          {state.tabs.includes("Batches") && (
            <button
              type="button"
              class="link"
              aria-expanded={showsCode}
              onClick={() => setShowsCode(!showsCode)}
            >
              Code
            </button>
          )}
        </nav>
        <div class="body">
          {interruption !== null && <Interruption reason={interruption} />}
          {isKeptWaiting && <Notice level="pending">Waiting for {peer}…</Notice>}
          {refusal !== null && <Notice level="error">{refusal}</Notice>}
          {state.fixes.length > 0 && <Fixes />}
          {state.tabs.includes("Batches") && (
            <Source
              title="The same in Python"
              method="code"
              version={[state.options, exporting.status.phase]}
              isHidden={!showsCode}
            />
          )}
          {state.tabs.map((name) => (
            <div role="tabpanel" aria-label={name} hidden={name !== tab}>
              {state.can_skip_damage && (name === "Batches" || name === "Export") && <Damage />}
              {state.offers_preprocessing && (name === "Checks" || name === "Batches") && (
                <PreprocessingOffer />
              )}
              {name === "Data" && <ReadingNote />}
              {visited.includes(name) ? (
                <Paused isPaused={name !== tab}>{panels[name]}</Paused>
              ) : (
                interruption !== null && <p class="empty">{INTERRUPTIONS[interruption]}</p>
              )}
            </div>
          ))}
        </div>
      </section>
    </SessionContext.Provider>
  );
}

/** A hidden tab keeps its controls, and the state that it last saw, so it asks for nothing. */
function Paused({ isPaused, children }: { isPaused: boolean; children: ComponentChildren }) {
  const session = useSession();
  const seen = useRef(session);
  if (!isPaused) seen.current = session;
  return <SessionContext.Provider value={seen.current}>{children}</SessionContext.Provider>;
}

function Interruption({ reason }: { reason: Connection["interruption"] }) {
  const { state, change } = useSession();
  if (reason === "gone") {
    return (
      <Notice level="warning">
        The kernel has gone, so this is the last view. To go on, run the cell again.
      </Notice>
    );
  }
  return (
    <Notice level="warning">
      The data has changed, so what is shown here is out of date.
      {state.fixes.length > 0 && " A refresh also undoes the fixes."}
      <div class="choices">
        <Action onAct={() => change("refresh", {})}>Refresh</Action>
      </div>
    </Notice>
  );
}

interface HeaderProps {
  isOutdated: boolean;
  isLive: boolean;
  onVerdict: () => void;
  children: ComponentChildren;
}

function Header({ isOutdated, isLive, onVerdict, children }: HeaderProps) {
  const { state, change } = useSession();
  return (
    <header>
      <button type="button" class="verdict" onClick={onVerdict}>
        <Icon name={isOutdated ? "warning" : state.level} />
        {isOutdated ? "Out of date" : state.verdict}
      </button>
      <span class="facts">
        {[...state.facts, ...(state.tabs.includes("Export") ? [] : ["values not checked"])].join(
          " · ",
        )}
      </span>
      <span class="spacer" />
      {isLive && state.working !== null && (
        <span class="working">
          {state.working}
          {state.share !== null && <progress aria-label={state.working} value={state.share} />}
        </span>
      )}
      {state.hosts > 1 && (
        <label>
          <span>Host</span>
          <select
            value={state.host}
            onChange={(event) => change("choose_host", { host: Number(event.currentTarget.value) })}
          >
            {Array.from({ length: state.hosts }, (_, host) => (
              <option value={host}>{host}</option>
            ))}
          </select>
        </label>
      )}
      {children}
      {!isOutdated && state.left_out.length > 0 && (
        <p class="left-out" title={state.left_out.join("\n")}>
          Not checked: {state.left_out.join("; ")}.
        </p>
      )}
    </header>
  );
}

function Damage() {
  const { change } = useSession();
  return (
    <Notice level="warning">
      Some records cannot be read. You can go on with the intact ones.
      <div class="choices">
        <Action onAct={() => change("skip_damage", {})}>Skip the damaged records</Action>
      </div>
    </Notice>
  );
}

function PreprocessingOffer() {
  const { change } = useSession();
  return (
    <Notice level="info">
      Most models take only numbers, with none missing. An encoder can be fitted on the training
      rows, without the test rows.
      <div class="choices">
        <Action onAct={() => change("preprocess", {})}>Encode for a model</Action>
      </div>
    </Notice>
  );
}

function Fixes() {
  const { state, change } = useSession();
  return (
    <section class="fixes" aria-label="Fixes">
      <span class="muted">In this view only:</span>
      {state.fixes.map((label) => (
        <span class="chip">{label}</span>
      ))}
      <Action class="link" onAct={() => change("undo", {})}>
        Undo
      </Action>
      {state.preprocessed && <span class="muted">{state.preprocessed.note}</span>}
    </section>
  );
}

/** Generated code. It is fetched even while hidden, so that it is still there after a restart. */
function Source(props: {
  title: string;
  method: "code" | "parse_code";
  version?: unknown;
  isHidden?: boolean;
}) {
  const answer = useAnswer(props.method, {}, props.version);
  if (props.isHidden) return null;
  return (
    <Awaited answer={answer}>{(code) => <CodeBlock title={props.title} code={code} />}</Awaited>
  );
}
