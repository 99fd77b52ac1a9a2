"""What tests/fixtures/profile-1 was made from. That file is never written again."""

import numpy as np
import pandas as pd

from support.photos import encoded

ROW = np.arange(240)
SPREAD = ROW * 37 % 240

COLUMNS = {
    "count": SPREAD % 7,
    "price": np.where(ROW % 12, SPREAD**2 / 8, 0),
    "odd": np.append([np.nan, np.inf, -np.inf, -999, -999], SPREAD[5:] / 4).astype("float32"),
    "huge": np.uint64(2**64 - 1) - (SPREAD % 3).astype("uint64"),
    "flag": ROW % 3 == 0,
    "when": pd.to_datetime(SPREAD, unit="h", origin="2024-01-01", utc=True).as_unit("s"),
    "took": (SPREAD % 5).astype("m8[ms]"),
    "city": ["Oslo", "Zürich", "Oslo", None] * 60,
    "grade": pd.Categorical(["low", "high"] * 120),
    "code": [b"\xff\0", b"ok"] * 120,
    "name": [f"name {row}" for row in ROW],
    "tokens": [[row % 4] * (row % 3) for row in range(240)],
    "grid": np.stack([SPREAD % 2, SPREAD % 3 + 10], axis=1),
    "image": [encoded(kind="png"), encoded(size=(20, 30))] * 120,
    "nothing": [None] * 240,
    "label": ROW % 2,
}
