/** The requests that the UI makes, and their replies: the dataclasses of nbfeed/views. */

export const PAGE_ROWS = 10;
export const PAGE_COLUMNS = 40;
export const MAX_TILES = 24;
export const FINDINGS_A_PAGE = 20;

export type TabName = "Data" | "Checks" | "Batches" | "Example" | "Export" | "Parse code";
export type Severity = "error" | "warning" | "info";

export interface FeedOptions {
  batch_size: string;
  num_epochs: string;
  seed: string;
  shuffle: boolean;
  drop_remainder: boolean;
  shuffle_buffer: string;
  bucket: string;
  replicas: string;
  replica: string;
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
  can_choose_rows: boolean;
  query: Query;
  has_changed: boolean;
  exports: number;
  is_exporting: boolean;
  lists: string[];
  can_stratify: boolean;
  can_skip_damage: boolean;
  reading: Reading | null;
}

export interface Reading {
  text: string;
  line: string;
  can_apply: boolean;
}

export interface Filter {
  kind: "bars" | "missing" | "infinite" | "text" | "finding";
  column: string | null;
  keys: string[];
}

export interface Query {
  filters: Filter[];
  sort: string | null;
  is_descending: boolean;
}

export interface Explored {
  query: Query;
  labels: string[];
  shown: number | null;
  total: number;
  working: string | null;
  share: number | null;
  note: string | null;
  has_pictures: boolean;
}

export interface Cell {
  text: string;
  kind: "number" | "text" | "missing" | "other";
  image?: string;
  spark?: (number | null)[];
  class_name?: string;
}

export interface PageColumn {
  id: number;
  handle: string;
  key: string;
  type: string;
  is_target: boolean;
  is_extra: boolean;
  is_derived: boolean;
  cells: (Cell | null)[];
}

export interface Page {
  rows: number[];
  labels: string[] | null;
  columns: PageColumn[];
  first_column: number;
  last_column: number;
  matched: number;
  start: number;
  missing: [number, string][];
}

export interface Bar {
  key: string;
  label: string;
  count: number;
  selected: number | null;
}

export interface Summary {
  id: number;
  handle: string;
  bars: Bar[];
  is_ranges: boolean;
  caption: string;
  missing: string | null;
  infinite: string | null;
  coverage: string | null;
  scale: number;
}

export interface Detail {
  key: string;
  type: string;
  is_target: boolean;
  measured: string | null;
  summary: Summary;
  statistics: [string, string][];
  values: [string, number][];
  target: string | null;
  groups: { label: string; rows: number; mean: string | null; counts: number[] }[];
  is_derived: boolean;
}

export interface Tile {
  row: number;
  url: string | null;
  description: string;
  width: number;
  height: number;
  file: string | null;
  label: string | null;
  boxes: { corners: [number, number, number, number]; name: string; fault: string | null }[];
  box_count: number;
}

export interface Gallery {
  tiles: Tile[];
  start: number;
  count: number;
  keys: string[];
}

export interface TilePlace {
  start: number;
  column: number;
  is_large: boolean;
}

export interface WholeValue {
  description: string;
  text: string | null;
  image?: string;
  lines: { label: string; values: string[]; heat: (number | null)[]; padding: number }[];
  unit: string;
  start: number;
  stop: number;
  count: number;
  step: number;
  may_be_raw: boolean;
}

export interface RawPreview {
  shapes: string[];
  value: WholeValue | null;
  line: string | null;
  problem: string | null;
}

export interface DrawnKey {
  key: string;
  is_target: boolean;
  rows: number;
  is_marked: boolean;
}

export interface Finding {
  position: number;
  key: string;
  code: string;
  severity: Severity;
  message: string;
  help: string;
  count: number;
  rows: number[];
  columns: string[];
  drawn: DrawnKey[];
  undrawn: [number, number];
  fixes: string[];
}

export interface ChainPart {
  title: string;
  entries: { name: string; lines: string[] }[];
  note: string;
  link: "fits" | "misfit" | "unchecked" | "none";
  codes: string[];
}

export interface Findings {
  items: Finding[];
  total: number;
  start: number;
  chain: ChainPart[] | null;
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
  coloured: number;
  batches: { number: number; rows: number; counts: number[]; origins: number[] }[];
  batch_size: number;
  epochs: number[];
  notes: string[];
  padding: string | null;
  first_epoch: number;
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
    handle: string;
    key: string;
    type: string;
    stored_as: string;
    encoding: string;
    encodings: string[];
    size: string;
    share: number;
  }[];
  unlisted: number;
  note: string | null;
  part: string | null;
  is_bucketed: boolean;
}

export interface ExportForm {
  path: string;
  shards: string;
  compression: string;
  as_fed: boolean;
  split: string;
  stratify: boolean;
}

export interface ExportStatus {
  phase: "idle" | "running" | "exists" | "failed" | "cancelled" | "done";
  text: string;
  share: number | null;
  can_cancel: boolean;
  form: {
    path: string;
    shards: number | null;
    compression: string | null;
    as_fed: boolean;
    overwrite: boolean;
    split: number[];
    stratify: boolean;
  } | null;
  files: string[];
  read_back: string | null;
  warnings: string[];
  parse_code: string | null;
  label_map: string | null;
}

export interface Snapshot {
  state: State;
  explored: Explored;
  page: Page;
  summaries: Summary[];
  findings: Findings;
}

type None = Record<string, never>;

export interface PageQuery {
  start: number;
  search: string;
  first_column: number;
  count: number;
  leading: string[];
  hidden: string[];
  query: Query;
}

/** Each request's parameters and reply. */
export interface Requests {
  state: [None, State];
  snapshot: [None, Snapshot];
  shards: [None, string[]];
  splits: [None, [string, string[]][]];
  version: [None, string];
  page: [PageQuery, Page];
  static: [None, string];
  refresh: [None, State];
  explore: [{ query: Query; abandoned: Query | null }, Explored];
  gallery: [TilePlace & { query: Query }, Gallery];
  heads: [{ query: Query }, Page];
  locate: [{ row: number; query: Query }, number];
  cell: [{ row: number; column: string; start: number }, WholeValue];
  preview_raw: [
    { row: number; column: string; dtype: string; shape: string; start: number },
    RawPreview,
  ];
  read_arrays: [{ column?: string; dtype?: string; shape?: string }, State];
  summaries: [{ columns: string[]; query: Query }, Summary[]];
  detail: [{ column: string; query: Query }, Detail];
  choose_rows: [{ query: Query; is_kept: boolean }, State];
  choose_target: [{ column: string; is_target: boolean }, State];
  choose_host: [{ host: number }, State];
  findings: [{ start: number }, Findings];
  fix: [{ finding: number; label: string }, State];
  undo: [None, State];
  skip_damage: [None, State];
  set_options: [Partial<FeedOptions>, State];
  batch: [{ number: number; start: number; first_column: number }, Batch];
  batch_cell: [
    { number: number; stage: number; row: number; column: number; start: number },
    WholeValue,
  ];
  batch_gallery: [TilePlace & { number: number; stage: number }, Gallery];
  feed_map: [None, FeedMap];
  host_map: [None, HostMap | null];
  example: [{ row: number; is_backwards: boolean }, Example];
  estimate: [{ as_fed: boolean }, Estimate];
  set_encoding: [{ column: string; encoding: string | null }, State];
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

/** `news` is a change made in another view. `gone` and `back` are about the kernel. */
export type Listen = (listener: (event: "news" | "gone" | "back") => void) => () => void;

export interface Reply {
  result?: unknown;
  error?: string;
  has_changed?: boolean;
}

/** No request can be answered for now. What is on show stays, under a notice that says why. */
export class Interrupted extends Error {
  constructor(readonly reason: "changed" | "gone") {
    super(reason);
  }
}

export function unwrap<T>(reply: Reply): T {
  if (reply.has_changed) throw new Interrupted("changed");
  if (reply.error !== undefined) throw new Error(reply.error);
  return reply.result as T;
}
