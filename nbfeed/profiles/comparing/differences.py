"""All that differs in the values of one column, with one finding for each cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from nbfeed.findings import Finding
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import joined, quote
from nbfeed.profiles.categories import Categories
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.excess import Excess, excess_findings, excesses, missing_rows
from nbfeed.profiles.comparing.pairs import Pair, pairs_of
from nbfeed.profiles.comparing.shift import Shift, shift_of, widest_cut
from nbfeed.profiles.comparing.unseen import unseen_finding
from nbfeed.profiles.measures import OF_IMAGES, Name
from nbfeed.stats.chance import UNLIKELY, fisher_tail

_MOST_TRIED_FOR_A_SWAP = 16


class Differences:
    """After `findings`, `shifts` has each measure's distance, and `flagged` those at fault.

    The missing rows go by the name None.
    """

    def __init__(self, train: ColumnProfile, other: ColumnProfile, rows: tuple[int, int]) -> None:
        self.train, self.other, self.rows = train, other, rows
        self.pairs = {pair.name: pair for pair in pairs_of(train, other, rows)}
        self.shifts: dict[Name | None, float] = {}
        self.flagged: set[Name | None] = set()
        self._missing = missing_rows(train, other, rows)
        self._excesses = {name: excesses(pair, rows) for name, pair in self.pairs.items()}

    def excesses(self) -> Iterator[Excess]:
        yield self._missing
        for found in self._excesses.values():
            yield from found.values()

    def findings(self, families: Counter[str], columns: int) -> list[Finding]:
        found: dict[Name | None, list[Finding]] = {None: [*self._of_missing(families, columns)]}
        for name, pair in self.pairs.items():
            found[name] = list(self._of_pair(pair, families, columns * len(self.pairs)))
        found[None] += self._of_other_bytes()
        self._drop_consequences(found)
        self.flagged = {
            name for name, some in found.items() if any(one.severity != "info" for one in some)
        }
        places = {name: found.pop(name) for name in self.train.places if name in found}
        return [one for some in found.values() for one in some] + list(self._of_matrix(places))

    def left_out(self) -> Iterator[str]:
        """Categories that one side has not kept."""
        key = quote(self.train.key)
        for pair in self.pairs.values():
            if not isinstance(pair.ours, Categories):
                continue
            if pair.ours.unlisted and len(pair.ours.values):
                listed = len(pair.ours.values)
                yield f"unseen-categories of {key}, past the {listed:,} that the profile lists"
            elif pair.ours.unlisted or pair.theirs.unlisted:
                yield f"the categories of {key}, which are near-unique or too many"

    def _of_missing(self, families: Counter[str], columns: int) -> Iterator[Finding]:
        key, rows = self.train.key, self.rows
        shares = self.train.missing / rows[0], self.other.missing / rows[1]
        shift = Shift("have no value", shares, abs(shares[0] - shares[1]))
        self.shifts[None] = shift.distance
        # A sparse column cannot shift far by losing all of its values.
        chance = fisher_tail(rows[0] - self.train.missing, rows[0], 0, rows[1])
        is_emptied = shares[1] == 1 and (not shares[0] or chance * columns < UNLIKELY)
        has_shifted = is_emptied or shift.is_real(rows, columns)
        if has_shifted:
            hits = self._missing.hits
            yield replace(shift.finding(key, quote(key)), count=hits.count, rows=tuple(hits.rows))
        # Both are reported, so that ignoring an expected shift does not hide lost values.
        is_real = (has_shifted and shares[1] > shares[0]) or self._missing.is_real(families)
        if is_real or (shares[1] and not shares[0]):
            yield self._missing.finding(key, quote(key), is_real)

    def _of_other_bytes(self) -> Iterator[Finding]:
        """Images on one side, and none on the other."""
        has_images = ["format" in column.measures for column in (self.train, self.other)]
        if has_images == [True, False] and "size" in self.pairs:
            ours = self.train.measures["format"].count / max(self.pairs["size"].ours.count, 1)
            shift = Shift("are images", (ours, 0), ours)
            if shift.is_real(self.pairs["size"].sample_sizes, 1):
                yield shift.finding(self.train.key, quote(self.train.key))

    def _of_pair(self, pair: Pair, families: Counter[str], tests: int) -> Iterator[Finding]:
        if (unseen := unseen_finding(pair)) is not None:
            yield unseen
        shift = shift_of(pair, unseen is not None and unseen.severity != "info")
        has_shifted = shift is not None and shift.is_real(pair.sample_sizes, tests)
        if shift is not None:
            whole = shift if unseen is None else shift_of(pair) or shift
            self.shifts[pair.name] = whole.distance
            if has_shifted:
                yield shift.finding(self.train.key, pair.subject)
        yield from excess_findings(pair, self._excesses[pair.name], families, has_shifted)

    def _drop_consequences(self, found: dict[Name | None, list[Finding]]) -> None:
        """Where one measure follows from another, the more telling one speaks for both."""

        def codes(*names: Name | None) -> set[str]:
            return {f.code for name in names for f in found.get(name, ()) if f.severity != "info"}

        def drop(name: Name, told: set[str]) -> None:
            if name in found:
                found[name] = [one for one in found[name] if one.code not in told]

        drop("mean", codes(*self.train.places))
        drop("values", codes("mean"))
        drop("height", codes("width"))
        if codes(*OF_IMAGES):
            drop("size", codes("size"))

    def _of_matrix(self, places: dict[int, list[Finding]]) -> Iterator[Finding]:
        """A finding covers all the columns that share its fault, and tells of the worst."""
        groups = defaultdict(list)
        for place, some in places.items():
            for one in some:
                groups[one.code, one.severity].append((place, one))
        for (code, _), group in groups.items():
            group.sort(key=lambda one: (-one[1].count, -round(self.shifts.get(one[0], 0), 1)))
            (_, worst), *others = group
            if others:
                rest = [self.train.subject(place) for place in sorted(dict(others))]
                worst = replace(
                    worst, message=Text(message_of(worst), f"; likewise {joined(rest, 4)}")
                )
            if code == "distribution-shift" and (swaps := self._swaps(sorted(dict(group)))):
                worst = replace(worst, help=f"{joined(swaps)} look swapped; stack both alike")
            yield worst

    def _swaps(self, shifted: list[int]) -> list[str]:
        """Two columns of which each is much more like the other's training data than its own."""

        def fits(ours: int, theirs: int) -> bool:
            distance = widest_cut(self.pairs[ours].ours, self.pairs[theirs].theirs)[2]
            return distance < self.shifts[theirs] / 2

        if len(shifted) > _MOST_TRIED_FOR_A_SWAP:
            return []
        swapped = (two for two in combinations(shifted, 2) if fits(*two) and fits(*two[::-1]))
        return [self.train.subject(place) for place in next(swapped, ())]
