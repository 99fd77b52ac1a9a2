/** The requests that the UI makes, and their replies: the dataclasses of nbfeed/views. */

export const PAGE_ROWS = 10;
export const PAGE_COLUMNS = 40;
export const FINDINGS_A_PAGE = 20;

export type TabName = "Data" | "Checks" | "Batches" | "Example" | "Export" | "Parse code";
export type Severity = "error" | "warning" | "info";

export interface FeedOptions {
  batch_size: string;
  num_epochs: string;
  seed: string;
  shuffle: boolean;
  drop_remainder: boolean;
}

export interface State {
  revision: string;
  tabs: TabName[];
  facts: string[];
  noun: string;
  rows: number;
  level: "error" | "warning" | "ok" | "pending";
  verdict: string;
  problems: number;
  left_out: string[];
  working: string | null;
  share: number | null;
  options: FeedOptions | null;
  fixes: string[];
  can_choose_target: boolean;
  hosts: number;
  host: number;
}

export interface Cell {
  text: string;
  kind: "number" | "text" | "missing" | "other";
  image?: string;
  spark?: (number | null)[];
}

export interface PageColumn {
  id: number;
  key: string;
  type: string;
  is_target: boolean;
  cells: (Cell | null)[];
}

export interface Page {
  rows: number[];
  labels: string[] | null;
  columns: PageColumn[];
  first_column: number;
  last_column: number;
  matched: number;
}

export interface Bar {
  label: string;
  count: number;
}

export interface Summary {
  id: number;
  bars: Bar[];
  is_ranges: boolean;
  caption: string;
  missing: string | null;
  coverage: string | null;
}

export interface Detail {
  key: string;
  type: string;
  is_target: boolean;
  measured: string | null;
  summary: Summary;
  statistics: [string, string][];
  target: string | null;
  groups: { label: string; rows: number; mean: string | null; counts: number[] }[];
}

export interface DrawnKey {
  key: string;
  is_target: boolean;
  rows: number;
  is_marked: boolean;
}

export interface Finding {
  position: number;
  code: string;
  severity: Severity;
  message: string;
  help: string;
  count: number;
  rows: number[];
  columns: number[];
  drawn: DrawnKey[];
  undrawn: [number, number];
  fixes: string[];
}

export interface Findings {
  items: Finding[];
  total: number;
}

export interface Batch {
  number: number;
  count: number | null;
  note: string;
  stages: { title: string | null; rows: number; page: Page }[];
}

export interface FeedMap {
  target: string | null;
  classes: string[];
  batches: { number: number; rows: number; counts: number[] }[];
  batch_size: number;
  epochs: number[];
  notes: string[];
}

export interface HostMap {
  rows: number[];
  hosts: { rows: number; shared: number; readers: number[] }[];
  note: string;
}

export interface Span {
  hex: string;
  role: "tag" | "length" | "key" | "value" | "checksum" | "more";
  start: number;
  size: number;
  meaning: string;
}

export interface Example {
  row: number;
  bytes: number;
  lines: { text: string; depth: number; spans: Span[]; change: string | null; is_lossy: boolean }[];
  note: string | null;
}

export interface Estimate {
  rows: string;
  plain: string;
  compressed: string;
  is_worth_compressing: boolean;
  columns: {
    id: number;
    key: string;
    type: string;
    stored_as: string;
    is_raw: boolean;
    can_be_raw: boolean;
    size: string;
    share: number;
  }[];
  unlisted: number;
}

export interface ExportForm {
  path: string;
  shards: string;
  compression: string;
  as_fed: boolean;
}

export interface ExportStatus {
  phase: "idle" | "running" | "exists" | "failed" | "cancelled" | "done";
  text: string;
  share: number | null;
  read_back: string | null;
  warnings: string[];
  parse_code: string | null;
}

export interface Snapshot {
  state: State;
  page: Page;
  summaries: Summary[];
  findings: Findings;
}

type None = Record<string, never>;

export interface PageQuery {
  start: number;
  search: string;
  first_column: number;
  rows?: number[];
  leading?: number[];
}

/** Each request's parameters and reply. */
export interface Requests {
  state: [None, State];
  snapshot: [None, Snapshot];
  shards: [None, string[]];
  page: [PageQuery, Page];
  summaries: [{ columns: number[] }, Summary[]];
  detail: [{ column: number }, Detail];
  choose_target: [{ column: number; is_target: boolean }, State];
  choose_host: [{ host: number }, State];
  findings: [{ start: number }, Findings];
  fix: [{ finding: number; label: string }, State];
  undo: [None, State];
  set_options: [Partial<FeedOptions>, State];
  batch: [{ number: number; start: number; first_column: number }, Batch];
  feed_map: [None, FeedMap];
  host_map: [None, HostMap | null];
  example: [{ row: number }, Example];
  estimate: [{ as_fed: boolean }, Estimate];
  set_raw: [{ column: number; is_raw: boolean }, State];
  export: [ExportForm & { overwrite: boolean }, ExportStatus];
  export_status: [None, ExportStatus];
  cancel_export: [None, ExportStatus];
  code: [None, string];
  parse_code: [None, string];
}

export type Method = keyof Requests;
export type Params<M extends Method> = Requests[M][0];
export type Result<M extends Method> = Requests[M][1];

/** All that a host has to provide. */
export type Ask = <M extends Method>(method: M, params: Params<M>) => Promise<Result<M>>;

export interface Reply {
  result?: unknown;
  error?: string;
}

export function unwrap<T>(reply: Reply): T {
  if (reply.error !== undefined) throw new Error(reply.error);
  return reply.result as T;
}
