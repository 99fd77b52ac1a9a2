"""The Epochs tab: epochs by workers, with the rows and the random draws that repeat marked."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from string import ascii_lowercase

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding
from nbfeed.findings.wording import counted
from nbfeed.pipelines.tracing.history import BATCHES_PER_LANE, History, Lane, Sample, start_alike
from nbfeed.schema.fields import Role
from nbfeed.views.cells import shown_label
from nbfeed.views.requests import request
from nbfeed.views.tabs.changes import ABSENT, Value, is_equal, value_html, values_of
from nbfeed.views.tabs.tracing import LEFT_CELL, Remark, TracingTab, Waiting, harmless_history

ROWS, ORDER, DRAWS = "worker-duplicates", "same-order", "repeated-randomness"
CODES = ROWS, ORDER, DRAWS, "empty-epoch", "unstable-split"

_CHIPS_PER_BATCH, _MAX_GENERATORS, _MAX_SAMPLED_KEYS = 4, 3, 2


@dataclass(frozen=True)
class Chip:
    """A row's number, or letters for a draw. `is_marked` says that a finding is about it."""

    text: str
    hue: int
    is_marked: bool


@dataclass(frozen=True)
class Track:
    """One line of a lane: its chips batch by batch, and what they have in common with others."""

    name: str
    batches: list[list[Chip]]
    has_more: list[bool]
    verdict: str
    is_fault: bool


@dataclass(frozen=True)
class LaneView:
    epoch: int
    name: str
    tracks: list[Track]


@dataclass(frozen=True)
class SampleView:
    epoch: int
    lane: str
    values: list[Value]
    same_as: str | None


@dataclass(frozen=True)
class SampledRow:
    """One row, each time that it was read."""

    row: int
    keys: list[str]
    samples: list[SampleView]


@dataclass(frozen=True)
class Epochs:
    lanes: list[LaneView]
    sampled: list[SampledRow]
    remarks: list[Remark]
    notes: list[str]
    has_set_epoch: bool


@dataclass(frozen=True)
class EpochsReply:
    epochs: Epochs | None
    waiting: Waiting | None


class EpochsTab(TracingTab):
    name = "Epochs"
    _shown: Epochs | None = None

    @property
    def is_offered(self) -> bool:
        model = self.session.model
        return model.checks.is_of_feed or bool(model.pipeline and not model.pipeline.is_read_once)

    def draws(self, finding: Finding) -> bool:
        return self.is_offered and finding.code in CODES

    @request()
    def epochs(self, calls_set_epoch: bool = True) -> EpochsReply:
        """The start of the first epochs."""
        history = self.traced(
            calls_set_epoch, partial(harmless_history, calls_set_epoch=calls_set_epoch)
        )
        if isinstance(history, str):
            return EpochsReply(None, history)
        findings = [f for f in self.session.report().findings if f.code in CODES]
        codes = {finding.code for finding in findings}
        shows_values = DRAWS in codes or _values_change(history.lanes)
        lanes = [
            LaneView(
                lane.epoch,
                lane.name,
                list(_tracks(history, n, codes, shows_values=shows_values)),
            )
            for n, lane in enumerate(history.lanes)
        ]
        is_random = shows_values or any(lane.states for lane in history.lanes)
        self._shown = Epochs(
            lanes,
            _sampled_rows(history, is_random=is_random),
            [Remark.of(finding) for finding in findings[:5]],
            history.notes,
            history.has_set_epoch,
        )
        return EpochsReply(self._shown, None)

    def saved_html(self) -> str:
        return "" if self._shown is None else _as_html(self._shown)


def _joined(batches: Sequence[Array] | None) -> Array:
    return np.concatenate(batches) if batches else np.zeros(0, np.int64)


def _values_by_row(lane: Lane) -> dict[int, int]:
    return dict(zip(_joined(lane.rows).tolist(), _joined(lane.values).tolist(), strict=False))


def _values_change(lanes: Sequence[Lane]) -> bool:
    seen: dict[int, int] = {}
    pairs = (pair for lane in lanes for pair in _values_by_row(lane).items())
    return any(seen.setdefault(row, values) != values for row, values in pairs)


def _tracks(
    history: History, number: int, codes: Collection[str], *, shows_values: bool
) -> Iterator[Track]:
    """The lane's lines. A repeat is always reported, and marked if the check calls it a fault."""
    lane, earlier = history.lanes[number], history.lanes[:number]
    peers = [other for other in earlier if other.epoch == lane.epoch]
    past = [other for other in earlier if other.name == lane.name]
    yield _row_track(lane, peers, past, codes, is_by_values=history.is_by_values)
    for path in list(lane.states)[:_MAX_GENERATORS]:
        yield _draw_track(lane, path, peers, past, is_fault=DRAWS in codes)
    if shows_values and lane.values and not lane.states:
        yield _value_track(lane, past, is_fault=DRAWS in codes)


def _row_track(
    lane: Lane,
    peers: Sequence[Lane],
    past: Sequence[Lane],
    codes: Collection[str],
    *,
    is_by_values: bool,
) -> Track:
    rows, verdicts = _joined(lane.rows), []
    if not len(rows):
        return Track("rows", [], [], "no rows", "empty-epoch" in codes)
    shared = np.isin(rows, _joined([batch for peer in peers for batch in peer.rows]))
    if shared.any():
        sharing = [peer.name for peer in peers if np.isin(rows, _joined(peer.rows)).any()]
        amount = "all" if shared.all() else f"{int(shared.sum()):,} of"
        verdicts.append(f"{amount} these {len(rows):,} rows also in {' or '.join(sharing)}")
    elif peers:
        verdicts.append("other values" if is_by_values else "other rows")
    twin = next((other for other in past if start_alike(rows, _joined(other.rows))), None)
    if past:
        has_known_rows = np.isin(
            rows, _joined([b for other in past for b in other.rows or ()])
        ).any()
        change = "new values" if is_by_values and not has_known_rows else "new order"
        verdicts.append(change if twin is None else f"same order as epoch {twin.epoch}")
    is_marked = (shared & (ROWS in codes)) | (twin is not None and ORDER in codes)
    chips = [
        Chip(str(row), row * 47 % 360, bool(m))
        for row, m in zip(rows.tolist(), is_marked, strict=True)
    ]
    return _by_batch("rows", chips, lane, "; ".join(verdicts), is_fault=bool(is_marked.any()))


def _draw_track(
    lane: Lane, path: str, peers: Sequence[Lane], past: Sequence[Lane], *, is_fault: bool
) -> Track:
    states = lane.states[path]

    twins = [other.name for other in peers if lane.draws_like(other, path)][:1]
    twins += [f"epoch {other.epoch}" for other in past if lane.draws_like(other, path)][:1]
    if lane.is_stuck(path):
        verdict, is_repeated = "same state after every batch", True
    elif twins:
        verdict, is_repeated = f"same draws as {' and '.join(twins)}", True
    else:
        verdict, is_repeated = "new draws" if peers or past else "", False
    is_fault = is_fault and is_repeated
    batches = [[_lettered(state, 4, is_marked=is_fault)] for state in states[:BATCHES_PER_LANE]]
    return Track(shown_label(path, 40), batches, [False] * len(batches), verdict, is_fault)


def _value_track(lane: Lane, past: Sequence[Lane], *, is_fault: bool) -> Track:
    earlier = [_values_by_row(other) for other in past]
    pairs = list(zip(_joined(lane.rows).tolist(), _joined(lane.values).tolist(), strict=True))
    is_same = [any(seen.get(row) == values for seen in earlier) for row, values in pairs]
    again = sum(any(row in seen for seen in earlier) for row, _ in pairs)
    is_frozen = 0 < again == sum(is_same)
    if not again:
        verdict = "none of these rows was read before" if past else ""
    elif is_frozen:
        verdict = f"same values in all {counted(again, 'row')} read again"
    else:
        verdict = f"new values in {again - sum(is_same):,} of {counted(again, 'row')} read again"
    is_fault = is_fault and is_frozen
    chips = [
        _lettered(values, 2, is_marked=is_fault and same)
        for (_, values), same in zip(pairs, is_same, strict=True)
    ]
    return _by_batch("values", chips, lane, verdict, is_fault=is_fault)


def _lettered(number: int, letters: int, *, is_marked: bool) -> Chip:
    text = "".join(ascii_lowercase[number // 26**place % 26] for place in range(letters))
    return Chip(text, number % 360, is_marked)


def _by_batch(name: str, chips: list[Chip], lane: Lane, verdict: str, *, is_fault: bool) -> Track:
    sizes = [len(batch) for batch in lane.rows[:BATCHES_PER_LANE]]
    starts = np.cumsum([0, *sizes]).tolist()
    batches = [chips[a : a + min(n, _CHIPS_PER_BATCH)] for a, n in zip(starts, sizes, strict=False)]
    return Track(name, batches, [size > _CHIPS_PER_BATCH for size in sizes], verdict, is_fault)


def _sampled_rows(history: History, *, is_random: bool) -> list[SampledRow]:
    """Each sampled row by the keys that change, if anything is drawn at random."""
    rows = dict.fromkeys(sample.row for sample in history.samples)
    groups = [[sample for sample in history.samples if sample.row == row] for row in rows]
    names = list(groups[0][0].batch.arrays) if groups else []

    def cell(sample: Sample, name: tuple[Role, str]) -> object:
        return sample.batch.arrays.get(name, [ABSENT])[0]

    changing = [
        name
        for name in names
        if any(not is_equal(cell(g[0], name), cell(sample, name)) for g in groups for sample in g)
    ]
    if not (changing or is_random):
        return []
    largest = sorted(names, key=lambda name: -groups[0][0].batch.arrays[name].nbytes)
    shown = changing[:_MAX_SAMPLED_KEYS] or largest[:1]

    def view(sample: Sample, earlier: Sequence[Sample]) -> SampleView:
        twins = (e for e in earlier if all(is_equal(cell(e, n), cell(sample, n)) for n in names))
        same_as = next((", ".join(filter(None, [f"epoch {e.epoch}", e.lane])) for e in twins), None)
        first = earlier[0] if earlier else sample
        values = (values_of(cell(first, n), cell(sample, n), "changed")[1] for n in shown)
        return SampleView(sample.epoch, sample.lane, [value for value in values if value], same_as)

    keys = [shown_label(key) for _, key in shown]
    return [
        SampledRow(group[0].row, keys, [view(s, group[:n]) for n, s in enumerate(group)])
        for group in groups
    ]


def _as_html(epochs: Epochs) -> str:
    left, rows = LEFT_CELL, ""
    generators = {track.name for lane in epochs.lanes for track in lane.tracks} - {"rows", "values"}
    for lane in epochs.lanes:
        for number, track in enumerate(lane.tracks):
            name = "" if number else ", ".join(filter(None, [f"epoch {lane.epoch}", lane.name]))
            chips = " | ".join(
                " ".join(chip.text for chip in batch) + (" …" if has_more else "")
                for batch, has_more in zip(track.batches, track.has_more, strict=True)
            )
            verdict = f"<b>{track.verdict}</b>" if track.is_fault else track.verdict
            label = "draws" if generators == {track.name} else escape(track.name)
            rows += f"<tr>{left}<b>{name}</b></td>{left}{label}</td>"
            rows += f"{left}<code>{chips}</code></td>{left}{verdict}</td></tr>"
    html = "<p><b>Epochs</b>, by their first batches</p>"
    html += "".join(remark.as_html() for remark in epochs.remarks)
    notes = escape(" ".join(epochs.notes))
    if any(len(lane.tracks) > 1 for lane in epochs.lanes):
        notes += " Equal letters stand for equal draws or values."
    html += f"<table><tbody>{rows}</tbody></table><p>{notes}</p>"
    for row in epochs.sampled[:1]:
        samples = [sample for sample in row.samples if sample.lane == row.samples[0].lane]
        lines = "".join(
            f"<tr><th>epoch {s.epoch}</th>{left}{' '.join(map(value_html, s.values))}</td>"
            f"{left}{f'same as {s.same_as}' if s.same_as else ''}</td></tr>"
            for s in samples
        )
        html += f"<p>Row {row.row:,} in each epoch</p><table><tbody>{lines}</tbody></table>"
    return html
