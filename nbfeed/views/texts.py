"""Rows as text, for the Data and the Batches tab."""

from dataclasses import dataclass
from typing import Any

from nbfeed.columns import Table
from nbfeed.kinds import KINDS
from nbfeed.kinds.text import Chat, Passage, TextOptions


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
