import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { type Ask, Interrupted, type Method, type Params, type Result } from "../messages";
import type { State } from "../protocol";

/** The requests that reply with the new state. */
export type Change = { [M in Method]: Result<M> extends State ? M : never }[Method];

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

type Stored<T> = { key?: string; value?: T; error?: string };

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/**
 * A request's reply, asked for again when `params` or `version` change. `first` is shown at the
 * start. Unless it is whole, it is only shown until the first reply.
 */
export function useAnswer<M extends Method>(
  method: M,
  params: Params<M>,
  version: unknown = null,
  first?: Result<M>,
  isFirstWhole = true,
): Answer<Result<M>> {
  const { ask, state } = useSession();
  const key = JSON.stringify([params, state.revision, version]);
  const [stored, setStored] = useState<Stored<Result<M>>>(
    first === undefined ? {} : { key: isFirstWhole ? key : undefined, value: first },
  );
  const isAsking = useRef(false);
  // One request at a time: a busy kernel then answers the latest request, not every keystroke.
  useEffect(() => {
    if (isAsking.current || stored.key === key) return;
    isAsking.current = true;
    ask(method, params)
      .then(
        (value): Stored<Result<M>> => ({ key, value }),
        (error) =>
          error instanceof Interrupted && stored.value !== undefined
            ? { key, value: stored.value }
            : { key, error: messageOf(error) },
      )
      .then((next) => {
        isAsking.current = false;
        setStored(next);
      });
  });
  return { value: stored.value, error: stored.error, isLoading: stored.key !== key };
}

/** Whether `condition` has been true for a noticeable time. */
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
  const [stored, setStored] = useState({ value: start, causes });
  const isCurrent = stored.causes.every((cause, at) => cause === causes[at]);
  if (!isCurrent) setStored({ value: start, causes });
  return [isCurrent ? stored.value : start, (value) => setStored({ value, causes })];
}
