"""The Steps tab: the stages of a pipeline, and the same batch before and after each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from html import escape
from typing import Any

import numpy as np

from nbfeed.checks.driver import check_source
from nbfeed.columns import Table
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import DataError, Finding, raise_any
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.model import stage_of
from nbfeed.kinds.text import MAX_TEXT_COLUMNS, Passage
from nbfeed.pipelines.feeds.output import FeedOutput
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.tracing.walk import StageRun, Walk
from nbfeed.sources.blocks import BatchList
from nbfeed.views.cells import clipped_lines, shown_label
from nbfeed.views.explorer.filters import finding_key
from nbfeed.views.requests import Index, request
from nbfeed.views.tabs.changes import (
    ROWS_PER_PAGE,
    KeyChange,
    changes_of,
    paired_rows,
    row_label,
    type_text,
    value_html,
)
from nbfeed.views.tabs.epochs import DRAWS
from nbfeed.views.tabs.tracing import LEFT_CELL, Remark, TracingTab, Waiting, harmless_history
from nbfeed.views.texts import has_text, row_text

_FAILED = "input-fn-failed"
_MAX_LISTED_KEYS = 4
_MIN_SLOW_SECONDS = 0.001  # below this, the order of the stages is noise


@dataclass(frozen=True)
class StageCard:
    """One stage in the strip. `keys` has the name and type of each, and `share` is of the time."""

    name: str
    keys: list[tuple[str, str]]
    unlisted_keys: int
    is_by_row: bool
    time: str | None
    share: float
    is_slowest: bool
    remarks: list[Remark]
    error: str | None


@dataclass(frozen=True)
class TextChange:
    """One row's tokens before and after a stage."""

    label: str
    before: list[Passage]
    after: list[Passage]


@dataclass(frozen=True)
class StageView:
    """The rows from `start` on, of so many `rows`, at one stage."""

    note: str
    keys: list[KeyChange]
    unlisted_keys: int
    texts: list[TextChange]
    rows: int
    start: int


@dataclass(frozen=True)
class Steps:
    """The strip, and the batch at stage `chosen`. `count` is the number of batches, if known."""

    stages: list[StageCard]
    chosen: int
    batch: StageView | None
    number: int | None
    count: int | None
    note: str
    can_seek_error: bool


@dataclass(frozen=True)
class StepsReply:
    steps: Steps | None
    waiting: Waiting | None


@dataclass(frozen=True)
class _Traced:
    """A walk. For each finding, `shown_at` has the stages that show it, and its row in each."""

    walk: Walk
    count: int | None
    shown_at: dict[Finding, dict[int, int | None]]


@dataclass(frozen=True)
class _Place:
    """The number of the batch to walk, and the position in it of a finding's first row."""

    number: int
    offset: int | None = None


class StepsTab(TracingTab):
    name = "Steps"
    _shown: Steps | None = None

    @property
    def is_offered(self) -> bool:
        model = self.session.model
        return model.rows.step_output is not None or bool(
            model.pipeline and model.pipeline.has_walk
        )

    def draws(self, finding: Finding) -> bool:
        is_placed = stage_of(finding) is not None or finding.code == _FAILED
        return self.is_offered and (is_placed or self._is_sought(finding))

    @request()
    def steps(
        self,
        number: Index | None = None,
        stage: Index | None = None,
        start: Index | None = None,
        token: Index | None = None,
        finding: str | None = None,
    ) -> StepsReply:
        """Batch `number` at `stage`, from row `start` and that `token` on.

        What is None is chosen to show the finding whose key is `finding`, or else an error.
        """
        findings = self.session.report().findings
        errors = [f for f in findings if f.code == _FAILED]
        named = (f for f in findings if finding_key(f) == finding)
        wanted = next(iter(errors) if finding is None else named, None)
        seeks_error = number is None and wanted in errors
        place = self._place_of(wanted) if number is None else _Place(number)
        sought = tuple(filter(self._is_sought, findings))
        pipeline = self.session.model.pipeline
        indices = () if pipeline is None else pipeline.first_indices
        work = partial(_trace, place.number, indices, sought, seeks_error=seeks_error)
        if isinstance(traced := self.traced((place.number, seeks_error), work), str):
            return StepsReply(None, traced)
        runs, note = self._numbered_as_checked(traced.walk), traced.walk.note
        places = {f: _stage_of(f, traced) for f in findings}
        if finding is not None and wanted is not None:
            stage = places[wanted] if stage is None else stage
            if places[wanted] is None:
                note = f"{note} This batch does not show {wanted.code}.".strip()
        if stage is None or stage >= len(runs):
            stage = _first_of_interest(runs, list(places.values()))
        if start is None and runs:
            # A collate function may move the row, so the stage's own values come first.
            offset = traced.shown_at.get(wanted, {}).get(stage) if wanted else None
            start = _page_with(runs[stage], wanted, place.offset if offset is None else offset)
        self._shown = Steps(
            _cards(runs, [[f for f in findings if places[f] == n] for n in range(len(runs))]),
            stage,
            self._stage_view(runs, stage, start or 0, token) if runs else None,
            traced.walk.number,
            traced.count,
            note,
            can_seek_error=bool(errors),
        )
        return StepsReply(self._shown, None)

    def saved_html(self) -> str:
        return "" if self._shown is None or not self._shown.stages else _as_html(self._shown)

    def _is_sought(self, finding: Finding) -> bool:
        """Whether to look for it in each stage's values. A feed's check has found the step."""
        return self.session.model.pipeline is not None and definition_of(finding).blames_steps

    def _place_of(self, finding: Finding | None) -> _Place:
        """Where the finding's first row is."""
        if finding is None or not finding.rows:
            return _Place(0)
        model, row = self.session.model, finding.rows[0]
        if model.pipeline is None or model.kept is None:
            return _Place([*FeedOutput(self.session.spec()).batches_with([row]), 0][0])
        sizes, per_walk = model.kept.checked_sizes, model.pipeline.items_per_walk
        if (indices := model.pipeline.source_rows(sizes)) is not None:
            row = indices.index(row) if row in indices else 0
        if model.pipeline.is_unbatched:
            return _Place(*divmod(row, per_walk))
        starts = starts_of(sizes)
        number = int(np.searchsorted(starts, row, "right")) - 1
        if per_walk > 1:  # its dataset makes the batches, and each is one row of a walk
            return _Place(*divmod(number, per_walk))
        return _Place(number, row - int(starts[number]))

    def _numbered_as_checked(self, walk: Walk) -> list[StageRun]:
        """The stages, with "row" used only for the numbers that findings and other tabs use.

        A loader's walk knows its rows by dataset index. Where a check cannot, as after a collate
        function that may sort them, it numbers them as they arrive.
        """
        model, runs = self.session.model, walk.stages
        pipeline, kept, number = model.pipeline, model.kept, walk.number
        if not (pipeline and kept and runs and runs[0].is_sampler) or number is None:
            return runs
        if model.rows.dataset_indices is not None:
            return runs

        def as_arrived(run: StageRun, first: int) -> StageRun:
            return replace(run, rows=range(first, first + run.batch.rows)) if run.batch else run

        per_walk, sizes = pipeline.items_per_walk, kept.checked_sizes
        if pipeline.is_unbatched and number * per_walk < len(pipeline.first_indices):
            return [as_arrived(run, number * per_walk) for run in runs]
        by_index = [replace(run, row_noun="index") for run in runs]
        if pipeline.first_indices and per_walk == 1 and number < len(sizes):
            by_index[-1] = as_arrived(runs[-1], sum(sizes[:number]))
        return by_index

    def _stage_view(
        self, runs: Sequence[StageRun], stage: int, start: int, token: int | None
    ) -> StageView:
        run = runs[stage]
        before = runs[stage - 1] if stage and not run.has_other_rows else None
        pairs = paired_rows(before, run)
        start = start if start < len(pairs) else 0
        tables = [self._text_table(before), self._text_table(run)]
        options = self.session.text_options(() if token is None else (token,) * MAX_TEXT_COLUMNS)

        def passages(table: Table | None, row: int | None) -> list[Passage]:
            if table is None or row is None:
                return []
            parts = row_text(table.pick(np.array([row])), row, options).parts
            return [part for part in parts if isinstance(part, Passage)]

        texts = [
            TextChange(label, passages(tables[0], old), passages(tables[1], new))
            for old, new, label in pairs[start : start + ROWS_PER_PAGE]
        ]
        texts = [text for text in texts if text.before or text.after]
        keys, unlisted = changes_of(before, run, start)
        return StageView(_note_on(before, run), keys, unlisted, texts, len(pairs), start)

    def _text_table(self, run: StageRun | None) -> Table | None:
        """The stage's batch as a table, if it has tokens that can be read."""
        tokenizer = self.session.checker.tokenizer
        if tokenizer is not None and run is not None and run.batch is not None:
            with suppress(DataError):  # it is still shown as its arrays
                table = BatchList([run.batch]).load()
                return table if has_text(table, tokenizer) else None
        return None


def _trace(
    number: int,
    indices: Sequence[Any],
    sought: Sequence[Finding],
    pipeline: Pipeline,
    *,
    seeks_error: bool,
) -> _Traced:
    if seeks_error:  # a walk puts back only the rows of its first batch
        raise_any(pipeline.preflight())
    walk = pipeline.walk(number, seeks_error=seeks_error, indices=indices)
    if seeks_error and not walk.stages:
        walk = replace(pipeline.walk(0, indices=indices), note=walk.note)
    shown_at = _shown_at(walk.stages, sought)
    repeats = [finding for finding in sought if finding.code == DRAWS and stage_of(finding) is None]
    if repeats and any(run.generators for run in walk.stages):
        paths = harmless_history(pipeline).repeating_generators
        places = [place for place, run in enumerate(walk.stages) if run.generators & paths]
        shown_at |= {finding: {place: None} for finding in repeats for place in places[:1]}
    return _Traced(walk, pipeline.walk_count, shown_at)


def _shown_at(
    runs: Sequence[StageRun], sought: Sequence[Finding]
) -> dict[Finding, dict[int, int | None]]:
    """For each finding, the last stages whose values all have it, and its first row in each."""

    @cache
    def findings_at(place: int) -> Sequence[Finding]:
        batch = runs[place].batch
        return () if batch is None else check_source(BatchList([batch])).findings

    def counterpart(finding: Finding, place: int) -> Finding | None:
        batch = runs[place].batch
        is_renamed = batch is not None and not {*finding.keys} <= {key for _, key in batch.arrays}
        alike = (other for other in findings_at(place) if other.code == finding.code)
        return next((other for other in alike if is_renamed or other.keys == finding.keys), None)

    shown_at: dict[Finding, dict[int, int | None]] = {}
    for finding in sought:
        for place in reversed(range(len(runs))):
            if (other := counterpart(finding, place)) is None:
                break
            shown_at.setdefault(finding, {})[place] = other.rows[0] if other.rows else None
    return shown_at


def _stage_of(finding: Finding, traced: _Traced) -> int | None:
    runs = list(enumerate(traced.walk.stages))
    if (stage := stage_of(finding)) is not None:
        return next((place for place, run in runs if run.id == stage), None)
    if finding.code == _FAILED:
        return next((place for place, run in runs if run.error is not None), None)
    by_code = (place for place, run in runs if finding.code in run.codes)
    return min(traced.shown_at.get(finding, ()), default=next(by_code, None))


def _page_with(run: StageRun, finding: Finding | None, offset: int | None) -> int:
    """The start of the page with the row that the stage raised on, or with one of the finding's."""
    rows = () if finding is None else finding.rows
    if offset is None:
        offset = next((n for n, row in enumerate(run.rows or ()) if row in rows), 0)
    place = offset if run.failed_row is None else run.failed_row
    return place - place % ROWS_PER_PAGE


def _note_on(before: StageRun | None, run: StageRun) -> str:
    if before is not None and before.batch is not None:
        if (failed := run.failed_row) is not None:
            return f"It raised on {row_label(before, failed)}."
        if run.batch is not None and before.batch.rows != run.batch.rows:
            return f"{before.batch.rows:,} rows go in, and {run.batch.rows:,} come out."
        if run.batch is not None and before.row_noun != run.row_noun:
            return "It may reorder the rows, so they are compared by their position in the batch."
    is_unreached = run.batch is None and run.error is None
    return run.note or ("No rows have come this far." if is_unreached else "")


def _first_of_interest(runs: Sequence[StageRun], places: Sequence[int | None]) -> int:
    """A stage that raises, or one with a finding, or else the first that does any work."""
    failed = (place for place, run in enumerate(runs) if run.error is not None)
    shown = [place for place, run in enumerate(runs) if run.batch is not None]
    working = [place for place in shown[1:] if runs[place].seconds is not None]
    return [*failed, *(place for place in places if place is not None), *working, *shown, 0][0]


def _cards(runs: Sequence[StageRun], blamed: Sequence[Sequence[Finding]]) -> list[StageCard]:
    times = [run.seconds for run in runs if run.seconds is not None]
    slowest = max(times) if len(times) > 1 and max(times) >= _MIN_SLOW_SECONDS else None
    cards = []
    for run, findings in zip(runs, blamed, strict=True):
        arrays = list(run.batch.all_arrays().items()) if run.batch else []
        keys = [
            (shown_label(key, 40), type_text(np.asarray(array), is_by_row=run.is_by_row))
            for (_, key), array in arrays[:_MAX_LISTED_KEYS]
        ]
        cards.append(
            StageCard(
                shown_label(run.name, 60),
                keys,
                len(arrays) - len(keys),
                run.is_by_row,
                None if run.seconds is None else _time_text(run.seconds),
                (run.seconds or 0) / (sum(times) or 1),
                slowest is not None and run.seconds == slowest,
                [Remark.of(finding) for finding in findings[:5]],
                run.error and clipped_lines(run.error),
            )
        )
    return cards


def _time_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return "under 0.1 ms" if seconds < 1e-4 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def _as_html(steps: Steps) -> str:
    """The strip as a table, and the first changed key of the chosen stage."""
    left, rows = LEFT_CELL, ""
    for card in steps.stages:
        keys = "<br>".join(escape(f"{key} {kind}") for key, kind in card.keys)
        time = f"<b>{card.time}, slowest</b>" if card.is_slowest else card.time or ""
        notes = [f"raises {card.error.splitlines()[0]}"] if card.error else []
        notes += [remark.code for remark in card.remarks]
        rows += f"<tr>{left}<b>{escape(card.name)}</b></td>{left}{keys}</td><td>{time}</td>"
        rows += f"{left}{escape(', '.join(notes))}</td></tr>"
    batch = "some rows" if steps.number is None else f"batch {steps.number:,}"
    html = f"<p><b>Steps</b>, on {batch}</p><table><tbody>{rows}</tbody></table>"
    for key in steps.batch.keys[:1] if steps.batch else ():
        title = f"{key.key} at {steps.stages[steps.chosen].name}: {key.summary}".removesuffix(": ")
        lines = "".join(
            f"<tr><th>{row.label}</th>{left}{value_html(row.before)}</td>"
            f"{left}{value_html(row.after)}</td><td>{row.change.replace('alone', '')}</td></tr>"
            for row in key.rows[:4]
        )
        head = f"<tr><th></th>{left}before</td>{left}after</td><th></th></tr>"
        html += f"<p>{escape(title)}</p><table><thead>{head}</thead><tbody>{lines}</tbody></table>"
    return html
