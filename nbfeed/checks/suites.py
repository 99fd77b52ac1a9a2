"""The checks that run together, and how their findings combine so that one cause gives one."""

from collections.abc import Iterator
from itertools import filterfalse

from nbfeed.checks.boxes import BadBoxes
from nbfeed.checks.classes import ClassTally, imbalance_findings, sorted_findings
from nbfeed.checks.constants import Constant
from nbfeed.checks.duplicates import Duplicates, duplicate_findings
from nbfeed.checks.ids import Ids
from nbfeed.checks.image_rows import FileNames, is_by_convention, with_images_read
from nbfeed.checks.images import Images
from nbfeed.checks.large_floats import NarrowColumns
from nbfeed.checks.leaks import Leaks
from nbfeed.checks.lists import Lists
from nbfeed.checks.matrices import MatrixTally, has_columns, is_mask, is_number
from nbfeed.checks.misread import Misread
from nbfeed.checks.numeric_leaks import NumericLeaks
from nbfeed.checks.sentinels import Sentinels
from nbfeed.checks.spellings import Spellings
from nbfeed.checks.strays import Strays
from nbfeed.checks.tally import EachColumn, Tally
from nbfeed.checks.text import NumbersAsText
from nbfeed.checks.types import Types, check_ragged, check_similar_keys
from nbfeed.checks.values import ValueTally, value_findings
from nbfeed.columns import Table
from nbfeed.findings import Finding, Mark, Report, marks_of
from nbfeed.schema.fields import Schema, Widen
from nbfeed.schema.types import common_type

_OF_PAIRS = ("target-leak", "unpaired-lists")


class ExportChecks:
    """The checks of values that an export runs on its way out."""

    def __init__(self, decodes: bool = False) -> None:
        self.images, self.boxes = Images(decodes), BadBoxes()
        self.narrow = None if decodes else NarrowColumns()  # a full check has its own matrices
        self.values = EachColumn(ValueTally)
        self.classes = EachColumn(ClassTally, only_targets=True)

    @property
    def has_errors(self) -> bool:
        return any(tally.has_errors for tally in self.values.tallies.values())

    def update(self, table: Table) -> None:
        self.values.update(table)
        self.classes.update(table)
        self.images.update(table)
        self.boxes.update(table)
        if self.narrow is not None:
            self.narrow.update(table)

    def merge(self, later: "ExportChecks", first_row: int = 0) -> None:
        self.values.merge(later.values, first_row)
        self.classes.merge(later.classes, first_row)
        self.images.merge(later.images, first_row)
        self.boxes.merge(later.boxes, first_row)
        if self.narrow is not None and later.narrow is not None:
            self.narrow.merge(later.narrow)

    def losses(self) -> list[Finding]:
        """The `lossy-float` warning of each column that float32 has spoilt."""
        return list((self.narrow or NarrowColumns()).findings(self.values.items()))

    def findings(self, is_sharded: bool = False) -> list[Finding]:
        found = [*value_findings(self.values.items()), *self.images.findings()]
        found += self.boxes.findings()
        for key, classes in self.classes.items():
            found += sorted_findings(key, classes, is_sharded)
        return list(dict.fromkeys(found))


class Checks:
    """Every check."""

    def __init__(self, widen: Widen = common_type) -> None:
        self.types, self.duplicates = Types(widen), Duplicates()
        self._export, self._misread, self._lists = ExportChecks(decodes=True), Misread(), Lists()
        self._files = FileNames()
        self._leaks, self._numeric_leaks = Leaks(), NumericLeaks()
        self._texts, self._constants = EachColumn(NumbersAsText), EachColumn(Constant)
        self._spellings, self._sentinels = EachColumn(Spellings), EachColumn(Sentinels)
        self._matrices, self._ids = EachColumn(MatrixTally), EachColumn(Ids)
        self._strays = EachColumn(Strays, only_targets=True)

    def update(self, table: Table) -> None:
        table = with_images_read(table.storable())
        # Weights and index levels need only be storable: a model does not learn from them.
        unweighted = (table if table.weights is None else table.with_weights(None)).without_index()
        for tally in self._tallies:
            tally.update(table if tally is self.types or tally is self._export else unweighted)

    def merge(self, later: "Checks", first_row: int = 0) -> None:
        for ours, theirs in zip(self._tallies, later._tallies, strict=True):
            ours.merge(theirs, first_row)

    @property
    def rows(self) -> int:
        return self.types.rows

    def release_tables(self) -> None:
        self.duplicates.release_tables()

    def report(self) -> Report:
        findings, rows, schema = self.types.findings(), self.types.rows, self.types.schema
        assert schema is not None, "every source has a table"
        # What only some tables have shown of a column holds for all of its rows.
        values, untyped = self._export.values, self.types.untyped
        values.forget(untyped)
        self._export.classes.forget(untyped | {f.name for f in schema.fields if f.type.ragged})
        empty = {key for key, tally in values.items() if tally.hits["missing"].count == rows}
        findings += (misread := list(self._misread.findings(schema, empty)))
        empty_rows = sum(found.count for found in misread if not found.keys)
        explained = {key for found in misread for key in found.keys}
        for found in self._of_values(schema):
            is_explained = found.count == empty_rows or found.keys[0] in explained
            if found.code != "missing-values" or not is_explained:
                findings.append(found)
        findings += check_similar_keys(schema)
        findings += filterfalse(is_by_convention, self._of_each_column(schema, explained))
        findings += [*self._export.images.findings(), *self._export.boxes.findings()]
        findings += map(self._files.added_to, self._lists.findings(schema))
        strays = {mark.key: mark.values for mark in _marks("stray-label", findings)}
        for key, classes in self._export.classes.items():
            findings += sorted_findings(key, classes)
            if schema.weights is None:
                findings += imbalance_findings(key, classes.without(strays.get(key, ())))

        repeats, conflicts = self.duplicates.results(schema, rows)
        # With fewer repeats than empty rows, it is only the empty rows that repeat.
        if schema.features and repeats.count >= empty_rows:
            findings += (
                self._files.of_repeats(found, repeats.example)
                for found in duplicate_findings(repeats)
            )
        findings += map(self._files.added_to, conflicts)
        is_counted = not self.duplicates.is_left_out
        leaks = list(self._leaks.findings(rows - repeats.count if is_counted else None))
        findings += (f for f in leaks if f and not _is_reconstruction(f, schema))
        told, ids = {found.keys for found in leaks if found}, _marks("id-column", findings)
        findings += (f for f in self._numeric_leaks.findings(schema, ids) if f.keys not in told)
        is_left_out = {
            "duplicate-rows": not is_counted,
            "conflicting-labels": not is_counted and bool(schema.targets),
            "target-leak": None in leaks,
            "similar-values": any(tally.is_left_out for _, tally in self._spellings.items()),
            "unpaired-lists": self._lists.is_left_out(schema),
        }
        findings = [f for f in findings if f.code not in _OF_PAIRS or untyped.isdisjoint(f.keys)]
        # A column that is in both x and y is found out twice.
        return Report(tuple(dict.fromkeys(findings)), tuple(filter(is_left_out.get, is_left_out)))

    @property
    def _tallies(self) -> tuple[Tally, ...]:
        of_text = self._texts, self._spellings
        of_numbers = self._sentinels, self._strays, self._matrices, self._ids
        across = self._misread, self.duplicates, self._leaks, self._numeric_leaks, self._lists
        return (
            self.types,
            self._export,
            self._constants,
            *of_text,
            *of_numbers,
            *across,
            self._files,
        )

    def _of_values(self, schema: Schema) -> Iterator[Finding]:
        matrices = {key: one for key, one in self._matrices.items() if has_columns(key, schema)}
        values = dict(self._export.values.items())
        for found in value_findings(self._export.values.items()):
            if found.severity == "info":  # plain rounding, going by each whole column
                for key in filter(matrices.__contains__, found.keys):
                    yield from matrices[key].rounding_findings(key)
                yield found
            else:
                is_whole = values[found.keys[0]].changed_whole_numbers.count > 0
                yield matrices.get(found.keys[0], MatrixTally()).located(found, is_whole)

    def _of_each_column(self, schema: Schema, explained: set[str]) -> Iterator[Finding]:
        has_several_features = sum(f.is_feature and not f.is_index for f in schema.fields) > 1
        for name, texts in self._texts.tallies.items():
            key = name[1]
            if key not in schema or key in explained or schema[key].dtype == "object":
                continue
            field, is_wide = schema[key], has_columns(key, schema)
            yield from list(texts.findings(key)) or self._spellings.tallies[name].findings(key)
            yield from check_ragged(field)
            if not is_mask(key, schema):
                yield from self._constants.tallies[name].findings(key)
            if is_wide:
                yield from self._matrices.tallies[name].constant_findings(field, self.types.rows)
            if is_wide or is_number(field.type):
                strays = self._strays.tallies.get(name, Strays()).findings(key)
                yield from list(strays) or self._sentinels.tallies[name].findings(key)
            if is_wide or (field.shape in ((), (1,)) and has_several_features):
                yield from self._ids.tallies[name].findings(key, is_wide)


def _is_reconstruction(leak: Finding, schema: Schema) -> bool:
    """An autoencoder's target is its only feature, which is an array."""
    if list(schema.features) != [leak.keys[0]] or leak.keys[1] not in schema:
        return False
    feature, target = (schema[key].type for key in leak.keys)
    return feature.shape == target.shape and feature.shape not in ((), (1,))


def _marks(code: str, findings: list[Finding]) -> set[Mark]:
    return {mark for found in findings if found.code == code for mark in marks_of(found)}
