"""Chats: lists of `role` and `content`, or ShareGPT's `from` and `value`, and their check."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import KeyedCheck
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import positions, sized_slices, within
from nbfeed.findings import Finding, Location, finding, locations_of
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, printable, quote
from nbfeed.kinds.text import MAX_TEXT_COLUMNS, Chat, Turn, readable
from nbfeed.kinds.tokens.keys import name_of, sibling

BAD_CHAT = define(
    "bad-chat",
    "warning",
    "A chat lacks a user turn or an assistant turn, has an empty turn, or uses a role that almost "
    "no other chat uses.",
    example=(
        "def chat(question, answer):\n"
        '    turns = {"user": question, "assistant": answer}\n'
        '    return {"messages": [{"role": r, "content": c} for r, c in turns.items()]}\n\n'
        'check([chat("1 + 1?", "2"), chat("2 + 2?", "")])',
        'check([chat("1 + 1?", "2"), chat("2 + 2?", "4")])',
    ),
    remedies=(Remedy.DROP_ROWS,),
    counts_rows=True,
)

_CONTENT_NAMES = {"role": "content", "from": "value"}
_SPEAKERS = {"user": ("user", "human"), "assistant": ("assistant", "gpt", "model", "bot")}
_OPTIONAL_ROLES = {"system", "developer", "tool", "function", "function_call", "observation"}
_MAX_ROLES = 64  # with more, the roles are people's names
_MAX_SHOWN_TURNS = 200
_MAX_RARE_SHARE = 0.02
_MIN_CHATS_FOR_RARITY = 10


def is_chat_key(key: str, keys: Container[str]) -> bool:
    """Whether the key is that of a chat's roles or contents."""
    pairs = (pair for pair in _CONTENT_NAMES.items() if name_of(key) in pair)
    return any(all(sibling(key, name) in keys for name in pair) for pair in pairs)


def allowing_tool_calls(problem: Finding, keys: Container[str]) -> Finding:
    """The finding, but as a note if it only says that turns with tool calls fit no one type."""
    if (
        problem.code not in ("unsupported-type", "shape-mismatch", "mixed-types")
        or not problem.keys
    ):
        return problem
    chat = problem.keys[0].partition("/")[0]
    if not (is_chat_key(f"{chat}/role", keys) and f"{chat}/tool_calls" in keys):
        return problem
    return finding(
        "unsupported-type",
        f"{quote(chat)} has turns with tool calls, whose contents cannot be checked or exported",
        "apply your chat template in a map, and check or export its tokens",
        keys=[chat],
        severity="info",
    )


def holds_text_lists(column: Column) -> bool:
    """Whether each cell is one flat list of text."""
    return column.type.dtype == "text" and len(column.type.shape) == 1


def chats_in(table: Table) -> list[tuple[Column, Column]]:
    """The columns of roles and of contents, for each column of chats."""
    lists = {column.key: column for column in table.columns if holds_text_lists(column)}
    return [
        (roles, lists[content_key])
        for key, roles in lists.items()
        if (name := _CONTENT_NAMES.get(name_of(key)))
        and (content_key := sibling(key, name)) in lists
        and table.is_aligned
    ]


def turns_of(table: Table, findings: Sequence[Finding]) -> Iterator[Chat]:
    """The chats in the table's only row, with the turns that the findings are about marked."""
    locations = [
        location for f in findings if f.code == BAD_CHAT.name for location in locations_of(f)
    ]
    for columns in chats_in(table)[:MAX_TEXT_COLUMNS]:
        roles, contents = (c.data.chunk(slice(0, 1)).real_values().to_pylist() for c in columns)
        rare = {
            role
            for location in locations
            if location.key == columns[0].key
            for role in location.values
        }
        is_empty_bad = any(location.key == columns[1].key for location in locations)
        turns = [
            Turn(
                readable(role, 80),
                readable(text),
                role in rare or (is_empty_bad and not text.strip()),
            )
            for role, text in zip(roles[:_MAX_SHOWN_TURNS], contents, strict=False)
        ]
        yield Chat(printable(columns[0].key.rpartition("/")[0] or "chat"), turns, len(roles))


def _chunks(table: Table, roles: Column, contents: Column) -> Iterator[tuple[Rows, Chunk, Chunk]]:
    for part in sized_slices([roles.data, contents.data], slice(0, table.rows)):
        yield within(table.positions, part), roles.data.chunk(part), contents.data.chunk(part)


def _mask(array: Any) -> Array:
    return np.asarray(array.fill_null(fill_value=False).to_numpy(zero_copy_only=False))


def _lacks(roles: Chunk, speaker: str) -> Array:
    spellings = pa.array(_SPEAKERS[speaker], roles.values.type)
    is_speaker = _mask(pc.is_in(pc.utf8_lower(roles.values), spellings))
    return ~roles.rows_with(is_speaker) & ~roles.missing


def _has_empty_turn(contents: Chunk) -> Array:
    return contents.rows_with(_mask(pc.equal(pc.utf8_trim_whitespace(contents.values), "")))


def _rows_at_fault(problem: Finding, tables: Iterable[Table]) -> list[Array]:
    """The rows of a finding on a missing or an empty turn. A rare role is found by its value."""
    speaker = locations_of(problem)[0].instead
    return [
        positions(rows)[_lacks(roles, speaker) if speaker else _has_empty_turn(contents)]
        for table in tables
        for pair in chats_in(table)
        if problem.keys[0] in (column.key for column in pair)
        for rows, roles, contents in _chunks(table, *pair)
    ]


@dataclass
class _ChatAccumulator:
    chats: int = 0
    empty: MatchingRows = field(default_factory=MatchingRows)
    lacking: dict[str, MatchingRows] = field(default_factory=lambda: defaultdict(MatchingRows))
    by_role: dict[str, MatchingRows] = field(default_factory=lambda: defaultdict(MatchingRows))

    def update(self, rows: Rows, roles: Chunk, contents: Chunk) -> None:
        self.chats += roles.rows
        self.empty.add(_has_empty_turn(contents), rows)
        for speaker in _SPEAKERS:
            self.lacking[speaker].add(_lacks(roles, speaker), rows)
        for role in roles.values.unique().drop_null().to_pylist():
            if len(self.by_role) <= _MAX_ROLES:
                self.by_role[role].add(roles.rows_with(_mask(pc.equal(roles.values, role))), rows)

    def merge(self, later: "_ChatAccumulator", first_row: int = 0) -> None:
        self.chats += later.chats
        self.empty.merge(later.empty, first_row)
        for ours, theirs in (self.lacking, later.lacking), (self.by_role, later.by_role):
            for name, rows in theirs.items():
                ours[name].merge(rows, first_row)

    def rare_roles(self) -> list[str]:
        if self.chats < _MIN_CHATS_FOR_RARITY or len(self.by_role) > _MAX_ROLES:
            return []
        limit = max(_MAX_RARE_SHARE * self.chats, 1)
        rare = (role for role, rows in self.by_role.items() if rows.count <= limit)
        return [role for role in rare if role not in _OPTIONAL_ROLES]


class Chats(KeyedCheck[tuple[str, str], _ChatAccumulator]):
    row_finders: ClassVar = {BAD_CHAT.name: _rows_at_fault}
    accumulator = _ChatAccumulator

    def update(self, table: Table) -> None:
        for roles, contents in chats_in(table):
            for chunks in _chunks(table, roles, contents):
                self._columns[roles.key, contents.key].update(*chunks)

    def checked(self, context: Context) -> Iterator[str]:
        if self._columns:
            yield "chats"

    def findings(self, context: Context) -> Iterator[Finding]:
        for (role_key, content_key), chats in self._columns.items():
            # Lists of `from` and `value` with other speakers may be no chats at all.
            if all(rows.count == chats.chats for rows in chats.lacking.values()):
                continue
            rare = list(self._rare_roles(role_key, chats))
            yield from rare
            yield from self._missing_turns(role_key, content_key, chats, rare)
            # A turn that calls a tool needs no content.
            if chats.empty.count and not any("/tool_calls" in key for key in context.schema):
                problem = Text(f"{quote(content_key)} has an empty turn in ", chats.empty.where)
                advice = "fill those turns in, or drop them"
                yield _finding(problem, advice, [content_key], chats.empty, Location(content_key))

    def _rare_roles(self, key: str, chats: _ChatAccumulator) -> Iterator[Finding]:
        if rare := chats.rare_roles():
            matches = [chats.by_role[role] for role in rare]
            listed = [row for match in matches for row in match.rows]
            repeats = len(listed) - len(set(listed))
            rows = MatchingRows(sum(m.count for m in matches) - repeats, sorted(set(listed)))
            usual = [role for role in chats.by_role if role not in rare]
            problem = Text(
                f"{quote(key)} has {names(rare)} only in ",
                rows.where,
                f"; the other chats have {names(usual)}",
            )
            advice = "rename those roles, since a chat template may skip or refuse them"
            yield _finding(problem, advice, [key], rows, Location(key, values=tuple(rare)))

    def _missing_turns(
        self, role_key: str, content_key: str, chats: _ChatAccumulator, rare: list[Finding]
    ) -> Iterator[Finding]:
        # A prompt and its completion each hold one side of a chat.
        may_be_one_side = len(self._columns) > 1 or role_key.startswith("prompt/")
        for speaker, rows in chats.lacking.items():
            is_meant = may_be_one_side and 2 * rows.count > chats.chats
            # A misspelt role also leaves its chat without that speaker.
            is_explained = any(
                rows.count <= f.count and set(rows.rows) <= set(f.rows) for f in rare
            )
            if rows.count and not (is_meant or is_explained):
                problem = Text(f"{quote(role_key)} has no {speaker} turn in ", rows.where)
                # The order tells the two speakers' findings apart.
                keys = [role_key, content_key][:: 1 if speaker == "assistant" else -1]
                location = Location(role_key, instead=speaker)
                yield _finding(problem, "complete those chats, or drop them", keys, rows, location)


def _finding(
    problem: str, advice: str, keys: list[str], rows: MatchingRows, location: Location
) -> Finding:
    return finding(
        BAD_CHAT, problem, advice, keys=keys, count=rows.count, rows=rows.rows, locations=[location]
    )
