"""The codes of the findings on tokens, with their examples."""

from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy

_TOKENIZER = """from tokenizers import Tokenizer, models

words = ["<pad>", "<s>", "</s>", "<unk>", *"abcdefghijklmnopqrstuvwxyz"]
tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
tokenizer.add_special_tokens(words[:4])
"""
_TEXTS = "texts = [[1, *range(4, 8 + n), 2] for n in range(20)]\n"
_PADDED = "ids = np.array([[5, 6, 7, 8], [9, 4, 0, 0], [7, 5, 8, 0]])\n"
_MODEL = """import torch

class Model(torch.nn.Embedding):
    def forward(self, input_ids, labels):
        logits = super().forward(input_ids)[:, :-1].flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, labels[:, 1:].flatten())

ids = np.random.default_rng(0).integers(0, 50, (40, 13))
"""


def _with_tokenizer(failing: str, fixed: str) -> tuple[str, str]:
    return (
        f"{_TOKENIZER}{_TEXTS}check({failing}, tokenizer=tokenizer)",
        f"check({fixed}, tokenizer=tokenizer)",
    )


NO_TRAINED_TOKENS = define(
    "no-trained-tokens",
    "warning",
    "A row's labels are all -100, so it teaches nothing. It is an error if all rows are so. "
    "Batches for a masked language model may have as many as chance gives.",
    example=(
        'check({"input_ids": [[5, 6, 7], [8, 9, 4]], "labels": [[-100, 6, 7], [-100] * 3]})',
        'check({"input_ids": [[5, 6, 7], [8, 9, 4]], "labels": [[-100, 6, 7], [-100, 9, 4]]})',
    ),
    remedies=(Remedy.DROP_ROWS,),
    counts_rows=True,
)
TRAINED_PADDING = define(
    "trained-padding",
    "warning",
    "Padding has labels, so the loss rewards predicting it.",
    example=(
        _PADDED + 'check({"input_ids": ids, "attention_mask": ids > 0, "labels": ids})',
        "labels = np.where(ids > 0, ids, -100)\n"
        'check({"input_ids": ids, "attention_mask": ids > 0, "labels": labels})',
    ),
    counts_rows=True,
)
ATTENTION_MASK = define(
    "attention-mask",
    "warning",
    "The attention mask hides real tokens or, going by the tokenizer, shows padding.",
    example=(
        _PADDED + 'check({"input_ids": ids, "attention_mask": ids == 0})',
        'check({"input_ids": ids, "attention_mask": ids != 0})',
    ),
    counts_rows=True,
)
UNTRAINED_EOS = define(
    "untrained-eos",
    "warning",
    "A causal model's rows hold an end token that is hardly ever trained on, or hold none. "
    "Chunks of running text need none. It needs a tokenizer.",
    example=_with_tokenizer(
        '{"input_ids": texts, "labels": [[*text[:-1], -100] for text in texts]}',
        '{"input_ids": texts, "labels": texts}',
    ),
)
REPEATED_BOS = define(
    "repeated-bos",
    "warning",
    "A text begins with two start tokens. It needs a tokenizer.",
    example=_with_tokenizer(
        '{"input_ids": [[1, *text] for text in texts]}', '{"input_ids": texts}'
    ),
    counts_rows=True,
)
UNKNOWN_TOKENS = define(
    "unknown-tokens",
    "warning",
    "Over 5% of the tokens are the unknown token. It needs a tokenizer.",
    example=_with_tokenizer(
        '{"input_ids": [[*text, 3, 3] for text in texts]}', '{"input_ids": texts}'
    ),
)
PACKED_DOCUMENTS = define(
    "packed-documents",
    "info",
    "Documents share a row, with nothing to keep their attention apart. It needs a tokenizer.",
    example=(
        f'{_TOKENIZER}{_TEXTS}packed = {{"input_ids": [text + text for text in texts]}}\n'
        "check(packed, tokenizer=tokenizer)",
        "positions = [2 * list(range(len(text))) for text in texts]\n"
        'check(packed | {"position_ids": positions}, tokenizer=tokenizer)',
    ),
)
TRUNCATED_TEXT = define(
    "truncated-text",
    "info",
    "Many rows are cut at one length. It is a warning if the cut is in what is trained on.",
    example=(
        "texts = [list(range(n, 2 * n)) for n in range(10, 50)]\n"
        'check({"input_ids": [text[:32] for text in texts]})',
        'check({"input_ids": texts})',
    ),
    remedies=(Remedy.DROP_ROWS,),
)
SHIFTED_LABELS = define(
    "shifted-labels",
    "warning",
    "The labels are already shifted, and the model shifts them again. It needs the model.",
    example=(
        _MODEL + 'check({"input_ids": ids[:, :-1], "labels": ids[:, 1:]}, model=Model(50, 50))',
        'check({"input_ids": ids, "labels": ids}, model=Model(50, 50))',
    ),
    blames_steps=False,
)
