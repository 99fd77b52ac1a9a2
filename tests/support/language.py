"""Real tokenizers and tiny models of their configs, and texts to give them."""

import copy
from functools import cache

import numpy as np

from support.tools import missing, needs

GPT2, BERT, T5 = "distilbert/distilgpt2", "distilbert/distilbert-base-uncased", "google-t5/t5-small"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"

_WORDS = [
    "the",
    "a",
    "cat",
    "dog",
    "river",
    "walks",
    "sees",
    "unbelievably",
    "quickly",
    "over",
    "under",
    "green",
    "tokenization",
]


@cache
def _from_hub(kind, name):
    loader = getattr(needs("transformers"), kind)
    try:
        return loader.from_pretrained(name)
    except OSError:
        return None


def from_hub(kind, name):
    """It is shared between tests, so leave it as it is."""
    loaded = _from_hub(kind, name)
    return missing(f"{name}, from the Hugging Face hub,") if loaded is None else loaded


def tiny(head, name, **sizes):
    config = copy.deepcopy(from_hub("AutoConfig", name))
    config.update(sizes)
    return getattr(needs("transformers"), head).from_config(config).eval()


def texts(count=48, longest=30, seed=0):
    random = np.random.default_rng(seed)
    return [
        " ".join(random.choice(_WORDS, random.integers(6, longest))) + "." for _ in range(count)
    ]


def chats(count=48):
    return [
        [
            {"role": role, "content": content}
            for _ in range(1 + n % 2)
            for role, content in (("user", question), ("assistant", answer))
        ]
        for n, (question, answer) in enumerate(zip(texts(count), texts(count, seed=1), strict=True))
    ]


def word_tokenizer():
    """A `tokenizers.Tokenizer` that needs no hub: ids 0 to 3 are special, and 4 to 999 words."""
    tokenizers = needs("tokenizers")
    words = ["<pad>", "<s>", "</s>", "<unk>", *(f"w{n}" for n in range(4, 1000))]
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.add_special_tokens(words[:4])
    return tokenizer
