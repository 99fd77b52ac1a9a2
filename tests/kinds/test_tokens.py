"""The token checks on each kind of input, the padding of tokens, and chats."""

import copy
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.language import chats, word_tokenizer
from support.tools import alarms, codes, needs, the

import nbfeed
from nbfeed import Feed, check
from nbfeed.checks.rows import rows_of
from nbfeed.sources.inputs import as_source

RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(8, 30, 60)
TEXTS = [[1, *RANDOM.integers(4, 1000, length - 2).tolist(), 2] for length in LENGTHS]
BAD_ROWS = [3, 10, 11, 25, 40, 41, 59]


@pytest.fixture(scope="module")
def tokenizer():
    return word_tokenizer()


def row(ids, **changes):
    padding = 34 - len(ids)
    return {
        "input_ids": ids + [0] * padding,
        "attention_mask": [1] * len(ids) + [0] * padding,
        "labels": ids + [-100] * padding,
    } | changes


FAULTS = [
    ("no-trained-tokens", False, lambda ids: row(ids, labels=[-100] * 34)),
    ("trained-padding", False, lambda ids: row(ids, labels=row(ids)["input_ids"])),
    ("attention-mask", False, lambda ids: row(ids, attention_mask=[1] * 4 + [0] * 30)),
    ("attention-mask", True, lambda ids: row(ids, attention_mask=[1] * 34)),
    ("attention-mask", False, lambda ids: row(ids, attention_mask=[1.0] * 4 + [0.0] * 30)),
    ("repeated-bos", True, lambda ids: row([1, *ids])),
    ("unknown-tokens", True, lambda ids: row([1, ids[1], *[3] * 20, 2])),
    ("packed-documents", True, lambda ids: row([*ids, 1, 9, 2])),
    ("index-range", True, lambda ids: row([*ids[:-1], 1000, 2], labels=row([*ids, 2])["labels"])),
    ("index-range", True, lambda ids: row(ids, labels=row([1, 1000, *ids[2:]])["labels"])),
    ("index-range", False, lambda ids: row([1, -100, *ids[2:]])),
]


def spoilt(spoil):
    return [(spoil if n in BAD_ROWS else row)(ids) for n, ids in enumerate(TEXTS)]


def all_rows(finding, x):
    return rows_of(finding, as_source(x).scan()).tolist()


@pytest.mark.parametrize(("code", "needs_tokenizer", "spoil"), FAULTS)
def test_each_fault_is_found_with_all_its_rows(tokenizer, code, needs_tokenizer, spoil):
    rows = spoilt(spoil)
    report = check(rows, tokenizer=tokenizer)
    assert codes(report) == [code]
    assert report.findings[0].count == len(BAD_ROWS)
    assert all_rows(report.findings[0], rows) == BAD_ROWS
    assert codes(check(rows)) == ([] if needs_tokenizer else [code])


@pytest.mark.parametrize(("last", "expected"), [(24, []), (23, ["length-mismatch"])])
def test_offsets_may_span_a_batch_of_packed_rows(last, expected):
    """TRL's offsets count the tokens of all rows, and end with empty documents."""
    ids = np.arange(5, 29).reshape(3, 8)
    offsets = np.array([0, 5, 8, 16, 20, last, last, last])
    batch = {"input_ids": ids, "labels": ids, "cu_seq_lens_q": offsets}
    loader = needs("torch").utils.data.DataLoader(range(3), 3, collate_fn=lambda _: batch)
    assert codes(check(loader)) == expected


def as_file(rows):
    nbfeed.write_tfrecord("tokens.tfrecord", rows, overwrite=True, shards=3)
    return "tokens.tfrecord"


def as_dask(rows):
    dask = needs("dask")
    needs("pyarrow.parquet").write_table(pa.Table.from_pylist(rows), "t.parquet", row_group_size=9)
    with dask.config.set({"dataframe.convert-string": False}):
        return needs("dask.dataframe").read_parquet("t.parquet", split_row_groups=True)


@pytest.mark.parametrize("as_input", [pa.Table.from_pylist, Feed, as_file, as_dask])
def test_every_input_gives_the_same_finding(tokenizer, as_input):
    assert codes(check(as_input(spoilt(row)), tokenizer=tokenizer)) == []
    report = check(as_input(spoilt(lambda ids: row([1, *ids]))), tokenizer=tokenizer)
    assert [(f.code, f.count, list(f.rows)) for f in report.findings] == [
        ("repeated-bos", 7, BAD_ROWS[:5])
    ]


def test_texts_with_no_end_token_never_teach_a_model_to_stop(tokenizer):
    report = check([row(ids[:-1]) for ids in TEXTS], tokenizer=tokenizer)
    assert (codes(report), report.findings[0].count) == (["untrained-eos"], 60)


def test_labels_that_are_all_ignored_are_an_error_also_as_a_bare_target():
    x = {"input_ids": np.array([row(ids)["input_ids"] for ids in TEXTS])}
    assert the("no-trained-tokens", check(x, np.full((60, 34), -100))).severity == "error"


def test_the_step_that_brings_a_fault_in_is_named(tokenizer):
    feed = Feed({"input_ids": TEXTS, "labels": TEXTS}, batch_size=8)
    assert codes(check(feed.pad({"input_ids": 0}), tokenizer=tokenizer)) == []

    def unmasked(batch):
        return batch | {"attention_mask": np.ones_like(batch["attention_mask"])}

    report = check(feed.pad({"input_ids": 0}).map(unmasked), tokenizer=tokenizer)
    assert "map(unmasked) brought this in" in the("attention-mask", report).message


def test_labels_that_are_too_short_are_found_before_and_after_padding():
    feed = Feed({"input_ids": TEXTS, "labels": [*TEXTS[:59], TEXTS[59][2:]]})
    for x in feed, feed.pad({"input_ids": 0}):
        assert [(f.code, f.rows) for f in check(x).findings] == [("unpaired-lists", (59,))]


def test_an_input_function_is_checked_with_the_tokenizer(tokenizer):
    rows = spoilt(lambda ids: row([1, *ids]))
    widget = nbfeed.inspect(lambda: Feed(rows, batch_size=4), tokenizer=tokenizer)
    assert codes(widget.report) == ["repeated-bos"]


@pytest.mark.parametrize("pad", [0, 2, 77])
def test_packed_rows_are_sound(tokenizer, pad):
    packed = Feed({"input_ids": TEXTS, "labels": TEXTS}, batch_size=4).pack(64, pad=pad)
    assert codes(check(packed, tokenizer=tokenizer)) == []


def test_the_summary_gives_lengths_padding_and_the_share_trained_on():
    x = {
        "input_ids": [[5, 6, 7, 8], [9, 4, 0, 0]],
        "attention_mask": [[1, 1, 1, 1], [1, 1, 0, 0]],
        "labels": [[-100, -100, 7, 8], [-100, 4, -100, -100]],
    }
    text = str(check(x))
    assert "2 to 4 tokens, 25% padding" in text
    assert "38% trained" in text
    assert "tokens (without a tokenizer)" in text


def test_a_tokenizer_that_cannot_be_used_is_said(tokenizer):
    with pytest.raises(TypeError, match="Load one with AutoTokenizer"):
        check({"input_ids": TEXTS}, tokenizer="gpt2")
    assert "no column named 'input_ids'" in check({"ids": TEXTS}, tokenizer=tokenizer).left_out[0]


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("extra", [{}, {"attention_mask": [[1, 1, 1], [1]]}])
@pytest.mark.parametrize("named", [False, True])
def test_pad_gives_an_attention_mask_and_ignored_labels(extra, named, is_mapped):
    feed = Feed({"input_ids": [[5, 6, 7], [8]], "labels": [[-100, 6, 7], [8]], **extra})
    if is_mapped:
        feed = feed.map(lambda batch: {key: cells.copy() for key, cells in batch.items()})
    values = dict.fromkeys(extra, 0) | {"labels": -100} if named else {}
    padded = feed.pad({"input_ids": 9} | values)
    expected = {
        "input_ids": [[5, 6, 7], [8, 9, 9]],
        "labels": [[-100, 6, 7], [8, -100, -100]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
    }
    assert {key: array.tolist() for key, array in padded.batch(0).items()} == expected
    nbfeed.write_tfrecord("padded.tfrecord", padded)
    stored = Feed("padded.tfrecord").batch(0)
    assert {key: array.tolist() for key, array in stored.items()} == expected


@pytest.mark.parametrize("labels", [[0, 1], [[0, 1], [1, 1]]])
def test_pad_leaves_a_rows_classes_alone(labels):
    batch = (
        Feed({"input_ids": [[5, 6, 7], [8]], "labels": labels}).pad({"input_ids": 0}, 4).batch(0)
    )
    assert batch["labels"].tolist() == labels


def test_pad_fills_labels_that_are_the_target():
    x = {"input_ids": [[5, 6], [8]], "labels": [[5, 6], [8]]}
    features, labels = Feed(x, "labels").pad({"input_ids": 0}).batch(0)
    assert (list(features), labels.tolist()) == (
        ["input_ids", "attention_mask"],
        [[5, 6], [8, -100]],
    )


def as_json_lines(rows):
    with open("chats.jsonl", "w") as file:
        file.writelines(json.dumps(chat) + "\n" for chat in rows)
    return "chats.jsonl"


def as_numpy_cells(rows):
    return pa.Table.from_pylist(rows).to_pandas()


def as_sliced_arrow(rows):
    return pa.concat_tables([pa.Table.from_pylist(rows)[n : n + 7] for n in range(0, len(rows), 7)])


@pytest.mark.parametrize("as_input", [list, as_numpy_cells, as_sliced_arrow, as_json_lines, Feed])
@pytest.mark.parametrize("fields", [("role", "content"), ("from", "value")])
def test_chats_are_sound_and_read_back_the_same(as_input, fields):
    turns = [[dict(zip(fields, turn.values(), strict=True)) for turn in chat] for chat in chats()]
    rows = [{"messages": chat} for chat in turns]
    before = copy.deepcopy(rows)
    assert codes(check(as_input(rows))) == []
    nbfeed.write_tfrecord("chats.tfrecord", as_input(rows))
    stored = nbfeed.read_tfrecord("chats.tfrecord")
    assert {key: list(map(list, cells)) for key, cells in stored.items()} == {
        f"messages/{field}": [[turn[field] for turn in chat] for chat in turns] for field in fields
    }
    assert codes(check("chats.tfrecord")) == []
    assert rows == before


@pytest.mark.parametrize(
    ("spoil", "problem", "bad_rows"),
    [
        (lambda chat: chat[:1], "no assistant turn", BAD_ROWS),
        (lambda chat: chat[1:2], "no user turn", BAD_ROWS),
        (lambda chat: [chat[0], chat[1] | {"content": " \n"}], "an empty turn", BAD_ROWS),
        (lambda chat: [chat[0], chat[1] | {"role": "asistant"}], "'asistant' only in row 3", [3]),
    ],
)
def test_a_bad_chat_is_found_with_all_its_rows(spoil, problem, bad_rows):
    rows = [{"messages": spoil(c) if n in bad_rows else c} for n, c in enumerate(chats(60))]
    finding = the("bad-chat", check(rows))
    assert problem in finding.message
    assert all_rows(finding, rows) == bad_rows


def test_a_misspelt_role_hides_only_its_own_missing_turns():
    turns = chats(400)
    turns[:5] = [[chat[0], chat[1] | {"role": "asistant"}] for chat in turns[:5]]
    assert "'asistant' only" in the("bad-chat", check([{"messages": c} for c in turns])).message
    turns[300:] = [chat[:1] for chat in turns[300:]]
    findings = check([{"messages": chat} for chat in turns]).findings
    assert [f.count for f in findings if f.code == "bad-chat"] == [5, 105]


def test_prompts_beside_completions_and_a_rare_system_turn_are_sound():
    rows = [{"prompt": chat[:1], "completion": chat[1:2]} for chat in chats()]
    rows[0]["prompt"].insert(0, {"role": "system", "content": "Be brief."})
    assert codes(check(rows)) == []


def test_a_map_gets_chats_whole_and_cannot_change_the_originals():
    frame = pd.DataFrame({"messages": chats(4)})

    def shout(batch):
        batch["messages"][0][0]["content"] = "HEY"
        return batch

    assert Feed(frame).map(shout).batch(0)["messages"][0][0] == {"role": "user", "content": "HEY"}
    assert frame["messages"].tolist() == chats(4)


def test_a_list_of_dicts_that_holds_itself_is_refused():
    turn = {"role": "user"}
    turn["replies"] = [turn]
    assert alarms(check({"messages": [[turn], [turn]]})) == ["unsupported-type"]


def test_a_turn_with_no_content_is_sound_only_beside_tool_calls():
    def report(turn):
        def chat(n):
            answer = {"role": "assistant", "content": f"a{n}"}
            return [{"role": "user", "content": f"q{n}"}, turn, answer]

        return nbfeed.check([{"messages": chat(n)} for n in range(30)])

    silent = {"role": "assistant", "content": None}
    calls = [{"type": "function", "function": {"name": "f", "arguments": "{}"}}]
    (note,) = report(silent | {"tool_calls": calls}).findings
    assert (note.severity, note.keys) == ("info", ("messages",))
    assert not report(silent).ok
