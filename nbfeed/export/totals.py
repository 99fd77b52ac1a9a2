"""What an export learns on its way: the schema that covers all pieces, and their findings."""

from collections.abc import Iterable, Iterator

from nbfeed.checks.tallies import Tallies
from nbfeed.columns.types import common_type
from nbfeed.export.pieces import Encoded
from nbfeed.export.shard import Packed
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.wording import names, quote
from nbfeed.records.schema import Schema, common_schema


class Totals:
    def __init__(self, schema: Schema | None = None) -> None:
        self.schema, self.tallies, self.rows = schema, Tallies(), 0
        self._latest = schema

    def widen(self, schema: Schema, first_row: int) -> None:
        if schema is not self._latest:
            self.schema, self._latest = merged(self.schema, schema, first_row), schema

    def add(self, schema: Schema, tallies: Tallies, rows: int, first_row: int) -> None:
        self.widen(schema, first_row)
        self.tallies.merge(tallies, first_row)
        self.rows += rows

    def passing(self, encoded: Iterable[Encoded]) -> Iterator[Packed]:
        """The pieces to write. After an error there are none, but the count goes on."""
        for one in encoded:
            self.add(one.piece_schema, one.tallies, one.packed.rows, one.first_row)
            if not self.tallies.has_errors:
                yield one.packed


def merged(earlier: Schema | None, later: Schema, first_row: int) -> Schema:
    if earlier is None:
        return later
    if (shared := common_schema(earlier, later)) is None:
        raise DataError([_drift(earlier, later, first_row)])
    return shared


def _drift(earlier: Schema, later: Schema, row: int) -> Finding:
    for key in (key for key in earlier if key in later):
        before, after = earlier[key].type, later[key].type
        if common_type(before, after) is None:
            return finding(
                "shape-mismatch" if before.name == after.name else "mixed-types",
                f"{quote(key)} is {before} at first, but {after} from row {row} on",
                "give the column one type and shape in every part of the data",
                keys=[key],
                rows=[row],
            )
    return finding(
        "batch-drift",
        f"the keys are {names(earlier)} at first, but {names(later)} from row {row} on",
        "give every part of the data the same features and targets",
        keys=sorted(set(earlier) ^ set(later)),
        rows=[row],
    )
