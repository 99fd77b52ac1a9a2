"""Random columns of every type, each with the flat values that an Example must hold."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import strategies as st

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TIMES = [f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in ("s", "us", "ns")]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "text", "bytes", *TIMES]


@dataclass
class Case:
    column: Any
    dtype: str
    shape: tuple
    cells: list
    raw: bool

    @property
    def stored(self):
        """Each cell as the numbers or bytes that come back, or None."""
        return [None if cell is None else [self._stored(v) for v in cell] for cell in self.cells]

    @property
    def on_wire(self):
        if not self.raw:
            return self.stored
        dtype = "int64" if self.dtype in TIMES else self.dtype
        return [None if c is None else [np.array(c, dtype).tobytes()] for c in self.cells]

    def _stored(self, value):
        if self.dtype == "text":
            return value.encode()
        return float(np.float32(value)) if self.dtype == "float64" and not self.raw else value


def elements(dtype, raw):
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        return st.integers(info.min, info.max if raw else min(info.max, 2**63 - 1))
    if dtype == "float64" and not raw:
        return st.floats(-3e38, 3e38) | st.sampled_from([math.inf, math.nan])
    if dtype.startswith("float"):
        return st.floats(width=int(dtype[5:]))
    if dtype in TIMES:
        return st.integers(-(2**33), 2**33)
    return {"bool": st.booleans(), "text": st.text(max_size=5), "bytes": st.binary(max_size=5)}[
        dtype
    ]


def as_array(values, dtype):
    if dtype in ("text", "bytes"):
        return np.fromiter(values, object, len(values))
    return np.array(values, np.int64).view(dtype) if dtype in TIMES else np.array(values, dtype)


def as_arrow(cells, dtype, shape):
    element = {"text": pa.string(), "bytes": pa.binary()}.get(dtype) or pa.from_numpy_dtype(
        np.dtype(dtype)
    )
    if not shape:
        flat = [
            as_array(
                [b"" if dtype == "bytes" else "" if dtype == "text" else 0] if c is None else c,
                dtype,
            )
            for c in cells
        ]
        array = pa.array(np.concatenate(flat), element, mask=np.array([c is None for c in cells]))
    else:
        array = pa.array(as_array([v for cell in cells for v in cell or ()], dtype), element)
        for length in reversed(shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, length)
        steps = np.cumsum([0] + [len(cell or ()) // math.prod(shape[1:]) for cell in cells])
        array = pa.LargeListArray.from_arrays(
            steps, array, mask=pa.array([c is None for c in cells])
        )
    return pa.chunked_array([array[:1], array[1:]])


@st.composite
def cases(draw, rows):
    dtype = draw(st.sampled_from(DTYPES))
    raw = dtype not in ("text", "bytes") and draw(st.booleans())
    shape = draw(st.sampled_from([(), (), (), (1,), (3,), (2, 2), (None,), (None, 2)]))
    has_missing = draw(st.booleans())
    cells = []
    for row in range(rows):
        steps = draw(st.integers(0 if row else 1, 3)) if None in shape else 1
        count = steps * math.prod(length for length in shape if length is not None)
        is_missing = has_missing and row > 0 and draw(st.booleans())
        cells.append(
            None
            if is_missing
            else draw(st.lists(elements(dtype, raw), min_size=count, max_size=count))
        )

    is_dense = None not in shape and None not in cells
    has_nan = any(value != value for cell in cells for value in cell or ())
    forms = ["arrow", *(["numpy"] * is_dense), *(["objects"] if shape or not has_nan else [])]
    if not shape and not has_nan and dtype != "float16":
        forms.append("category")
    form = draw(st.sampled_from(forms))
    sized = [-1 if length is None else length for length in shape]
    if form == "arrow":
        column = as_arrow(cells, dtype, shape)
    elif form == "numpy":
        column = as_array([value for cell in cells for value in cell], dtype).reshape(rows, *shape)
    elif form == "objects":
        column = [
            None if cell is None else as_array(cell, dtype).reshape(sized)[()] for cell in cells
        ]
    else:
        if dtype.startswith("float"):
            cells = [cell and [cell[0] + 0.0] for cell in cells]  # a category has one zero
        values = list(dict.fromkeys(cell[0] for cell in cells if cell))
        index = pd.Index(
            as_array(values, dtype), dtype=object if dtype in ("text", "bytes") else None
        )
        column = pd.Categorical.from_codes([values.index(c[0]) if c else -1 for c in cells], index)
    return Case(column, dtype, shape, cells, raw)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 5))
    keys = draw(st.lists(st.text(max_size=4), min_size=1, max_size=4, unique=True))
    return {key: draw(cases(rows)) for key in keys}


def arguments(table):
    x = {key: case.column for key, case in table.items()}
    return x, {key: "raw" for key, case in table.items() if case.raw}
