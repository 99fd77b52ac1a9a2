"""Reading a data set under the right schema: the declared one if it holds, or else an inferred."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from nbfeed.columns import Chunk
from nbfeed.findings import DataError, Finding
from nbfeed.records.codec.wire import Decoded
from nbfeed.records.encodings import Restorer, no_rows
from nbfeed.records.encodings.lists import MisfitError
from nbfeed.records.reading.inference import SchemaInference
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options, Scan
from nbfeed.schema.fields import Schema

ScanOf = Callable[[Location, Options], Scan]


@dataclass(frozen=True)
class Loaded:
    """`parts` has a chunk a field for each block, if they were kept. `findings` has no damage."""

    schema: Schema
    is_declared: bool
    rows: int
    parts: list[list[Chunk]]
    scan: Scan
    findings: list[Finding]

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.scan.damage.findings, *self.scan.warnings, *self.findings]

    def columns(self) -> list[tuple[Chunk, ...]]:
        return list(zip(*(self.parts or [no_rows(self.schema)]), strict=True))


def load(
    location: Location,
    options: Options,
    *,
    keep: bool,
    columns: list[str] | None = None,
    nrows: int | None = None,
    scan_of: ScanOf | None = None,
) -> Loaded:
    """`scan_of` makes each pass, in the place of one in this process."""
    scan_of = scan_of or partial(Scan, nrows=nrows)
    misfit, options = None, replace(options, reads_on_threads=keep and nrows is None)
    # Damage changes a file's size and head too, and a reader that skips it can keep the schema.
    may_be_damage = options.on_error != "raise" and nrows is None
    if (declared := location.declared) is not None and (
        may_be_damage or not location.mismatches({})
    ):
        try:
            loaded = _as_declared(scan_of(location, options), declared, columns, keep)
            if not location.mismatches(loaded.scan.digests):
                return replace(loaded, findings=list(location.findings))
        except MisfitError as error:
            misfit = location.stale(str(error))

    wanted = None if columns is None else set(columns)
    scan, inference, kept = scan_of(location, options), SchemaInference(), list[Decoded]()
    for seen, own in scan.decoded(
        lambda found, _: (SchemaInference(found), [_only(found, wanted)] * keep)
    ):
        inference.merge(seen)
        if inference.key_count > options.max_keys:
            raise scan.too_many_keys()
        kept += own
    findings = [*location.findings]
    if not any(found.code == "mixed-export" for found in findings):
        findings += location.mismatches(scan.digests) or ([misfit] if misfit else [])
    conflicts = list(inference.conflicts(location.label, wanted))
    if conflicts and options.on_error != "report":
        raise DataError([f for f in findings if f.severity == "error"] or conflicts)
    schema = inference.schema()
    if conflicts:
        in_conflict = {found.keys[0] for found in conflicts}
        schema = Schema(tuple(field for field in schema.fields if field.key not in in_conflict))
    schema = schema.select(columns)
    parts = list(map(Restorer(schema), kept))
    return Loaded(schema, False, inference.rows, parts, scan, findings + conflicts)


def _as_declared(scan: Scan, declared: Schema, columns: list[str] | None, keep: bool) -> Loaded:
    if not set(columns or ()) <= set(declared):
        raise MisfitError(next(n for n in columns or () if n not in declared), "is not in it")
    schema, rows, parts = declared.select(columns), 0, []
    restore = Restorer(schema, declared)
    for count, chunks in scan.decoded(lambda found, _: (found.rows, [restore(found)] * keep)):
        rows += count
        parts += chunks
    return Loaded(schema, True, rows, parts, scan, [])


def _only(decoded: Decoded, columns: set[str] | None) -> Decoded:
    if columns is None:
        return decoded
    wanted = [lists for lists in decoded.columns if lists.key in columns or lists.steps is not None]
    return replace(decoded, columns=wanted)
