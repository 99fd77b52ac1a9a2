"""A language model's columns, which are known by Hugging Face's names."""

from collections.abc import Container

INPUT_IDS, LABELS, ATTENTION_MASK = "input_ids", "labels", "attention_mask"
POSITION_IDS, SEGMENT_IDS = "position_ids", "segment_ids"
IGNORED_LABEL = -100

# The columns that stand beside `input_ids`, each with the value that pads it.
_FILL_VALUES = {
    LABELS: IGNORED_LABEL,
    ATTENTION_MASK: 0,
    POSITION_IDS: 0,
    SEGMENT_IDS: 0,
    "token_type_ids": 0,
    "special_tokens_mask": 1,
    "completion_mask": 0,
    "assistant_masks": 0,
}
_MASK_NAMES = {INPUT_IDS: ATTENTION_MASK, "decoder_input_ids": "decoder_attention_mask"}
_NAMES = {*_FILL_VALUES, *_MASK_NAMES, *_MASK_NAMES.values(), "seq_idx"}


def name_of(key: str) -> str:
    """The last part of a key such as `query/input_ids`."""
    return key.rpartition("/")[2]


def sibling(key: str, name: str) -> str:
    """The key of the column `name` that stands beside `key`."""
    return key.removesuffix(name_of(key)) + name


def is_token_key(key: str, keys: Container[str]) -> bool:
    """Whether the key is `input_ids`, or a column such as `labels` that stands beside it."""
    return name_of(key) in _NAMES and (INPUT_IDS in keys or sibling(key, INPUT_IDS) in keys)


def companions(key: str) -> dict[str, int]:
    """The keys that are padded along with `key`, each with the value that pads it."""
    if name_of(key) == INPUT_IDS:
        return {sibling(key, name): value for name, value in _FILL_VALUES.items()}
    return {} if (mask := attention_key(key)) is None else {mask: 0}


def is_packed(key: str, keys: Container[str]) -> bool:
    """Whether the ids are packs, whose rows a model keeps apart only if it gets no mask."""
    return all(sibling(key, name) in keys for name in (POSITION_IDS, SEGMENT_IDS))


def attention_key(key: str) -> str | None:
    """The key of the attention mask that belongs to `key`, if that holds a model's input ids."""
    name = _MASK_NAMES.get(name_of(key))
    return name and sibling(key, name)
