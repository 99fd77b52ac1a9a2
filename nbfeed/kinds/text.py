"""What a kind gives to show a row as text. It is plain data, which the widget lays out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nbfeed.findings import Finding
from nbfeed.findings.wording import counted, printable

PAGE_TOKENS = 1000
MAX_TEXT_COLUMNS = 4

_MAX_TEXT_LENGTH = 20_000
_KEPT_CHARACTERS = "\n\t\u200c\u200d"  # the last two join the letters of some scripts, and emoji

TokenRole = Literal["trained", "masked", "padding", "unlabelled"]


@dataclass(frozen=True)
class TokenSpan:
    """One token, or several that share a character. A run of padding is one span that `repeats`.

    `faults` has the codes of the findings that it is at fault for.
    """

    text: str
    position: int
    ids: list[int]
    labels: list[int]
    role: TokenRole
    is_special: bool
    faults: list[str]
    repeats: int = 1


@dataclass(frozen=True)
class Passage:
    """The tokens `start:stop` of the `length` in one cell. `faults` covers the whole cell."""

    key: str
    facts: str
    start: int
    stop: int
    length: int
    spans: list[TokenSpan]
    faults: list[str]


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    is_at_fault: bool


@dataclass(frozen=True)
class Chat:
    key: str
    turns: list[Turn]
    length: int


@dataclass(frozen=True)
class TextOptions:
    """How to show a row. The `findings` are marked in its text.

    `starts` has the first token to show of each passage. One that is not listed opens at the page
    of its first fault, or else of its first text.
    """

    tokenizer: Any = None
    findings: Sequence[Finding] = ()
    starts: Sequence[int] = ()


def readable(text: str, limit: int = _MAX_TEXT_LENGTH) -> str:
    """The text with its control characters spelled out, but for those that lay it out."""
    shown = "".join(c if c in _KEPT_CHARACTERS else printable(c) for c in text[:limit])
    is_cut = len(text) > limit
    return f"{shown}… ({counted(len(text), 'character')})" if is_cut else shown
