"""The fixes on offer for a finding, where one is well defined."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbfeed.checks.matrices import places
from nbfeed.checks.structure import index_reference, is_reordering
from nbfeed.columns import Column, Rows, Table
from nbfeed.columns.data import sized_slices
from nbfeed.columns.row_measures import measure
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, locations_of
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Remedy
from nbfeed.findings.wording import joined, names, quote
from nbfeed.records.encodings.choice import if_it_fits
from nbfeed.schema.encodings import Written
from nbfeed.schema.fields import Role
from nbfeed.schema.keys import key_of, unused_key
from nbfeed.sources.memory import labelled
from nbfeed.stats.counts import count_values
from nbfeed.stats.quantiles import quantile
from nbfeed.views.fix_lines import drop_columns_line, fill_line, mask_columns_line, replace_line
from nbfeed.views.numbers import exact_text
from nbfeed.views.recipe import Fix, Offer, Recipe

_ENCODING_LABELS: dict[Written | None, str] = {
    None: "as a list",
    "raw": "raw",
    "tensor": "as tensors",
    "png": "as PNG",
    "jpeg": "as JPEG",
    "sequence": "as a sequence",
}


class _Place(NamedTuple):
    """A column's side, how the source text refers to it, and the user's container for it."""

    side: int
    text: str
    value: Any


def encoding_fix(key: str, encoding: Written | None) -> Fix:
    return Fix(f"Store {quote(key)} {_ENCODING_LABELS[encoding]}", encoding=(key, encoding))


def encoding_offers(finding: Finding, table: Table) -> Iterator[Offer]:
    for column in table.columns if finding.severity != "info" else ():
        if column.key in finding.keys:
            fitting = [e for e in definition_of(finding).encodings if if_it_fits(column, e)]
            yield from (Offer.of(encoding_fix(column.key, encoding)) for encoding in fitting[:2])


class Fixer:
    """Makes the fixes that are lines of Python, for data in memory.

    `x` and `y` are the recipe's current values, `table` has their columns, and `shown` their rows.
    """

    def __init__(self, recipe: Recipe, x: Any, y: Any, table: Table, shown: FeedSpec) -> None:
        self._recipe, self._table, self._shown = recipe, table, shown
        self._values = [x] if recipe.y is None else [x, y]
        self._pairs = [labelled(value) for value in self._values]
        self._keys = [[key_of(label) for label, _ in pairs or ()] for pairs in self._pairs]
        bare = (role for role, pairs in zip(Role, self._pairs, strict=False) if pairs is None)
        self._top_level_keys = {*chain(*self._keys), *map(table.schema.bare_name, bare)}

    def offers(self, finding: Finding) -> list[Offer]:
        remedies = definition_of(finding).remedies
        repeating = [side for side, keys in enumerate(self._keys) if len(set(keys)) < len(keys)]
        if repeating:  # a dict copy would lose a column, so this comes before any other fix
            return (
                [Offer.of(self._numbered(repeating[0]))] if Remedy.NUMBER_KEYS in remedies else []
            )
        # No line can reach inside a dict or a struct.
        if not set(finding.keys) <= self._top_level_keys:
            return []
        is_about_matrix = any(location.column is not None for location in locations_of(finding))
        makers: dict[Remedy, Callable[[Finding], Iterator[Offer]]] = {
            Remedy.FILL: self._fills,
            Remedy.MAKE_MISSING: partial(self._replacements, makes_missing=True),
            Remedy.MERGE_SPELLINGS: partial(self._replacements, makes_missing=False),
            Remedy.DROP_COLUMNS: self._drops_from_a_matrix if is_about_matrix else self._drops,
            Remedy.RENAME_FEATURES: self._renames,
            Remedy.REORDER: self._reorders,
        }
        return [
            offer for remedy in remedies if remedy in makers for offer in makers[remedy](finding)
        ]

    def _numbered(self, side: int) -> Fix:
        old, new = self._keys[side], list[str]()
        for key in old:
            new.append(unused_key(key, {*old, *new}) if key in new else key)
        changed = [after for before, after in zip(old, new, strict=True) if before != after]
        return Fix(f"Rename the repeats to {names(changed, 3)}", (side,), keys=tuple(new))

    def _drops(self, finding: Finding) -> Iterator[Offer]:
        features = self._table.schema.features
        keys = [key for key in finding.keys if key in features]
        if 0 < len(keys) < len(features):
            copy = self._recipe.copy_name(0)
            line = "del " + ", ".join(f"{copy}[{key!r}]" for key in keys)
            yield Offer.of(Fix(f"Drop {names(keys, 3)} from x", (0,), line, changed=tuple(keys)))

    def _drops_from_a_matrix(self, finding: Finding) -> Iterator[Offer]:
        locations = locations_of(finding)
        if len({location.key for location in locations}) > 1:
            return
        key, columns = locations[0].key, [m.column for m in locations if m.column is not None]
        if (column := self._only_column(key)) is None or column.field.target:
            return
        side, place, value = self._find(column)
        if (line := drop_columns_line(place, value, columns)) is not None:
            yield Offer.of(Fix(f"Drop {places(key, columns)}", (side,), line, changed=(key,)))

    def _replacements(self, finding: Finding, makes_missing: bool) -> Iterator[Offer]:
        locations = locations_of(finding)
        if (column := self._only_column(key := locations[0].key)) is None:
            return
        side, place, value = self._find(column)
        as_stored = int if column.type.numpy.kind in "iu" else lambda cell: cell
        new = {
            as_stored(cell): location.instead for location in locations for cell in location.values
        }
        if locations[0].column is None:
            line = replace_line(place, value, new)
        else:
            line = mask_columns_line(place, value, locations)
        label = (
            f"Make {joined([exact_text(cell) for cell in new], 3)} missing in"
            if makes_missing
            else "Merge the spellings in"
        )
        if line is not None:
            yield Offer.of(Fix(f"{label} {quote(key)}", (side,), line, changed=(key,)))

    def _renames(self, finding: Finding) -> Iterator[Offer]:
        if self._pairs[0] is None:
            return
        taken, copy = {c.key for c in self._table.columns}, self._recipe.copy_name(0)
        new = {key: unused_key(f"{key}_x", taken) for key in finding.keys}
        line = f"{copy} = {{{new!r}.get(key, key): column for key, column in {copy}.items()}}"
        yield Offer.of(
            Fix(f"Rename to {names(new.values(), 3)} in x", (0,), line, changed=finding.keys)
        )

    def _reorders(self, finding: Finding) -> Iterator[Offer]:
        reference = index_reference(self._table)
        if reference is None or reference.key not in self._top_level_keys:
            return
        index = reference.origin.index
        named = (c for c in self._table.columns if c.key in finding.keys)
        misordered = [
            c for c in named if c.origin.index is not None and not c.origin.index.equals(index)
        ]
        first, *others = involved = list(map(self._find, [reference, *misordered]))
        are_pandas = all(isinstance(place.value, pd.Series | pd.DataFrame) for place in involved)
        if are_pandas and all(is_reordering(index, column.origin.index) for column in misordered):
            lines = [f"{p.text} = {p.text}.loc[{first.text}.index]" for p in others]
            sides = tuple({place.side for place in involved})
            yield Offer.of(
                Fix(f"Reorder {names(finding.keys, 3)} by index", sides, "\n".join(lines))
            )

    def _fills(self, finding: Finding) -> Iterator[Offer]:
        if (column := self._only_column(finding.keys[0])) is None:
            return
        column_type = column.type
        if (
            column_type.shape
            or column_type.is_time
            or column_type.dtype in ("null", "bytes", "decimal")
        ):
            return
        side, place, value = self._find(column)
        line = fill_line(place, value, column)
        changes = [fix for fix in self._recipe.fixes if column.key in fix.changed]
        was_filled = bool(changes) and changes[-1].filled is not None
        if line is not None and not was_filled and _has_values(column, self._shown_rows(column)):
            label = "the median" if _is_numeric(column) else "the commonest value"
            if _is_numeric(column) and not column_type.is_float:
                label += ", rounded"
            fill = partial(_fill, column, side, line, self._shown_rows(column))
            yield Offer(f"Fill {quote(column.key)} with {label}", fill)

    def _shown_rows(self, column: Column) -> Rows:
        plan = self._shown.plan
        is_all = len(plan.source) == self._table.rows
        return slice(0, column.data.length) if is_all else plan.source_positions()

    def _only_column(self, key: str) -> Column | None:
        columns = [column for column in self._table.columns if column.key == key]
        return columns[0] if len(columns) == 1 else None

    def _find(self, column: Column) -> _Place:
        side = int(self._recipe.y is not None and column.field.target)
        copy = self._recipe.copy_name(side)
        if (pairs := self._pairs[side]) is None:
            return _Place(side, copy, self._values[side])
        return _Place(side, f"{copy}[{column.key!r}]", pairs[self._keys[side].index(column.key)][1])


def _is_numeric(column: Column) -> bool:
    return column.type.numpy.kind in "iuf" and column.type.categories is None


def _has_values(column: Column, rows: Rows) -> bool:
    """Whether the `rows` have a finite value to fill with."""
    parts = sized_slices([column.data], rows)
    return any(len(measure(column.data, part).values.drop_null()) for part in parts)


def _fill(column: Column, side: int, line: Callable[[str], str], rows: Rows) -> Fix:
    key = column.key
    if not _has_values(column, rows):
        raise ValueError(
            f"The training rows have no value to fill {quote(key)} with. Undo the fill, and drop "
            "the column."
        )
    filler, refill = _filler(column, rows), partial(_fill, column, side, line)
    label = f"Fill {quote(key)} with {quote(filler)}"
    return Fix(label, (side,), line(repr(filler)), filled=key, refill=refill, changed=(key,))


def _filler(column: Column, rows: Rows) -> Any:
    values = measure(column.data, rows).values.drop_null()
    if _is_numeric(column):
        median = quantile(np.sort(values.to_numpy()), 0.5)
        return float(str(median)) if column.type.is_float else round(median)
    counts = count_values(values)
    return counts.values[counts.most_common(1)[0]].as_py()
