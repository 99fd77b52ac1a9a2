import { useEffect, useState } from "preact/hooks";
import {
  type BatchView,
  type FeedOptions,
  PAGE_COLUMNS,
  PAGE_ROWS,
  type PageColumn,
} from "../protocol";
import { Awaited, Field, IconButton, Notice, Pager, Stepper, Toggle } from "./controls";
import { FeedPicture } from "./FeedPicture";
import { counted } from "./format";
import { Gallery, useView } from "./Gallery";
import { Grid } from "./Grid";
import { HostPicture } from "./HostPicture";
import { TimelinePicture, WindowPictures } from "./SeriesPictures";
import { useAnswer, useSession } from "./session";
import { TextView } from "./TextView";
import { ValuePanel } from "./ValuePanel";

const PLAY_STEP_MS = 700;

export function BatchesTab({ isShown }: { isShown: boolean }) {
  const { state } = useSession();
  const [place, setPlace] = useState({ number: 0, start: 0, first_column: 0 });
  const [isPlaying, setIsPlaying] = useState(false);
  const [cell, setCell] = useState<{ stage: number; row: number; column: PageColumn } | null>(null);
  const answer = useAnswer("batch", place, state.options);
  const { value: batch, isLoading } = answer;
  const number = !isLoading && batch ? batch.number : place.number;
  const isLast = batch?.count != null && number >= batch.count - 1;
  const goTo = (to: number) => setPlace({ ...place, number: to, start: 0 });

  useEffect(() => {
    if (!isPlaying || isLoading) return;
    if (isLast || !isShown || !batch) return setIsPlaying(false);
    const step = () => setPlace((old) => ({ ...old, number: batch.number + 1, start: 0 }));
    const timer = setTimeout(step, PLAY_STEP_MS);
    return () => clearTimeout(timer);
  }, [isPlaying, isLoading, isLast, isShown, batch]);
  const togglePlay = () => {
    if (isLast && !isPlaying) goTo(0);
    setIsPlaying(!isPlaying);
  };

  const hasPictures = batch?.stages.some(({ page }) =>
    page.columns.some((column) => column.cells.some((cell) => cell?.image)),
  );
  const hasText = batch?.stages.some((stage) => stage.has_text);
  const [view, viewSwitch] = useView(Boolean(hasPictures), Boolean(hasText));
  const count = batch ? batch.count : null;
  return (
    <>
      {state.options && <Controls options={state.options} />}
      {state.hosts > 1 && <HostPicture />}
      <TimelinePicture />
      {count !== 0 && <FeedPicture current={number} onPick={goTo} />}
      {count !== 0 && (batch || number > 0) && (
        <div class="toolbar">
          <IconButton
            icon={isPlaying ? "pause" : "play"}
            label={isPlaying ? "Pause" : "Play"}
            onClick={togglePlay}
          />
          <Stepper label="Batch" unit="batch" at={number} count={count} onMove={goTo} />
          {batch && (
            <span class="muted">
              {[counted(batch.stages.at(-1)?.rows ?? 0, "row"), batch.note]
                .filter(Boolean)
                .join(" · ")}
            </span>
          )}
          <span class="spacer" />
          {viewSwitch}
          {batch && (
            <Pagers batch={batch} onMove={(changes) => setPlace({ ...place, ...changes })} />
          )}
        </div>
      )}
      {batch && <WindowPictures number={batch.number} start={batch.stages[0]?.page.rows[0] ?? 0} />}
      {batch?.left_out && <Notice level="info">{batch.left_out}</Notice>}
      <Awaited answer={answer}>
        {({ stages, number: shown }) =>
          stages.length === 0 ? (
            <p class="empty">There are no batches.</p>
          ) : (
            stages.map(({ title, page, has_text }, stage) => (
              <>
                {title && <h3>{title}</h3>}
                {view === "Text" && has_text ? (
                  <TextView
                    name={title ?? "Batch"}
                    noun="row"
                    method="batch_text"
                    params={{ number: shown, stage }}
                    version={state.options}
                    indices={page.rows}
                  />
                ) : view === "Grid" ? (
                  <Gallery
                    name={title ?? "Batch"}
                    noun="row"
                    method="batch_gallery"
                    params={{ number: shown, stage }}
                    version={state.options}
                    start={page.rows[0] ?? 0}
                  />
                ) : (
                  <Grid
                    name={title ?? "Batch"}
                    page={page}
                    onOpen={(row, column) => setCell({ stage, row, column })}
                  />
                )}
              </>
            ))
          )
        }
      </Awaited>
      {cell !== null && batch && cell.row < (batch.stages[cell.stage]?.rows ?? 0) && (
        <ValuePanel
          key={`${cell.stage} ${cell.row} ${cell.column.id} ${JSON.stringify(state.options)}`}
          title={`${cell.column.key}, row ${cell.row} of batch ${batch.number}`}
          method="batch_cell"
          place={{ number: batch.number, stage: cell.stage, row: cell.row, column: cell.column.id }}
          onClose={() => setCell(null)}
        />
      )}
    </>
  );
}

function Controls({ options }: { options: FeedOptions }) {
  const { state, change } = useSession();
  const keys = [...new Set([...state.lists, options.bucket])].filter(Boolean);
  const set = (name: keyof FeedOptions) => (value: string | boolean) =>
    change("set_options", { [name]: value });
  return (
    <div class="toolbar">
      <Field label="Batch size" width={6} value={options.batch_size} onCommit={set("batch_size")} />
      <Field
        label="Epochs"
        width={7}
        value={options.num_epochs}
        placeholder="endless"
        onCommit={set("num_epochs")}
      />
      <Toggle
        label="Drop remainder"
        isOn={options.drop_remainder}
        onToggle={set("drop_remainder")}
      />
      <Toggle label="Shuffle" isOn={options.shuffle} onToggle={set("shuffle")} />
      {options.shuffle && (
        <>
          <Field label="Seed" width={11} value={options.seed} onCommit={set("seed")} />
          <Field
            label="Buffer"
            width={7}
            value={options.shuffle_buffer}
            placeholder="all rows"
            onCommit={set("shuffle_buffer")}
          />
        </>
      )}
      {keys.length > 0 && (
        <label>
          <span>Bucket by</span>
          <select
            value={options.bucket}
            onChange={(event) => set("bucket")(event.currentTarget.value)}
          >
            <option value="">nothing</option>
            {keys.map((key) => (
              <option value={key}>{key}</option>
            ))}
          </select>
        </label>
      )}
      <Field label="Replicas" width={3} value={options.replicas} onCommit={set("replicas")} />
      {options.replicas !== "1" && (
        <Field label="Replica" width={3} value={options.replica} onCommit={set("replica")} />
      )}
    </div>
  );
}

function Pagers({
  batch,
  onMove,
}: {
  batch: BatchView;
  onMove: (to: { start?: number; first_column?: number }) => void;
}) {
  const longest = batch.stages.toSorted((a, b) => b.rows - a.rows)[0];
  const widest = batch.stages.toSorted((a, b) => b.page.matched - a.page.matched)[0]?.page;
  if (!longest || !widest) return null;
  const start = longest.page.rows[0] ?? 0;
  return (
    <>
      <Pager
        unit="columns"
        from={widest.first_column}
        to={widest.last_column}
        count={widest.matched}
        step={PAGE_COLUMNS}
        onMove={(first_column) => onMove({ first_column })}
      />
      <Pager
        unit="rows"
        from={start}
        to={start + longest.page.rows.length}
        count={longest.rows}
        step={PAGE_ROWS}
        onMove={(to) => onMove({ start: to })}
      />
    </>
  );
}
