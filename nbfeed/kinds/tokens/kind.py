"""The `CellKind`s of tokens and of chats."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from nbfeed.columns import Column, Table
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import definition_of, with_traits
from nbfeed.findings.codes import Remedy
from nbfeed.findings.wording import quote
from nbfeed.kinds.kind import CellKind
from nbfeed.kinds.text import Chat, Passage, TextOptions
from nbfeed.kinds.tokens import keys
from nbfeed.kinds.tokens.chats import (
    Chats,
    allowing_tool_calls,
    chats_in,
    holds_text_lists,
    is_chat_key,
    turns_of,
)
from nbfeed.kinds.tokens.checks import Tokens
from nbfeed.kinds.tokens.passages import passages_of
from nbfeed.kinds.tokens.rows import holds_ids, id_keys
from nbfeed.schema.fields import Schema


class _TextKind(CellKind):
    """Base class for the kinds whose columns a language model needs, whatever they hold."""

    def can_draw(self, column: Column) -> bool:
        return False

    def reviewed(self, findings: Iterable[Finding], schema: Schema) -> Iterator[Finding]:
        """The findings, without any advice to drop a column that a language model needs.

        Its sequences are meant to vary in length, be constant or copy each other, so those
        findings are omitted.
        """
        for finding in (allowing_tool_calls(f, schema) for f in findings):
            remedies = definition_of(finding).remedies
            needed = [
                key for key in finding.keys if key in schema and self.is_sequence(key, schema)
            ]
            if needed and finding.code == "ragged":
                continue
            if not needed or Remedy.DROP_COLUMNS not in remedies:
                yield finding
                continue
            others = tuple(remedy for remedy in remedies if remedy is not Remedy.DROP_COLUMNS)
            is_error = finding.severity == "error"
            if not (others or is_error) and any(schema[key].type.shape for key in needed):
                continue
            if not is_error and finding.keys[0] not in needed:  # another feature leaks the class
                yield finding
            elif Remedy.RENAME_FEATURES in others:
                advice = f"give it another name in y, such as {quote(keys.LABELS)}"
                yield with_traits(replace(finding, help=advice), remedies=())
            elif is_error:
                yield with_traits(finding, remedies=others)
            else:
                advice = f"the model needs {quote(needed[0])}, so correct how those rows are made"
                yield with_traits(replace(finding, help=advice), remedies=others)


class TokenKind(_TextKind):
    noun = "tokens"
    checks = (Tokens,)
    paired_keys = (keys.INPUT_IDS, keys.ATTENTION_MASK, keys.POSITION_IDS, "token_type_ids")

    def recognises(self, column: Column) -> bool:
        return holds_ids(column)

    def is_sequence(self, key: str, schema: Schema) -> bool:
        return keys.is_token_key(key, schema)

    def mask_key(self, key: str) -> str | None:
        return keys.attention_key(key)

    def has_text(self, table: Table, tokenizer: Any) -> bool:
        return tokenizer is not None and bool(id_keys(table))

    def text(self, table: Table, options: TextOptions) -> list[Passage]:
        return [] if options.tokenizer is None else passages_of(table, options)


class ChatKind(_TextKind):
    noun = "chat"
    checks = (Chats,)

    def recognises(self, column: Column) -> bool:
        return column.key.endswith(("/role", "/from")) and holds_text_lists(column)

    def is_sequence(self, key: str, schema: Schema) -> bool:
        return key in schema and bool(schema[key].shape) and is_chat_key(key, schema)

    def has_text(self, table: Table, tokenizer: Any) -> bool:
        return bool(table.rows and chats_in(table))

    def text(self, table: Table, options: TextOptions) -> list[Chat]:
        return list(turns_of(table, options.findings))
