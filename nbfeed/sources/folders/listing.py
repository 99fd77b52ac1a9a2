"""The files of an image folder, found without opening them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.codes import Severity
from nbfeed.findings.wording import counted, joined, quote_path
from nbfeed.kinds.images.headers import format_named
from nbfeed.records.reading.detect import is_record_file
from nbfeed.storage.names import ShardName
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.remote.stores import Entry
from nbfeed.storage.store_paths import AnyPath, StorePath, entries_of, in_code

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_MADE_BY_TOOLS = ("__MACOSX", "__pycache__")
_RECORDINGS = {
    **dict.fromkeys((".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aif", ".aiff"), "audio"),
    **dict.fromkeys((".mp4", ".avi", ".mov", ".mkv", ".webm"), "video"),
}


@dataclass(frozen=True)
class Listing:
    """A folder's files, as sorted relative paths with forward slashes."""

    images: list[str]
    others: list[str]

    @classmethod
    def of(cls, folder: AnyPath) -> "Listing":
        listing = cls([], [])
        for name in walk(folder):
            (listing.images if format_named(name) else listing.others).append(name)
        return listing


def visible(folder: AnyPath) -> list[Entry | os.DirEntry[str]]:
    """A folder's entries, without hidden ones. In a store, `a//b` has a folder with no name."""
    shown = [
        e for e in entries_of(folder) if not e.name.startswith(".") and e.name not in _MADE_BY_TOOLS
    ]
    return sorted(shown, key=lambda entry: entry.name)


@cached_listings()
def walk(folder: AnyPath) -> list[str]:
    """The relative paths of all files in `folder`. Links are followed, unless they form a loop."""
    if isinstance(folder, StorePath):
        folder.list_tree()
    return list(_walk(folder, "", ()))


def _walk(folder: AnyPath, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    if isinstance(folder, Path):
        real = Path(os.path.realpath(folder))
        if any(parent.is_relative_to(real) for parent in above):
            return
        above = (*above, real)
    for entry in visible(folder):
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above)
        else:
            yield prefix + entry.name


@cached_listings()
def is_image_folder(path: AnyPath) -> bool:
    """Whether `path` holds images, and neither records nor Parquet, which take precedence."""
    if not path.is_dir():
        return False
    loose = [entry.name for entry in visible(path) if entry.is_file()]
    # Opening every image and annotation would take long, so the first of each stands for all.
    samples = {format_named(n) or (n.lower().endswith(".xml") or n): n for n in reversed(loose)}
    if any(ShardName.parse(name) or is_record_file(path / name) for name in samples.values()):
        return False
    listing = Listing.of(path)
    return bool(listing.images) and not any(_is_parquet(path, name) for name in listing.others)


def refuse_recordings(folder: AnyPath) -> None:
    """Raise for a folder of sound or video files, which would otherwise be opened as Parquet."""
    names = walk(folder)
    suffixes = Counter(os.path.splitext(name)[1] for name in names)
    for suffix, count in suffixes.most_common():
        kind = _RECORDINGS.get(suffix.lower())
        if kind is None or any(_is_parquet(folder, name) for name in names):
            continue
        paths = f"sorted(Path({in_code(folder)!r}).rglob('*{suffix}'))"
        what = counted(count, f"{suffix[1:].upper()} file")
        message = f"{quote_path(folder)} holds {what}, and nbfeed does not decode {kind}"
        advice = (
            "to export their bytes, call nbfeed.write_tfrecord(path, "
            f"{{{kind!r}: nbfeed.files({paths if isinstance(folder, Path) else 'urls'})}})"
        )
        raise DataError([finding("unsupported-type", message, advice)])


def _is_parquet(folder: AnyPath, name: str) -> bool:
    if "." in os.path.basename(name) or not (folder / name).is_file():
        return name.lower().endswith(PARQUET_SUFFIXES)
    with (folder / name).open("rb") as file:  # Hive gives its files no suffix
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
