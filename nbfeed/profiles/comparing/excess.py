"""Faults in a few rows, which barely move a distribution: missing, infinite and far-off values.

Each is a kind of row that the other data has too many of, by Fisher's exact test. That needs some
hundreds of rows, so values that sound data hardly ever holds are warned of without it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.checks.tally import Hits
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.profiles.measures import SENTINELS
from nbfeed.profiles.suspects import Fence
from nbfeed.stats.chance import UNLIKELY, fisher_tail
from nbfeed.stats.histograms import Histogram

_SMALLEST_GAIN = 0.005
_FEWEST_BLATANT_ROWS, _SMALLEST_BLATANT_SHARE = 3, 0.02
_LARGEST_MINORITY = 1 / 3
_ADVICE = {
    "missing-values": "look for a failed join or a changed source, or fill them as in training",
    "non-finite": "look for a division by zero or an overflow where the column is made",
    "sentinel-values": "if it stands for a missing value, turn it into one, as in training",
    "new-outliers": "look for a change of units, or for a placeholder, in those rows",
}


@dataclass(frozen=True)
class Excess:
    """`hits` are the other data's rows of a kind. `known` counts that kind in the training data.

    Tests of one `family` share their allowance of false alarms.
    """

    code: str
    family: str
    what: str
    hits: Hits
    known: int
    rows: tuple[int, int]
    is_bound: bool = False
    is_blatant: bool = False

    @property
    def could_be_real(self) -> bool:
        """Whether there are enough such rows for any split of them to be unlikely."""
        share = self.rows[1] / max(sum(self.rows), 1)
        return bool(share ** (self.hits.count + self.known) < UNLIKELY)

    def is_real(self, families: Counter[str]) -> bool:
        (ours, theirs), count = self.rows, self.hits.count
        if not (count and ours):
            return False
        known = min(self.known, ours)
        enough = max(_FEWEST_BLATANT_ROWS, _SMALLEST_BLATANT_SHARE * theirs)
        if self.is_blatant and not known and count >= enough:
            return True
        if known and count / theirs < max(2 * known / ours, known / ours + _SMALLEST_GAIN):
            return False
        return fisher_tail(count, theirs, known, ours) * max(families[self.family], 1) < UNLIKELY

    def finding(self, key: str, subject: str, is_real: bool = True) -> Finding:
        share = self.hits.count / self.rows[1]
        before = "none"
        if self.known:
            before = "at most " * self.is_bound + _percent(min(self.known / self.rows[0], 1))
        return finding(
            self.code,
            f"{subject} {self.what} in {self.hits.count:,} of the other data's "
            f"{counted(self.rows[1], 'row')} ({_percent(share)}), against {before} of the "
            "training rows",
            _ADVICE[self.code],
            keys=[key],
            count=self.hits.count,
            rows=self.hits.rows,
            severity=None if is_real else "info",
        )


def family_sizes(excesses: Iterable[Excess]) -> Counter[str]:
    """Tarone's correction: a test that could never fail takes no share of the false alarms."""
    return Counter(one.family for one in excesses if one.could_be_real)


def missing_rows(train: ColumnProfile, other: ColumnProfile, rows: tuple[int, int]) -> Excess:
    hits = Hits(other.missing, list(other.missing_rows))
    return Excess("missing-values", "missing", "has no value", hits, train.missing, rows)


def excesses(pair: Pair, rows: tuple[int, int]) -> dict[str | int | Fence, Excess]:
    """Each kind of suspect row that either side has, under its key in `Suspects.hits`."""
    ours, suspects = pair.train.measures[pair.name], pair.suspects
    if suspects is None or not isinstance(ours, Histogram) or pair.name == "mean":
        return {}
    found: dict[str | int | Fence, Excess] = {}

    def add(kind: str | int | Fence, code: str, family: str, what: str, known: int) -> None:
        if known or suspects.hits[kind].count:
            hits, is_bound = suspects.hits[kind], pair.is_of_elements or isinstance(kind, Fence)
            is_blatant = _is_blatant(kind, suspects.expected.fences)
            found[kind] = Excess(code, family, what, hits, known, rows, is_bound, is_blatant)

    nan = "NaT" if pair.type.is_time else "NaN"
    add("missing", "missing-values", "missing", f"holds {nan}", ours.missing)
    add("infinite", "non-finite", "infinite", "holds an infinity", sum(ours.infinities))
    if not isinstance(pair.ours, Histogram) or not pair.theirs.count:
        return found
    if (isinstance(pair.name, int) or pair.name == "values") and not pair.type.is_time:
        for value in (one for one in SENTINELS if one in ours.sentinels or one in suspects.hits):
            family = "nines" if abs(value) >= 99 else "small sentinels"
            add(value, "sentinel-values", family, f"holds {value}", ours.sentinels.get(value, 0))
    for fence in suspects.expected.fences:
        family = "outliers" if fence.outside else "distant" if fence.is_distant else "beyond all"
        # Wording takes time, and a fence that no row crosses gives no finding.
        what = _outside(pair, fence) if suspects.hits[fence].count else ""
        add(fence, "new-outliers", family, what, fence.outside)
    return found


def _is_blatant(kind: str | int | Fence, fences: tuple[Fence, ...]) -> bool:
    if isinstance(kind, int):
        return abs(kind) >= 99 and any(not (f.outside or f.low <= kind <= f.high) for f in fences)
    return kind.is_distant if isinstance(kind, Fence) else kind == "infinite"


def excess_findings(
    pair: Pair, found: dict[str | int | Fence, Excess], families: Counter[str], has_shifted: bool
) -> Iterator[Finding]:
    """A shift brings new values with it. Beside one, only those that stand apart are told."""
    key = pair.train.key
    real = {kind: one for kind, one in found.items() if one.is_real(families)}
    yield from (real[k].finding(key, pair.subject) for k in ("missing", "infinite") if k in real)
    for kind, one in found.items():
        is_noted = kind == "missing" or (one.is_blatant and not isinstance(kind, Fence))
        if is_noted and not (kind in real or one.known or (has_shifted and isinstance(kind, int))):
            yield one.finding(key, pair.subject, is_real=False)
    if has_shifted:
        most = _LARGEST_MINORITY * pair.rows[1]
        real = {kind: one for kind, one in real.items() if one.hits.count <= most}
    sentinels = [kind for kind in real if isinstance(kind, int) and _is_a_spike(pair.theirs, kind)]
    yield from (real[value].finding(key, pair.subject) for value in sentinels)
    for fence in (kind for kind in real if isinstance(kind, Fence)):
        explained = sum(real[v].hits.count for v in sentinels if not fence.low <= v <= fence.high)
        rest = replace(real[fence], hits=Hits(max(real[fence].hits.count - explained, 0)))
        if rest.is_real(families) and (not has_shifted or _stands_apart(pair.theirs, fence)):
            yield real[fence].finding(key, pair.subject)
            break


def _is_a_spike(numbers: Histogram, value: int) -> bool:
    """Whether a value is far commoner than its neighbours, or far from them."""
    count = numbers.sentinels.get(value, 0)
    wide = numbers.converted(np.dtype(np.float64))
    reach = max(abs(value) / 10, 1)
    below, above = np.flatnonzero(wide.highs < value)[-1:], np.flatnonzero(wide.lows > value)[:1]
    near = [*below[value - wide.highs[below] <= reach], *above[wide.lows[above] - value <= reach]]
    return count > 3 * int(wide.counts[near].max(initial=0))


def _stands_apart(numbers: Histogram, fence: Fence) -> bool:
    """Whether most values outside are farther from those inside than these are wide."""
    wide = numbers.converted(np.dtype(np.float64))
    is_inside = (wide.highs >= fence.low) & (wide.lows <= fence.high)
    if not is_inside.any():
        return False
    low, high = wide.lows[is_inside][0].item(), wide.highs[is_inside][-1].item()
    is_far = (wide.highs < 2 * low - high) | (wide.lows > 2 * high - low)
    return bool(2 * wide.counts[is_far].sum() > wide.counts[~is_inside].sum())


def _outside(pair: Pair, fence: Fence) -> str:
    ours, theirs = pair.ours, pair.theirs
    reached = [f"down to {pair.text(theirs.lows[0])}"] * (theirs.lows[0].item() < fence.low)
    reached += [f"up to {pair.text(theirs.highs[-1])}"] * (theirs.highs[-1].item() > fence.high)
    usual = ours.lows[0], ours.highs[-1]
    noun = "value" if isinstance(pair.name, int) or pair.name == "values" else pair.name
    noun = "channel count" if noun == "channels" else noun
    span = " to ".join(dict.fromkeys(map(pair.text, usual)))
    return f"has a far-off {noun} ({' and '.join(reached)}, where training has {span})"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
