"""The tokens at fault, for each thing that can be wrong with a row.

Each function gives a mask. Whether its tokens are a fault depends on all the rows, so the check
counts them all and decides at the end. The same masks give a finding's rows, and the highlights.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from nbfeed.accumulators.rows import ComputedLocation
from nbfeed.columns import Array, Table
from nbfeed.columns.data import positions, within
from nbfeed.findings import Finding
from nbfeed.kinds.tokens import keys
from nbfeed.kinds.tokens.counts import target_lengths
from nbfeed.kinds.tokens.rows import TokenRows, id_keys, pad_runs, token_rows
from nbfeed.kinds.tokens.vocabulary import Vocabulary

Fault = Callable[[TokenRows], Array]

_MIN_ANSWER_TOKENS = 4  # more than an end token, a line end and padding
_MAX_HEADER_TOKENS = 10


def ids_out_of_range(rows: TokenRows) -> Array:
    # Other negative ids stand for images in some models.
    ids = rows.ids.values
    return np.asarray((ids == keys.IGNORED_LABEL) | (ids >= (rows.vocabulary.size or np.inf)))


def labels_out_of_range(rows: TokenRows) -> Array:
    return rows.targets.values >= (rows.vocabulary.size or np.inf)


def untrained_rows(rows: TokenRows) -> Array:
    """The last label of each row whose labels are all ignored."""
    targets = rows.targets
    is_untrained = targets.spread(targets.count(targets.values >= 0) == 0)
    return targets.edge(is_untrained, is_last=True)


def trained_padding(rows: TokenRows) -> Array:
    ids, is_padding = rows.ids, rows.is_padding
    # An end token is rightly trained on even if it is hidden, as nothing attends to it.
    is_end = np.isin(ids.values, rows.vocabulary.ends)
    ends_text = is_end & ids.previous_of(~is_padding & ~is_end)
    return np.asarray(rows.is_trained & is_padding & ~ends_text)


def trained_shifted_padding(rows: TokenRows) -> Array:
    return np.asarray(trained_padding(rows) & rows.ids.next_of(rows.is_padding, fill=True))


def padded_targets(rows: TokenRows) -> Array:
    return pad_runs(rows.targets, rows.vocabulary)


def hidden_text(rows: TokenRows) -> Array:
    return rows.is_hidden_text


def visible_padding(rows: TokenRows) -> Array:
    return np.asarray(rows.is_pad_run & ~rows.is_hidden & (keys.ATTENTION_MASK in rows.lists))


def repeated_start(rows: TokenRows) -> Array:
    ids, vocabulary = rows.ids, rows.vocabulary
    may_be_padding = vocabulary.start == vocabulary.pad and keys.ATTENTION_MASK not in rows.lists
    is_start = (ids.values == vocabulary.start) & ~rows.is_padding & (not may_be_padding)
    return np.asarray(is_start & ids.previous_of(is_start & rows.is_start))


def untrained_ends(rows: TokenRows) -> Array:
    """The end tokens that follow text, in rows that are trained on none."""
    ids = rows.ids
    is_end = np.isin(ids.values, rows.vocabulary.ends)
    ends = is_end & ids.previous_of(~is_end & ~rows.is_padding) & _never_stops(rows)
    # The first pad token counts only for want of another.
    return np.asarray(ends & ~(rows.is_padding & ids.spread(ids.count(ends) > 1)))


def missing_ends(rows: TokenRows) -> Array:
    """As `untrained_ends`, and the last token of each such row that holds no end token."""
    ids, ends = rows.ids, untrained_ends(rows)
    last = ids.edge(~rows.is_padding, is_last=True)
    return np.asarray(ends | (last & ids.spread(ids.count(ends) == 0) & _never_stops(rows)))


def _never_stops(rows: TokenRows) -> Array:
    ids = rows.ids
    return ids.spread((ids.count(rows.is_trained_end) == 0) & (ids.count(rows.is_trained) > 0))


def untrained_answers(rows: TokenRows) -> Array:
    """The untrained text at the end of each row that is trained on from its start."""
    ids, is_text = rows.ids, ~rows.is_padding
    first = ids.edge(is_text)
    starts_trained = ids.count((first | ids.previous_of(first)) & rows.is_trained) > 0
    tail = ids.outer_run(~(rows.is_trained & is_text), is_last=True) & is_text
    # A run of one id counts once, as it may be padding that nothing here declares.
    is_long = ids.count(tail & (ids.values != np.roll(ids.values, 1))) >= _MIN_ANSWER_TOKENS
    return np.asarray(tail & ids.spread(starts_trained & is_long))


def generation_prompts(rows: TokenRows) -> Array:
    """The trained header that follows a row's last turn, and opens a turn with no text."""
    ids, vocabulary, is_text = rows.ids, rows.vocabulary, ~rows.is_padding
    if not vocabulary.ends or keys.LABELS not in rows.lists:
        return np.zeros(len(ids.values), bool)
    is_end = np.isin(ids.values, vocabulary.ends) & is_text
    tail = ids.outer_run(~is_end, is_last=True) & is_text
    tail &= ids.spread((ids.count(is_end) > 0) & (ids.count(tail) <= _MAX_HEADER_TOKENS))
    openers = list(vocabulary.special.keys() - {vocabulary.pad, vocabulary.unknown})
    is_opener = np.asarray(tail & rows.is_trained)
    is_opener[is_opener] = np.isin(ids.values[is_opener], openers)
    if not (is_open := ids.count(is_opener) > 0).any():
        return is_opener
    # A header's last two tokens also start an earlier answer, which a short answer's do not.
    last, is_alike = ids.edge(tail & ids.spread(is_open), is_last=True), is_text
    for values in ids.values, np.roll(ids.values, 1):
        last_values = np.zeros(len(is_open), np.int64)
        last_values[is_open] = values[last]
        is_alike = is_alike & (values == ids.spread(last_values))
    return np.asarray(tail & ids.spread(is_open & (ids.count(is_alike) > 1)))


def unknown_tokens(rows: TokenRows) -> Array:
    return np.asarray((rows.ids.values == rows.vocabulary.unknown) & ~rows.is_padding)


def inner_separators(rows: TokenRows) -> Array:
    """The tokens that end one document where another follows."""
    ids = rows.ids
    is_separator = np.isin(ids.values, rows.vocabulary.separators)
    is_text = ~is_separator & ~rows.is_padding
    is_inner = is_separator & ids.previous_of(is_text) & ids.next_of(is_text)
    if keys.LABELS in rows.lists:
        # An untrained one ends a prompt. A flattening collator ignores just the label after it.
        follows_gap = ids.next_of(~rows.is_trained & ids.next_of(rows.is_trained))
        is_inner &= rows.is_trained & ~follows_gap
    return np.asarray(is_inner)


def tags_by_word(rows: TokenRows) -> Array:
    """The tokens left over, in rows whose tags start at once, have no gaps and end early."""
    targets, ids = rows.targets, rows.ids
    is_tag = targets.values >= 0
    tags = targets.count(is_tag)
    has_no_gap = targets.count(targets.outer_run(is_tag)) == tags
    is_short = has_no_gap & (tags > 0) & (tags < rows.text_lengths)
    return np.asarray(ids.spread(is_short) & ~rows.is_padding & (ids.positions >= ids.spread(tags)))


def misaligned_labels(rows: TokenRows) -> Array:
    """The labels that are not their tokens, in rows where most are not."""
    ids, is_trained = rows.ids, rows.is_trained & ~rows.is_padding
    differs = is_trained & (rows.labels != ids.values)
    return np.asarray(differs & ids.spread(2 * ids.count(differs) > ids.count(is_trained)))


def cut_text(rows: TokenRows, length: int) -> Array:
    """The last token of each row that has `length` of them."""
    ids = rows.ids
    last = ids.edge(~rows.is_padding, is_last=True) & ids.spread(rows.text_lengths == length)
    # A row that ends in a run of one id has padding that nothing here declares.
    return np.asarray(last & (ids.values != np.roll(ids.values, 1)))


def cut_trained_text(rows: TokenRows, length: int) -> Array:
    has_ended = rows.is_trained_end | rows.ids.previous_of(rows.is_trained_end)
    return np.asarray(cut_text(rows, length) & rows.is_trained & ~has_ended)


def cut_targets(rows: TokenRows, length: int) -> Array:
    targets = rows.targets
    return np.asarray(
        targets.spread(target_lengths(rows) == length) & (targets.positions == length - 1)
    )


FAULTS: tuple[Fault, ...] = (
    ids_out_of_range,
    labels_out_of_range,
    untrained_rows,
    trained_padding,
    trained_shifted_padding,
    padded_targets,
    hidden_text,
    visible_padding,
    repeated_start,
    untrained_ends,
    missing_ends,
    untrained_answers,
    generation_prompts,
    unknown_tokens,
    inner_separators,
    tags_by_word,
    misaligned_labels,
)
_OF_TARGETS = labels_out_of_range, untrained_rows, padded_targets, cut_targets


@dataclass(frozen=True)
class TokenLocation(ComputedLocation):
    """The location of a fault in the rows whose ids are under `key`. `length` is that of a cut."""

    fault: Callable[..., Array] = hidden_text
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    length: int | None = None

    @property
    def is_of_targets(self) -> bool:
        """Whether the mask has an element for each label, and not for each id."""
        return self.fault in _OF_TARGETS

    def tokens(self, rows: TokenRows) -> Array:
        """A mask of the tokens at fault."""
        return self.fault(rows) if self.length is None else self.fault(rows, self.length)

    def row_mask(self, rows: TokenRows) -> Array:
        """A mask of the rows at fault."""
        return (rows.targets if self.is_of_targets else rows.ids).count(self.tokens(rows)) > 0

    def find_rows(self, finding: Finding, tables: Iterable[Table]) -> list[Array]:
        return [
            positions(within(table.positions, part))[self.row_mask(rows)]
            for table in tables
            if self.key in id_keys(table)
            for part, rows in token_rows(table, self.key, self.vocabulary)
        ]
