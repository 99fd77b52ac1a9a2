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
    "All of a row's labels are -100, so the model learns nothing from it. This is an error if it "
    "is true of every row. Rows that random masking leaves out by chance are not reported.",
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
    "The attention mask is 0 on real tokens, or 1 on padding. The second case needs a tokenizer.",
    example=(
        _PADDED + 'check({"input_ids": ids, "attention_mask": ids == 0})',
        'check({"input_ids": ids, "attention_mask": ids != 0})',
    ),
    counts_rows=True,
)
UNTRAINED_EOS = define(
    "untrained-eos",
    "warning",
    "A causal model will not learn to stop, because the end token is missing or masked in nearly "
    "every row. Chunks of running text need no end token. It needs a tokenizer.",
    example=_with_tokenizer(
        '{"input_ids": texts, "labels": [[*text[:-1], -100] for text in texts]}',
        '{"input_ids": texts, "labels": texts}',
    ),
)
UNTRAINED_ANSWER = define(
    "untrained-answer",
    "warning",
    "Most rows of a causal model are trained on their start but not on their end, as when the "
    "prompt's mask is inverted.",
    example=(
        _TEXTS + "labels = [text[:3] + [-100] * (len(text) - 3) for text in texts]\n"
        'check({"input_ids": texts, "labels": labels})',
        "labels = [[-100] * 3 + text[3:] for text in texts]\n"
        'check({"input_ids": texts, "labels": labels})',
    ),
    supersedes=("untrained-eos",),
    counts_rows=True,
)
GENERATION_PROMPT = define(
    "generation-prompt",
    "warning",
    "Most chats end with the header of a new, empty turn, and are trained on it. It needs a "
    "tokenizer.",
    example=(
        f"{_TOKENIZER}{_TEXTS}ids = [[*text, 1, 4] for text in texts]\n"
        'check({"input_ids": ids, "labels": ids}, tokenizer=tokenizer)',
        'check({"input_ids": texts, "labels": texts}, tokenizer=tokenizer)',
    ),
    supersedes=("packed-documents",),
    counts_rows=True,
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
    "Several documents share a row and can attend to each other. It needs a tokenizer.",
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
    "Many rows are truncated at the same length. This is a warning if the cut falls in text that "
    "is trained on.",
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
