"""Rows as text, for the Data and the Batches tab."""

from dataclasses import dataclass, replace
from typing import Any

from nbfeed.columns import Table
from nbfeed.kinds import KINDS
from nbfeed.kinds.text import Chat, Passage, TextOptions

TEXT_ROWS = 5

_PREVIEW_SPANS, _PREVIEW_TURNS, _PREVIEW_CHARACTERS = 80, 6, 400


@dataclass(frozen=True)
class RowText:
    """One row's passages of tokens, and then its chats."""

    row: int
    parts: list[Passage | Chat]


def has_text(table: Table, tokenizer: Any) -> bool:
    """Whether any kind can show the table's rows as text."""
    table = table.storable()
    return any(kind.has_text(table, tokenizer) for kind in KINDS)


def row_text(table: Table, row: int, options: TextOptions) -> RowText:
    """The only row of `table`, which is shown as number `row`."""
    table = table.storable()
    return RowText(row, [part for kind in KINDS for part in kind.text(table, options)])


def preview(text: RowText) -> RowText:
    """The start of each part, which is small enough to save with the notebook."""
    return replace(text, parts=list(map(_start_of, text.parts)))


def _start_of(part: Passage | Chat) -> Passage | Chat:
    if isinstance(part, Passage):
        rest = part.spans[_PREVIEW_SPANS:]
        stop = rest[0].position if rest else part.stop
        return replace(part, spans=part.spans[:_PREVIEW_SPANS], stop=stop)
    turns = [
        replace(turn, text=turn.text[:_PREVIEW_CHARACTERS] + "…")
        if len(turn.text) > _PREVIEW_CHARACTERS
        else turn
        for turn in part.turns[:_PREVIEW_TURNS]
    ]
    return replace(part, turns=turns)
