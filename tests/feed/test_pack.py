"""Packs hold every row whole, and give a model the same loss as their rows apart."""

import numpy as np
import pytest
from support.tools import needs

import nbfeed


def documents(count, longest):
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(np.log(longest / 5), 0.7, count), 2, longest).astype(int)
    return [random.integers(1, 50, length).tolist() for length in lengths]


def packs(x, length, **options):
    return nbfeed.Feed(x, batch_size=10**6).pack(length, **options).batch(0)


def test_a_pack_worked_out_by_hand():
    ids = [[1, 2], [3, 4, 5, 6], [7, 8, 9]]
    rows = [{"input_ids": r, "labels": r, "tag": r, "attention_mask": [1] * len(r)} for r in ids]
    assert {key: array.tolist() for key, array in packs(rows, 6, pad=99).items()} == {
        "input_ids": [[1, 2, 3, 4, 5, 6], [7, 8, 9, 99, 99, 99]],
        "labels": [[-100, 2, -100, 4, 5, 6], [-100, 8, 9, -100, -100, -100]],
        "tag": [[1, 2, 3, 4, 5, 6], [7, 8, 9, 0, 0, 0]],
        "position_ids": [[0, 1, 0, 1, 2, 3], [0, 1, 2, 0, 0, 0]],
        "segment_ids": [[1, 1, 2, 2, 2, 2], [1, 1, 1, 0, 0, 0]],
    }


def test_no_row_is_lost_or_cut_and_packs_are_nearly_full():
    rows = documents(2000, 512)
    batch = packs({"input_ids": rows}, 512)
    unpacked = [
        ids[segments == number].tolist()
        for ids, segments in zip(batch["input_ids"], batch["segment_ids"], strict=True)
        for number in range(1, segments.max() + 1)
    ]
    assert sorted(unpacked) == sorted(rows)
    assert (batch["segment_ids"] > 0).mean() > 0.99


def test_labels_may_be_the_target_and_unsigned():
    ids = [np.array([1, 2], "uint16"), np.array([3], "uint16")]
    x, y = nbfeed.Feed({"input_ids": ids, "labels": ids}, "labels").pack(4).batch(0)
    assert (x["input_ids"].dtype, y.tolist()) == ("uint16", [[-100, 2, -100, -100]])


def test_a_map_that_tokenizes_runs_once():
    seen = []

    def tokenize(x):
        seen.extend(x["text"])
        return {"input_ids": [list(text.encode()) for text in x["text"]]}

    feed = nbfeed.Feed({"text": ["ab", "cd", "e"]}, batch_size=2).map(tokenize).pack(5)
    assert [b["input_ids"].tolist() for b in (*feed, *feed)] == [[list(b"abcde")]] * 2
    assert seen == ["ab", "cd", "e"]


def test_empty_rows_are_counted():
    with pytest.warns(nbfeed.DataWarning, match="empty in 2 rows"):
        assert packs({"input_ids": [[], [1], None]}, 2)["input_ids"].tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"input_ids": [[1], [2] * 5]}, "longer than 4 in row 1. Raise length to 5"),
        ({"input_ids": ["a", "b"]}, "Tokenize it first"),
        ({"text": ["a", "b"]}, "no place for 'text'"),
        ({"labels": [[1], [2]]}, "'labels' has another length than 'input_ids' in row 1"),
        ({"attention_mask": [[1], [1, 0]]}, "rows are padded"),
        ({"position_ids": [[0], [0, 1]]}, "adds 'position_ids' itself"),
        ({"input_ids": np.ones((2, 2), "uint8")}, "pad is 300, but 'input_ids' holds uint8"),
    ],
)
def test_bad_input_is_refused_by_name(columns, words):
    with pytest.raises(ValueError, match=words):
        packs({"input_ids": [[1], [2, 3]]} | columns, 4, pad=300)


def test_a_real_model_has_the_same_loss_packed_as_apart():
    torch, transformers = needs("torch"), needs("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2, initializer_range=0.5)
    model, rows = transformers.LlamaForCausalLM(config).eval(), documents(9, 40)
    x = {"input_ids": rows, "labels": rows, "attention_mask": [[1] * len(row) for row in rows]}
    (batch,) = nbfeed.Feed(x).pack(40).to_loader()
    with torch.no_grad():
        losses = [model(ids := torch.tensor([row]), labels=ids).loss.item() for row in rows]
        packed = model(**batch, use_cache=False).loss.item()
        mixed = model(batch["input_ids"], labels=batch["labels"]).loss.item()
    apart = np.average(losses, weights=[len(row) - 1 for row in rows])
    assert packed == pytest.approx(apart, rel=1e-5)
    assert mixed != pytest.approx(apart, rel=1e-3)


def test_padding_packs_adds_no_mask_that_would_join_their_rows():
    ids = documents(20, 8)
    feed = nbfeed.Feed({"input_ids": ids, "labels": ids})
    assert "attention_mask" not in feed.pack(16).pad({"input_ids": 0}).batch(0)
    assert "attention_mask" in feed.pad({"input_ids": 0}).batch(0)


@pytest.mark.parametrize("dtype", ["int32", "uint16"])
def test_padded_and_packed_labels_have_the_dtype_that_torch_s_losses_take(dtype):
    ids = [np.array([1, 2], dtype), np.array([3], dtype)]
    named = nbfeed.Feed({"input_ids": ids, "labels": ids})
    mapped = nbfeed.Feed({"input_ids": ids}).map(lambda x: x | {"labels": x["input_ids"]})
    for feed in (named, mapped):
        padded = feed.pad({"input_ids": 0})
        assert padded.batch(0)["labels"].tolist() == [[1, 2], [3, -100]]
        assert padded.to_pandas()["labels"][1].tolist() == [3, -100]
        for batch in (padded.batch(0), feed.pack(4).batch(0)):
            assert (batch["input_ids"].dtype, batch["labels"].dtype) == (dtype, "int64")
