"""Dividing a feed's rows into disjoint parts, with warnings for what could not be honoured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.feed.row_values import mapped_labels_of, ranks_of
from nbfeed.feed.spec import FeedSpec, Split
from nbfeed.feed.split_order import Strata, order_of_units, ranks_in, seeded_hashes, value_hashes
from nbfeed.feed.transforms.window_source import WindowSource, windows_of
from nbfeed.findings import finding
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, joined, names, quote
from nbfeed.schema.keys import key_of

_MAX_PARTS = 1000
_MAX_RARE_CLASSES = 50
_TOLERATED_SHARE = 0.05


def split(
    spec: FeedSpec, fractions: Any, stratify: Any, group: Any, order_by: Any, seed: Any
) -> tuple[list[FeedSpec], list[str]]:
    """The parts' specs, and warnings. All copies of a repeated row go to one part."""
    shares, seed = _shares(fractions), whole_number("seed", seed, 0)
    if stratify is not None and order_by is not None:
        raise ValueError(
            "order_by fixes each row's part, so stratify has no say. Pass one of them."
        )
    rows, copies = spec.plan.source_positions(), np.ones(1, np.int64)
    if not isinstance(spec.plan.source, range):  # so rows may be unsorted or repeated
        rows, copies = np.unique(rows, return_counts=True)
    if (windows := windows_of(spec)) is not None:
        _require_no_leak(windows, stratify, group, order_by)
        if group is None:
            return _split_by_time(spec, windows, np.repeat(rows, copies), shares)
    strata = None if stratify is None else _strata(spec, rows, stratify)
    units, identities = np.arange(len(rows)), rows.astype(np.int64)
    if group is not None:
        keys = group if windows is not None and isinstance(group, list) else [group]
        units, identities = _groups(spec, rows, keys)
    if not len(rows):
        parts = rows
    elif order_by is not None:
        ranks = ranks_of(spec, rows, "order_by", order_by)
        parts = _in_order(ranks, None if group is None else units, shares, order_by)
    else:
        order = order_of_units(seeded_hashes(identities, seed), units, strata)
        parts = _cut(order, np.bincount(units), shares)[units]
    together = [f"rows with one {quote(name)}" for name in (order_by, group) if name is not None]
    if has_copies := (copies > 1).any():
        together.append("a row's copies")
    cause = f"{joined(together)} stay together" if together else "there are too few rows"
    warnings: list[str] = []
    if strata is not None and strata.labels is not None:
        warnings += _class_warnings(parts, strata.values, strata.labels.to_pylist(), stratify)
    if has_copies:
        rows, parts = np.repeat(rows, copies), np.repeat(parts, copies)
    part_rows = [rows[parts == number] for number in range(len(shares))]
    return _specs_of_parts(spec, part_rows), [*_size_warnings(parts, shares, cause), *warnings]


def _require_no_leak(windows: WindowSource, stratify: Any, group: Any, order_by: Any) -> None:
    """Windows of one series overlap, so they can be split only by time or by whole series."""
    time, by = windows.series.time, windows.by
    if group is None:
        is_by_time = order_by is None or (time is not None and key_of(order_by) == time.key)
        if stratify is not None or not is_by_time:
            raise ValueError(
                "Windows overlap, so split goes by their time, and takes no stratify or other "
                "order_by. Pass only the fractions, or keep whole series together with group."
            )
        return
    keys = group if isinstance(group, list) else [group]
    if order_by is not None or not keys or not set(map(key_of, keys)) <= set(by):
        choices = f"some of {names(by)}" if by else "columns that were passed to window as by"
        raise ValueError(
            f"Windows overlap, so group must name whole series, with no order_by: {choices}. To "
            "group by another column, add it to by."
        )


def _split_by_time(
    spec: FeedSpec, windows: WindowSource, rows: Array, shares: Array
) -> tuple[list[FeedSpec], list[str]]:
    """All series are cut at the same times. A window whose targets cross a cut is left out."""
    first, last = windows.target_times(rows)
    parts = rows
    if len(rows):
        times, ranks = np.unique(first, return_inverse=True)
        part_of_time = _cut(np.arange(len(times)), np.bincount(ranks), shares)
        parts = part_of_time[ranks]
        is_kept = parts == part_of_time[np.searchsorted(times, last, "right") - 1]
        rows, parts = rows[is_kept], parts[is_kept]
    cause = "windows of one time stay together"
    if left_out := len(first) - len(rows):
        cause += f", and it leaves out {counted(left_out, 'window')} across a cut"
        message = f"split leaves out {counted(left_out, 'window')} that would cross a cut in time"
        advice = "nothing needs fixing: this keeps the parts' targets apart"
        note = finding("dropped-rows", message, advice, count=left_out, severity="info")
        if spec.source is windows:
            spec = replace(spec, source=windows.with_note(note))
    part_rows = [rows[parts == number] for number in range(len(shares))]
    return _specs_of_parts(spec, part_rows), list(_size_warnings(parts, shares, cause))


def _groups(spec: FeedSpec, rows: Array, keys: list[Any]) -> tuple[Array, Array]:
    """Each row's group number, and a hash of each group's values."""
    first, *others = (
        mapped_labels_of(spec, rows, "group", k, may_divide=False).values for k in keys
    )
    units, values = _numbered(first)
    identities = value_hashes(values)
    for hashes in map(value_hashes, others):
        units, identities = pd.factorize(
            seeded_hashes(identities, 0).view(np.int64)[units] ^ hashes
        )
    return units, identities


def _specs_of_parts(spec: FeedSpec, part_rows: list[Array]) -> list[FeedSpec]:
    """A spec for each part. The first is for training; the others give each row once, in order."""
    plan = spec.plan
    evaluation = replace(plan.unshuffled(), bucket=None, skipped=0)
    spec = replace(spec, split=Split(spec, tuple(part_rows)))
    return [
        spec.with_rows(replace(evaluation if number else plan, source=rows))
        for number, rows in enumerate(part_rows)
    ]


def _shares(fractions: Any) -> Array:
    if isinstance(fractions, np.ndarray | pd.Series):
        fractions = fractions.tolist()
    is_listed = isinstance(fractions, Sequence) and not isinstance(fractions, str | bytes)
    if not is_listed or not all(isinstance(fraction, Real) for fraction in fractions):
        raise TypeError(f"split takes fractions such as [0.8, 0.2], but got {quote(fractions)}.")
    if len(fractions) > _MAX_PARTS:
        raise ValueError(f"split makes at most {_MAX_PARTS:,} parts, but got {len(fractions):,}.")
    shares = np.array(fractions, np.float64)
    if not (shares > 0).all() or not math.isclose(shares.sum(), 1, abs_tol=1e-6):
        raise ValueError(
            f"The fractions must each be above 0 and add up to 1, but {quote(shares.tolist())} "
            f"add up to {shares.sum():.6g}. Pass ones such as [0.8, 0.2]."
        )
    return np.asarray(shares / shares.sum())


def _numbered(values: Any) -> tuple[Array, Any]:
    """Each Arrow value's index among the distinct values, and those. Null counts as a value."""
    encoded = values.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def _strata(spec: FeedSpec, rows: Array, stratify: Any) -> Strata:
    values, column_type = mapped_labels_of(spec, rows, "stratify", stratify)
    numbers = values.drop_null().to_numpy(False) if pa.types.is_floating(values.type) else []
    distinct = len(values.unique())
    # Whole numbers of which most are rare, such as prices, are no classes.
    are_rare = distinct > max(_MAX_RARE_CLASSES, len(rows) // 3)
    is_quantity = column_type.is_time or (column_type.numpy.kind in "iuf" and are_rare)
    if is_quantity or np.any(np.trunc(numbers) != numbers):
        return Strata(ranks_in(np.argsort(values.to_numpy(False), kind="stable")))
    return Strata(*_numbered(values))


def _nearest_cuts(rows_before: Array, shares: Array) -> Array:
    """For each border between parts, the nearest of the places where a cut is possible."""
    wanted = np.round(np.cumsum(shares)[:-1] * rows_before[-1], 6)  # 0.7 + 0.1 is then 0.8
    above = np.searchsorted(rows_before, wanted).clip(1, len(rows_before) - 1)
    return np.asarray(above - (wanted - rows_before[above - 1] < rows_before[above] - wanted))


def _cut(order: Array, sizes: Array, shares: Array) -> Array:
    """Each unit's part. If there are enough units, every part gets at least one."""
    cuts = _nearest_cuts(np.append(0, np.cumsum(sizes[order])), shares)
    if len(order) >= len(shares):
        min_cuts = np.arange(1, len(shares))
        cuts = np.maximum.accumulate((cuts - min_cuts).clip(0, len(order) - len(shares))) + min_cuts
    parts = np.empty(len(order), np.int64)
    for number, units in enumerate(np.split(order, cuts)):
        parts[units] = number
    return parts


def _in_order(ranks: Array, groups: Array | None, shares: Array, name: Any) -> Array:
    if missing := int((ranks < 0).sum()):
        raise ValueError(
            f"order_by names {quote(name)}, which is missing in {counted(missing, 'row')}. "
            "Fill those, or filter them out first."
        )
    # A cut may come after a value only if no group that has begun goes on beyond it.
    reach = np.arange(ranks.max() + 1)
    if groups is not None:
        np.maximum.at(reach, ranks, pd.Series(ranks).groupby(groups).transform("max").to_numpy())
    ends = np.flatnonzero(np.maximum.accumulate(reach) == np.arange(len(reach)))
    ends, before = np.append(-1, ends), np.append(0, np.cumsum(np.bincount(ranks))[ends])
    return np.searchsorted(ends[_nearest_cuts(before, shares)], ranks)


def _size_warnings(parts: Array, shares: Array, cause: str) -> Iterator[str]:
    sizes = np.bincount(parts, minlength=len(shares))
    tolerance = np.maximum(len(parts) * np.minimum(_TOLERATED_SHARE, shares / 2), 1)
    if not sizes.all() or (np.abs(sizes - len(parts) * shares) > tolerance).any():
        got = joined([f"{size:,}" for size in sizes])
        asked = joined([f"{100 * share:.4g}%" for share in shares])
        yield f"split gives parts of {got} rows, where {asked} were asked for: {cause}."


def _class_warnings(parts: Array, classes: Array, labels: list[Any], name: Any) -> Iterator[str]:
    count = np.count_nonzero(np.bincount(parts))
    reached = np.bincount(pd.unique(classes * _MAX_PARTS + parts) // _MAX_PARTS)
    if labels and len(lacking := np.flatnonzero(reached < count)):
        sizes = np.bincount(classes)
        listed = [f"{quote(labels[n])} ({counted(int(sizes[n]), 'row')})" for n in lacking[:5]]
        yield (
            f"split could not put every class of {quote(name)} in every part: "
            f"{joined(listed, 5, len(lacking))}. Merge or drop such classes, or get more rows."
        )
