import { useEffect, useRef, useState } from "preact/hooks";
import { Interrupted, type Params } from "../messages";
import type { ExportStatus } from "../protocol";
import { messageOf, type Session, useLasting } from "./session";

const POLL_MS = 200;
const IDLE: ExportStatus = {
  phase: "idle",
  text: "",
  share: null,
  can_cancel: false,
  form: null,
  files: [],
  read_back: null,
  warnings: [],
  parse_code: null,
  label_map: null,
};
const STARTING: ExportStatus = { ...IDLE, phase: "running", text: "Starting" };

/** The form's fields as they are typed. */
export type ExportFields = Required<Omit<Params<"export">, "overwrite">>;

export interface Exporting {
  status: ExportStatus;
  /** Whether the kernel has not answered for a while, so the progress shown is old. */
  isWaiting: boolean;
  isCancelling: boolean;
  start: (form: ExportFields, overwrite: boolean) => void;
  cancel: () => void;
  dismiss: () => void;
}

/** Follows the kernel's export, whichever view began it and whichever tab is in front. */
export function useExporting({ ask, state }: Session): Exporting {
  const [status, setStatus] = useState(IDLE);
  const [isAsking, setIsAsking] = useState(false);
  const [isCancelling, setIsCancelling] = useState(false);
  const latest = useRef(0);
  const follow = async (reply: Promise<ExportStatus>) => {
    const requestNumber = ++latest.current;
    setIsAsking(true);
    const next = await reply.catch((error): ExportStatus => {
      if (error instanceof Interrupted) return IDLE; // the notice above the tab says why
      return { ...IDLE, phase: "failed", text: messageOf(error) };
    });
    if (requestNumber !== latest.current) return;
    setStatus(next);
    setIsAsking(false);
    if (next.phase !== "running") setIsCancelling(false);
  };

  useEffect(() => {
    if (state.exports > 0 && status.phase !== "running") follow(ask("export_status", {}));
  }, [ask, state.exports]);
  useEffect(() => {
    if (status.phase !== "running" || isAsking) return;
    const timer = setTimeout(() => follow(ask("export_status", {})), POLL_MS);
    return () => clearTimeout(timer);
  }, [ask, status, isAsking]);

  return {
    status,
    isWaiting: useLasting(isAsking),
    isCancelling,
    start: (form, overwrite) => {
      setStatus(STARTING);
      follow(ask("export", { ...form, overwrite }));
    },
    cancel: () => {
      setIsCancelling(true);
      follow(ask("cancel_export", {}));
    },
    dismiss: () => setStatus(IDLE),
  };
}
