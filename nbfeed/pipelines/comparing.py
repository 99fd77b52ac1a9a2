"""What two pipelines add to a comparison of their values: their structure and augmentation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, Report
from nbfeed.findings.model import message_of
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.pipelines.passes import Pass
from nbfeed.pipelines.source import PassSource
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch

_VALUES_PER_BATCH = 1024
# Augmentation stays within these, while a forgotten normalisation or rescaling goes beyond them.
_MAX_SPREAD_RATIO, _MAX_MEAN_GAP = 1.5, 0.5


@dataclass
class Scale:
    """The mean and the standard deviation of a sample of one feature's finite values."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, values: Array) -> None:
        values = values[np.isfinite(values)].astype(np.float64)
        self.count += len(values)
        self.total += float(values.sum())
        self.squares += float(values @ values)

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)

    @property
    def std(self) -> float:
        return math.sqrt(max(self.squares / max(self.count, 1) - self.mean * self.mean, 0))

    def is_like(self, other: "Scale") -> bool:
        least, most = sorted([self.std, other.std])
        is_centred_alike = abs(self.mean - other.mean) <= _MAX_MEAN_GAP * most
        return is_centred_alike and most <= _MAX_SPREAD_RATIO * least

    def __str__(self) -> str:
        return f"mean {self.mean:.3g} and std {self.std:.3g}"


class ComparedSource(PassSource):
    """One side of a comparison. `scales` describes its features of two or more axes, as images."""

    def __init__(self, one_pass: Pass, y: object) -> None:
        super().__init__(one_pass, y)
        self.scales: dict[str, Scale] = {}
        self._generator = np.random.default_rng(0)
        self._y_keys = y if isinstance(y, tuple) else (y,) if isinstance(y, str) else ()

    def aligned(self, batch: FlatBatch, number: int) -> FlatBatch:
        for (role, key), array in batch.arrays.items():
            is_tensor = array.ndim > 2 and array.size and array.dtype.kind in "iuf"
            if is_tensor and role is Role.FEATURE and key not in self._y_keys:
                sample = array.flat[self._generator.integers(array.size, size=_VALUES_PER_BATCH)]
                self.scales.setdefault(key, Scale()).add(sample)
        return super().aligned(batch, number)


def with_pipeline_findings(
    report: Report, train: ComparedSource, other: ComparedSource, *, by_id: bool
) -> Report:
    """A comparison, with what the pipelines' structure shows. That is exact, so it comes first."""
    structure = train.pipeline.compare(other.pipeline)
    faults = without(structure.findings, ["split-overlap"] if by_id else [])
    by_values = without(_explained(report, train, other), {fault.code for fault in faults})
    left_out = report.left_out + (() if by_id else structure.left_out)
    return replace(report, findings=(*faults, *by_values), left_out=left_out)


def _explained(report: Report, train: ComparedSource, other: ComparedSource) -> Iterator[Finding]:
    """The findings, with the likely cause of each shift in an image or another tensor."""
    is_augmented = cache(train.pipeline.is_augmented)
    for problem in report.findings:
        key = problem.keys[0] if problem.code == "distribution-shift" else ""
        ours, theirs = train.scales.get(key), other.scales.get(key)
        if ours is None or theirs is None:
            yield problem
        elif not ours.is_like(theirs):
            yield replace(
                problem,
                message=f"{quote(key)} has {ours} in the training data, but {theirs} in the other",
                help="give both pipelines the same rescaling and normalisation; only the random "
                "augmentation should differ",
            )
        elif is_augmented():
            yield replace(
                problem,
                severity="info",
                message=Text(message_of(problem), "; augmentation may explain that"),
                help="to be sure, compare again with the training data's augmentation turned off",
            )
        else:
            yield problem
