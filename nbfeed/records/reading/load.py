"""Reading a data set under the right schema: the declared one if it holds, or else an inferred."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nbfeed.columns import Chunk
from nbfeed.findings import DataError, Finding
from nbfeed.records.codec.wire import Decoded
from nbfeed.records.encodings import Restorer, no_rows
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.reading.agreement import disagreements, shared_fields, undescribed
from nbfeed.records.reading.inference import SchemaInference
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options, Scan
from nbfeed.records.reading.unpacked_types import (
    Summary,
    UnpackedTypes,
    narrowed_chunks,
    summary_of,
    unpacked_schema,
)
from nbfeed.records.reading.unpacking import Unpacked, Unpacker
from nbfeed.runtime.threads import in_order
from nbfeed.schema.fields import Schema

Result = TypeVar("Result")
ScanOf = Callable[[Location, Options], Scan]
_Kept = tuple[Decoded, Unpacked]


@dataclass(frozen=True)
class Loaded:
    """The result of a pass. `parts` has each kept block's chunks. `findings` excludes damage."""

    schema: Schema
    rows: int
    parts: list[list[Chunk]]
    scan: Scan
    findings: list[Finding]
    is_declared: bool = False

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
    """Read all records, or `nrows`, and `keep` their values. `scan_of` replaces `Scan`."""
    start = partial(_Pass, scan_of or partial(Scan, nrows=nrows), location)
    mismatch = None
    refusals = list(disagreements(location, columns))
    if refusals and options.on_error != "report":
        raise DataError(refusals)
    # Damage changes a file's size and head too, and a reader that skips it can keep the schema.
    may_be_damage = options.on_error != "raise" and nrows is None
    if (declared := None if refusals else location.declared) is not None and (
        may_be_damage or not location.mismatches({})
    ):
        try:
            loaded = _as_declared(start(options, columns, declared), declared, keep)
            if not location.mismatches(loaded.scan.digests):
                return replace(loaded, findings=[*location.findings, *loaded.findings])
        except SchemaMismatchError as error:
            mismatch = location.stale(str(error))

    encoded = options.encodings if isinstance(options.encodings, Mapping) else ()
    refusals = refusals or list(undescribed(location, columns, encoded, not may_be_damage))
    if refusals and options.on_error != "report":
        raise DataError(refusals)

    reading, inference = start(options, columns, None), SchemaInference()
    for seen in reading.blocks(SchemaInference, keep):
        inference.merge(seen)
        if inference.key_count > options.max_keys:
            raise reading.scan.too_many_keys()
    findings = [*location.findings]
    if not any(problem.severity == "error" for problem in findings):  # which explains any mismatch
        findings += location.mismatches(reading.scan.digests) or ([mismatch] if mismatch else [])
    conflicts = [*refusals, *inference.conflicts(location.label, reading.wanted)]
    if conflicts and options.on_error != "report":
        raise DataError([f for f in findings if f.severity == "error"] or conflicts)
    in_conflict = {problem.keys[0] for problem in conflicts}
    fields = inference.schema(stacks_steps=options.encodings == "infer").fields
    loaded = reading.loaded(Schema(tuple(f for f in fields if f.key not in in_conflict)))
    return replace(loaded, findings=[*findings, *conflicts, *loaded.findings])


class _Pass:
    """One pass through the records. Kept blocks stay as lists until the types are known."""

    def __init__(
        self,
        scan_of: ScanOf,
        location: Location,
        options: Options,
        columns: list[str] | None,
        declared: Schema | None,
    ) -> None:
        self.scan, self.columns, self.rows = scan_of(location, options), columns, 0
        self.wanted = None if columns is None else set(columns)
        self.limit = options.max_record_bytes
        described = location.described or shared_fields(location)
        self.unpacker = Unpacker(
            options.encodings, described, declared, self.wanted, limit=self.limit
        )
        self._types = UnpackedTypes(self.unpacker)
        self._label, self._reports = location.label, options.on_error == "report"
        self._kept: list[_Kept] = []

    def blocks(self, work: Callable[[Decoded], Result], keep: bool) -> Iterator[Result]:
        unpacker, wanted = self.unpacker, self.wanted

        def summarise(block: Decoded, _: object) -> tuple[int, Summary, list[_Kept], Result]:
            """This may run in another process, so it returns no more than is needed."""
            unpacked = unpacker.unpack(block) if unpacker else {}
            kept = [(block if unpacker else _only(block, wanted), unpacked)] if keep else []
            return block.rows, summary_of(unpacked), kept, work(block)

        for rows, summary, kept, result in self.scan.decoded(summarise):
            self.rows += rows
            self._kept += kept
            self._types.merge(summary, rows)
            if not self._reports and (mismatches := self._types.findings(self._label)):
                raise DataError(mismatches)
            yield result

    def loaded(self, stored: Schema, restored: Sequence[list[Chunk]] = ()) -> Loaded:
        """The result of the pass. `restored` has any blocks' chunks that exist under `stored`."""
        if self.unpacker:
            schema, parts = self._unpacked(stored, restored)
        else:
            restore = Restorer(schema := stored.select(self.columns))
            parts = [restore(block) for block, _ in self._kept]
        return Loaded(schema, self.rows, parts, self.scan, self._types.findings(self._label))

    def _unpacked(
        self, stored: Schema, restored: Sequence[list[Chunk]]
    ) -> tuple[Schema, list[list[Chunk]]]:
        fields = self._types.fields(stored)
        schema = unpacked_schema(stored, fields.values(), self.unpacker.requested)
        schema = schema.select(self.columns)
        earlier = stored.select(self.columns).fields if restored else ()
        was_at = {field: at for at, field in enumerate(earlier)}
        unchanged = {at: was_at[f] for at, f in enumerate(schema.fields) if f in was_at}

        def chunks_of(number: int) -> list[Chunk]:
            block, unpacked = self._kept[number]
            chunks = {at: restored[number][before] for at, before in unchanged.items()}
            chunks |= narrowed_chunks(schema, unpacked, fields)
            rest = tuple(field for at, field in enumerate(schema.fields) if at not in chunks)
            others = iter(Restorer(Schema(rest))(block, self.limit))
            return [chunks[at] if at in chunks else next(others) for at in range(len(schema))]

        return schema, list(in_order(chunks_of, range(len(self._kept))))


def _as_declared(reading: _Pass, declared: Schema, keep: bool) -> Loaded:
    if absent := [name for name in reading.columns or () if name not in declared]:
        raise SchemaMismatchError(absent[0], "is not in it")
    schema, limit = declared.select(reading.columns), reading.limit
    restore = Restorer(schema, declared)

    def restored(block: Decoded) -> list[Chunk]:
        chunks = restore(block, limit)  # even if they are not kept, since this checks the schema
        return chunks if keep else []

    parts = [chunks for chunks in reading.blocks(restored, keep and bool(reading.unpacker)) if keep]
    if reading.unpacker:
        return reading.loaded(declared, parts)
    return Loaded(schema, reading.rows, parts, reading.scan, [], is_declared=True)


def _only(decoded: Decoded, columns: set[str] | None) -> Decoded:
    if columns is None:
        return decoded
    wanted = [lists for lists in decoded.columns if lists.key in columns or lists.steps is not None]
    return replace(decoded, columns=wanted)
