"""Sharing rows out among shards."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from nbfeed.export.options import Settings
from nbfeed.export.shard import pack, write_shard
from nbfeed.records.blocks import Block, read_blocks
from nbfeed.records.codec import current_codec
from nbfeed.records.naming import data_names
from nbfeed.records.schema_file import ShardEntry
from nbfeed.records.streams import Stream
from nbfeed.records.threads import in_order


def even_shares(settings: Settings, total: int) -> Iterator[tuple[str, int, int]]:
    """Each file's name, and where its run of rows starts and stops."""
    names = data_names(settings.path.name, settings.shards)
    each, extra = divmod(total, len(names))
    cuts = [number * each + min(number, extra) for number in range(len(names) + 1)]
    return ((name, *span) for name, span in zip(names, pairwise(cuts), strict=True))


def split_spool(spool: Path, total: int, settings: Settings) -> list[ShardEntry]:
    """Cut one plain file of `total` records into numbered shards beside it."""
    with spool.open("rb") as file:
        blocks = read_blocks(Stream(file), current_codec(), 2**31)
        data, edges = memoryview(b""), [0]

        def take(wanted: int) -> Iterator[tuple[memoryview, int]]:
            nonlocal data, edges
            while wanted:
                if len(edges) == 1:
                    if not isinstance(block := next(blocks), Block):
                        raise OSError(
                            f"The disk changed the export's temporary file: {block.problem}."
                        )
                    data, edges = memoryview(block.data), block.edges.tolist()
                count = min(wanted, len(edges) - 1)
                yield data[edges[0] : edges[count]], count
                edges, wanted = edges[count:], wanted - count

        return [
            write_shard(
                spool.with_name(str(number)),
                name,
                settings.compression,
                in_order(
                    lambda run: pack(run[0], run[1], settings.compression), take(stop - start)
                ),
            )
            for number, (name, start, stop) in enumerate(even_shares(settings, total))
        ]
