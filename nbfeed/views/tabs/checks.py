"""The Checks tab: the findings, their diagrams, and the fixes that can be clicked."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from nbfeed.checks.duplicates import repeats_of
from nbfeed.checks.rows import rows_of
from nbfeed.checks.structure import usual_length
from nbfeed.columns import Column, Table
from nbfeed.findings import Finding, locations_of
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Display, Remedy, Severity
from nbfeed.findings.entries import cells_of, entries_of
from nbfeed.findings.summary import summary_rows
from nbfeed.findings.wording import counted, joined, names
from nbfeed.views.cells import clipped, clipped_lines, shown_label
from nbfeed.views.choices import RowChoice
from nbfeed.views.explorer.filters import finding_key, handles_of
from nbfeed.views.fixes import encoding_offers
from nbfeed.views.grid import by_handle
from nbfeed.views.model import Edits, ViewModel
from nbfeed.views.preprocessing import PREPROCESS, needs_encoding
from nbfeed.views.recipe import SKIP_DAMAGE, Fix, Offer
from nbfeed.views.requests import Index, TabName, request
from nbfeed.views.session import Session
from nbfeed.views.tabs.chain import ChainPart, chain_view
from nbfeed.views.tabs.tab import State, Tab

FINDINGS_PER_PAGE = 20
_MAX_DIAGRAM_KEYS, _MAX_KEYS = 16, 20


@dataclass(frozen=True)
class DiagramKey:
    key: str
    is_target: bool
    rows: int
    is_marked: bool


@dataclass(frozen=True)
class KeyDiagram:
    """The keys of x and y, with those at fault marked. `unlisted` counts each side's others."""

    kind: Literal["lengths", "clash"]
    keys: list[DiagramKey]
    unlisted: list[int]


@dataclass(frozen=True)
class EntryView:
    heading: str
    helps: list[str]


@dataclass(frozen=True)
class FindingView:
    """A finding for display. `key` names it in a filter, and `columns` holds handles.

    `entry` is for the findings of its code, if there are several. `cells` is its row among those.
    """

    position: int
    key: str
    code: str
    severity: Severity
    message: str
    help: str
    count: int
    rows: list[int]
    columns: list[str]
    diagram: KeyDiagram | None
    fixes: list[str]
    entry: EntryView | None
    cells: list[str]
    tabs: list[TabName]  # those that draw it


@dataclass(frozen=True)
class Findings:
    items: list[FindingView]
    total: int
    start: int
    chain: list[ChainPart] | None
    summary: list[list[str]]  # for each key: its name, type, range, spread and remarks
    unlisted_keys: int
    checked: str


class ChecksTab(Tab):
    name = "Checks"
    _has_turned_on_shuffle = False  # along with the fix that encodes the table

    @request()
    def findings(self, start: Index = 0) -> Findings:
        """A page of findings. If `start` is past the end, the last page."""
        model, report = self.session.model, self.session.report()
        findings, columns = report.findings, by_handle(model.rows.table)
        start = min(start, max(len(findings) - 1, 0) // FINDINGS_PER_PAGE * FINDINGS_PER_PAGE)
        entries = {
            (entry.findings[0].code, entry.findings[0].severity): EntryView(
                entry.heading, [clipped(text, 1000) for text in entry.helps()]
            )
            for entry in entries_of(findings)
            if len(entry.findings) > 1
        }
        items = [
            self._view(position, finding, columns, entries.get((finding.code, finding.severity)))
            for position, finding in enumerate(findings[start : start + FINDINGS_PER_PAGE], start)
        ]
        chain, (rows, unlisted) = model.checks.result.chain, summary_rows(report.summary, _MAX_KEYS)
        return Findings(
            items,
            len(findings),
            start,
            None if chain is None else chain_view(chain),
            list(map(list, rows)),
            unlisted,
            joined(report.checked, 12),
        )

    @request(verifies_data=True)
    def fix(self, finding: Index, label: str) -> State:
        """Apply the fix with this `label` to the finding at this position."""
        for chosen in self.session.report().findings[finding : finding + 1]:
            for offer in _offers(self.session, chosen):
                if offer.label == label:
                    return self.add_fix(offer.make())
        raise ValueError("That finding has changed. Choose the fix again.")

    @request()
    def skip_damage(self) -> State:
        can_skip = self.session.model.editing.can_skip_damage()
        return self.add_fix(SKIP_DAMAGE) if can_skip else self.current_state()

    @request(verifies_data=True)
    def preprocess(self) -> State:
        """Split the rows, and encode them as numbers. A second click changes nothing."""
        if not self.session.model.editing.can_preprocess:
            return self.current_state()
        return self.add_fix(_preprocessing(self.session.edits))

    @request()
    def undo(self) -> State:
        """Remove the last fix. If it renamed columns, reset the target, which may be gone."""
        fixes, targets = self.session.edits.fixes, self.session.edits.targets
        state = self.edit(fixes=fixes[:-1], targets=... if fixes and fixes[-1].keys else targets)
        if self._has_turned_on_shuffle and not self.session.edits.is_preprocessed:
            return self._set_shuffle(is_on=False)
        return state

    def add_fix(self, fix: Fix) -> State:
        """Apply the fix. Encoding also shuffles, since a split keeps the order of sorted rows."""
        state, options = super().add_fix(fix), self.session.controls.options
        is_in_order = options is not None and not options["shuffle"]
        if fix is PREPROCESS and is_in_order and self.session.spec().source.has_random_access:
            return self._set_shuffle(is_on=True)
        return state

    def _set_shuffle(self, *, is_on: bool) -> State:
        self.session.controls.change({"shuffle": is_on}, self.session.model.feed.spec)
        self._has_turned_on_shuffle = is_on
        return self.current_state(seconds=0)

    def _view(
        self, position: int, finding: Finding, columns: dict[str, Column], entry: EntryView | None
    ) -> FindingView:
        rows = self.session.model.rows
        has_rows = rows.can_show_findings and not definition_of(finding).loses_records
        mixed_handles = rows.records.mixed_handles(finding) if rows.records else []
        return FindingView(
            position,
            finding_key(finding),
            finding.code,
            finding.severity,
            clipped_lines(finding.message),
            clipped(finding.help, 1000),
            finding.count,
            rows.numbers(np.array(finding.rows, np.int64)).tolist() if has_rows else [],
            handles_of(finding, columns) + mixed_handles,
            _diagram(finding, rows.table),
            []
            if self.session.is_shared
            else [offer.label for offer in _offers(self.session, finding)],
            entry,
            [clipped(cell, 1000) for cell in cells_of(finding)] if entry else [],
            [tab.name for tab in self.session.tabs.values() if tab.name and tab.draws(finding)],
        )


def _diagram(finding: Finding, table: Table) -> KeyDiagram | None:
    display = definition_of(finding).display
    if display not in (Display.KEY_LENGTHS, Display.SHARED_KEYS):
        return None
    is_clash = display is Display.SHARED_KEYS
    usual, at_fault = usual_length(table), set(finding.keys)
    diagram = KeyDiagram("clash" if is_clash else "lengths", [], [])
    for is_target, side in ((False, table.features), (True, table.targets)):
        lengths = [(column.key, column.data.length) for column in side if column.has_rows]
        keys = [
            DiagramKey(
                shown_label(key), is_target, rows, key in at_fault and (is_clash or rows != usual)
            )
            for key, rows in lengths
        ]
        marked_first = sorted(range(len(keys)), key=lambda n: not keys[n].is_marked)
        diagram.keys.extend(keys[n] for n in sorted(marked_first[:_MAX_DIAGRAM_KEYS]))
        diagram.unlisted.append(max(len(keys) - _MAX_DIAGRAM_KEYS, 0))
    return diagram


def _offers(session: Session, finding: Finding) -> list[Offer]:
    model = session.model
    if session.edits.is_preprocessed:
        return []
    offers = [*model.editing.offers(finding), *encoding_offers(finding, model.rows.table)]
    if model.editing.can_preprocess and Remedy.PREPROCESS in definition_of(finding).remedies:
        fields = (field for field in model.rows.table.schema.fields if field.name in finding.keys)
        if any(field.is_feature or needs_encoding(field) for field in fields):
            offers.append(Offer(PREPROCESS.label, partial(_preprocessing, session.edits)))
    if model.editing.can_choose_rows and model.rows.step_output is None:
        if Remedy.DROP_REPEATS in definition_of(finding).remedies:
            offers.append(Offer("Drop the repeats", partial(_drop_repeats, model)))
        elif _can_drop_rows(finding) and finding.count < len(model.rows.spec.plan.source):
            offers.append(Offer("Drop the rows", partial(_drop_rows, model, finding)))
    return offers


def _can_drop_rows(finding: Finding) -> bool:
    """Whether the fault is in some rows alone, as with a bad box, and all of them are known."""
    lists_its_rows = finding.severity != "info" and any(
        location.rows for location in locations_of(finding)
    )
    return lists_its_rows or Remedy.DROP_ROWS in definition_of(finding).remedies


def _preprocessing(edits: Edits) -> Fix:
    if filled := [fix.filled for fix in edits.fixes if fix.filled is not None]:
        raise ValueError(
            f"The value that fills {names(filled, 3)} came from all rows, so it would leak the "
            "test rows. Undo that fix first: encoding fills features from the training rows."
        )
    return PREPROCESS


def _drop_rows(model: ViewModel, finding: Finding) -> Fix:
    is_dropped = model.feed.mask_of(rows_of(finding, model.rows.spec.tables()))
    label = f"Drop {counted(int(is_dropped.sum()), 'row')} with {finding.code}"
    return Fix(label, choice=RowChoice(is_dropped, is_kept=False))


def _drop_repeats(model: ViewModel) -> Fix:
    rows, is_repeat = repeats_of(table.storable() for table in model.rows.spec.tables())
    label = f"Drop {counted(int(is_repeat.sum()), 'repeated row')}"
    return Fix(label, choice=RowChoice(model.feed.mask_of(rows[is_repeat]), is_kept=False))
