/** How requests and replies travel between the UI and its host. protocol.ts has their types. */
import type { Requests } from "./protocol";

export type Method = keyof Requests;
export type Params<M extends Method> = Requests[M][0];
export type Result<M extends Method> = Requests[M][1];

/** Sends a request. This is all that a host has to provide. */
export type Ask = <M extends Method>(method: M, params: Params<M>) => Promise<Result<M>>;

/** `news` is a change made in another view. `gone` and `back` are about the kernel. */
export type Listen = (listener: (event: "news" | "gone" | "back") => void) => () => void;

export interface Reply {
  result?: unknown;
  error?: string;
  has_changed?: boolean;
}

export const INTERRUPTIONS = {
  changed: "This cannot be shown until the view is refreshed, since the data has changed.",
  gone: "This cannot be shown without the kernel.",
};

/** Thrown while no request can be answered. The view stays, under a notice that says why. */
export class Interrupted extends Error {
  constructor(readonly reason: keyof typeof INTERRUPTIONS) {
    super(INTERRUPTIONS[reason]);
  }
}

export function unwrap<T>(reply: Reply): T {
  if (reply.has_changed) throw new Interrupted("changed");
  if (reply.error !== undefined) throw new Error(reply.error);
  return reply.result as T;
}
