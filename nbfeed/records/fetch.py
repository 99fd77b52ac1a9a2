"""Reading a few records from the middle of a data set, by its index."""

from itertools import groupby

from nbfeed.records.blocks import Block
from nbfeed.records.codec import current_codec
from nbfeed.records.index import Index
from nbfeed.records.location import Location
from nbfeed.records.scan import changed, open_unchanged
from nbfeed.records.streams import Stream


def fetch(location: Location, index: Index, start: int, stop: int) -> list[tuple[int, Block]]:
    """The blocks around records `start` to `stop`, each after its first record's number."""
    found = []
    codec = current_codec()
    for path, spans in groupby(index.spans(start, stop), lambda span: span.path):
        with open_unchanged(location, path) as file:
            stream, reached = Stream(file), 0
            for span in spans:
                if span.offset < reached:  # the same file, listed twice
                    stream = Stream(file)
                data, reached = stream.window(span.offset, span.size), span.offset
                edges, _ = codec.scan(data, span.size)
                if edges[-1] != span.size:
                    raise changed(path)
                is_compressed = stream.compression is not None
                found.append(
                    (span.first, Block(data, edges, span.offset, span.first_in_file, is_compressed))
                )
    return found
