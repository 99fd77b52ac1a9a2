"""Which host gets which rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.data import sample_rows
from nbfeed.pipelines.input_fns.sharding import HostRows, hosts_with_same_contents

_MAX_DRAWN_ROWS = 96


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


def host_map(host_rows: HostRows) -> HostMap:
    distinct = host_rows.rows if host_rows.by_position else _told_apart(host_rows)
    readers = np.bincount(np.concatenate(distinct), minlength=host_rows.source_rows)
    drawn = np.arange(len(readers))
    kind = "source rows" if host_rows.by_position else "rows in the batches that were run"
    note = f"the {len(readers):,} {kind}"
    if len(drawn) > _MAX_DRAWN_ROWS:  # at random, since an even step could match the shards' own
        drawn = sample_rows(len(drawn), _MAX_DRAWN_ROWS)
        note = f"{_MAX_DRAWN_ROWS} of {note}"
    hosts = [
        HostShare(
            len(rows),
            int((readers[rows] > 1).sum()),
            np.where(np.isin(drawn, rows), readers[drawn], 0).tolist(),
        )
        for rows in distinct
    ]
    return HostMap(drawn.tolist(), hosts, note)


def _told_apart(host_rows: HostRows) -> list[Array]:
    """A number for each row. Equal rows are one only across hosts that really overlap."""
    overlapping = hosts_with_same_contents(host_rows)
    identities = pd.concat(
        pd.DataFrame({"content": rows, "host": -1 if host in overlapping else host}).assign(
            copy=lambda frame: frame.groupby("content").cumcount()
        )
        for host, rows in enumerate(host_rows.rows)
    )
    numbers = identities.groupby(list(identities), sort=False).ngroup().to_numpy()
    return np.split(numbers, np.cumsum([len(rows) for rows in host_rows.rows])[:-1])
