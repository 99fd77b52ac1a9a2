"""One batch before and after a stage, key by key and row by row, with what changed marked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from html import escape
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import printable
from nbfeed.pipelines.tracing.walk import StageRun
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import Arrays, Name
from nbfeed.views.cells import Cell, cell_of, element_text, picture_of, shown_label

ROWS_PER_PAGE = 6
ABSENT = object()  # in place of a cell that one side does not have

_MAX_KEYS, _MAX_WORDS, _PICTURE_SIDE = 12, 48, 128

Change = Literal["changed", "same", "new", "removed", "alone", "failed"]


@dataclass(frozen=True)
class Word:
    """A word of a text, or an element of a list."""

    text: str
    is_changed: bool


@dataclass(frozen=True)
class Value:
    """A cell. A text or a list has `words` too, which are shown in its place."""

    cell: Cell
    words: list[Word] | None


@dataclass(frozen=True)
class RowChange:
    label: str
    before: Value | None
    after: Value | None
    change: Change


@dataclass(frozen=True)
class KeyChange:
    """One key. `before` and `after` are its type and range. `summary` counts all the rows."""

    key: str
    is_target: bool
    before: str | None
    after: str | None
    change: Change
    summary: str
    rows: list[RowChange]


def type_text(array: Array, *, is_by_row: bool) -> str:
    """The dtype and shape of a key. An axis whose length varies has a question mark."""
    dtype, shape = array.dtype.name, list[Any](array.shape)
    if array.dtype == object and array.size:
        cells = [np.asarray(c) if _is_flat_list(c) else c for c in array.flat]
        names = {c.dtype.name if isinstance(c, np.ndarray) else type(c).__name__ for c in cells}
        dtype = " or ".join(sorted(names)[:3])
        shapes = {getattr(cell, "shape", ()) for cell in cells}
        if len(set(map(len, shapes))) == 1:
            shape += (axis[0] if len(set(axis)) == 1 else "?" for axis in zip(*shapes, strict=True))
    shape = shape[1:] if is_by_row else shape
    return f"{shown_label(dtype)} ({', '.join(map(str, shape))}{',' if len(shape) == 1 else ''})"


def changes_of(before: StageRun | None, after: StageRun, start: int) -> tuple[list[KeyChange], int]:
    """The keys, with the changed ones first, and the number of those that are not listed."""
    old, new = _arrays(before), _arrays(after)
    if before is not None and before.is_sampler and new:
        old = {}  # its indices only choose the rows, and already label them
    pairs = paired_rows(before, after)
    is_compared = bool(old and new) and all(a is not None for a, _, _ in pairs)
    names = _paired_names(old, new)
    states = {
        (a, b): [
            _change(_cell(old.get(a), i), _cell(new.get(b), j)) if is_compared else "alone"
            for i, j, _ in pairs
        ]
        for a, b in names
    }
    names.sort(key=lambda pair: set(states[pair]) <= {"same"})
    keys = []
    for a, b in names[:_MAX_KEYS]:
        rows = [
            RowChange(label, *values_of(_cell(old.get(a), i), _cell(new.get(b), j), state), state)
            for (i, j, label), state in list(zip(pairs, states[a, b], strict=True))[
                start : start + ROWS_PER_PAGE
            ]
        ]
        if after.failed_row is not None and 0 <= (at := after.failed_row - start) < len(rows):
            rows[at] = replace(rows[at], change="failed")
        facts = [
            _facts(arrays[name], run) if run and name else None
            for arrays, name, run in ((old, a, before), (new, b, after))
        ]
        role, key = b or a or (Role.FEATURE, "")
        change, summary = _summary(states[a, b])
        keys.append(
            KeyChange(
                shown_label(key), role is Role.TARGET, facts[0], facts[1], change, summary, rows
            )
        )
    return keys, max(len(names) - _MAX_KEYS, 0)


def values_of(old: Any, new: Any, change: Change) -> tuple[Value | None, Value | None]:
    """Two cells for display, either of which may be `ABSENT`."""
    words = [_words(cell) for cell in (old, new)]
    marks = [[False] * len(listed or ()) for listed in words]
    first, second = words
    if change == "changed" and first is not None and second is not None:
        marks = _differences(first, second)
    # Long rows are cut to where they first differ.
    changed = [flags.index(True) for flags in marks if True in flags]
    start = max(min(changed) - 8, 0) if changed and min(changed) > _MAX_WORDS - 8 else 0
    return _value(old, first, marks[0], start), _value(new, second, marks[1], start)


def value_html(value: Value | None) -> str:
    """The value as HTML with no script and no style sheet."""
    if value is None:
        return ""
    if value.cell.image is not None:
        style = "image-rendering:pixelated"
        return f'<img src="{value.cell.image}" height="64" alt="image" style="{style}">'
    if value.words is None:
        return escape(value.cell.text)
    words = ((escape(word.text), word.is_changed) for word in value.words)
    return " ".join(f"<b><u>{text}</u></b>" if is_changed else text for text, is_changed in words)


def _arrays(run: StageRun | None) -> Arrays:
    if run is None or run.batch is None:
        return {}
    return {name: np.atleast_1d(array) for name, array in run.batch.all_arrays().items()}


def _cell(array: Array | None, row: int | None) -> Any:
    return ABSENT if array is None or row is None or row >= len(array) else array[row]


def _paired_names(old: Arrays, new: Arrays) -> list[tuple[Any, Any]]:
    """Each key's name on both sides. A lone array that takes another's place is paired with it."""
    by_key = {key: (role, key) for role, key in old}
    pairs: dict[Name, Name | None] = {name: by_key.get(name[1]) for name in new}
    removed = [name for name in old if name not in pairs.values()]
    added = [name for name, partner in pairs.items() if partner is None]
    if len(removed) == len(added) == 1:
        pairs[added[0]] = removed.pop()
    return [*((a, b) for b, a in pairs.items()), *((a, None) for a in removed)]


def paired_rows(
    before: StageRun | None, after: StageRun
) -> list[tuple[int | None, int | None, str]]:
    """Each row's place on both sides, and its label. Rows that cannot be paired stand alone."""
    before = before if _arrays(before) else None
    counts = [_row_count(before), _row_count(after)]

    if before is not None and (counts[0] == counts[1] or not counts[1]):
        named = before if before.row_noun == after.row_noun or not counts[1] else after
        return [(n, n if counts[1] else None, row_label(named, n)) for n in range(counts[0])]
    if before is not None and before.row_noun != after.row_noun:  # its rows have other numbers
        before = None
    if before is not None and before.rows and after.rows and set(after.rows) <= set(before.rows):
        places = {row: place for place, row in enumerate(after.rows)}  # as after a filter
        return [(n, places.get(row), row_label(before, n)) for n, row in enumerate(before.rows)]
    if before is not None and before.is_by_row and after.is_by_row and counts[1] < counts[0]:
        return [(n, n, row_label(after, n)) for n in range(counts[1])]  # a later stage has raised
    return [(None, n, row_label(after, n)) for n in range(counts[1])]


def row_label(run: StageRun, place: int) -> str:
    return f"{run.row_noun} {run.rows[place]:,}" if run.rows else f"#{place}"


def _row_count(run: StageRun | None) -> int:
    """A batch with no array of rows is shown as one row."""
    return 0 if run is None or run.batch is None else run.batch.rows or int(bool(run.batch.others))


def _change(old: Any, new: Any) -> Change:
    if old is ABSENT or new is ABSENT:
        return "new" if old is ABSENT else "removed"
    return "same" if is_equal(old, new) else "changed"


def is_equal(old: Any, new: Any) -> bool:
    """Whether two cells hold the same values, whatever their dtypes. NaN equals NaN."""
    try:
        first, second = np.asarray(old), np.asarray(new)
        are_floats = first.dtype.kind in "fcmM" and second.dtype.kind in "fcmM"
        return np.array_equal(first, second, equal_nan=are_floats) or (
            first.dtype == second.dtype == object and not first.ndim and repr(old) == repr(new)
        )
    except (TypeError, ValueError, RuntimeError):  # such as lists of several lengths
        return repr(old) == repr(new)


def _summary(states: Sequence[Change]) -> tuple[Change, str]:
    if len(set(states)) == 1 and states[0] != "changed":
        return states[0], {"same": "same values", "alone": ""}.get(states[0], states[0])
    parts = [
        f"{state} in {states.count(state):,} of {len(states):,} rows"
        for state in ("changed", "removed")
        if state in states
    ]
    return "changed", ", ".join(parts).replace("removed in", "dropped")


def _facts(array: Array, run: StageRun) -> str:
    text = type_text(array, is_by_row=run.is_by_row)
    if array.dtype.kind not in "iuf" or not array.size:
        return text
    finite = array[np.isfinite(array)]
    if finite.size:
        spec = ",.4g" if array.dtype.kind == "f" else ",d"
        text += f", {finite.min().item():{spec}} to {finite.max().item():{spec}}"
    return text + (f", {array.size - finite.size:,} not finite" if finite.size < array.size else "")


def _is_flat_list(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(part, int | float | str) for part in cell)


def _words(cell: Any) -> list[Any] | None:
    if isinstance(cell, bytes) and picture_of(cell) is None:
        text = cell.decode(errors="replace")
        cell = text if text.isprintable() and "\ufffd" not in text else cell
    if isinstance(cell, str):
        return re.findall(r"\S+", cell[:20_000]) or None
    is_list = _is_flat_list(cell) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    return [_Element(part) for part in cell[:4096]] or None if is_list else None


@dataclass(frozen=True)
class _Element:
    value: Any

    def __str__(self) -> str:
        is_float = isinstance(self.value, float | np.floating)
        return f"{self.value:.6g}" if is_float else element_text(self.value)


def _differences(old: list[Any], new: list[Any]) -> list[list[bool]]:
    """Which words of each side the other lacks. A list's elements are compared by position."""
    if isinstance(old[0], _Element) and isinstance(new[0], _Element):
        same = [is_equal(a.value, b.value) for a, b in zip(old, new, strict=False)]
        return [[n >= len(same) or not same[n] for n in range(len(side))] for side in (old, new)]
    marks = [[True] * len(old), [True] * len(new)]
    for *starts, size in SequenceMatcher(
        None, list(map(str, old)), list(map(str, new))
    ).get_matching_blocks():
        for flags, start in zip(marks, starts, strict=True):
            flags[start : start + size] = [False] * size
    return marks


def _value(cell: Any, words: list[Any] | None, marks: list[bool], start: int) -> Value | None:
    if cell is ABSENT:
        return None
    shown = cell_of(cell, is_rounded=True)
    if shown.image is not None and (picture := picture_of(cell, _PICTURE_SIDE)) is not None:
        return Value(replace(shown, image=picture.url), None)
    if words is None:
        return Value(shown, None)
    pairs = list(zip(words, marks, strict=True))[start : start + _MAX_WORDS]
    listed = [Word(printable(str(word)[:60]), is_changed) for word, is_changed in pairs]
    if start:
        listed.insert(0, Word("…", is_changed=False))
    if start + _MAX_WORDS < len(words):
        listed.append(Word("…", any(marks[start + _MAX_WORDS :])))
    return Value(shown, listed)
