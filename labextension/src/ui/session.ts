import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import {
  type Ask,
  Interrupted,
  type Method,
  type Params,
  type Result,
  type State,
} from "../protocol";

export type Change =
  | "choose_target"
  | "choose_host"
  | "fix"
  | "undo"
  | "skip_damage"
  | "set_options"
  | "set_encoding"
  | "read_arrays"
  | "choose_rows"
  | "refresh";

export interface Session {
  ask: Ask;
  state: State;
  /** Makes a request that changes the state. A refusal is shown above the tab, and gives false. */
  change: <M extends Change>(method: M, params: Params<M>) => Promise<boolean>;
  isChanging: boolean;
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

type Held<T> = { key?: string; value?: T; error?: string };

export function messageOf(error: unknown): string {
  if (error instanceof Interrupted) return "This cannot be shown for now.";
  return error instanceof Error ? error.message : String(error);
}

/** Asks again when the parameters or `version` change. `first` stands in for the first reply. */
export function useAnswer<M extends Method>(
  method: M,
  params: Params<M>,
  version: unknown = null,
  first?: Result<M>,
): Answer<Result<M>> {
  const { ask, state } = useSession();
  const key = JSON.stringify([params, state.revision, version]);
  const [held, setHeld] = useState<Held<Result<M>>>(
    first === undefined ? {} : { key, value: first },
  );
  const isAsking = useRef(false);
  // One request at a time: a busy kernel then answers the latest wish, not every keystroke.
  useEffect(() => {
    if (isAsking.current || held.key === key) return;
    isAsking.current = true;
    ask(method, params)
      .then(
        (value): Held<Result<M>> => ({ key, value }),
        (error) =>
          error instanceof Interrupted && held.value !== undefined
            ? { key, value: held.value }
            : { key, error: messageOf(error) },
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

/** State that goes back to its start, within the same render, whenever any of the causes changes. */
export function useResetting<T>(start: T, ...causes: unknown[]): [T, (value: T) => void] {
  const [held, setHeld] = useState({ value: start, causes });
  const isCurrent = held.causes.every((cause, at) => cause === causes[at]);
  if (!isCurrent) setHeld({ value: start, causes });
  return [isCurrent ? held.value : start, (value) => setHeld({ value, causes })];
}
