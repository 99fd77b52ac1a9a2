"""The table's query, which the UI sends with each request, and its filters as conditions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from nbfeed.columns import Column
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Display
from nbfeed.findings.wording import counted, quote
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.conditions import (
    Call,
    Condition,
    contains,
    in_bars,
    is_infinite,
    is_missing,
)
from nbfeed.views.explorer.summaries import Distribution
from nbfeed.views.grid import digest

_CALLS_BY_KIND = {"missing": is_missing, "infinite": is_infinite}
_CALLS_BY_DISPLAY: dict[Display | None, Callable[[str], Call]] = {
    Display.MISSING_CELLS: is_missing,
    Display.INFINITE_CELLS: is_infinite,
}
_MAX_MARKED_COLUMNS = 16
_MAX_FILTERS = 50
_MAX_SEARCH_LENGTH = 500


@dataclass(frozen=True)
class Filter:
    """A filter. `column` is a handle, and `keys` has bar ids, search text or a finding's key."""

    kind: Literal["bars", "missing", "infinite", "text", "finding"]
    column: str | None
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    """The filters and the order of the table. `sort` is a column's handle."""

    filters: tuple[Filter, ...] = ()
    sort: str | None = None
    is_descending: bool = False

    def __post_init__(self) -> None:
        if len(self.filters) > _MAX_FILTERS:
            raise ValueError(f"At most {_MAX_FILTERS} filters can be combined. Remove some.")
        if any(len(key) > _MAX_SEARCH_LENGTH for item in self.filters for key in item.keys):
            raise ValueError(f"Search for at most {_MAX_SEARCH_LENGTH} characters.")


NO_QUERY = Query()


@dataclass(frozen=True)
class Resolved:
    """A query as conditions. `findings` has those whose rows no condition can select."""

    query: Query
    labels: tuple[str, ...]
    conditions: tuple[Condition, ...]
    findings: tuple[Finding, ...]
    note: str | None


def finding_key(finding: Finding) -> str:
    """An id for `finding`, which stays the same when a fix changes only its counts."""
    return digest(repr((finding.code, finding.severity, finding.keys)))


def handles_of(finding: Finding, columns: Mapping[str, Column]) -> list[str]:
    """The handles of the first few `columns` that `finding` is about."""
    keys = set(finding.keys)
    handles = [handle for handle, column in columns.items() if column.key in keys]
    return handles[:_MAX_MARKED_COLUMNS]


def searchable(columns: Mapping[str, Column]) -> list[str]:
    """The handles of the `columns` that a search for text looks in."""
    return [h for h, c in columns.items() if c.type.dtype == "text" and not c.type.shape]


def resolve(
    query: Query,
    columns: Mapping[str, Column],
    distribution: Callable[[str], Distribution],
    report: Callable[[], Report],
    has_steps: bool,
) -> Resolved:
    """Turn `query` into conditions, dropping any filter whose column, bars or finding is gone.

    With `has_steps`, a finding is about the steps' output, so no condition on the columns can
    select its rows.
    """
    kept, labels, conditions, findings = [], [], [], []
    for item in query.filters:
        if item.kind != "finding":
            if (condition := _condition(item, columns, distribution)) is None:
                continue
            conditions.append(condition)
            labels.append(condition.label)
        elif finding := next(
            (f for f in report().findings if (finding_key(f),) == item.keys), None
        ):
            labels.append(" in ".join([finding.code, *map(shown_label, finding.keys[:1])]))
            if not has_steps and (call := _CALLS_BY_DISPLAY.get(definition_of(finding).display)):
                calls = tuple(map(call, handles_of(finding, columns)))
                conditions.append(Condition(labels[-1], calls))
            else:
                findings.append(finding)
        else:
            continue
        kept.append(item)
    can_sort = query.sort in columns and columns[query.sort or ""].data.fault is None
    lost = len(query.filters) - len(kept)
    return Resolved(
        replace(query, filters=tuple(kept), sort=query.sort if can_sort else None),
        tuple(labels),
        tuple(conditions),
        tuple(findings),
        f"Removed {counted(lost, 'filter')} that no longer applied." if lost else None,
    )


def _condition(
    item: Filter, columns: Mapping[str, Column], distribution: Callable[[str], Distribution]
) -> Condition | None:
    if item.kind == "text":
        calls = tuple(contains(handle, item.keys[0]) for handle in searchable(columns))
        return Condition(f"text contains {quote(item.keys[0])}", calls) if calls else None
    if item.column is None or item.column not in columns:
        return None
    column, axis = columns[item.column], distribution(item.column).axis
    name = shown_label(column.key)
    if axis is None:
        return None
    if item.kind != "bars":
        return Condition(f"{name}: {item.kind}", (_CALLS_BY_KIND[item.kind](item.column),))
    bars = [bar for bar, key in enumerate(axis.keys) if key in item.keys]
    if not bars or len(bars) < len(set(item.keys)):
        return None
    prefix = "" if axis.template.what in ("value", "label") else f"{axis.template.what} "
    condition = in_bars(item.column, column.data, axis, bars)
    return replace(condition, label=f"{name}: {prefix}{condition.label}")
