"""The damage found in a pass: one finding for each kind in each file, and the records lost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, quote_path, separated
from nbfeed.records.reading.blocks import Damage
from nbfeed.storage.store_paths import AnyPath

_MAX_LISTED_PLACES = 15


def describe(path: AnyPath, damage: Damage, is_numbered: bool = True) -> Finding:
    """A finding for the damage. `is_numbered` is False after a loss of unknown size."""
    if damage.kind.is_of_whole_file:
        message = Text(quote_path(path), f" cannot be read as TFRecords: {damage.problem}")
        return finding(damage.code, message, damage.help)
    within = " of the uncompressed data" if damage.is_compressed else ""
    record = f"record {damage.record}" if is_numbered else "the record"
    place = Text(quote_path(path), f", {record} at byte {damage.offset}{within}")
    return finding(
        damage.code, Text(place, f": {damage.problem}"), damage.help, count=1, rows=[damage.record]
    )


def empty_member(path: AnyPath, byte: int) -> Finding:
    return finding(
        "empty-gzip-member",
        Text(
            quote_path(path),
            f" has an empty gzip member at byte {byte:,}, where TensorFlow stops in "
            "silence, though more records follow",
        ),
        "export the file again; when joining shards with cat, leave out the empty ones",
    )


@dataclass(frozen=True)
class Loss:
    """A number of skipped records. It is a lower bound unless `is_exact`."""

    records: int = 0
    is_exact: bool = True

    @classmethod
    def of(cls, damage: Damage) -> "Loss":
        is_cut = damage.kind.is_cut and not damage.is_compressed
        return cls(damage.lost or int(is_cut or bool(damage.size)), damage.lost is not None)

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.records + other.records, self.is_exact and other.is_exact)

    def __bool__(self) -> bool:
        return bool(self.records) or not self.is_exact

    def __str__(self) -> str:
        if self.is_exact:
            return counted(self.records, "record")
        if self.records:
            return f"at least {counted(self.records, 'record')}"
        return "an unknown number of records"


class Missing(NamedTuple):
    """What was lost between two intact records, and the first damage there."""

    loss: Loss
    path: AnyPath
    damage: Damage


@dataclass
class _Entry:
    """One kind of damage in one file. `unsized` is damage to its compression, which comes last."""

    first: Damage
    is_numbered: bool
    sized: list[Damage] = field(default_factory=list)
    unsized: list[Damage] = field(default_factory=list)
    records: list[int] = field(default_factory=list)
    places: int = 0
    size: int = 0
    loss: Loss = field(default_factory=Loss)

    def add(self, damage: Damage) -> None:
        self.loss += Loss.of(damage)
        if len(self.records) < SHOWN_ROWS and damage.record not in self.records:
            self.records.append(damage.record)
        if damage.size is not None:
            self.places, self.size = self.places + 1, self.size + damage.size
            if self.places <= _MAX_LISTED_PLACES:
                self.sized.append(damage)
        elif damage is not self.first and damage.kind.is_corrupt:
            self.unsized.append(damage)

    def later_places(self) -> Iterator[str]:
        if self.places > 1:
            listed = [
                f"byte {place.offset} ({counted(place.size or 0, 'byte')})" for place in self.sized
            ]
            yield (
                f"Likewise at {joined(listed[1:], _MAX_LISTED_PLACES, self.places - 1)}: "
                f"{counted(self.size, 'byte')} in {self.places:,} places"
            )
        yield from (f"Then {damage.problem}" for damage in self.unsized)


class DamageLog:
    """Accumulates the damage found in one pass.

    `missing` is keyed by the number of the next intact record in the whole data set. `too_large`
    has that number for each record that was skipped only for its size.
    """

    def __init__(self) -> None:
        self.missing: dict[int, Missing] = {}
        self.too_large: list[int] = []
        self._entries: dict[tuple[AnyPath, str], _Entry] = {}
        self._losses: dict[AnyPath, Loss] = defaultdict(Loss)
        self._written: dict[AnyPath, int] = {}
        self._numbered_until: dict[AnyPath, int] = {}

    def add(self, path: AnyPath, damage: Damage) -> None:
        if damage.lost is None:
            self._numbered_until.setdefault(path, damage.offset)
        if (path, damage.code) not in self._entries:
            is_numbered = damage.offset <= self._numbered_until.get(path, damage.offset)
            self._entries[path, damage.code] = _Entry(damage, is_numbered)
        self._entries[path, damage.code].add(damage)
        if not damage.kind.has_intact_frame:
            self._losses[path] += Loss.of(damage)

    def locate(self, next_record: int, path: AnyPath, damage: Damage) -> None:
        """Note where among the intact records the damage lies."""
        if damage.kind.is_too_large and damage.lost:
            self.too_large.append(next_record)
        elif loss := Loss.of(damage):
            before = self.missing.get(next_record, Missing(Loss(), path, damage))
            self.missing[next_record] = before._replace(loss=before.loss + loss)

    def count_exactly(self, path: AnyPath, intact: int, written: int | None) -> None:
        """Where the schema file says how many records there were, the loss is known exactly."""
        if written is not None and written >= intact:
            self._losses[path], self._written[path] = Loss(written - intact), written

    @property
    def findings(self) -> list[Finding]:
        return [self._finding(path, entry) for (path, _), entry in self._entries.items()]

    @property
    def has_only_foreign_files(self) -> bool:
        """Whether there is damage, and all of it is files that are no TFRecord files."""
        return {entry.first.kind.is_of_whole_file for entry in self._entries.values()} == {True}

    @property
    def unread(self) -> Loss:
        return sum(self._losses.values(), Loss())

    @property
    def lost(self) -> Loss:
        """All skipped records, including those that are not Examples."""
        others = (e.loss for e in self._entries.values() if e.first.kind.has_intact_frame)
        return sum(others, self.unread)

    def _finding(self, path: AnyPath, entry: _Entry) -> Finding:
        first, loss = describe(path, entry.first, entry.is_numbered), entry.loss
        if not first.rows:
            return first
        sentences = [message_of(first), *entry.later_places()]
        if not loss.is_exact and path in self._written:
            loss = self._losses[path]
            sentences.append(
                f"In all, {loss.records:,} of the {self._written[path]:,} records that were "
                "written cannot be read"
            )
        elif loss.is_exact and loss.records > 1:
            sentences[-1] += f" ({loss} in all)"
        elif not loss.is_exact and entry.places and entry.first.kind.is_corrupt:
            sentences.append("How many records are lost cannot be known")
        return replace(
            first,
            message=separated(". ", sentences),
            count=max(loss.records, 1),
            rows=tuple(entry.records),
        )
