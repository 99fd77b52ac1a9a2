"""Writing a profile's JSON. docs/profiles.md describes the format."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbfeed.profiles.columns import ColumnProfile, Distribution
from nbfeed.profiles.measures import type_of
from nbfeed.profiles.shortening import cuts_of
from nbfeed.profiles.tables import TableProfile
from nbfeed.schema.types import ColumnType
from nbfeed.stats.counts import Counts
from nbfeed.stats.histograms import Histogram

FORMAT, VERSION = "nbfeed profile", 1
RATE_DIGITS = 4

_PAIRS_A_LINE = 5


def dumps(profile: TableProfile) -> bytes:
    data = {"format": FORMAT, "version": VERSION, "rows": profile.rows}
    data |= _given(left_out=list(profile.left_out))
    data["columns"] = [_column(column, profile.rows) for column in profile.columns.values()]
    # Bytes that are not UTF-8 stand as lone surrogates, which this spells as JSON's escapes.
    return f"{_laid_out(data, '')}\n".encode(errors="backslashreplace")


def _column(column: ColumnProfile, rows: int) -> dict[str, Any]:
    field, held = column.field, column.type
    measures = {
        name: _distribution(one, type_of(name, held)) for name, one in column.measures.items()
    }
    return {
        "key": field.name,
        "dtype": held.dtype,
        **_given(
            shape=list(held.shape),
            zone=held.zone,
            categorical=held.categories is not None,
            role=not field.is_feature and field.role.value,
            class_names={str(label): name for label, name in field.classes},
        ),
        "missing": column.missing,
        "missing_rate": float(f"{column.missing / max(rows, 1):.{RATE_DIGITS}g}"),
        **{name: one for name, one in measures.items() if isinstance(name, str)},
        **_given(matrix=[measures[place] for place in column.places]),
    }


def _distribution(measure: Distribution, held: ColumnType) -> dict[str, Any]:
    if isinstance(measure, Counts):
        names = (value.decode(errors="surrogateescape") for value in measure.values.to_pylist())
        return {
            "counts": dict(zip(names, measure.counts.tolist(), strict=True)),
            **_given(unlisted=measure.unlisted, most_repeats=measure.most_repeats),
        }
    return {
        **dict(_buckets(measure, held)),
        **_given(
            nan=measure.missing,
            infinities=any(measure.infinities) and list(measure.infinities),
            sentinels={str(value): count for value, count in measure.sentinels.items()},
        ),
    }


def _buckets(numbers: Histogram, held: ColumnType) -> Iterator[tuple[str, Any]]:
    def plain(value: Any) -> Any:
        if held.numpy.kind == "M":
            return str(np.datetime_as_string(np.array(value).view(held.numpy), "auto"))
        return float(str(value)) if isinstance(value, np.floating) else int(value)

    if numbers.count:
        yield "min", plain(numbers.lows[0])
        yield "max", plain(numbers.highs[-1])
    cuts = cuts_of(numbers)
    if numbers.is_exact:
        yield "counts", [[plain(cut.value), cut.equal] for cut in cuts]
    else:
        yield "quantiles", [[plain(cut.value), *filter(None, cut[1:])] for cut in cuts]


def _given(**entries: Any) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if value}


def _laid_out(value: Any, indent: str) -> str:
    """One entry a line, to be read in a diff, but for short lists of numbers."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{_inline(key)}: {_laid_out(one, inner)}" for key, one in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        lines = [_laid_out(one, inner) for one in value]
    elif isinstance(value, list) and value and isinstance(value[0], list):
        starts = range(0, len(value), _PAIRS_A_LINE)
        lines = [", ".join(map(_inline, value[at : at + _PAIRS_A_LINE])) for at in starts]
    else:
        return _inline(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"


def _inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
