"""The files of an image folder, found without opening them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbfeed.findings import Finding, finding
from nbfeed.findings.model import Severity
from nbfeed.findings.wording import counted, joined, quote_path
from nbfeed.imaging.headers import format_named
from nbfeed.records.reading.detect import is_record_file
from nbfeed.storage.names import ShardName

_PARQUET = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class Listing:
    """Sorted paths from the folder on, with forward slashes."""

    images: list[str]
    others: list[str]

    @classmethod
    def of(cls, folder: str) -> "Listing":
        listing = cls([], [])
        for name in walk(folder):
            (listing.images if format_named(name) else listing.others).append(name)
        return listing


def visible(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [one for one in entries if one.name[0] != "." and one.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: entry.name)


def walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """Links are followed, but for those that lead back to a folder on the way here."""
    real = os.path.realpath(folder)
    if any(Path(one).is_relative_to(real) for one in above):
        return
    for entry in visible(folder):
        if entry.is_dir():
            yield from walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name


def is_image_folder(path: Path) -> bool:
    """Whether it holds images, and neither records nor Parquet, which come first."""
    if not path.is_dir():
        return False
    loose = [entry.name for entry in visible(str(path)) if entry.is_file()]
    # Opening every image and annotation would take long, so the first of each stands for all.
    kinds = {format_named(n) or (n.lower().endswith(".xml") or n): n for n in reversed(loose)}
    if any(ShardName.parse(name) or is_record_file(path / name) for name in kinds.values()):
        return False
    listing = Listing.of(str(path))
    return bool(listing.images) and not any(_is_parquet(path, name) for name in listing.others)


def _is_parquet(folder: Path, name: str) -> bool:
    if "." in os.path.basename(name) or not (folder / name).is_file():
        return name.lower().endswith(_PARQUET)
    with (folder / name).open("rb") as file:  # Hive gives its files no ending
        return file.read(4) == b"PAR1"


def about_files(
    code: str,
    names: Sequence[str],
    noun: str,
    problem: str,
    advice: str,
    severity: Severity | None = None,
) -> Iterator[Finding]:
    """A finding that lists the first few names, if there are any."""
    if names:
        listed = joined([quote_path(name[:300]) for name in names[:5]], 5, len(names))
        verb = "is" if len(names) == 1 else "are"
        message = f"{counted(len(names), noun)} {verb} {problem}: {listed}"
        yield finding(code, message, advice, count=len(names), severity=severity)
