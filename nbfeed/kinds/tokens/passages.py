"""A row of tokens as text, with what each token is trained on and is at fault for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.findings import Finding, locations_of
from nbfeed.findings.wording import counted, printable
from nbfeed.kinds.text import (
    MAX_TEXT_COLUMNS,
    PAGE_TOKENS,
    Passage,
    TextOptions,
    TokenRole,
    TokenSpan,
    readable,
)
from nbfeed.kinds.tokens import keys
from nbfeed.kinds.tokens.counts import Counts, Task
from nbfeed.kinds.tokens.faults import TokenLocation
from nbfeed.kinds.tokens.reading import MARGIN, spans_of
from nbfeed.kinds.tokens.rows import TokenRows, id_keys, pad_runs, token_rows
from nbfeed.kinds.tokens.vocabulary import Vocabulary, decoder_of, vocabulary_of


def passages_of(table: Table, options: TextOptions) -> list[Passage]:
    """A page of each list of ids in the table's only row."""
    cells = _cells(table, vocabulary_of(options.tokenizer), options.findings)
    starts = dict(enumerate(options.starts))
    return [cell.passage(options.tokenizer, starts.get(n)) for n, cell in enumerate(cells)]


@dataclass(frozen=True)
class _TokenCell:
    """One list of ids, with each token's label and role, and a mask for each finding's code."""

    key: str
    vocabulary: Vocabulary
    ids: Array
    labels: Array | None
    is_padding: Array
    faults: dict[str, Array]

    def passage(self, tokenizer: Any, start: int | None) -> Passage:
        faults = {code: mask for code, mask in self.faults.items() if mask.any()}
        if start is None or start >= len(self.ids):
            masks = faults.values() or [~self.is_padding]
            first = min((int(mask.argmax()) for mask in masks if len(mask)), default=0)
            start = first - first % PAGE_TOKENS
        stop, spans = min(start + PAGE_TOKENS, len(self.ids)), list[TokenSpan]()
        origin = max(start - MARGIN, 0)
        ids = self.ids[origin : stop + MARGIN].tolist()
        for first, last, text in spans_of(ids, decoder_of(tokenizer), self.vocabulary):
            if start <= origin + first < stop:
                span = self._span(slice(origin + first, origin + last), text)
                if spans and span.role == "padding" and _are_alike(spans[-1], span):
                    span = replace(earlier := spans.pop(), repeats=earlier.repeats + 1)
                spans.append(span)
        key = printable(self.key)
        return Passage(key, self._facts(), start, stop, len(self.ids), spans, list(faults))

    def _span(self, tokens: slice, text: str) -> TokenSpan:
        ids = self.ids[tokens].tolist()
        labels = [] if self.labels is None else self.labels[tokens].tolist()
        role: TokenRole = (
            "unlabelled" if not labels else "trained" if max(labels) >= 0 else "masked"
        )
        return TokenSpan(
            readable(text),
            tokens.start,
            ids,
            labels,
            "padding" if self.is_padding[tokens.start] else role,
            ids[0] in self.vocabulary.special,
            [code for code, mask in self.faults.items() if mask[tokens].any()],
        )

    def _facts(self) -> str:
        padding = int(self.is_padding.sum())
        facts = [counted(len(self.ids) - padding, "token")]
        if self.labels is not None:
            facts.append(f"{int((self.labels >= 0).sum()):,} trained")
        if padding:
            facts.append(f"{padding:,} padding")
        return ", ".join(facts)


def _are_alike(first: TokenSpan, second: TokenSpan) -> bool:
    return replace(first, position=second.position, repeats=1) == second


def _cells(
    table: Table, vocabulary: Vocabulary, findings: Sequence[Finding]
) -> Iterator[_TokenCell]:
    """The row's ids, and after them its labels if those are another text."""
    for key in id_keys(table)[:MAX_TEXT_COLUMNS]:
        ((_, rows),) = token_rows(table, key, vocabulary)
        ids, targets = rows.ids.values, rows.targets.values
        is_other_text = Counts.of(rows).task is Task.TRANSLATION
        is_paired = len(targets) == len(ids) and not is_other_text
        of_ids, of_targets = _fault_masks(rows, key, findings)
        if is_paired:
            of_ids |= {code: mask | of_ids.get(code, False) for code, mask in of_targets.items()}
        labels = targets if is_paired else None
        yield _TokenCell(key, vocabulary, ids, labels, rows.is_padding, of_ids)
        if is_other_text:
            is_padding = (targets < 0) | pad_runs(rows.targets, vocabulary)
            labels_key = rows.column_keys[keys.LABELS]
            yield _TokenCell(labels_key, vocabulary, targets, targets, is_padding, of_targets)


def _fault_masks(
    rows: TokenRows, key: str, findings: Sequence[Finding]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """For each code, the ids that are at fault, and the labels that are."""
    of_ids: dict[str, Array] = {}
    of_targets: dict[str, Array] = {}
    labels_key = rows.column_keys.get(keys.LABELS)
    for finding in findings:
        for location in locations_of(finding):
            if isinstance(location, TokenLocation) and location.key == key:
                masks = of_targets if location.is_of_targets else of_ids
                masks[finding.code] = location.tokens(rows)
            elif location.bounds and location.key in (key, labels_key):  # a model's limits
                masks, cell = (
                    (of_ids, rows.ids) if location.key == key else (of_targets, rows.targets)
                )
                is_outside = (cell.values < location.bounds[0]) | (cell.values > location.bounds[1])
                masks[finding.code] = is_outside & ~np.isin(cell.values, location.values)
    return of_ids, of_targets
