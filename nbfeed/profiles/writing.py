"""Writing a profile's JSON. docs/profiles.md describes the format."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbfeed.profiles.columns import ColumnProfile, Distribution
from nbfeed.profiles.measures import type_of
from nbfeed.profiles.shortening import cuts_of
from nbfeed.profiles.tables import TableProfile
from nbfeed.schema.file import PROFILE_FORMAT
from nbfeed.schema.types import ColumnType
from nbfeed.stats.counts import Counts
from nbfeed.stats.histograms import Histogram

VERSION = 1
RATE_DIGITS = 4

_PAIRS_PER_LINE = 5


def dumps(profile: TableProfile) -> bytes:
    """The `profile` as the bytes of its JSON file."""
    data = {"format": PROFILE_FORMAT, "version": VERSION, "rows": profile.rows}
    data |= _non_empty(left_out=list(profile.left_out))
    data["columns"] = [_column(column, profile.rows) for column in profile.columns.values()]
    # Bytes that are not UTF-8 are lone surrogates here, and are written as JSON escapes.
    return f"{_format_json(data, '')}\n".encode(errors="backslashreplace")


def _column(column: ColumnProfile, rows: int) -> dict[str, Any]:
    field, column_type = column.field, column.type
    measures = {
        name: _distribution(measure, type_of(name, column_type))
        for name, measure in column.measures.items()
    }
    return {
        "key": field.name,
        "dtype": column_type.dtype,
        **_non_empty(
            shape=list(column_type.shape),
            zone=column_type.zone,
            categorical=column_type.categories is not None,
            role=not field.is_feature and field.role.value,
            class_names={str(label): name for label, name in field.classes},
        ),
        "missing": column.missing,
        "missing_rate": float(f"{column.missing / max(rows, 1):.{RATE_DIGITS}g}"),
        **{name: measure for name, measure in measures.items() if isinstance(name, str)},
        **_non_empty(matrix=[measures[index] for index in column.matrix_columns]),
    }


def _distribution(measure: Distribution, column_type: ColumnType) -> dict[str, Any]:
    if isinstance(measure, Counts):
        names = (value.decode(errors="surrogateescape") for value in measure.values.to_pylist())
        return {
            "counts": dict(zip(names, measure.counts.tolist(), strict=True)),
            **_non_empty(unlisted=measure.unlisted, most_repeats=measure.most_repeats),
        }
    return {
        **dict(_buckets(measure, column_type)),
        **_non_empty(
            nan=measure.missing,
            infinities=any(measure.infinities) and list(measure.infinities),
            sentinels={str(value): count for value, count in measure.sentinels.items()},
        ),
    }


def _buckets(histogram: Histogram, column_type: ColumnType) -> Iterator[tuple[str, Any]]:
    def to_json(value: Any) -> Any:
        if column_type.numpy.kind == "M":
            return str(np.datetime_as_string(np.array(value).view(column_type.numpy), "auto"))
        return float(str(value)) if isinstance(value, np.floating) else int(value)

    if histogram.count:
        yield "min", to_json(histogram.lows[0])
        yield "max", to_json(histogram.highs[-1])
    cuts = cuts_of(histogram)
    if histogram.is_exact:
        yield "counts", [[to_json(cut.value), cut.equal] for cut in cuts]
    else:
        yield "quantiles", [[to_json(cut.value), *filter(None, cut[1:])] for cut in cuts]


def _non_empty(**entries: Any) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if value}


def _format_json(value: Any, indent: str) -> str:
    """JSON with one entry per line, for readable diffs. Short lists of numbers share lines."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{_inline(key)}: {_format_json(item, inner)}" for key, item in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        lines = [_format_json(item, inner) for item in value]
    elif isinstance(value, list) and value and isinstance(value[0], list):
        starts = range(0, len(value), _PAIRS_PER_LINE)
        lines = [
            ", ".join(map(_inline, value[start : start + _PAIRS_PER_LINE])) for start in starts
        ]
    else:
        return _inline(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"


def _inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
