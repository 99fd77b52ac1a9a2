"""Faults in a few rows, which barely move a distribution: missing values, infinities, outliers.

Fisher's exact test tells whether the other data has too many such rows. It needs some hundreds of
rows, so obvious faults, which sound data hardly ever has, are reported without it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.profiles.measures import KIND_MEASURES, SENTINELS
from nbfeed.profiles.suspects import Fence
from nbfeed.stats.chance import UNLIKELY, fisher_tail
from nbfeed.stats.histograms import Histogram

Kind = str | int | Fence  # a key of `Suspects.matches`

_MIN_INCREASE = 0.005
_MIN_OBVIOUS_ROWS, _MIN_OBVIOUS_SHARE = 3, 0.02
_MAX_MINORITY_SHARE = 1 / 3
_ADVICE = {
    "missing-values": "look for a failed join or a changed source, or fill them as in training",
    "non-finite": "look for a division by zero or an overflow where the column is made",
    "sentinel-values": "if it stands for a missing value, turn it into one, as in training",
    "new-outliers": "look for a change of units, or for a placeholder, in those rows",
}


@dataclass(frozen=True)
class Excess:
    """A test of whether the other data has too many rows of one kind, such as infinite ones.

    `matches` are those rows, and `train_count` is their number in the training data. Tests of one
    `family` share their allowance of false alarms.
    """

    code: str
    family: str
    description: str
    matches: MatchingRows
    train_count: int
    rows: tuple[int, int]
    is_upper_bound: bool = False
    is_obvious: bool = False

    @property
    def could_be_real(self) -> bool:
        """Whether there are enough such rows for any split of them to be unlikely."""
        share = self.rows[1] / max(sum(self.rows), 1)
        return bool(share ** (self.matches.count + self.train_count) < UNLIKELY)

    def is_real(self, families: Counter[str]) -> bool:
        """Whether the excess is large and beyond chance. `families` counts each family's tests."""
        (train_rows, other_rows), count = self.rows, self.matches.count
        if not (count and train_rows):
            return False
        train_count = min(self.train_count, train_rows)
        enough = max(_MIN_OBVIOUS_ROWS, _MIN_OBVIOUS_SHARE * other_rows)
        if self.is_obvious and not train_count and count >= enough:
            return True
        train_share = train_count / train_rows
        if train_count and count / other_rows < max(2 * train_share, train_share + _MIN_INCREASE):
            return False
        chance = fisher_tail(count, other_rows, train_count, train_rows)
        return chance * max(families[self.family], 1) < UNLIKELY

    def finding(self, key: str, display_name: str, is_real: bool = True) -> Finding:
        """The finding for the column `key`. It is only a note unless `is_real`."""
        share = self.matches.count / self.rows[1]
        before = "none"
        if self.train_count:
            before = _percent(min(self.train_count / self.rows[0], 1))
            before = f"at most {before}" if self.is_upper_bound else before
        return finding(
            self.code,
            f"{display_name} {self.description} in {self.matches.count:,} of the other data's "
            f"{counted(self.rows[1], 'row')} ({_percent(share)}), against {before} of the "
            "training rows",
            _ADVICE[self.code],
            keys=[key],
            count=self.matches.count,
            rows=self.matches.rows,
            severity=None if is_real else "info",
        )


def family_sizes(excesses: Iterable[Excess]) -> Counter[str]:
    """Count the `excesses` per family, except tests that cannot fail (Tarone's correction)."""
    return Counter(excess.family for excess in excesses if excess.could_be_real)


def missing_rows(train: ColumnProfile, other: ColumnProfile, rows: tuple[int, int]) -> Excess:
    """The test for too many missing rows in `other`. `rows` has each side's row count."""
    matches = MatchingRows(other.missing, list(other.missing_rows))
    return Excess("missing-values", "missing", "has no value", matches, train.missing, rows)


def excesses(pair: Pair, rows: tuple[int, int]) -> dict[Kind, Excess]:
    """A test for each kind of suspect row in `pair`. `rows` has each side's row count."""
    histogram, suspects = pair.train_column.measures[pair.name], pair.suspects
    if suspects is None or not isinstance(histogram, Histogram) or pair.name == "mean":
        return {}
    by_kind: dict[Kind, Excess] = {}

    def add(kind: Kind, code: str, family: str, description: str, train_count: int) -> None:
        if (matches := suspects.matches[kind]).count or train_count:
            is_upper_bound = pair.is_per_element or isinstance(kind, Fence)
            is_obvious = _is_obvious(kind, suspects.expected.fences)
            by_kind[kind] = Excess(
                code, family, description, matches, train_count, rows, is_upper_bound, is_obvious
            )

    nan = "NaT" if pair.type.is_time else "NaN"
    add("missing", "missing-values", "missing", f"holds {nan}", histogram.missing)
    add("infinite", "non-finite", "infinite", "holds an infinity", sum(histogram.infinities))
    if not isinstance(pair.train, Histogram) or not pair.other.count:
        return by_kind
    if (isinstance(pair.name, int) or pair.name == "values") and not pair.type.is_time:
        for value in SENTINELS:
            if value in histogram.sentinels or value in suspects.matches:
                family = "nines" if abs(value) >= 99 else "small sentinels"
                train_count = histogram.sentinels.get(value, 0)
                add(value, "sentinel-values", family, f"holds {value}", train_count)
    for fence in suspects.expected.fences:
        family = "outliers" if fence.outside else "distant" if fence.is_distant else "beyond all"
        # Wording takes time, and a fence that no row crosses gives no finding.
        description = _describe_outliers(pair, fence) if suspects.matches[fence].count else ""
        add(fence, "new-outliers", family, description, fence.outside)
    return by_kind


def _is_obvious(kind: Kind, fences: tuple[Fence, ...]) -> bool:
    """Whether such values are so rare in sound data that a few rows need no test."""
    if isinstance(kind, int):
        return abs(kind) >= 99 and any(not (f.outside or f.low <= kind <= f.high) for f in fences)
    return kind.is_distant if isinstance(kind, Fence) else kind == "infinite"


def excess_findings(
    pair: Pair, by_kind: dict[Kind, Excess], families: Counter[str], has_shifted: bool
) -> Iterator[Finding]:
    """The findings of a pair's tests.

    A shift brings new values with it, so with `has_shifted` only separate clusters are reported.
    """
    key, name = pair.train_column.key, pair.display_name
    real = {kind: excess for kind, excess in by_kind.items() if excess.is_real(families)}
    yield from (real[kind].finding(key, name) for kind in ("missing", "infinite") if kind in real)
    for kind, excess in by_kind.items():
        is_noted = kind == "missing" or (excess.is_obvious and not isinstance(kind, Fence))
        is_explained = excess.train_count or (has_shifted and isinstance(kind, int))
        if is_noted and kind not in real and not is_explained:
            yield excess.finding(key, name, is_real=False)
    if has_shifted:
        max_rows = _MAX_MINORITY_SHARE * pair.rows[1]
        real = {kind: excess for kind, excess in real.items() if excess.matches.count <= max_rows}
    sentinels = [kind for kind in real if isinstance(kind, int) and _is_a_spike(pair.other, kind)]
    yield from (real[value].finding(key, name) for value in sentinels)
    for fence in (kind for kind in real if isinstance(kind, Fence)):
        explained = sum(
            real[v].matches.count for v in sentinels if not fence.low <= v <= fence.high
        )
        rest = replace(
            real[fence], matches=MatchingRows(max(real[fence].matches.count - explained, 0))
        )
        if rest.is_real(families) and (not has_shifted or _stands_apart(pair.other, fence)):
            yield real[fence].finding(key, name)
            break


def _is_a_spike(histogram: Histogram, value: int) -> bool:
    """Whether a value is far more common than its neighbours, or far from them."""
    count = histogram.sentinels.get(value, 0)
    wide = histogram.converted(np.dtype(np.float64))
    reach = max(abs(value) / 10, 1)
    below, above = np.flatnonzero(wide.highs < value)[-1:], np.flatnonzero(wide.lows > value)[:1]
    near = [*below[value - wide.highs[below] <= reach], *above[wide.lows[above] - value <= reach]]
    return count > 3 * int(wide.counts[near].max(initial=0))


def _stands_apart(histogram: Histogram, fence: Fence) -> bool:
    """Whether most outliers are farther from the values inside the fence than those are spread."""
    wide = histogram.converted(np.dtype(np.float64))
    is_inside = (wide.highs >= fence.low) & (wide.lows <= fence.high)
    if not is_inside.any():
        return False
    low, high = wide.lows[is_inside][0].item(), wide.highs[is_inside][-1].item()
    is_far = (wide.highs < 2 * low - high) | (wide.lows > 2 * high - low)
    return bool(2 * wide.counts[is_far].sum() > wide.counts[~is_inside].sum())


def _describe_outliers(pair: Pair, fence: Fence) -> str:
    train, other = pair.train, pair.other
    reached = []
    if other.lows[0].item() < fence.low:
        reached.append(f"down to {pair.text(other.lows[0])}")
    if other.highs[-1].item() > fence.high:
        reached.append(f"up to {pair.text(other.highs[-1])}")
    usual = train.lows[0], train.highs[-1]
    noun = "value" if isinstance(pair.name, int) or pair.name == "values" else pair.name
    if noun in KIND_MEASURES and KIND_MEASURES[noun].counts:
        noun = f"{KIND_MEASURES[noun].counts} count"
    span = " to ".join(dict.fromkeys(map(pair.text, usual)))
    return f"has a far-off {noun} ({' and '.join(reached)}, where training has {span})"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
