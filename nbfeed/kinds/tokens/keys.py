"""A language model's columns, which are known by Hugging Face's names."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from nbfeed.findings import Finding
from nbfeed.findings.catalogue import definition_of, with_traits
from nbfeed.findings.codes import Remedy
from nbfeed.findings.wording import quote
from nbfeed.schema.fields import Schema

INPUT_IDS, LABELS = "input_ids", "labels"
_NAMES = {INPUT_IDS, LABELS, "attention_mask", "position_ids", "segment_ids", "token_type_ids"}
_NAMES |= {"decoder_input_ids", "decoder_attention_mask"}


def is_token_key(key: str, keys: Container[str]) -> bool:
    """Whether the key is `input_ids`, or a column such as `labels` that stands beside it."""
    name = key.rpartition("/")[2]
    return name in _NAMES and (INPUT_IDS in keys or key.removesuffix(name) + INPUT_IDS in keys)


def keeping_token_columns(findings: Iterable[Finding], schema: Schema) -> Iterator[Finding]:
    """The findings, without any advice to drop a column that a language model needs.

    Its sequences are meant to be constant or to copy each other, so those findings are omitted.
    """
    for finding in findings:
        remedies = definition_of(finding).remedies
        tokens = [key for key in finding.keys if key in schema and is_token_key(key, schema)]
        if not tokens or Remedy.DROP_COLUMNS not in remedies:
            yield finding
            continue
        others = tuple(remedy for remedy in remedies if remedy is not Remedy.DROP_COLUMNS)
        is_error = finding.severity == "error"
        if not (others or is_error) and any(schema[key].type.shape for key in tokens):
            continue
        if not is_error and finding.keys[0] not in tokens:  # another feature leaks the class
            yield finding
        elif Remedy.RENAME_FEATURES in others:
            advice = f"give it another name in y, such as {quote(LABELS)}"
            yield with_traits(replace(finding, help=advice), remedies=())
        elif is_error:
            yield with_traits(finding, remedies=others)
        else:
            advice = f"the model needs {quote(tokens[0])}, so correct how those rows are made"
            yield with_traits(replace(finding, help=advice), remedies=others)
