"""What nbfeed needs of a tokenizer. Its libraries are recognised, and never imported."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nbfeed.findings.wording import quote

# A `tokenizers.Tokenizer` does not say what its special tokens are for, so their names must.
_START_NAMES = "<s>", "<bos>", "[BOS]", "[CLS]", "<|begin_of_text|>", "<|startoftext|>"
_END_NAMES = "</s>", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>"
_TURN_END_NAMES = "<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>"
_PAD_NAMES = "<pad>", "[PAD]", "<|pad|>"
_UNKNOWN_NAMES = "<unk>", "[UNK]"


@dataclass(frozen=True)
class Vocabulary:
    """A tokenizer's size and special ids. It is small, so that it can go to Dask's workers.

    `ends` has the ids that end a text or a turn, with the usual one first. `separators` has those
    of them that end only whole documents. With no tokenizer, nothing is known and `size` is None.
    """

    size: int | None = None
    start: int | None = None
    pad: int | None = None
    unknown: int | None = None
    ends: tuple[int, ...] = ()
    separators: tuple[int, ...] = ()
    special: Mapping[int, str] = field(default_factory=dict, compare=False)

    def quoted(self, token: int | None) -> str:
        """A special token's name, for a message."""
        return quote(token if token is None else self.special.get(token, token))


def require_tokenizer(tokenizer: Any) -> None:
    """Raises `TypeError` unless it is a Hugging Face tokenizer or a `tokenizers.Tokenizer`."""
    is_known = hasattr(tokenizer, "all_special_ids") or hasattr(tokenizer, "token_to_id")
    if isinstance(tokenizer, type) or not is_known:
        advice = "Load one with AutoTokenizer.from_pretrained(name)."
        if hasattr(tokenizer, "tokenizer"):
            advice = "Pass its .tokenizer."
        raise TypeError(
            "tokenizer must be a Hugging Face tokenizer or a tokenizers.Tokenizer, not "
            f"{quote(tokenizer)}. {advice}"
        )


def vocabulary_of(tokenizer: Any) -> Vocabulary:
    """The tokenizer's special ids as they are now."""
    is_wrapped = hasattr(tokenizer, "all_special_ids")
    added = (
        getattr(tokenizer, "added_tokens_decoder", {})
        if is_wrapped
        else tokenizer.get_added_tokens_decoder()
    )
    special = {number: token.content for number, token in added.items() if token.special}
    ids = {name: number for number, name in special.items()}

    def named(*names: str) -> list[int]:
        return [ids[name] for name in names if name in ids]

    turn_ends, ends = named(*_TURN_END_NAMES), named(*_END_NAMES)
    if is_wrapped:
        numbers = tokenizer.all_special_ids
        special |= dict(zip(numbers, tokenizer.convert_ids_to_tokens(numbers), strict=True))
        size, pad, unknown = len(tokenizer), tokenizer.pad_token_id, tokenizer.unk_token_id
        start = tokenizer.cls_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        if (end := tokenizer.eos_token_id) is not None:
            template = str(getattr(tokenizer, "chat_template", None))
            is_in_template = "eos_token" in template or special[end] in template
            turn_ends += [end] if is_in_template else []
            # Some tokenizers pad with a token that is named like an end.
            ends = [end, *(other for other in ends if other != pad)]
    else:
        size = tokenizer.get_vocab_size()
        start, pad, unknown = (
            next(iter(named(*names)), None) for names in (_START_NAMES, _PAD_NAMES, _UNKNOWN_NAMES)
        )
        pad = tokenizer.padding["pad_id"] if tokenizer.padding else pad
        ends = [*turn_ends, *ends]
    return Vocabulary(
        max(size, max(added, default=0) + 1),
        start,
        pad,
        None if unknown in (start, pad, *ends) else unknown,
        tuple(dict.fromkeys([*ends, *turn_ends])),
        tuple(end for end in dict.fromkeys(ends) if end not in turn_ends),
        special,
    )


def decoder_of(tokenizer: Any) -> Callable[[list[int]], str]:
    """A function from ids to their text, with the special tokens and with no tidying."""
    if hasattr(backend := getattr(tokenizer, "backend_tokenizer", tokenizer), "token_to_id"):
        return partial(backend.decode, skip_special_tokens=False)
    return partial(tokenizer.decode, skip_special_tokens=False, clean_up_tokenization_spaces=False)
