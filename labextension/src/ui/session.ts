import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { Ask, Method, Params, Result, State } from "../protocol";

export type Change = "choose_target" | "choose_host" | "fix" | "undo" | "set_options" | "set_raw";

export interface Session {
  ask: Ask;
  state: State;
  /** Makes a request that changes the state. A refusal is shown above the tab. */
  change: <M extends Change>(method: M, params: Params<M>) => Promise<void>;
  /** What is being waited for: "the kernel" or "the server". */
  peer: string;
}

export const SessionContext = createContext<Session>(null as never);
export const useSession = () => useContext(SessionContext);

export interface Answer<T> {
  /** The latest reply. It stays while a newer one is awaited, so nothing flickers. */
  value?: T;
  error?: string;
  isLoading: boolean;
}

export const messageOf = (error: unknown) =>
  error instanceof Error ? error.message : String(error);

/** Asks again when the parameters or `version` change. `first` stands in for the first reply. */
export function useAnswer<M extends Method>(
  method: M,
  params: Params<M>,
  version: unknown = null,
  first?: Result<M>,
): Answer<Result<M>> {
  const { ask, state } = useSession();
  const key = JSON.stringify([params, state.revision, version]);
  const [held, setHeld] = useState<{ key?: string; value?: Result<M>; error?: string }>(
    first === undefined ? {} : { key, value: first },
  );
  const isAsking = useRef(false);
  // One request at a time: a busy kernel then answers the latest wish, not every keystroke.
  useEffect(() => {
    if (isAsking.current || held.key === key) return;
    isAsking.current = true;
    ask(method, params)
      .then(
        (value) => ({ key, value }),
        (error) => ({ key, error: messageOf(error) }),
      )
      .then((next) => {
        isAsking.current = false;
        setHeld(next);
      });
  });
  return { value: held.value, error: held.error, isLoading: held.key !== key };
}

/** Whether `condition` has now held for a noticeable time. */
export function useLasting(condition: boolean): boolean {
  const [hasLasted, setHasLasted] = useState(false);
  useEffect(() => {
    setHasLasted(false);
    const timer = condition ? setTimeout(() => setHasLasted(true), 700) : undefined;
    return () => clearTimeout(timer);
  }, [condition]);
  return condition && hasLasted;
}
