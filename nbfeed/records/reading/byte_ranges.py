"""A byte range of a plain file, for a reader that does not know where earlier records end.

A range owns the intact records that start in it, and the damage that follows each of them. So the
ranges of a file together have every record and all damage exactly once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import size
from nbfeed.records.reading.blocks import Block, Damage, first_header, headers_in
from nbfeed.runtime.threads import closed
from nbfeed.storage.streams import Stream

Walk = Callable[[int], Iterator[Block | Damage]]


@dataclass(frozen=True)
class ByteRange:
    """Bytes `start` to `stop` of a file. All ranges of one file are equally long.

    With `guesses`, reading starts at the first bytes in the range that look like a header. Those
    may lie in a record's payload, but then they lead to damage where that payload ends. So after
    any error, the reader must try again without guessing, from the start of the file.
    """

    start: int
    stop: int
    guesses: bool = False

    def items(self, stream: Stream, walk: Walk) -> Iterator[Block | Damage]:
        """The blocks and damage that this range owns. `walk` reads the file from an offset."""
        offset = first_header(stream.window, self.start, self.stop) if self.guesses else 0
        if offset is None:
            return
        has_begun = self.guesses or not self.start
        with closed(walk(offset)) as items:
            for item in items:
                if isinstance(item, Damage):
                    if has_begun:
                        yield item
                    continue
                bounds = self.start - item.offset, self.stop - item.offset
                first, last = np.searchsorted(item.edges[:-1], bounds).tolist()
                if first < last:
                    edges, has_begun = item.edges[first : last + 1], True
                    block = replace(item, edges=edges, first_record=item.first_record + first)
                    self._require_no_nested_records(block)
                    yield block
                if last < item.count:
                    return

    def _require_no_nested_records(self, block: Block) -> None:
        """Raise if a payload that spans a whole range holds records, which would be misread."""
        length = self.stop - self.start
        beyond = bytes(block.data[self.stop + length - block.offset : block.edges[-1]])
        if next(headers_in(beyond), None) is not None:
            taken = int(block.edges[-1] - block.edges[-2])
            message = (
                f"a record of {size(taken)} holds TFRecord data of its own, so its file cannot be "
                f"split into partitions of {size(length)}"
            )
            advice = "pass to_dask a partition_bytes of more than twice the largest record"
            raise DataError([finding("over-limit", message, advice)])
