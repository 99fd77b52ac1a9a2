"""The token checks, on what real tokenizers and collators make."""

import copy

import numpy as np
import pytest
from support.language import BERT, CHAT, GPT2, T5, chats, from_hub, texts, tiny
from support.tools import alarms, codes, needs, the

from nbfeed import Feed, check

TEXTS = texts()


@pytest.fixture(scope="module")
def transformers():
    needs("torch").manual_seed(0)
    return needs("transformers")


@pytest.fixture(scope="module")
def gpt2(transformers):
    tokenizer = copy.deepcopy(from_hub("AutoTokenizer", GPT2))
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


@pytest.fixture(scope="module")
def bert(transformers):
    return from_hub("AutoTokenizer", BERT)


@pytest.fixture(scope="module")
def t5(transformers):
    return from_hub("AutoTokenizer", T5)


@pytest.fixture(scope="module")
def smol(transformers):
    return from_hub("AutoTokenizer", CHAT)


@pytest.fixture(scope="module")
def model(transformers):
    return tiny("AutoModelForCausalLM", GPT2, n_layer=1, n_embd=8, n_head=1)


def loader(rows, collator, batch_size=8):
    return needs("torch").utils.data.DataLoader(rows, batch_size, collate_fn=collator)


def ended(tokenizer, **options):
    return [dict(tokenizer(text + tokenizer.eos_token, **options)) for text in TEXTS]


def labelled(rows, prompt=0):
    return [
        row | {"labels": ([-100] * prompt + row["input_ids"][prompt:])[: len(row["input_ids"])]}
        for row in rows
    ]


def test_masking_padding_by_id_hides_the_end_token(transformers, gpt2):
    by_id = transformers.DataCollatorForLanguageModeling(gpt2, mlm=False)
    report = check(loader(ended(gpt2), by_id), tokenizer=gpt2)
    assert codes(report) == ["untrained-eos"]
    assert report.findings[0].count == 48
    assert "'<|endoftext|>' is also the pad token" in report.findings[0].help
    sound = loader(labelled(ended(gpt2)), transformers.DataCollatorForSeq2Seq(gpt2))
    assert codes(check(sound, tokenizer=gpt2)) == []


@pytest.mark.parametrize("side", ["left", "right"])
def test_labels_copied_from_padded_ids_train_on_padding(gpt2, side):
    ends = [text + gpt2.eos_token for text in TEXTS]
    batch = dict(gpt2(ends, padding=True, padding_side=side, return_tensors="np"))
    ids, mask = batch["input_ids"], batch["attention_mask"]
    for tokenizer in gpt2, None:
        report = check(batch | {"labels": ids}, tokenizer=tokenizer)
        assert codes(report) == ["trained-padding"]
        assert report.findings[0].count == (mask == 0).any(1).sum()
        assert (
            codes(check(batch | {"labels": np.where(mask, ids, -100)}, tokenizer=tokenizer)) == []
        )


def test_prompts_cut_before_the_answer_train_nothing(transformers, gpt2):
    rows = labelled(ended(gpt2), prompt=3)
    assert codes(check(rows, tokenizer=gpt2)) == []
    rows[9]["labels"] = [-100] * len(rows[9]["labels"])
    report = check(loader(rows, transformers.DataCollatorForSeq2Seq(gpt2)), tokenizer=gpt2)
    assert (codes(report), report.findings[0].rows) == (["no-trained-tokens"], (9,))


def test_a_cut_is_a_note_unless_it_is_in_what_is_trained_on(gpt2, bert):
    cut = check(labelled(ended(gpt2, truncation=True, max_length=20)), tokenizer=gpt2)
    assert (codes(cut), cut.findings[0].severity) == (["truncated-text"], "warning")
    assert "cut at 20 tokens" in cut.findings[0].message
    batch = dict(bert(TEXTS, truncation=True, max_length=20, padding=True))
    note = check(batch | {"labels": [0, 1] * 24}, tokenizer=bert)
    assert (codes(note), alarms(note)) == (["truncated-text"], [])


def test_a_start_token_in_the_text_stands_twice(bert):
    for tokenizer in bert, bert.backend_tokenizer:
        report = check(dict(bert([f"[CLS] {text}" for text in TEXTS])), tokenizer=tokenizer)
        assert codes(report) == ["repeated-bos"]
        assert codes(check(dict(bert(TEXTS)), tokenizer=tokenizer)) == []


def test_another_script_is_unknown_tokens(t5):
    report = check(dict(t5([f"{text} 猫 と 犬 が 川" for text in TEXTS])), tokenizer=t5)
    assert codes(report) == ["unknown-tokens"]


def test_a_chat_templates_output_is_sound_until_it_is_masked_by_id(transformers, smol):
    rows = [dict(smol.apply_chat_template(chat, return_dict=True)) for chat in chats()]
    dataset = needs("datasets").Dataset.from_list(labelled(rows, prompt=30))
    collator = transformers.DataCollatorForSeq2Seq(smol)
    for x in rows, dataset, loader(dataset, collator):
        for tokenizer in smol, smol.backend_tokenizer:
            assert codes(check(x, tokenizer=tokenizer)) == []
    by_id = transformers.DataCollatorForLanguageModeling(smol, mlm=False)
    assert codes(check(loader(rows, by_id), tokenizer=smol)) == ["untrained-eos"]
    padded = smol.pad(rows, return_tensors="np")["input_ids"]
    batch = {"input_ids": padded, "attention_mask": padded != smol.pad_token_id}
    assert "hides real tokens" in the("attention-mask", check(batch, tokenizer=smol)).message


def test_a_chat_must_not_end_with_the_generation_prompt(transformers, smol):
    def report(prompt, **options):
        rows = [dict(smol.apply_chat_template(c, return_dict=True, **options)) for c in chats()]
        collator = transformers.DataCollatorForSeq2Seq(smol)
        return check(loader(labelled(rows, prompt), collator), tokenizer=smol)

    for prompt in 0, 30:
        (fault,) = report(prompt, add_generation_prompt=True).findings
        assert (fault.code, fault.count) == ("generation-prompt", len(chats()))
        assert codes(report(prompt)) == []


def test_an_answer_with_no_end_is_no_generation_prompt(smol):
    prompts = [chat[:1] for chat in chats()]
    rows = [smol.apply_chat_template(p, add_generation_prompt=True)["input_ids"] for p in prompts]
    answered = [{"input_ids": ids + smol("Yes")["input_ids"]} for ids in rows]
    assert "generation-prompt" not in codes(check(labelled(answered), tokenizer=smol))


@pytest.mark.parametrize("side", ["left", "right"])
def test_an_inverted_mask_trains_on_the_prompt_alone(transformers, smol, side):
    tokenizer = copy.copy(smol)
    tokenizer.padding_side = side
    rows = [dict(smol.apply_chat_template(chat, return_dict=True)) for chat in chats()]
    for row in rows:
        row["labels"] = row["input_ids"][:-6] + [-100] * 6
    inverted = loader(rows, transformers.DataCollatorForSeq2Seq(tokenizer))
    for known in tokenizer, None:
        (fault,) = check(inverted, tokenizer=known).findings
        assert (fault.code, fault.count) == ("untrained-answer", len(rows))


def test_a_trainer_and_its_unpadded_rows_point_to_its_loader(transformers, gpt2, model):
    rows = labelled(ended(gpt2))
    arguments = transformers.TrainingArguments("run", report_to=[], use_cpu=True)
    collator = transformers.DataCollatorForSeq2Seq(gpt2)
    trainer = transformers.Trainer(model, arguments, collator, rows)
    with pytest.raises(TypeError, match=r"Pass the result of its get_train_dataloader\(\)"):
        check(trainer)
    report = check(rows, model=model)
    (fault,) = report.findings
    assert "get_train_dataloader()" in fault.help
    assert "feed.pad({'input_ids': tokenizer.pad_token_id})" in fault.help
    assert "the model" not in report.checked
    assert codes(check(trainer.get_train_dataloader(), tokenizer=gpt2)) == []


def test_masked_language_model_batches_are_sound(transformers, bert):
    rows = [dict(bert(text)) for text in texts(200, longest=9)]
    batches = list(loader(rows, transformers.DataCollatorForLanguageModeling(bert)))
    assert any((batch["labels"] == -100).all(1).any() for batch in batches)
    for tokenizer in bert, None:
        assert codes(check(iter(batches), tokenizer=tokenizer)) == []
    for batch in batches[::2]:
        batch["labels"][:] = -100
        batch["labels"][:1, 1:-1] = batch["input_ids"][:1, 1:-1].flip(1)
    assert "no-trained-tokens" in codes(check(iter(batches), tokenizer=bert))


def test_classification_is_sound(transformers, bert):
    collator = transformers.DataCollatorWithPadding(bert)
    pairs = [dict(bert(text, TEXTS[n - 1])) for n, text in enumerate(TEXTS)]
    for label in (lambda n: n % 2), (lambda n: [n % 2, n % 3 % 2, 1, 0, n % 5 % 2] * 4):
        rows = [pair | {"labels": label(n)} for n, pair in enumerate(pairs)]
        assert codes(check(loader(rows, collator), tokenizer=bert)) == []


def test_pairs_for_an_encoder_and_a_decoder_are_sound_unless_padding_is_a_label(transformers, t5):
    answers = texts(seed=1)
    rows = [dict(t5(text, text_target=answer)) for text, answer in zip(TEXTS, answers, strict=True)]
    padded = dict(t5(TEXTS, text_target=answers, padding="max_length", max_length=80))
    labels = np.array(padded["labels"])
    masked = padded | {"labels": np.where(labels == 0, -100, labels)}
    for x in rows, masked, loader(rows, transformers.DataCollatorForSeq2Seq(t5)):
        for tokenizer in t5, None:
            assert codes(check(x, tokenizer=tokenizer)) == []
    assert codes(check(padded, tokenizer=t5)) == ["trained-padding"]


def test_tags_by_word_do_not_pair_with_ids_by_token(transformers, bert):
    by_word, by_token = [], []
    for words in map(str.split, TEXTS):
        encoded, tags = bert(words, is_split_into_words=True), [len(word) % 3 for word in words]
        by_word.append({**encoded, "labels": tags})
        aligned = [-100 if word is None else tags[word] for word in encoded.word_ids()]
        by_token.append({**encoded, "labels": aligned, "ner_tags": tags})
    collator = transformers.DataCollatorForTokenClassification(bert)
    for x in by_word, loader(by_word, collator):
        assert codes(check(x)) == ["unpaired-lists"]
    assert alarms(check(by_token, tokenizer=bert)) == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_flash_attn_kwargs": True, "return_seq_idx": True},
        {"return_flash_attn_kwargs": True, "return_position_ids": False},
    ],
)
@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_flattening_collator_is_sound(transformers, gpt2, options, batch_size):
    collator = transformers.DataCollatorWithFlattening(**options)
    report = check(loader(ended(gpt2), collator, batch_size), tokenizer=gpt2)
    assert codes(report) == []
    assert "tokens" in report.checked


def test_chunks_of_running_text_need_no_end_token(gpt2):
    def chunks(separator):
        ids = np.array(gpt2(separator.join(TEXTS)).input_ids[:832]).reshape(-1, 64)
        return {"input_ids": ids, "labels": ids}

    assert codes(check(chunks(" "), tokenizer=gpt2)) == []
    packed = check(chunks(gpt2.eos_token), tokenizer=gpt2)
    assert (codes(packed), alarms(packed)) == (["packed-documents"], [])


def test_labels_must_not_be_shifted_for_a_model_that_shifts_them(gpt2, model):
    ids = np.array(gpt2(" ".join(TEXTS)).input_ids[:200]).reshape(-1, 20)
    shifted = {"input_ids": ids[:, :-1], "labels": ids[:, 1:]}
    assert codes(check(shifted, model=model, tokenizer=gpt2)) == ["shifted-labels"]
    assert codes(check({"input_ids": ids, "labels": ids}, model=model, tokenizer=gpt2)) == []

    def loss(logits, labels):
        return needs("torch").nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())

    plain = check(ids[:, :-1], ids[:, 1:], model=lambda x: model(x).logits, loss=loss)
    assert "shifted-labels" not in codes(plain)
    assert codes(check(shifted, tokenizer=gpt2)) == []


def test_a_padded_feed_reaches_the_model_and_a_stray_id_is_reported_once(gpt2, model):
    rows = labelled([{"input_ids": row["input_ids"]} for row in ended(gpt2)])

    def report():
        feed = Feed(rows, batch_size=4).pad({"input_ids": gpt2.pad_token_id})
        return check(feed, model=model, tokenizer=gpt2)

    assert (codes(report()), report().left_out) == ([], ())
    rows[7]["input_ids"] = [*rows[7]["input_ids"][:-1], len(gpt2)]
    assert the("index-range", report()).rows == (7,)
