"""`open_tfrecord` and `read_tfrecord`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.columns.batch import to_batch
from nbfeed.columns.chunk import concat
from nbfeed.columns.to_frames import to_arrow, to_pandas
from nbfeed.findings import DataError, Finding, Report, raise_any, warn
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote
from nbfeed.records.blocks import Block, not_example
from nbfeed.records.examples import to_message
from nbfeed.records.framing import payloads
from nbfeed.records.index import Index
from nbfeed.records.ledger import describe
from nbfeed.records.load import Loaded, fetch, load
from nbfeed.records.locate import Location, locate
from nbfeed.records.parse_code import parse_code
from nbfeed.records.restore import restore
from nbfeed.records.scan import Options, Scan
from nbfeed.records.schema import Field, Schema
from nbfeed.records.streams import compression_of
from nbfeed.records.wire import Decoded

_NEAR_THE_START = 100


class Records:
    """TFRecord files, read only as far as each call needs. `open_tfrecord` makes one."""

    _schema: Schema | None
    _index: Index | None
    _fetched: tuple[int, Block] | None

    def __init__(self, path: Any, options: Options, columns: list[str] | None) -> None:
        self._given = list(path) if isinstance(path, Iterator) else path
        self._folder, self._options, self._columns = Path.cwd(), options, columns
        self._reset()

    def __repr__(self) -> str:
        known = f", {counted(self._index.count, 'record')}" if self._index else ""
        return f"<Records: {self._location.label}{known}>"

    def __len__(self) -> int:
        """The number of intact records, whichever proto they hold."""
        return self._indexed().count

    def __getitem__(self, position: int) -> Any:
        """An Example or, for a record with feature lists, a SequenceExample."""
        number = whole_number("A record's position", position, None)
        self._refresh()
        index = self._index
        if index is None and 0 <= number < _NEAR_THE_START:
            index = self._walk(number + 1)
        if index is None or number >= index.count:
            index = self._indexed()
        if not -index.count <= number < index.count:
            raise IndexError(f"There is no record {number} among {counted(index.count, 'record')}.")
        number %= index.count
        if self._fetched is None or not 0 <= number - self._fetched[0] < self._fetched[1].count:
            self._fetched = fetch(self._location, index, number, number + 1)[0]
        first, block = self._fetched
        at = number - first
        if (message := to_message(next(payloads(block.data, block.edges[at : at + 2])))) is None:
            path = next(index.spans(number, number + 1)).path
            raise DataError([describe(path, not_example(block, [at]))])
        return message

    def __iter__(self) -> Iterator[Any]:
        self._indexed()
        scan = Scan(self._location, self._options)
        for path, block in scan.blocks():
            for at, payload in enumerate(payloads(block.data, block.edges)):
                if (message := to_message(payload)) is None:
                    scan.note(path, not_example(block, [at]))
                else:
                    yield message
        self._announce(scan, [])

    @property
    def schema(self) -> Schema:
        """Column names to fields, each with `dtype`, `shape`, `gaps` and `target`."""
        self._refresh()
        return self._load(keep=False).schema if self._schema is None else self._schema

    def verify(self) -> Report:
        """Read everything, and report what is wrong instead of raising."""
        self._refresh()
        try:
            loaded = load(self._location, replace(self._options, on_error="report"), keep=False)
        except DataError as error:
            return Report(error.findings)
        return Report((*loaded.scan.ledger.findings, *loaded.findings))

    def batches(self, batch_size: int) -> Iterator[Any]:
        """Batches as `Feed` gives them, in bounded memory."""
        return self._batches(whole_number("batch_size", batch_size, 1))

    def to_pandas(self) -> pd.DataFrame:
        return _frame(self._load(keep=True))

    def to_arrow(self) -> Any:
        loaded = self._load(keep=True)
        return pa.table([to_arrow(chunks) for chunks in loaded.columns()], list(loaded.schema))

    def to_arrays(self) -> tuple[Any, Any]:
        """`(x, y)` as they were exported. `y` is None where no targets are known."""
        loaded = self._load(keep=True)
        arrays = [np.concatenate([to_batch(c) for c in chunks]) for chunks in loaded.columns()]
        return loaded.schema.layout.split(_features_first(loaded.schema, arrays))

    def parse_code(self) -> str:
        """TensorFlow source text that reads these files into `dataset`."""
        return code_for(self._location, self.schema)

    def _batches(self, batch_size: int) -> Iterator[Any]:
        schema = self.schema
        nest = schema.layout.nest
        held: list[list[Array]] = []
        waiting = 0
        for rows, arrays in Scan(self._location, self._options).decoded(
            lambda found: (
                found.rows,
                _features_first(schema, map(to_batch, restore(found, schema))),
            )
        ):
            start = 0
            while start < rows:
                stop = min(start + batch_size - waiting, rows)
                held.append([array[start:stop] for array in arrays])
                waiting, start = waiting + stop - start, stop
                if waiting == batch_size:
                    yield nest([np.concatenate(parts) for parts in zip(*held, strict=True)])
                    held, waiting = [], 0
        if waiting:
            yield nest([np.concatenate(parts) for parts in zip(*held, strict=True)])

    def _load(self, *, keep: bool, nrows: int | None = None) -> Loaded:
        self._refresh()
        loaded = load(self._location, self._options, keep=keep, columns=self._columns, nrows=nrows)
        self._announce(loaded.scan, loaded.findings)
        if nrows is None:
            self._schema, self._index = loaded.schema, loaded.scan.index
        return loaded

    def _indexed(self) -> Index:
        self._refresh()
        if self._index is None:
            self._index = self._walk(None)
        return self._index

    def _walk(self, nrows: int | None) -> Index:
        scan = Scan(self._location, self._options, nrows)
        for _ in scan.blocks():
            pass
        self._announce(scan, self._location.findings + self._location.judge(scan.digests))
        return scan.index

    def _announce(self, scan: Scan, findings: list[Finding]) -> None:
        damage = scan.ledger.findings
        if self._options.on_error == "raise":
            raise_any(findings)
        elif not scan.index.count and damage and all(f.code == "not-tfrecord" for f in damage):
            raise DataError(damage)
        messages = [str(found) for found in findings]
        if damage:
            messages.append("\n".join([f"Skipped {scan.ledger.lost}.", *map(str, damage[:5])]))
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                warn(message)

    def _refresh(self) -> None:
        if not self._location.is_current:
            self._reset()

    def _reset(self) -> None:
        self._location = locate(self._given, self._folder)
        self._schema = self._index = self._fetched = None
        self._warned: set[str] = set()


def as_data(records: Records) -> tuple[Any, Any]:
    """`x` and `y`. Arrow keeps the target's name, zones and gaps, which batch arrays do not."""
    schema = records.schema
    return records.to_arrays() if schema.bare_x else (records.to_arrow(), schema.layout.y)


def first_rows(records: Records, most: int) -> tuple[int, list[tuple[Field, list[Any]]]]:
    """Their number and their cells, None where missing. Types come from these rows alone."""
    loaded = records._load(keep=True, nrows=most)
    columns = []
    for field, chunk in zip(loaded.schema.fields, map(concat, loaded.columns()), strict=True):
        present = np.ones(chunk.rows, bool) if chunk.present is None else chunk.present
        cells = zip(to_batch(chunk), present, strict=True)
        columns.append((field, [cell if is_here else None for cell, is_here in cells]))
    return loaded.rows, columns


def arrow_tables(records: Records) -> Iterator[Any]:
    """The records a block at a time, after an empty table that gives their schema."""
    schema = records.schema

    def table(found: Decoded) -> Any:
        return pa.table([to_arrow([chunk]) for chunk in restore(found, schema)], list(schema))

    yield table(Decoded(0, []))
    yield from Scan(records._location, records._options).decoded(table)


def code_for(location: Location, schema: Schema, shown_from: Path | None = None) -> str:
    """Parse code for these files, with paths relative to `shown_from` if it is given."""
    files = []
    for path in location.paths:
        with path.open("rb") as file:
            is_inside = shown_from is not None and path.is_relative_to(shown_from)
            files.append(
                (path.relative_to(shown_from or "") if is_inside else path, compression_of(file))
            )
    return parse_code(schema, files)


def _features_first(schema: Schema, arrays: Iterable[Array]) -> list[Array]:
    paired = zip(schema.fields, arrays, strict=True)
    return [array for _, array in sorted(paired, key=lambda pair: pair[0].target)]


def _frame(loaded: Loaded) -> pd.DataFrame:
    columns = dict(zip(loaded.schema, map(to_pandas, loaded.columns()), strict=True))
    return pd.DataFrame(columns, index=pd.RangeIndex(loaded.rows), copy=False)


def open_tfrecord(
    path: Any,
    *,
    on_error: str = "raise",
    columns: Iterable[str] | None = None,
    max_record_bytes: int = Options.max_record_bytes,
    max_keys: int = Options.max_keys,
) -> Records:
    """Open a file, a list, a glob, a folder or a sharded export's name, without reading it yet.

    Damage raises `DataError`. With `on_error="skip"` it is passed over, with a warning.
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', but got {quote(on_error)}.")
    options = Options(
        "skip" if on_error == "skip" else "raise",
        whole_number("max_record_bytes", max_record_bytes, 0),
        whole_number("max_keys", max_keys, 0),
    )
    if columns is not None:
        columns = list(dict.fromkeys(map(str, [columns] if isinstance(columns, str) else columns)))
    return Records(path, options, columns)


def read_tfrecord(
    path: Any,
    *,
    columns: Iterable[str] | None = None,
    nrows: int | None = None,
    on_error: str = "raise",
    max_record_bytes: int = Options.max_record_bytes,
    max_keys: int = Options.max_keys,
) -> pd.DataFrame:
    """Read TFRecord files into a DataFrame. Types and compression come from the files."""
    records = open_tfrecord(
        path,
        on_error=on_error,
        columns=columns,
        max_record_bytes=max_record_bytes,
        max_keys=max_keys,
    )
    if nrows is None:
        return records.to_pandas()
    nrows = whole_number("nrows", nrows, 0)
    frame = _frame(records._load(keep=True, nrows=max(nrows, 1)))
    return frame if nrows else frame.iloc[:0]
