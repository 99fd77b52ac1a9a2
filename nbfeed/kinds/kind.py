"""The protocol of a cell kind: what a column's cells mean, beyond their type."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nbfeed.accumulators.check import Check
from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import row_count
from nbfeed.findings import Finding
from nbfeed.kinds.drawing import Box, Overlay, Picture
from nbfeed.kinds.text import Chat, Passage, TextOptions
from nbfeed.schema.fields import Field, Schema


class BadCellError(Exception):
    """A cell cannot be decoded. The text continues a sentence that starts with the cell's name."""


@dataclass(frozen=True)
class Measure:
    """A number or a category that a profile records for each cell, under `name`.

    `counts` is the noun for a number that is a count. `advice` is for a category that the training
    data lacks. A finding is dropped if the measure that it `follows` has the same one.
    """

    name: str
    is_category: bool = False
    unit: str = ""
    counts: str = ""
    advice: str = ""
    follows: str | None = None


class DerivedColumn(NamedTuple):
    """A column to sort and filter by. `cells` computes some rows, at a cost of `row_bytes` each."""

    name: str
    dtype: str  # "int64" or "text"
    row_bytes: int
    cells: Callable[[Array], Any]


class CellKind:
    """Base class for cell kinds. A kind sets `noun`, defines `recognises`, and may skip the rest.

    `checks` run in `check`, and `export_checks` in an export. `decoded_checks` run on a feed's
    source, and take the keys that its steps decode.

    By the kind's conventions, the lists under `paired_keys` are equally long, `text_keys` hold text
    that may look like numbers, and a key with one of the `name_suffixes` may name a cell's file.

    A source declares a kind in `Field.content`, which the schema file keeps. A check gets the
    tokenizer through `configure`. To decode a kind in a feed, add a step.
    """

    noun: str
    checks: tuple[type[Check], ...] = ()
    export_checks: tuple[type[Check], ...] = ()
    decoded_checks: tuple[Callable[[Collection[str]], Check], ...] = ()
    measures: tuple[Measure, ...] = ()
    paired_keys: tuple[str, ...] = ()
    text_keys: tuple[str, ...] = ()
    name_suffixes: tuple[str, ...] = ()

    def recognises(self, column: Column) -> bool:
        """Whether `column` holds this kind, going by a few rows and without reading files."""
        raise NotImplementedError

    def recognises_file(self, path: str) -> bool:
        """Whether the file at `path` holds this kind, and so is small enough to hash."""
        return False

    def is_declared(self, field: Field) -> bool:
        """Whether the source says that `field` holds this kind."""
        return False

    def keys(self, table: Table) -> list[str]:
        """The keys of the columns of `table` that hold this kind."""
        return [column.key for column in table.columns if self.recognises(column)]

    def is_sequence(self, key: str, schema: Schema) -> bool:
        """Whether the lists under `key` are steps of this kind, and not stacked features."""
        return False

    def mask_key(self, key: str) -> str | None:
        """The key of the mask of the real elements of `key`, if the kind has a name for that."""
        return None

    def reviewed(self, findings: Iterable[Finding], schema: Schema) -> Iterable[Finding]:
        """The findings of all the checks, without what is wrong to say of this kind."""
        return findings

    def descriptions(self, table: Table) -> set[str]:
        """The keys that only describe such columns, and so do not make two rows differ."""
        return set()

    def file_names(self, table: Table, key: str, rows: Rows) -> list[str | None]:
        """The name of the file of each of the `rows` of the column `key`, where it is known."""
        return [None] * row_count(rows)

    def for_export(self, table: Table) -> Table:
        """The `table` with the columns of this kind in the form that an export stores."""
        return table

    def measure(self, cells: Any) -> Mapping[int, Sequence[Any]]:
        """The `measures` by index, for those `cells` of an Arrow binary array of this kind."""
        return {}

    def measure_files(self, paths: Array) -> Mapping[int, Sequence[Any]]:
        """As `measure`, for the files at `paths`."""
        return {}

    def derived_columns(self, table: Table, key: str, first: Table) -> Iterable[DerivedColumn]:
        """The explorer's extra columns for `key`. They are chosen by the source's `first` table."""
        return ()

    def has_text(self, table: Table, tokenizer: Any) -> bool:
        """Whether `text` has anything to show of the rows of `table`."""
        return False

    def text(self, table: Table, options: TextOptions) -> Sequence[Passage | Chat]:
        """The only row of `table` as text."""
        return ()

    def can_draw(self, column: Column) -> bool:
        """Whether the gallery should show `column`."""
        return self.recognises(column)

    def draws_by_column(self, field: Field) -> bool:
        """Whether this kind draws the cells of `field`, which by themselves look like another."""
        return False

    def draw(self, cell: Any, side: int) -> Picture:
        """A picture of `cell`, at most `side` pixels wide and high. Raises `BadCellError`."""
        raise BadCellError("cannot be drawn")

    def boxes(self, table: Table, key: str) -> list[list[Box]]:
        """For each row of `table`, the boxes to lay over the picture of its `key`."""
        return [[]] * table.rows

    def overlays(self, table: Table, key: str, side: int) -> list[Overlay | None]:
        """For each row, what this kind lays over the picture of `key`, which may be of any kind."""
        return [None] * table.rows
