"""The differences in one column's values, with one finding for each cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations

from nbfeed.findings import Finding, finding
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import joined, quote
from nbfeed.kinds import KINDS
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.excess import Excess, excess_findings, excesses, missing_rows
from nbfeed.profiles.comparing.pairs import Pair, pairs_of
from nbfeed.profiles.comparing.shift import Shift, largest_gap, shift_of
from nbfeed.profiles.comparing.unseen import unseen_finding
from nbfeed.profiles.measures import KIND_MEASURES, Name
from nbfeed.stats.chance import UNLIKELY, fisher_tail
from nbfeed.stats.counts import Counts
from nbfeed.stats.histograms import Histogram

_MAX_SWAP_CANDIDATES = 16


class Differences:
    """Compares one column's profiles. `rows` has each side's row count; `overlap` is `Pair`'s.

    After `findings`, `shifts` has each measure's distance, and `flagged` the measures with a
    warning. In both, the name None stands for the missing rows.
    """

    def __init__(
        self, train: ColumnProfile, other: ColumnProfile, rows: tuple[int, int], overlap: int
    ) -> None:
        self.train, self.other, self.rows = train, other, rows
        self.pairs = {pair.name: pair for pair in pairs_of(train, other, rows, overlap)}
        self.shifts: dict[Name | None, float] = {}
        self.flagged: set[Name | None] = set()
        self._missing = missing_rows(train, other, rows)
        self._excesses = {name: excesses(pair, rows) for name, pair in self.pairs.items()}

    def excesses(self) -> Iterator[Excess]:
        """Each test for too many suspect rows that applies to this column."""
        yield self._missing
        for by_kind in self._excesses.values():
            yield from by_kind.values()

    def findings(self, families: Counter[str], columns: int) -> list[Finding]:
        """The findings. `families` and `columns` count the table's tests, to limit false alarms."""
        by_name: dict[Name | None, list[Finding]] = {}
        by_name[None] = list(self._missing_findings(families, columns))
        measures = sum(isinstance(name, str) for name in self.pairs)
        if measures < len(self.pairs):  # The columns that were ruled out count as tests too.
            measures += self.train.type.width
        for name, pair in self.pairs.items():
            by_name[name] = list(self._pair_findings(pair, families, columns * measures))
        by_name[None] += self._lost_kind_findings()
        self._drop_consequences(by_name)
        self.flagged = {n for n in by_name if any(f.severity != "info" for f in by_name[n])}
        matrix = {name: by_name.pop(name) for name in self.train.matrix_columns if name in by_name}
        return [*chain(*by_name.values()), *self._matrix_findings(matrix)]

    def left_out(self) -> Iterator[str]:
        """Entries for `left_out` about categories that one side did not keep."""
        key = quote(self.train.key)
        for pair in self.pairs.values():
            if not isinstance(pair.train, Counts):
                if self.train.is_named_like_ids and not pair.train.is_exact:
                    yield f"unseen ids of {key}, which are not all listed"
                continue
            if pair.train.unlisted and len(pair.train.values):
                listed = len(pair.train.values)
                yield f"unseen-categories of {key}, past the {listed:,} that the profile lists"
            elif pair.train.unlisted or pair.other.unlisted:
                yield f"the categories of {key}, which are near-unique or too many"

    def _missing_findings(self, families: Counter[str], columns: int) -> Iterator[Finding]:
        key, rows = self.train.key, self.rows
        shares = self.train.missing / rows[0], self.other.missing / rows[1]
        shift = Shift("have no value", shares, abs(shares[0] - shares[1]))
        self.shifts[None] = shift.distance
        # A sparse column cannot shift far by losing all of its values.
        chance = fisher_tail(rows[0] - self.train.missing, rows[0], 0, rows[1])
        is_emptied = shares[1] == 1 and (not shares[0] or chance * columns < UNLIKELY)
        has_shifted = is_emptied or shift.is_real(rows, columns)
        if has_shifted:
            matches = self._missing.matches
            yield replace(
                shift.finding(key, quote(key)), count=matches.count, rows=tuple(matches.rows)
            )
        # Both are reported, so that ignoring an expected shift does not hide lost values.
        is_real = (has_shifted and shares[1] > shares[0]) or self._missing.is_real(families)
        if is_real or (shares[1] and not shares[0]):
            yield self._missing.finding(key, quote(key), is_real)

    def _lost_kind_findings(self) -> Iterator[Finding]:
        """A shift if the training data has cells of a kind, and the other data only other bytes."""
        if (sizes := self.pairs.get("size")) is None:
            return
        for kind in (kind for kind in KINDS if kind.measures):
            name = kind.measures[0].name
            if name in self.train.measures and name not in self.other.measures:
                share = self.train.measures[name].count / max(sizes.train.count, 1)
                shift = Shift(f"are {kind.noun}s", (share, 0), share)
                if shift.is_real(sizes.sample_sizes, 1):
                    yield shift.finding(self.train.key, quote(self.train.key))

    def _pair_findings(self, pair: Pair, families: Counter[str], tests: int) -> Iterator[Finding]:
        if (unseen := unseen_finding(pair)) is not None:
            yield unseen
        if pair.train_column.type.is_time and _is_later(pair):
            self.shifts[pair.name] = 1.0
            yield finding(
                "distribution-shift",
                f"{pair.display_name} is later in all the other rows, so the split goes by time",
                "that is right for a forecast; expect other columns to shift with it",
                keys=[self.train.key],
                severity="info",
            )
            return
        shift = shift_of(pair, unseen is not None and unseen.severity != "info")
        has_shifted = shift is not None and shift.is_real(pair.sample_sizes, tests)
        if shift is not None:
            full_shift = shift if unseen is None else shift_of(pair) or shift
            self.shifts[pair.name] = full_shift.distance
            if has_shifted:
                yield shift.finding(self.train.key, pair.display_name)
        yield from excess_findings(pair, self._excesses[pair.name], families, has_shifted)

    def _drop_consequences(self, by_name: dict[Name | None, list[Finding]]) -> None:
        """Drop the findings that only follow from those of a more specific measure."""

        def codes(*names: Name | None) -> set[str]:
            return {f.code for name in names for f in by_name.get(name, ()) if f.severity != "info"}

        def drop(name: Name, reported: set[str]) -> None:
            if name in by_name:
                by_name[name] = [f for f in by_name[name] if f.code not in reported]

        drop("mean", codes(*self.train.matrix_columns))
        drop("values", codes("mean"))
        for measure in KIND_MEASURES.values():
            if measure.follows:
                drop(measure.name, codes(measure.follows))
        if codes(*KIND_MEASURES):
            drop("size", codes("size"))

    def _matrix_findings(self, matrix_columns: dict[int, list[Finding]]) -> Iterator[Finding]:
        """One finding for all matrix columns with the same fault, which describes the worst."""
        groups = defaultdict(list)
        for index, findings in matrix_columns.items():
            for f in findings:
                groups[f.code, f.severity].append((index, f))
        for (code, _), group in groups.items():
            group.sort(key=lambda item: (-item[1].count, -round(self.shifts.get(item[0], 0), 1)))
            (_, worst), *others = group
            if others:
                rest = [self.train.display_name(index) for index in sorted(dict(others))]
                message = Text(message_of(worst), f"; likewise {joined(rest, 4)}")
                worst = replace(worst, message=message)
            if code == "distribution-shift" and (swaps := self._swaps(sorted(dict(group)))):
                worst = replace(worst, help=f"{joined(swaps)} look swapped; stack both alike")
            yield worst

    def _swaps(self, shifted: list[int]) -> list[str]:
        """The names of two columns that each match the other's training data better, if any."""

        def fits(train_index: int, other_index: int) -> bool:
            distance = largest_gap(self.pairs[train_index].train, self.pairs[other_index].other)[2]
            return distance < self.shifts[other_index] / 2

        if len(shifted) > _MAX_SWAP_CANDIDATES:
            return []
        swapped = ((a, b) for a, b in combinations(shifted, 2) if fits(a, b) and fits(b, a))
        return [self.train.display_name(index) for index in next(swapped, ())]


def _is_later(pair: Pair) -> bool:
    """Whether the other side begins where the training data ends, or after that."""
    train, other = pair.train, pair.other
    if not (
        isinstance(train, Histogram) and train.count and other.count and pair.type.numpy.kind == "M"
    ):
        return False
    if pair.overlap > 1:  # the first windows of the other side look back on training steps
        _, shares, distance = largest_gap(train, other)
        return distance > 0.9 and shares[0] > shares[1]
    return bool(other.lows[0] >= train.highs[-1] > train.lows[0])
