"""Telling whether data in memory has been changed in place."""

import zlib

from nbfeed.checks.distribution import spread_rows
from nbfeed.checks.hashes import cell_hashes
from nbfeed.columns import Column, Table

_MOST_READ_BYTES = 512 << 20


def fingerprint(table: Table) -> list[tuple[str, str, int, int]]:
    """Of all the values or, past a limit, of a fixed sample of rows."""
    table = table.storable()
    share = min(_MOST_READ_BYTES / max(table.nbytes, 1), 1)
    return [(c.key, str(c.type), c.data.length, _checksum(c, share)) for c in table.columns]


def _checksum(column: Column, share: float) -> int:
    data = column.data
    if data.fault is not None or not data.length:
        return 0 if data.fault is None else zlib.crc32(ascii(data.fault).encode())
    if data.files is not None:  # which are not in memory
        return zlib.crc32(ascii(data.files.paths.tolist()).encode())
    rows = spread_rows(data, max(int(data.length * share), 1), data.nbytes + 1)
    return zlib.crc32(cell_hashes(data, rows).tobytes())
