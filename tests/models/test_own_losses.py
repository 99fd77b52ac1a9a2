"""Models that return their own loss: Hugging Face's, built tiny from their configs, and others."""

import numpy as np
import pytest
from support.models import check_model
from support.tools import alarms, codes, needs, the

from nbfeed import Feed, check

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(1, 50, (60, 8))
MASK = (np.arange(8) < RANDOM.integers(5, 9, (60, 1))).astype(int)
LABELS = np.where(MASK & (np.arange(8) > 1), IDS, -100)
TEXT = {"input_ids": IDS * MASK, "attention_mask": MASK}
CLASSES = np.arange(60) % 3
SIZES = {"vocab_size": 50, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def torch():
    return needs("torch")


@pytest.fixture(scope="module")
def transformers(torch):
    return needs("transformers")


@pytest.fixture(scope="module")
def llama(transformers):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, intermediate_size=8))


def bert(transformers, head, **options):
    config = transformers.BertConfig(**SIZES, intermediate_size=8, **options)
    return getattr(transformers, f"BertFor{head}")(config)


def test_a_language_model_is_judged_by_its_own_loss(torch, llama):
    batch = TEXT | {"labels": LABELS}
    expected = llama(**{key: torch.tensor(array[:4]) for key, array in batch.items()}).loss.item()
    rows = [{key: torch.tensor(array[n]) for key, array in batch.items()} for n in range(60)]
    loader = torch.utils.data.DataLoader(rows, 4)
    for x, y in (batch, None), (batch, "labels"), (TEXT, LABELS), (loader, None):
        result = check_model(x, y, llama)
        assert (codes(result.report), result.report.left_out) == ([], ())
        assert result.chain.first_loss == pytest.approx(expected)
        assert (result.chain.mismatches, result.chain.unchecked) == ((), ())
        assert [info.shape_text for info in result.chain.outputs] == ["(n, 8, 50)"]


def test_labels_that_are_all_ignored_make_the_loss_nan(llama):
    report = check(TEXT | {"labels": np.full_like(IDS, -100)}, model=llama)
    assert codes(report, "error") == ["model-loss", "no-trained-tokens"]
    assert the("model-loss", report).keys == ("labels",)
    some = np.where(np.arange(60)[:, None] % 4 == 1, LABELS, -100)
    assert alarms(check(TEXT | {"labels": some}, model=llama)) == ["no-trained-tokens"]


@pytest.mark.parametrize(
    ("key", "link"), [("labels", "loss-target"), ("input_ids", "features-model")]
)
def test_a_token_beyond_the_vocabulary_is_traced_to_its_row(llama, key, link):
    batch = TEXT | {"labels": LABELS}
    batch[key] = batch[key].copy()
    batch[key][41, 3] = 50
    result = check_model(batch, None, llama)
    finding = the("index-range", result.report)
    assert (finding.keys, finding.rows) == ((key,), (41,))
    assert result.chain.mismatches == ((link, "index-range"),)


def test_padded_lists_reach_the_model_through_a_feed(llama):
    lists = [row[:n].tolist() for row, n in zip(IDS, MASK.sum(1), strict=True)]
    feed = Feed({"input_ids": lists, "labels": lists}, batch_size=4)
    padded = feed.pad({"input_ids": 0, "labels": -100}).map(
        lambda x: {"input_ids": x["input_ids"], "labels": x["labels"]}
    )
    report = check(padded, model=llama)
    assert (alarms(report), report.left_out) == ([], ())


def test_a_classifiers_labels_are_checked_and_its_config_is_not_changed(transformers):
    model = bert(transformers, "SequenceClassification", num_labels=3)
    sound = check(TEXT | {"labels": CLASSES}, model=model)
    assert (alarms(sound), sound.left_out) == ([], ())
    assert the("index-range", check(TEXT | {"labels": CLASSES + 1}, model=model)).count == 20
    assert alarms(check(TEXT | {"labels": CLASSES * 1.0}, model=model)) == ["model-target"]
    assert model.config.problem_type is None


def test_masked_labels_and_tags_are_sound(transformers):
    masked = TEXT | {"labels": np.where(RANDOM.random(IDS.shape) < 0.3, LABELS, -100)}
    assert alarms(check(masked, model=bert(transformers, "MaskedLM"))) == []
    tagger = bert(transformers, "TokenClassification", num_labels=3)
    tags = np.where(LABELS < 0, -100, LABELS % 3)
    assert alarms(check(TEXT | {"labels": tags}, model=tagger)) == []
    assert alarms(check(TEXT | {"labels": tags[:, :5]}, model=tagger)) == ["model-target"]


def test_a_model_without_labels_has_no_loss_to_check(llama):
    assert check(TEXT, model=llama).left_out == ("the loss, as no loss was given",)


def test_a_module_may_return_its_loss_in_a_tuple(torch):
    class Bigrams(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(50, 50)

        def forward(self, ids, targets=None):
            logits = self.table(ids)
            return logits, torch.nn.functional.cross_entropy(logits.view(-1, 50), targets.view(-1))

    report = check(IDS[:, :-1], IDS[:, 1:], model=Bigrams())
    assert (codes(report), report.left_out) == ([], ())
    assert alarms(check(IDS[:, :-1], IDS[:, 1:] + 1, model=Bigrams())) == ["index-range"]
