"""A report's summary of each key, and its cells as text."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Required, TypedDict

from nbfeed.findings.wording import printable, tuple_text

_MAX_KEY_LENGTH = 40


class KeySummary(TypedDict, total=False):
    """What is known of one key. docs/checks.md describes the entries."""

    dtype: Required[str]
    shape: Required[tuple[int | None, ...]]
    role: Required[str]
    lengths: tuple[int, int]
    min: Any
    max: Any
    mean: float
    std: float
    note: str


class SummaryRow(NamedTuple):
    """One key's cells. `remarks` has its role, unless it is a feature, and any note."""

    key: str
    type: str
    range: str
    spread: str
    remarks: str


def summary_rows(summary: Mapping[str, KeySummary], limit: int) -> tuple[list[SummaryRow], int]:
    """At most `limit` rows, and the number of keys left out. Targets are kept first."""
    ranked = sorted(summary, key=lambda key: summary[key]["role"] == "feature")
    kept = set(ranked if len(ranked) <= limit + 1 else ranked[:limit])
    return [_row(key, summary[key]) for key in summary if key in kept], len(summary) - len(kept)


def _row(key: str, entry: KeySummary) -> SummaryRow:
    axes = ["?" if length is None else str(length) for length in entry["shape"]]
    if "lengths" in entry:
        axes[1] = " to ".join(map(str, dict.fromkeys(entry["lengths"])))
    extent = spread = ""
    if "min" in entry:
        extent = " to ".join(_ends(entry["min"], entry["max"]))
    if "std" in entry and entry["min"] != entry["max"]:
        spread = f"mean {_number(entry['mean'], 3)}, std {_number(entry['std'], 3)}"
    remarks = [entry["role"] if entry["role"] != "feature" else "", entry.get("note", "")]
    key = printable(key if len(key) <= _MAX_KEY_LENGTH else key[: _MAX_KEY_LENGTH - 1] + "…")
    return SummaryRow(
        key,
        f"{entry['dtype']} {tuple_text(axes)}",
        extent,
        spread,
        ", ".join(filter(None, remarks)),
    )


def _ends(low: Any, high: Any) -> list[str]:
    """Both ends, with enough digits to tell them apart, or one if they are equal."""
    if low == high:
        return [_number(low, 6)]
    for digits in range(4, 18):
        if len(set(ends := [_number(low, digits), _number(high, digits)])) == 2:
            break
    return ends


def _number(value: Any, digits: int) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    if not math.isfinite(value):  # the squares of numbers near float64's limit
        return "too large"
    if 1000 <= abs(value) < 1e15 and len(str(round(abs(value)))) >= digits:
        return _number(round(value), digits)
    return f"{value:.{digits}g}"
