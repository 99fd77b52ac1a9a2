"""What a query's filters mean for the data as it now stands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from nbfeed.columns import Column
from nbfeed.findings import Finding, Report
from nbfeed.findings.wording import counted, quote
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.conditions import Condition, contains, in_bars, is_infinite, is_missing
from nbfeed.views.explorer.query import Filter, Query
from nbfeed.views.explorer.summaries import Distribution
from nbfeed.views.grid import digest

_OF_A_COLUMN = {"missing": is_missing, "infinite": is_infinite}
_OF_A_FINDING = {"missing-values": is_missing, "non-finite": is_infinite}
_MOST_MARKED_COLUMNS = 16


@dataclass(frozen=True)
class Resolved:
    """A query as conditions. `findings` holds those whose rows no condition can select."""

    query: Query
    labels: list[str]
    conditions: tuple[Condition, ...]
    findings: tuple[Finding, ...]
    note: str | None


def finding_key(found: Finding) -> str:
    """A name for a finding, which stays the same when a fix changes only its counts."""
    return digest(repr((found.code, found.severity, found.keys)))


def handles_of(found: Finding, columns: Mapping[str, Column]) -> list[str]:
    keys = set(found.keys)
    return [handle for handle, one in columns.items() if one.key in keys][:_MOST_MARKED_COLUMNS]


def resolve(
    query: Query,
    columns: Mapping[str, Column],
    distribution: Callable[[str], Distribution],
    report: Callable[[], Report],
    has_steps: bool,
) -> Resolved:
    """A filter whose column, bars or finding has gone is left out.

    With steps, a finding is about their output, so no condition on the columns tells its rows.
    """
    kept, labels, conditions, findings = [], [], [], []
    for one in query.filters:
        if one.kind != "finding":
            if (condition := _condition(one, columns, distribution)) is None:
                continue
            conditions.append(condition)
            labels.append(condition.label)
        elif found := next((f for f in report().findings if (finding_key(f),) == one.keys), None):
            labels.append(" in ".join([found.code, *map(shown_label, found.keys[:1])]))
            if not has_steps and (call := _OF_A_FINDING.get(found.code)):
                calls = tuple(map(call, handles_of(found, columns)))
                conditions.append(Condition(labels[-1], calls))
            else:
                findings.append(found)
        else:
            continue
        kept.append(one)
    can_sort = query.sort in columns and columns[query.sort or ""].data.fault is None
    lost = len(query.filters) - len(kept)
    return Resolved(
        replace(query, filters=tuple(kept), sort=query.sort if can_sort else None),
        labels,
        tuple(conditions),
        tuple(findings),
        f"{counted(lost, 'filter')} no longer applied, and went." if lost else None,
    )


def _condition(
    one: Filter, columns: Mapping[str, Column], distribution: Callable[[str], Distribution]
) -> Condition | None:
    if one.kind == "text":
        texts = [h for h, c in columns.items() if c.type.dtype == "text" and not c.type.shape]
        calls = tuple(contains(handle, one.keys[0]) for handle in texts)
        return Condition(f"text contains {quote(one.keys[0])}", calls)
    if one.column is None or one.column not in columns:
        return None
    column, axis = columns[one.column], distribution(one.column).axis
    name = shown_label(column.key)
    if axis is None:
        return None
    if one.kind != "bars":
        return Condition(f"{name}: {one.kind}", (_OF_A_COLUMN[one.kind](one.column),))
    bars = [bar for bar, key in enumerate(axis.keys) if key in one.keys]
    if not bars or len(bars) < len(set(one.keys)):
        return None
    what = "" if axis.like.what in ("value", "label") else f"{axis.like.what} "
    condition = in_bars(one.column, column.data, axis, bars)
    return replace(condition, label=f"{name}: {what}{condition.label}")
