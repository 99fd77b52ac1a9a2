"""The token checks beside tokenizing, and a check with a model beside its forward passes."""

from time import process_time
from typing import Any

import numpy as np
import pyarrow as pa
from timing import best_of, show

import nbfeed

NAME = "distilbert/distilgpt2"


def texts(count: int) -> list[str]:
    random = np.random.default_rng(0)
    words = [word for word in (np.ndarray.__doc__ or "").split() if word.isalpha()]
    return [" ".join(random.choice(words, random.integers(30, 300))) for _ in range(count)]


def against_tokenizing(rounds: int, tokenizer: Any, count: int) -> None:
    ended = [text + tokenizer.eos_token for text in texts(count)]
    lists = dict(tokenizer(ended))
    lists["labels"] = lists["input_ids"]
    padded = dict(tokenizer(ended, padding=True, return_tensors="np"))
    padded["labels"] = np.where(padded["attention_mask"], padded["input_ids"], -100)
    inputs = {"an Arrow table": pa.table(lists), "padded arrays": padded, "Python lists": lists}
    for name, x in inputs.items():
        assert nbfeed.check(x, tokenizer=tokenizer).findings == ()
        rivals = {
            "tokenize": lambda: tokenizer(ended),
            "check": lambda x=x: nbfeed.check(x, tokenizer=tokenizer),
        }
        times = best_of(rounds, rivals, clock=process_time)
        label = f"{count:,} texts as {name}: check, in times tokenizing"
        show(label, times["check"] / times["tokenize"], "x", f"{times['check']:.2f} s", most=1)


def against_forward_passes(rounds: int, tokenizer: Any, layers: int, width: int) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, DataCollatorForSeq2Seq

    config = AutoConfig.from_pretrained(NAME, n_layer=layers, n_embd=width, n_head=2)
    model = AutoModelForCausalLM.from_config(config).eval()
    ids = [tokenizer(text[:300] + tokenizer.eos_token).input_ids for text in texts(64)]
    rows = [{"input_ids": row, "labels": row} for row in ids]
    loader = torch.utils.data.DataLoader(rows, 4, collate_fn=DataCollatorForSeq2Seq(tokenizer))
    calls: list[dict[str, Any]] = []
    with model.register_forward_pre_hook(lambda *call: calls.append(call[2]), with_kwargs=True):
        assert nbfeed.check(loader, model=model, tokenizer=tokenizer).ok

    @torch.no_grad()
    def forward() -> None:
        for arguments in calls:
            model(**arguments)

    rivals = {
        "forward": forward,
        "check": lambda: nbfeed.check(loader, model=model, tokenizer=tokenizer),
    }
    times = best_of(rounds, rivals, clock=process_time)
    label = f"GPT-2 of width {width}: check, in times its {len(calls)} passes"
    show(label, times["check"] / times["forward"], "x", f"{times['check']:.2f} s", most=4)


def main(rounds: int, scales: list[int]) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    against_tokenizing(rounds, tokenizer, 2_000 * scales[-1])
    against_forward_passes(rounds, tokenizer, layers=1, width=16)
    against_forward_passes(rounds, tokenizer, layers=2, width=128)
