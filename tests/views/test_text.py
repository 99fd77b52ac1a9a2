"""Rows as text: tokens with what they are trained on, and chats as turns."""

import numpy as np
import pytest
from support.language import BERT, GPT2, T5, chats, from_hub, word_tokenizer
from support.views import NO_QUERY, ask, explore, finding_filter

from nbfeed import Feed, inspect


def passage(widget, index=0, **params):
    widget.report  # noqa: B018 - waits for the checks
    return ask(widget, "text", index=index, **params)["parts"][0]


def joined(part):
    return "".join(span["text"] for span in part["spans"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (GPT2, "猫が好き 👩‍👧 <b>x</b>\n\n\tif  a: سلام", None),
        (GPT2, "a\x1b[31m\u202eb", "a\\x1b[31m\\u202eb"),
        (BERT, "Unbelievably tokenized", "[CLS] unbelievably tokenized[SEP]"),
        (T5, "Unbelievably good, really", "Unbelievably good, really</s>"),
    ],
)
def test_the_spans_spell_the_text_and_cover_each_token_once(name, text, expected):
    tokenizer = from_hub("AutoTokenizer", name)
    ids = tokenizer(text).input_ids
    for either in tokenizer, tokenizer.backend_tokenizer:
        part = passage(inspect({"input_ids": [ids]}, tokenizer=either))
        assert joined(part) == (expected or text)
        assert [token for span in part["spans"] for token in span["ids"]] == ids


def test_a_character_on_the_edge_of_a_page_is_whole_and_shown_once():
    tokenizer = from_hub("AutoTokenizer", GPT2)
    ids = tokenizer(text := "猫" * 400).input_ids
    assert len(ids) == 1200
    widget = inspect({"input_ids": [ids]}, tokenizer=tokenizer)
    assert "".join(joined(passage(widget, starts=[start])) for start in (0, 1000)) == text


def test_tokens_have_their_roles_in_the_data_and_in_a_batch():
    rows = {"input_ids": [[1, 5, 6, 2], [1, 7, 8, 9, 4, 5, 2]]}
    rows["labels"] = [[-100, -100, *ids[2:]] for ids in rows["input_ids"]]
    widget = inspect(Feed(rows).pad({"input_ids": 0}), tokenizer=word_tokenizer())
    assert [stage["has_text"] for stage in ask(widget, "batch", number=0)["stages"]] == [True, True]
    (part,) = ask(widget, "batch_text", number=0, stage=1, index=0)["parts"]
    assert [(s["text"], s["role"], s["is_special"], s["repeats"]) for s in part["spans"]] == [
        ("<s>", "masked", True, 1),
        (" w5", "masked", False, 1),
        (" w6", "trained", False, 1),
        ("</s>", "trained", True, 1),
        ("<pad>", "padding", True, 3),
    ]
    assert part["facts"] == "4 tokens, 2 trained, 3 padding"
    assert passage(widget)["spans"] == part["spans"][:4]
    assert not ask(inspect(rows), "explore", query=NO_QUERY)["has_text"]


def test_a_finding_leads_to_its_row_and_to_the_page_of_its_token():
    ids = np.random.default_rng(0).integers(4, 1000, (3, 32_000))
    ids[2, 20_500] = 1234
    widget = inspect({"input_ids": ids}, tokenizer=word_tokenizer())
    query = explore(widget, finding_filter(widget, "index-range"))
    text = ask(widget, "text", index=0, query=query)
    (part,) = text["parts"]
    assert (text["row"], part["start"], len(part["spans"])) == (2, 20_000, 1000)
    marked = [(s["position"], s["text"], s["faults"]) for s in part["spans"] if s["faults"]]
    assert marked == [(20_500, "⟨1234⟩", ["index-range"])]


def test_the_first_paint_has_the_start_of_the_first_rows_for_a_busy_kernel():
    ids = np.random.default_rng(0).integers(4, 1000, (9, 2000))
    texts = ask(inspect({"input_ids": ids}, tokenizer=word_tokenizer()), "snapshot")["texts"]
    assert [joined(text["parts"][0]).split() for text in texts] == [
        [f"w{token}" for token in row[:80]] for row in ids[:5]
    ]


def test_a_decoders_labels_are_a_text_of_their_own():
    rows = {"input_ids": [[500, 501, 2]], "labels": [[700, 2, -100, -100]]}
    parts = ask(inspect(rows, tokenizer=word_tokenizer()), "text", index=0)["parts"]
    assert [(part["key"], part["facts"]) for part in parts] == [
        ("input_ids", "3 tokens"),
        ("labels", "2 tokens, 2 trained, 2 padding"),
    ]


def test_a_chat_is_shown_as_turns_with_the_empty_one_marked():
    rows = [{"messages": chat} for chat in chats(4)]
    rows[2]["messages"][1]["content"] = ""
    widget = inspect(rows)
    chat = passage(widget, query=explore(widget, finding_filter(widget, "bad-chat")))
    assert chat["turns"] == [
        {"role": "user", "text": rows[2]["messages"][0]["content"], "is_at_fault": False},
        {"role": "assistant", "text": "", "is_at_fault": True},
    ]
    assert ask(widget, "batch_text", number=0, stage=0, index=2)["parts"] == [chat]
