import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Ask, Finding, Snapshot, TabName } from "../protocol";
import { BatchesTab } from "./BatchesTab";
import { ChecksTab } from "./ChecksTab";
import { Awaited, CodeBlock, Icon, Notice } from "./controls";
import { DataTab } from "./DataTab";
import { ExampleTab } from "./ExampleTab";
import { ExportTab } from "./ExportTab";
import {
  messageOf,
  type Session,
  SessionContext,
  useAnswer,
  useLasting,
  useSession,
} from "./session";
import { Tabs } from "./Tabs";

const POLL_MS = 300;
const RETRY_MS = 3000;

export interface AppProps {
  ask: Ask;
  snapshot: Snapshot;
  peer: string;
  /** The host's own controls, for the header. */
  actions?: ComponentChildren;
}

export function App({ ask, snapshot, peer, actions }: AppProps) {
  const [state, setState] = useState(snapshot.state);
  const [tab, setTab] = useState<TabName>(
    state.level === "error" && state.noun === "row" ? "Checks" : "Data",
  );
  const [visited, setVisited] = useState<TabName[]>(["Data", "Checks"]);
  const [finding, setFinding] = useState<Finding | null>(null);
  const [refusal, setRefusal] = useState<string | null>(null);
  const [changes, setChanges] = useState(0);
  const [exports, setExports] = useState(0);
  const [showsCode, setShowsCode] = useState(false);
  const isKeptWaiting = useLasting(changes > 0);

  // Once at the start, as the snapshot may be old, and then for as long as work goes on.
  useEffect(() => {
    if (state.working === null && state !== snapshot.state) return;
    let isWanted = true;
    const poll = (): unknown =>
      ask("state", {}).then(
        (fresh) => isWanted && setState(fresh),
        (error) => {
          if (!isWanted) return;
          setRefusal(messageOf(error));
          timer = setTimeout(poll, RETRY_MS);
        },
      );
    let timer = setTimeout(poll, state === snapshot.state ? 0 : POLL_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [ask, state, snapshot]);

  const change: Session["change"] = async (method, params) => {
    setChanges((count) => count + 1);
    try {
      setState(await ask(method, params));
      setRefusal(null);
      setFinding(null);
    } catch (error) {
      setRefusal(messageOf(error));
    }
    setChanges((count) => count - 1);
  };
  const open = (name: TabName) => {
    setTab(name);
    setRefusal(null);
    setVisited([...new Set([...visited, name])]);
  };
  const show = (shown: Finding) => {
    setFinding(shown);
    open("Data");
  };
  const panels: Record<TabName, ComponentChildren> = {
    Data: <DataTab snapshot={snapshot} finding={finding} onLeaveFinding={() => setFinding(null)} />,
    Checks: <ChecksTab first={snapshot.findings} onShow={show} />,
    Batches: <BatchesTab isShown={tab === "Batches"} />,
    Example: <ExampleTab />,
    Export: <ExportTab onExported={() => setExports((count) => count + 1)} />,
    "Parse code": <Source title="Read it with TensorFlow" method="parse_code" />,
  };

  return (
    <SessionContext.Provider value={{ ask, state, change, peer }}>
      <section class="app" aria-label="nbfeed">
        <Header onVerdict={() => open("Checks")}>{actions}</Header>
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
          {isKeptWaiting && <Notice level="pending">Waiting for {peer}…</Notice>}
          {refusal !== null && <Notice level="error">{refusal}</Notice>}
          {state.fixes.length > 0 && <Fixes />}
          {showsCode && (
            <Source title="The same in Python" method="code" version={[state.options, exports]} />
          )}
          {state.tabs.map((name) => (
            <div role="tabpanel" aria-label={name} hidden={name !== tab}>
              {visited.includes(name) && <Paused isPaused={name !== tab}>{panels[name]}</Paused>}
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

function Header({ onVerdict, children }: { onVerdict: () => void; children: ComponentChildren }) {
  const { state, change } = useSession();
  return (
    <header>
      <button type="button" class="verdict" onClick={onVerdict}>
        <Icon name={state.level} />
        {state.verdict}
      </button>
      <span class="facts">{state.facts.join(" · ")}</span>
      <span class="spacer" />
      {state.working !== null && (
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
    </header>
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
      <button type="button" class="link" onClick={() => change("undo", {})}>
        Undo
      </button>
    </section>
  );
}

function Source(props: { title: string; method: "code" | "parse_code"; version?: unknown }) {
  const answer = useAnswer(props.method, {}, props.version);
  return (
    <Awaited answer={answer}>{(code) => <CodeBlock title={props.title} code={code} />}</Awaited>
  );
}
