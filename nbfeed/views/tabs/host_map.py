"""Which host gets which rows."""

from dataclasses import dataclass

import numpy as np

from nbfeed.audit.sharding import Shares
from nbfeed.columns.data import sample_rows

_MOST_DRAWN_ROWS = 96


@dataclass(frozen=True)
class HostShare:
    """`readers` has, for each drawn row, 0 if this host lacks it, or else how many hosts get it."""

    rows: int
    shared: int
    readers: list[int]


@dataclass(frozen=True)
class HostMap:
    rows: list[int]
    hosts: list[HostShare]
    note: str


def host_map(shares: Shares) -> HostMap:
    distinct = [np.unique(rows) for rows in shares.rows]
    readers = np.bincount(np.concatenate(distinct))
    drawn = np.arange(len(readers))
    kind = "source rows" if shares.by_position else "distinct rows in the batches that were run"
    note = f"the {len(readers):,} {kind}"
    if len(drawn) > _MOST_DRAWN_ROWS:  # at random, since an even step could match the shards' own
        drawn = sample_rows(len(drawn), _MOST_DRAWN_ROWS)
        note = f"{_MOST_DRAWN_ROWS} of {note}"
    hosts = [
        HostShare(
            len(rows),
            int((readers[rows] > 1).sum()),
            np.where(np.isin(drawn, rows), readers[drawn], 0).tolist(),
        )
        for rows in distinct
    ]
    return HostMap(drawn.tolist(), hosts, note)
