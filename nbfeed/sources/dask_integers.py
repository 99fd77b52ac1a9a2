"""Integer columns that have missing values in only some partitions.

pandas turns such a partition's integers into floats, which gives the column two types and rounds
values beyond 2**53. So Parquet files are read with exact integers where that cannot change what the
user's steps compute, and each partition is cast back to the column's integer dtype. Integers that
Dask may have rounded already are refused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr.io.parquet import ReadParquet, ReadParquetFSSpec

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote
from nbfeed.schema.keys import key_of

IntegerDtypes = Mapping[Any, np.dtype[Any]]

# Steps that only move or compare values, and so treat None among integers as NaN among floats.
_NEUTRAL_STEPS = {
    *("Projection", "Drop", "Assign", "RenameFrame", "RenameSeries", "ToFrame", "ResetIndex"),
    *("Partitions", "Repartition", "Concat", "Filter", "DropnaFrame", "DropnaSeries"),
    *("EQ", "NE", "LT", "LE", "GT", "GE", "Isin", "IsNa", "NotNull"),
}


def with_exact_integers(frames: list[Any]) -> list[Any]:
    """The same frames, reading integers that have missing values as Python integers."""
    steps = [step for frame in frames for step in frame.expr.walk()]
    if any(map(_computes_with_integers, steps)):
        return frames
    expressions = [frame.expr for frame in frames]
    for read in (step for step in steps if isinstance(step, ReadParquet)):
        exact = _exact_read(read)
        expressions = [expression.substitute(read, exact) for expression in expressions]
    return list(map(new_collection, expressions))


def integer_dtypes(frame: Any) -> IntegerDtypes:
    """The dtype of each integer column, by label, if the frame reads Parquet or is persisted.

    It is float64 for the floats of a CSV file, which may be integers with missing values.
    """
    steps, dtypes = list(frame.expr.walk()), _dtypes(frame._meta)
    reads = [step for step in steps if isinstance(step, ReadParquet)]
    floats = {label for label, dtype in dtypes.items() if dtype == np.float64}
    integers = {}
    if reads or any(type(step).__name__ == "FromGraph" for step in steps):
        integers = {label: dtype for label, dtype in dtypes.items() if _is_integer(dtype)}
    for step in steps:
        if step._name.startswith("read-csv"):
            read = _dtypes(step._meta).items()
            integers |= {k: dtype for k, dtype in read if k in floats and dtype == np.float64}
    for read in reads:
        if isinstance(read, ReadParquetFSSpec):
            integers |= _integers_in_later_files(read, floats)
    return integers


def restore_integers(part: Any, dtypes: IntegerDtypes) -> Any:
    """A partition with nullable integers where these columns hold floats or objects."""
    if isinstance(part, pd.Series):
        return _as_integers(part, dtypes[part.name]) if part.name in dtypes else part
    for place, (label, cells) in enumerate(part.items() if dtypes else ()):
        if label in dtypes and (restored := _as_integers(cells, dtypes[label])) is not cells:
            part = part.copy(deep=False)
            part.isetitem(place, restored)
    return part


def _as_integers(cells: Any, dtype: np.dtype[Any]) -> Any:
    """The cells as nullable integers, or unchanged if some are not whole numbers."""
    if cells.dtype not in (np.float64, object):
        return cells
    if not _is_integer(dtype):
        _require_no_rounded_integers(cells)
        return cells
    missing = cells.isna().to_numpy()
    values = np.where(missing, 0, cells.to_numpy())
    try:
        with np.errstate(invalid="ignore"):
            integers = values.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return cells
    if not (integers == values).all():
        return cells
    if values.dtype == np.float64 and (np.abs(values) >= 2**53).any():
        raise _rounded(
            cells,
            "pass dtype_backend='numpy_nullable' to read_parquet or read_csv; if a file itself "
            "holds floats, write it again with the dtype 'Int64'",
        )
    return pd.Series(pd.arrays.IntegerArray(integers, missing), cells.index, name=cells.name)


def _require_no_rounded_integers(cells: Any) -> None:
    """Refuse floats that look like long integers with missing values. 1.5e18 is no such integer."""
    if cells.dtype != np.float64 or not cells.hasnans:
        return
    sizes = np.abs(cells.dropna().to_numpy())
    are_integers = ((np.trunc(sizes) == sizes) & (sizes < 2.0**64)).all()
    if are_integers and any(float(f"{size:.15g}") != size for size in sizes[sizes >= 2**53]):
        raise _rounded(cells, "pass dtype_backend='numpy_nullable' to read_csv")


def _rounded(cells: Any, advice: str) -> DataError:
    key = key_of(cells.name)
    message = (
        f"{quote(key)} holds integers beyond 2**53, and a partition with missing values has "
        "them as floats, which may have rounded them"
    )
    return DataError([finding("misread-table", message, advice, keys=[key], severity="error")])


def _computes_with_integers(step: Any) -> bool:
    if type(step).__name__ in _NEUTRAL_STEPS:
        return False
    inputs = (_dtypes(source._meta) for source in step.dependencies())
    return any(_is_integer(dtype) for dtypes in inputs for dtype in dtypes.values())


def _exact_read(read: Any) -> Any:
    def exact(options: Any) -> dict[str, Any]:
        return {"integer_object_nulls": True, **(options or {})}

    if not isinstance(read, ReadParquetFSSpec):
        return read.substitute_parameters({"arrow_to_pandas": exact(read.arrow_to_pandas)})
    # Changing the plan that Dask has made keeps the files and partitions of the user's frame.
    options = {"arrow_to_pandas": exact((read.kwargs or {}).get("arrow_to_pandas"))}
    plan = read._plan | {"common_kwargs": read._plan["common_kwargs"] | options}
    info = read._dataset_info | {"plan": plan, "kwargs": read._dataset_info["kwargs"] | options}
    return read.substitute_parameters(
        {"kwargs": (read.kwargs or {}) | options, "_dataset_info_cache": info}
    )


def _integers_in_later_files(read: Any, labels: set[Any]) -> dict[Any, np.dtype[Any]]:
    """Columns that Dask takes for floats, since pandas wrote the first file's gaps as NaN."""
    files = iter(read._dataset_info["ds"].get_fragments())
    first = next(files, None) if labels else None
    suspects = set() if first is None else labels & _whole_with_gaps(first.metadata)
    dtypes = {}
    while suspects and (file := next(files, None)) is not None:
        for field in file.physical_schema:
            if field.name in suspects and pa.types.is_integer(field.type):
                dtypes[field.name] = np.dtype(field.type.to_pandas_dtype())
                suspects.remove(field.name)
    return dtypes


def _whole_with_gaps(metadata: Any) -> set[str]:
    """The float columns of a file that have nulls, and whole numbers as their extremes."""
    with_gaps, fractional = set(), set()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if column.physical_type != "DOUBLE" or (stats := column.statistics) is None:
                continue
            if stats.null_count:
                with_gaps.add(column.path_in_schema)
            if stats.has_min_max and not (stats.min.is_integer() and stats.max.is_integer()):
                fractional.add(column.path_in_schema)
    return with_gaps - fractional


def _dtypes(meta: Any) -> dict[Any, Any]:
    if isinstance(meta, pd.DataFrame):
        return dict(meta.dtypes.items())
    return {meta.name: meta.dtype} if isinstance(meta, pd.Series) else {}


def _is_integer(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iu"
