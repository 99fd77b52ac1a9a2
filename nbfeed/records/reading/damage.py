"""The damage that a pass met: one finding for each kind in each file, and the records lost."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.wording import counted, quote_path
from nbfeed.records.reading.blocks import Damage


def describe(path: Path, damage: Damage) -> Finding:
    if damage.code == "not-tfrecord":
        message = f"{quote_path(path)} cannot be read as TFRecords: {damage.problem}"
        return finding(damage.code, message, damage.help)
    within = " of the uncompressed data" if damage.is_compressed else ""
    place = f"{quote_path(path)}, record {damage.record} at byte {damage.offset}{within}"
    return finding(
        damage.code, f"{place}: {damage.problem}", damage.help, count=1, rows=[damage.record]
    )


def empty_member(path: Path, byte: int) -> Finding:
    return finding(
        "empty-gzip-member",
        f"{quote_path(path)} has an empty gzip member at byte {byte:,}, where TensorFlow stops "
        "in silence, though more records follow",
        "export the file again; when joining shards with cat, leave out the empty ones",
    )


@dataclass
class _Entry:
    first: Finding
    records: list[int] = field(default_factory=list)
    count: int = 0
    latest: int | None = None


@dataclass
class _Loss:
    records: int = 0
    is_exact: bool = True


class DamageLog:
    def __init__(self) -> None:
        self._entries: dict[tuple[Path, str], _Entry] = {}
        self._losses: dict[Path | None, _Loss] = defaultdict(_Loss)

    def add(self, path: Path, damage: Damage) -> None:
        entry = self._entries.setdefault((path, damage.code), _Entry(describe(path, damage)))
        is_new = damage.record != entry.latest
        if is_new:
            entry.records = [*entry.records, damage.record][:SHOWN_ROWS]
            entry.count, entry.latest = entry.count + (damage.lost or 1), damage.record
        # Other protos are intact frames, which a schema file's row count says nothing about.
        loss = self._losses[None if damage.code == "not-example" else path]
        is_cut = damage.code == "truncated-record" and not damage.is_compressed
        loss.records += damage.lost or is_cut
        loss.is_exact &= damage.lost is not None

    def count_exactly(self, path: Path, intact: int, written: int | None) -> None:
        """Where the schema file says how many records there were, the loss is known exactly."""
        if written is not None and written >= intact:
            self._losses[path] = _Loss(written - intact)

    @property
    def findings(self) -> list[Finding]:
        return [
            replace(
                entry.first,
                message=entry.first.message
                + (f" ({entry.count:,} records in all)" if entry.count > 1 else ""),
                count=entry.count if entry.first.rows else 0,
                rows=tuple(entry.records) if entry.first.rows else (),
            )
            for entry in self._entries.values()
        ]

    @property
    def lost(self) -> str:
        records = sum(loss.records for loss in self._losses.values())
        if all(loss.is_exact for loss in self._losses.values()):
            return counted(records, "record")
        return (
            f"at least {counted(records, 'record')}" if records else "an unknown number of records"
        )
