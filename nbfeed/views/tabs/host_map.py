"""Which host gets which rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.data import sample_rows
from nbfeed.pipelines.input_fns.sharding import HostRows, hosts_with_same_contents

_MAX_SHOWN_ROWS = 96


@dataclass(frozen=True)
class HostShare:
    """One host's rows."""

    rows: int
    shared: int
    readers: list[int]  # for each row shown: how many hosts get it, or 0 if this host does not


@dataclass(frozen=True)
class HostMap:
    rows: list[int]
    hosts: list[HostShare]
    note: str


def host_map(host_rows: HostRows) -> HostMap:
    distinct = host_rows.rows if host_rows.by_position else _row_ids(host_rows)
    readers = np.bincount(np.concatenate(distinct), minlength=host_rows.source_rows)
    shown = np.arange(len(readers))
    kind = "source rows" if host_rows.by_position else "rows in the batches that were run"
    note = f"the {len(readers):,} {kind}"
    # At random, since an even step could match the sharding's step.
    if len(shown) > _MAX_SHOWN_ROWS:
        shown = sample_rows(len(shown), _MAX_SHOWN_ROWS)
        note = f"{_MAX_SHOWN_ROWS} of {note}"
    hosts = [
        HostShare(
            len(rows),
            int((readers[rows] > 1).sum()),
            np.where(np.isin(shown, rows), readers[shown], 0).tolist(),
        )
        for rows in distinct
    ]
    return HostMap(shown.tolist(), hosts, note)


def _row_ids(host_rows: HostRows) -> list[Array]:
    """An id for each row. Equal rows share an id only across hosts that really overlap."""
    overlapping = hosts_with_same_contents(host_rows)
    identities = pd.concat(
        pd.DataFrame({"content": rows, "host": -1 if host in overlapping else host}).assign(
            copy=lambda frame: frame.groupby("content").cumcount()
        )
        for host, rows in enumerate(host_rows.rows)
    )
    numbers = identities.groupby(list(identities), sort=False).ngroup().to_numpy()
    return np.split(numbers, np.cumsum([len(rows) for rows in host_rows.rows])[:-1])
