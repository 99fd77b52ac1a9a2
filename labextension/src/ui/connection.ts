import { useCallback, useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Ask, Interrupted, type Listen } from "../messages";
import type { Query, Snapshot, State } from "../protocol";
import { messageOf, type Session } from "./session";

const POLL_MS = 300;
const RETRY_MS = 3000;

export interface Host {
  ask: Ask;
  snapshot: Snapshot;
  peer: string;
  listen?: Listen;
}

export interface Connection {
  session: Session;
  /** Why no request can be answered. */
  interruption: Interrupted["reason"] | null;
  refusal: string | null;
  clearRefusal: () => void;
  /** The query that the peer holds. It is a new object whenever the view should adopt it. */
  shared: Query | null;
}

/** The kernel's or server's state. It is fetched at the start, on news, and while work goes on. */
export function useConnection({ ask: send, snapshot, peer, listen }: Host): Connection {
  const [state, setState] = useState(snapshot.state);
  const [shared, setShared] = useState<Query | null>(null);
  const [interruption, setInterruption] = useState<Connection["interruption"]>(null);
  const [refusal, setRefusal] = useState<string | null>(null);
  const [failure, setFailure] = useState<string | null>(null);
  const [changes, setChanges] = useState(0);
  const [reconnects, setReconnects] = useState(0);
  const [news, setNews] = useState(0);
  const handledNews = useRef(-1);
  const queriesSent = useRef(0);

  const ask: Ask = useCallback(
    (method, params) => {
      if (method === "explore") queriesSent.current += 1;
      return send(method, params)
        .catch((error) => {
          if (error instanceof Interrupted) setInterruption(error.reason);
          throw error;
        })
        .finally(() => {
          // A split changes the value of each fill.
          if (method === "export") setNews((count) => count + 1);
        });
    },
    [send],
  );
  const acceptState = useCallback((fresh: State, isNews: boolean) => {
    setState(fresh);
    setFailure(null);
    setInterruption(fresh.has_changed ? "changed" : null);
    if (isNews) setShared(fresh.query);
  }, []);

  // Before any effect asks, or its reply would go unheard.
  useLayoutEffect(
    () =>
      listen?.((event) => {
        if (event === "gone") return setInterruption("gone");
        setNews((count) => count + 1);
        if (event === "back") setReconnects((count) => count + 1);
      }),
    [listen],
  );
  useEffect(() => {
    const isNews = handledNews.current !== news;
    if (state.working === null && !isNews) return;
    let isWanted = true;
    const poll = (): void => {
      const sentBefore = queriesSent.current;
      ask("state", {}).then(
        (fresh) => {
          if (!isWanted) return;
          handledNews.current = news;
          // A query that this view has sent since has taken the place of the one in the reply.
          acceptState(fresh, isNews && queriesSent.current === sentBefore);
        },
        (error) => {
          if (!isWanted || error instanceof Interrupted) return;
          setFailure(messageOf(error));
          timer = setTimeout(poll, RETRY_MS);
        },
      );
    };
    let timer = setTimeout(poll, isNews ? 0 : POLL_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [ask, acceptState, state, news]);

  const change: Session["change"] = useCallback(
    async (method, params) => {
      setChanges((count) => count + 1);
      try {
        acceptState(await ask(method, params), method === "choose_rows");
        setRefusal(null);
        return true;
      } catch (error) {
        if (!(error instanceof Interrupted)) setRefusal(messageOf(error));
        return false;
      } finally {
        setChanges((count) => count - 1);
      }
    },
    [ask, acceptState],
  );
  // What went unanswered while the peer was away is asked again under a new revision.
  const seen = useMemo(
    () => ({ ...state, revision: state.revision + "'".repeat(reconnects) }),
    [state, reconnects],
  );
  return {
    session: { ask, state: seen, change, isChanging: changes > 0, peer },
    interruption,
    refusal: failure ?? refusal,
    clearRefusal: () => setRefusal(null),
    shared,
  };
}
