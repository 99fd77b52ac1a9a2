"""Sentences that keep their rows, paths and advice as data.

A `Text` is a string in Python's terms that also remembers its parts. A renderer, such as the
command line's, rewrites the parts that it has other words for, and never searches the string.
`+` keeps the parts; an f-string drops them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


class Part:
    """A piece of data in a sentence. `str` gives it in Python's terms."""


class Text(str):
    """The concatenation of strings and parts."""

    parts: tuple[str | Part, ...]

    def __new__(cls, *pieces: str | Part) -> "Text":
        text = super().__new__(cls, "".join(map(str, pieces)))
        text.parts = tuple(part for piece in pieces for part in parts_of(piece))
        return text

    def __add__(self, other: str) -> "Text":
        return Text(self, other)

    def __radd__(self, other: str) -> "Text":
        return Text(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, self.parts


@dataclass(frozen=True)
class FilePath(Part):
    """A path, quoted in full, since its suffix is what tells files apart."""

    path: str

    def __str__(self) -> str:
        return repr(self.path)


def parts_of(text: str | Part) -> Iterator[str | Part]:
    yield from text.parts if isinstance(text, Text) else (text,)


def rewritten(text: str, rewrite: Callable[[Part], str | Part]) -> Text:
    """The text, with `rewrite(part)` in place of each part."""
    return Text(*(part if isinstance(part, str) else rewrite(part) for part in parts_of(text)))
