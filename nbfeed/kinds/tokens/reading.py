"""Tokens as text to read: spans that each hold whole characters."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from nbfeed.kinds.tokens.vocabulary import Vocabulary

# How far to decode beyond a range, so that the characters at its ends are whole.
MARGIN = 16

_REPLACEMENT = "\ufffd"


def spans_of(
    ids: Sequence[int], decode: Callable[[list[int]], str], vocabulary: Vocabulary
) -> Iterator[tuple[int, int, str]]:
    """The start, stop and text of each token, or of several that share a character."""
    start = 0
    for is_word, group in groupby(ids, lambda token: _name_of(token, vocabulary) is None):
        tokens = list(group)
        if is_word:
            context = [
                token for token in ids[max(start - 1, 0) : start] if token in vocabulary.special
            ]
            for first, stop, text in _decoded(tokens, context, decode):
                yield start + first, start + stop, text
        else:
            for at, token in enumerate(tokens, start):
                yield at, at + 1, _name_of(token, vocabulary) or ""
        start += len(tokens)


def _name_of(token: int, vocabulary: Vocabulary) -> str | None:
    """The text of a token that is special, or that the tokenizer does not have."""
    return vocabulary.special.get(token) if 0 <= token < (vocabulary.size or 0) else f"⟨{token}⟩"


def _decoded(
    tokens: list[int], context: list[int], decode: Callable[[list[int]], str]
) -> Iterator[tuple[int, int, str]]:
    """Each token is decoded after the one before it, on which its leading space depends."""
    start = 0
    for stop in range(1, len(tokens) + 1):
        pending = tokens[start:stop]
        before, text = decode(context), decode(context + pending)
        text = text[len(before) :] if text.startswith(before) else decode(pending)
        if not text.endswith(_REPLACEMENT) or len(pending) >= MARGIN or stop == len(tokens):
            yield start, stop, text
            context, start = pending, stop
