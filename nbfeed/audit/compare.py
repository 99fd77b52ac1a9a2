"""Training data against another data set."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from nbfeed.audit.chance import overlap_is_real
from nbfeed.audit.paired import MOST_DRAWN, Comparison, Pair
from nbfeed.audit.shift import check_shift, check_unseen
from nbfeed.checks.bins import bins_for
from nbfeed.checks.classes import FEW_CLASSES
from nbfeed.checks.distribution import Measure, measure, spread_rows
from nbfeed.checks.hashes import row_hashes
from nbfeed.checks.image_rows import are_only_images, without_descriptions
from nbfeed.checks.types import type_findings
from nbfeed.columns import Column, Table
from nbfeed.columns.dense import NullData
from nbfeed.findings import CATALOGUE, Finding, Report, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.imaging.cells import companions_in, file_names, row_name
from nbfeed.imaging.keys import NAMES
from nbfeed.schema.fields import disputed_label
from nbfeed.schema.types import ColumnType, common_shape

_MOST_MEASURED_ROWS = 500_000
_SPLIT_AGAIN = "split again, so that each row is on one side only: scores on seen rows are too good"

Shared = Mapping[str, tuple[Column, Column]]


def compare_tables(train: Table, other: Table, id_key: str | None) -> Report:
    weights = {train.schema.weights, other.schema.weights}
    train, other = _without(train, weights), _without(other, weights)
    findings = [
        replace(found, message=f"in the {side} data, {found.message}")
        for side, table in (("training", train), ("other", other))
        for found in type_findings(table)
        if found.severity == "error"
    ]
    if any(CATALOGUE[found.code].stops_batching for found in findings):
        return Report(tuple(findings))
    ours, theirs = ({column.key: column for column in t.columns} for t in (train, other))
    if id_key is not None and not (id_key in ours and id_key in theirs):
        raise ValueError(
            f"id names {quote(id_key)}, but both hold only {names(k for k in ours if k in theirs)}."
        )
    if not other.targets:  # data to predict on has no labels, and that is no skew
        ours = {k: c for k, c in ours.items() if k in theirs or k not in train.schema.targets}
    findings += _skew(ours, theirs)
    unusable = {key for found in findings for key in found.keys}
    shared = {
        key: (column, theirs[key])
        for key, column in ours.items()
        if key not in unusable and column.type.dtype == theirs[key].type.dtype != "null"
    }

    findings += _renumbered(ours, theirs)
    pairs, described = [], without_descriptions(train)
    unique = {key for key in shared if key.endswith(NAMES) and key not in described.schema}
    for key, (first, second) in shared.items():
        if key != id_key and key not in unique:
            measures = _measures(first, second, is_target=key in train.schema.targets)
            findings += _differences(key, *measures, len(shared))
            if (bins := bins_for(measures, 10)).labels:
                pairs.append(Pair(key, bins.labels, *map(bins.counts, measures)))
    findings += (
        _overlap(shared, id_key) if id_key is not None else _equal_rows(shared, train, other)
    )
    flagged = {key for found in findings for key in found.keys}
    pairs.sort(key=lambda pair: pair.key not in flagged)
    return Comparison(tuple(findings), _pairs=tuple(pairs[:MOST_DRAWN]))


def _without(table: Table, weights: set[str | None]) -> Table:
    """A model is not given the weights. Often one side has none, or balances its own classes."""
    kept = [column for column in table.columns if column.key not in weights]
    if len(kept) == len(table.columns):
        return table
    return replace(Table.of(kept, table.with_weights(None).schema.forms), positions=table.positions)


def _skew(ours: Mapping[str, Column], theirs: Mapping[str, Column]) -> Iterator[Finding]:
    lacking, extra = [k for k in ours if k not in theirs], [k for k in theirs if k not in ours]
    if lacking or extra:
        told = [f"lacks {names(lacking)}"] * bool(lacking)
        told += [f"has {names(extra)}, which the training data lacks"] * bool(extra)
        advice = "give both the same columns, under the same names"
        yield finding(
            "schema-skew", f"the other data {' and '.join(told)}", advice, keys=lacking + extra
        )
    for key, column in ours.items():
        if key in theirs and not _agree(column.type, theirs[key].type):
            before, after = (replace(c.type, categories=None) for c in (column, theirs[key]))
            message = f"{quote(key)} is {before} in the training data, but {after} in the other"
            yield finding("schema-skew", message, "prepare both with the same code", keys=[key])


def _renumbered(ours: Mapping[str, Column], theirs: Mapping[str, Column]) -> Iterator[Finding]:
    for key in (key for key in ours if key in theirs):
        first, second = ours[key].field, theirs[key].field
        if (label := disputed_label(first, second)) is not None:
            before, after = (quote(dict(field.classes)[label]) for field in (first, second))
            yield finding(
                "schema-skew",
                f"{label} in {quote(key)} is {before} in the training data, but {after} in the "
                "other",
                "give both the same classes; an empty subfolder keeps its class's number",
                keys=[key],
            )


def _agree(first: ColumnType, second: ColumnType) -> bool:
    if {first.dtype, second.dtype} & {"null", "object"}:
        return True
    may_vary = (first.ragged or second.ragged) and common_shape(first.shape, second.shape)
    return first.dtype == second.dtype and (first.shape == second.shape or bool(may_vary))


def _measures(first: Column, second: Column, is_target: bool) -> tuple[Measure, Measure]:
    whats = {measure(column.data, slice(0, 0)).what for column in (first, second)}
    what = next(one for one in ("size", "length", "mean", "label", "value") if one in whats)
    ours, theirs = (
        # Labels are counted in full, so that no category goes unseen by chance.
        measure(
            data,
            slice(0, data.length) if what == "label" else spread_rows(data, _MOST_MEASURED_ROWS),
            what,
        )
        for data in (first.data, second.data)
    )
    is_whole = (
        what == "value" and first.type.numpy.kind in "iu" and len(ours.values) == first.data.length
    )
    if is_target and is_whole and len(ours.values.unique()) <= FEW_CLASSES:
        return replace(ours, what="label"), replace(theirs, what="label")
    return ours, theirs


def _differences(key: str, train: Measure, other: Measure, columns: int) -> list[Finding]:
    found = list(check_unseen(key, train, other)) if train.what == "label" else []
    if not any(one.severity == "warning" for one in found):
        found += check_shift(key, train, other, columns)
    return found


def _equal_rows(shared: Shared, train: Table, other: Table) -> Iterator[Finding]:
    """An image on both sides is no chance, whatever its name, its boxes and its label."""
    compared = without_descriptions(train)
    keys = compared.schema.features
    if not (are_only_images(compared) and all(key in shared for key in keys)):
        yield from _overlap({key: shared[key] for key in shared if key in compared.schema}, None)
        return
    sides = [[shared[key][side].data for key in keys] for side in (0, 1)]
    ours, theirs = (row_hashes(side, slice(0, side[0].length)) for side in sides)
    is_missing = theirs == row_hashes([NullData(1)] * len(keys), slice(0, 1))[0]
    if len(rows := np.flatnonzero(np.isin(theirs, ours) & ~is_missing)):
        twin = np.flatnonzero(ours == theirs[rows[0]])[:1]
        first, second = (
            row_name(int(at[0]), file_names(table, keys[0], at, companions_in(table, keys[0]))[0])
            for table, at in ((other, rows[:1]), (train, twin))
        )
        yield finding(
            "split-overlap",
            f"{len(rows):,} of the other data's {counted(len(theirs), 'image')} "
            f"{'is' if len(rows) == 1 else 'are'} in the training data too: "
            f"{first} equals {second}",
            _SPLIT_AGAIN,
            count=len(rows),
            rows=rows,
        )


def _overlap(shared: Shared, id_key: str | None) -> Iterator[Finding]:
    compared = [pair for key, pair in shared.items() if id_key in (None, key)]
    if not compared:
        return
    sides = [[column.data for column in side] for side in zip(*compared, strict=True)]
    hashes = [row_hashes(side, slice(0, side[0].length)) for side in sides]
    codes, cut = pd.factorize(np.concatenate(hashes))[0], len(hashes[0])
    is_shared = np.isin(codes[cut:], codes[:cut])
    if id_key is not None:
        blank = [chunk.blank_rows() for _, chunk in sides[1][0].chunks()]
        is_shared &= ~np.concatenate([np.zeros(0, bool), *blank])
    if is_shared.any() and (id_key is not None or overlap_is_real(codes[:cut], codes[cut:])):
        rows = np.flatnonzero(is_shared)
        how = (
            "equal a training row"
            if id_key is None
            else f"share {quote(id_key)} with a training row"
        )
        yield finding(
            "split-overlap",
            f"{len(rows):,} of the other data's {counted(len(is_shared), 'row')} {how}",
            _SPLIT_AGAIN,
            keys=[] if id_key is None else [id_key],
            count=len(rows),
            rows=rows,
        )
