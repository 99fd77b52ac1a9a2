"""Categories that are spelt in several ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.checks.value_counts import ValueCounts
from nbfeed.columns import Column, Rows
from nbfeed.columns.chunk import null_where, string_parts
from nbfeed.columns.data import sized_slices, slices, within
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, names, quote
from nbfeed.stats.counts import factorize_column

SIMILAR_KEYS = define(
    "similar-keys",
    "warning",
    "Column names differ only in case, spacing or Unicode form.",
    example=(
        'check({"age": [1, 2], "Age ": [4, 3]})',
        'check({"age": [1, 2], "age_then": [4, 3]})',
    ),
)
SIMILAR_VALUES = define(
    "similar-values",
    "warning",
    "Categories differ only in case, spacing or Unicode form. A text column is not checked if "
    "most of its values are distinct, or if it has over 20,000 distinct values.",
    example=(
        'city = pd.Series(["Oslo", "Rome", "Oslo", "oslo ", "Rome"], name="city")\ncheck(city)',
        "check(city.str.strip().str.title())",
    ),
    remedies=(Remedy.MERGE_SPELLINGS,),
)

_SPACING = re.compile(r"[\s\u200b-\u200d\u2060\ufeff]+")
_MAX_CATEGORIES = 20_000
_MAX_CATEGORY_BYTES = 200
_ROWS_PER_STEP = 1 << 16
_MAX_INITIALS = 4  # such as M and F


def folded(text: str) -> str:
    """The `text` with its case, spacing and Unicode form normalised."""
    if text.isascii():  # several times as fast
        return "".join(text.lower().split())
    return _SPACING.sub("", unicodedata.normalize("NFKC", text).casefold())


def quoted_spellings(texts: list[str]) -> str:
    """The `texts` as a list for a message, with escapes if they would look the same."""
    look_the_same = len({unicodedata.normalize("NFC", text) for text in texts}) < len(texts)
    return joined([ascii(text[:80]) for text in texts]) if look_the_same else names(texts)


@dataclass
class _Spellings(ValueCounts):
    max_values: int = _MAX_CATEGORIES
    min_rows: int = _ROWS_PER_STEP

    @property
    def is_left_out(self) -> bool:
        """Whether it gave up on text that does repeat."""
        return self.has_given_up and 0 < len(self.counts) <= self.counts.sum() / 2

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        if data.type.dtype != "text" or data.type.shape or self.has_given_up:
            return
        if (factorized := factorize_column(data)) is not None:
            distinct = factorized[0].values
            has_room = len(self.counts) + len(distinct) <= self.max_values
            if has_room and _short(distinct) is distinct:
                self.add_factorized(*factorized, rows)
                return
        is_short = data.type.categories is None and data.nbytes <= _MAX_CATEGORY_BYTES * data.length
        for step in slices(data.length, _ROWS_PER_STEP):
            if self.has_given_up:
                return
            for part in [step] if is_short else sized_slices([data], step):
                self.add(_short(scalar_cells(data.chunk(part))), within(rows, part))

    def similar(self, key: str) -> Iterator[Finding]:
        if self.has_given_up or self.values is None:
            return
        if len(self.values) > max(_MAX_CATEGORIES, self.counts.sum() / 2):  # mostly distinct
            return
        texts = self.values.to_pylist()
        forms = list(map(folded, texts))
        if len(set(forms)) == len(forms):
            return
        alike = defaultdict(list)
        for index in (-self.counts).argsort(kind="stable").tolist():
            alike[forms[index]].append(index)
        groups = [
            group
            for group in alike.values()
            if len(group) > 1 and not _case_is_meant([texts[index] for index in group], len(alike))
        ]
        if not groups or len(alike) > self.counts.sum() / 2:
            return
        spellings = [[texts[index] for index in group] for group in groups]
        rare_rows = self.matching_rows(index for group in groups for index in group[1:])
        more = f", as do those of {counted(len(groups) - 1, 'more value')}" if groups[1:] else ""
        yield finding(
            SIMILAR_VALUES,
            Text(
                f"in {quote(key)}, the spellings {quoted_spellings(spellings[0])} differ only in "
                f"case, spacing or Unicode form{more}; the rarer ones are in ",
                rare_rows.where,
            ),
            "if they mean the same, merge them, as with "
            f".replace({quote(spellings[0][1])}, {quote(spellings[0][0])}); a model takes each as "
            "a separate category",
            keys=[key],
            count=rare_rows.count,
            rows=rare_rows.rows,
            locations=[
                Location(key, values=tuple(rare), instead=usual) for usual, *rare in spellings
            ],
        )


def _case_is_meant(texts: list[str], categories: int) -> bool:
    """Whether case has meaning, as in an alphabet, units (s, S) or genotypes (AA, Aa, aa)."""
    if all(len(text) == 1 for text in texts):
        return categories > _MAX_INITIALS
    return all(len(text) == 2 and text[0].lower() == text[1].lower() for text in texts)


def _short(cells: pa.Array) -> pa.Array:
    """The `cells`, with null for each that is too long to be a category."""
    is_long = np.diff(string_parts(cells)[0]) > _MAX_CATEGORY_BYTES
    return null_where(is_long, cells) if is_long.any() else cells


class SimilarValues(ColumnCheck[_Spellings]):
    accumulator = _Spellings

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, spellings in self.typed_items(context.schema):
            yield from spellings.similar(key)

    def left_out(self, context: Context) -> Iterator[str]:
        if any(spellings.is_left_out for _, spellings in self.items()):
            yield SIMILAR_VALUES.name


class SimilarKeys(Check):
    def findings(self, context: Context) -> Iterator[Finding]:
        alike = defaultdict(list)
        for key in dict.fromkeys(context.schema):
            alike[folded(key)].append(key)
        for keys in alike.values():
            if len(keys) > 1:
                yield finding(
                    SIMILAR_KEYS,
                    f"{quoted_spellings(keys)} differ only in case, spacing or Unicode form",
                    "if they are one column, merge them; if not, give them clearly different names",
                    keys=keys,
                    count=len(keys),
                )
