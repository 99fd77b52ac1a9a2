"""What an annotation file says of one image, and which of the folder's files it means."""

import math
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined, quote


@dataclass(slots=True)
class Annotated:
    """`size` is the stated width and height, 0 if unknown. A box is in pixels, by its corners."""

    file: str
    id: str
    size: tuple[int, int] = (0, 0)
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Annotations:
    images: list[Annotated]
    class_names: dict[int, str]
    findings: list[Finding]


def number(value: Any, what: str) -> float:
    """Text counts too. Raises ValueError with words for a finding."""
    try:
        if not isinstance(value, bool) and math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"has {quote(value)} as {what}")


def stated_size(width: Any, height: Any) -> tuple[int, int]:
    try:
        wide, tall = (round(number(side, "a size")) for side in (width, height))
    except ValueError:
        return 0, 0
    return (wide, tall) if 0 < wide < 2**31 and 0 < tall < 2**31 else (0, 0)


def unusable(problems: Sequence[str]) -> list[Finding]:
    """Each problem is a sentence that starts with a file's name."""
    if not problems:
        return []
    message = (
        f"{counted(len(problems), 'annotation')} cannot be used, and any image that such a one "
        f"describes is left out: {joined(problems, 5)}"
    )
    advice = "correct the annotations; with only some of its boxes, an image would mislead a model"
    return [finding("bad-annotation", message, advice, count=len(problems))]


def matched(wanted: Sequence[str], files: Sequence[str]) -> list[str | None]:
    """The file that each name means, if just one fits. Only `files` can be reached.

    Names are tried as they are, then in any letter case, then with any ending, and then with more
    or fewer folders before them. A file that one name has taken is not given to a looser one.
    """
    names = [posixpath.normpath(name.replace("\\", "/")) for name in wanted]
    free = set(files)
    found: list[str | None] = [name if name in free else None for name in names]
    spellings: list[tuple[Callable[[str], str], Callable[[str], str], bool]] = [
        (_folded, _folded, False),
        (_stem, _stem, False),
        (_folded, _stem, False),
        (_folded, _folded, True),
        (_stem, _stem, True),
    ]
    for of_name, of_file, is_partial in spellings:
        if not (open_places := [at for at, file in enumerate(found) if file is None]):
            break
        free -= set(found)
        whole, tails = defaultdict(list), defaultdict(list)
        for file in free:
            whole[key := of_file(file)].append(file)
            for tail in _tails(key) if is_partial else ():
                tails[tail].append(file)
        for at in open_places:
            key = of_name(names[at])
            fits = whole.get(key) or tails.get(key) or []
            if is_partial and not fits:
                fits = next((whole[tail] for tail in _tails(key) if tail in whole), [])
            found[at] = fits[0] if len(fits) == 1 else None
        if is_partial:  # two paths that end alike cannot both mean the one file
            claims = defaultdict(set)
            for at in open_places:
                claims[found[at]].add(names[at])
            for at in open_places:
                found[at] = found[at] if len(claims[found[at]]) == 1 else None
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    return posixpath.splitext(_folded(name))[0]


def _tails(path: str) -> list[str]:
    parts = path.rsplit("/", 32)
    return ["/".join(parts[start:]) for start in range(1, len(parts))]
