"""An open data set: what has been learnt of its files so far, until they change."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from nbfeed.columns import Chunk
from nbfeed.findings import DataError, Finding, Report, raise_any, warn
from nbfeed.findings.wording import counted
from nbfeed.records.blocks import Block
from nbfeed.records.damage import describe
from nbfeed.records.examples import to_message
from nbfeed.records.fetch import fetch
from nbfeed.records.foreign import not_example
from nbfeed.records.framing import payload_of, payloads
from nbfeed.records.index import Index
from nbfeed.records.load import Loaded, load
from nbfeed.records.locate import locate
from nbfeed.records.restore import restore
from nbfeed.records.scan import Options, Scan
from nbfeed.records.schema import Schema

Result = TypeVar("Result")

_NEAR_THE_START = 100


class DataSet:
    """Each warning is given once, however often the files are read."""

    index: Index | None
    _schema: Schema | None
    _fetched: tuple[int, Block] | None

    def __init__(self, path: Any, options: Options, columns: list[str] | None) -> None:
        self._given = list(path) if isinstance(path, Iterator) else path
        self._folder, self._options, self._columns = Path.cwd(), options, columns
        self._reset()

    def schema(self) -> Schema:
        self._refresh()
        return self.load(keep=False).schema if self._schema is None else self._schema

    def indexed(self) -> Index:
        self._refresh()
        if self.index is None:
            self.index = self._walk(None)
        return self.index

    def load(self, *, keep: bool, nrows: int | None = None) -> Loaded:
        self._refresh()
        loaded = load(self.location, self._options, keep=keep, columns=self._columns, nrows=nrows)
        self._announce(loaded.scan, loaded.findings)
        if nrows is None:
            self._schema, self.index = loaded.schema, loaded.scan.index
        return loaded

    def verify(self) -> Report:
        self._refresh()
        try:
            loaded = load(self.location, replace(self._options, on_error="report"), keep=False)
        except DataError as error:
            return Report(error.findings)
        return Report(tuple(loaded.all_findings))

    def each_block(self, work: Callable[[int, list[Chunk]], Result]) -> Iterator[Result]:
        """`work` on each block's number of rows and its chunk for each field, run on threads."""
        schema = self.schema()
        scan = Scan(self.location, self._options)
        return scan.decoded(lambda found: work(found.rows, restore(found, schema)))

    def first_records(self, most: int) -> list[bytes]:
        """In their frames, whichever proto they hold."""
        self._refresh()
        blocks = Scan(self.location, self._options, most).blocks()
        return [block.record(at) for _, block in blocks for at in range(block.count)]

    def message(self, number: int) -> Any:
        self._refresh()
        index = self.index
        if index is None and 0 <= number < _NEAR_THE_START:
            index = self._walk(number + 1)
        if index is None or number >= index.count:
            index = self.indexed()
        if not -index.count <= number < index.count:
            raise IndexError(f"There is no record {number} among {counted(index.count, 'record')}.")
        number %= index.count
        if self._fetched is None or not 0 <= number - self._fetched[0] < self._fetched[1].count:
            self._fetched = fetch(self.location, index, number, number + 1)[0]
        first, block = self._fetched
        if (message := to_message(payload_of(block.record(number - first)))) is None:
            path = next(index.spans(number, number + 1)).path
            raise DataError([describe(path, not_example(block, [number - first]))])
        return message

    def messages(self) -> Iterator[Any]:
        self.indexed()
        scan = Scan(self.location, self._options)
        for path, block in scan.blocks():
            for at, payload in enumerate(payloads(block.data, block.edges)):
                if (message := to_message(payload)) is None:
                    scan.note(path, not_example(block, [at]))
                else:
                    yield message
        self._announce(scan, [])

    def _walk(self, nrows: int | None) -> Index:
        scan = Scan(self.location, self._options, nrows)
        for _ in scan.blocks():
            pass
        self._announce(scan, self.location.findings + self.location.judge(scan.digests))
        return scan.index

    def _announce(self, scan: Scan, findings: list[Finding]) -> None:
        damage = scan.damage.findings
        if self._options.on_error == "raise":
            raise_any(findings)
        elif not scan.index.count and damage and all(f.code == "not-tfrecord" for f in damage):
            raise DataError(damage)
        messages = [str(found) for found in findings]
        if damage:
            messages.append("\n".join([f"Skipped {scan.damage.lost}.", *map(str, damage[:5])]))
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                warn(message)

    def _refresh(self) -> None:
        if not self.location.is_current:
            self._reset()

    def _reset(self) -> None:
        self.location = locate(self._given, self._folder)
        self._schema = self.index = self._fetched = None
        self._warned: set[str] = set()
