"""Counts over all rows of tokens, from which the kind of training is told."""

from collections import Counter
from dataclasses import dataclass, field, fields
from enum import Enum, auto

import numpy as np

from nbfeed.columns import Array
from nbfeed.kinds.tokens import keys
from nbfeed.kinds.tokens.rows import TokenRows, pad_runs

_MAX_TAG = 255
_MIN_CUT_LENGTH = 16


class Task(Enum):
    """What the labels are."""

    UNLABELLED = auto()  # there are no lists of labels
    CAUSAL = auto()  # the ids themselves, for a model that shifts them
    SHIFTED = auto()  # each token's successor
    MASKED = auto()  # the ids that a mask token has replaced
    TAGS = auto()  # class numbers
    TRANSLATION = auto()  # another text, for a decoder


@dataclass
class Counts:
    """Numbers of rows and tokens. The fields that start with `max_` merge by their maximum."""

    rows: int = 0
    tokens: int = 0
    padding: int = 0
    unknown: int = 0
    labels: int = 0
    trained: int = 0  # the labels that are not ignored, in any row
    paired: int = 0  # those of them that are on text, in rows as long as their ids
    same: int = 0
    following: int = 0
    replaced: int = 0  # those on the one id that most often differs from its label
    runs: int = 0  # the unbroken runs of them
    rows_with_runs: int = 0
    rows_with_end: int = 0
    rows_with_excess_labels: int = 0
    chunks_with_boundaries: int = 0
    max_id: int = 0
    max_label: int = 0
    lengths: Counter[int] = field(default_factory=Counter)
    label_lengths: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, rows: TokenRows) -> "Counts":
        ids, labels, is_text = rows.ids, rows.labels, ~rows.is_padding
        on_text, is_same = rows.is_trained & is_text, labels == ids.values
        label_lengths = target_lengths(rows)
        # The last token of a row has no successor to disagree with.
        is_following = (labels == ids.next_of(ids.values)) | ids.edge(is_text, is_last=True)
        replaced = np.unique(ids.values[on_text & ~is_same], return_counts=True)[1]
        return cls(
            rows=len(ids.lengths),
            tokens=len(ids.values),
            padding=int(rows.is_padding.sum()),
            unknown=int((is_text & (ids.values == rows.vocabulary.unknown)).sum()),
            labels=len(rows.targets.values),
            trained=int((rows.targets.values >= 0).sum()),
            paired=int(on_text.sum()),
            same=int((on_text & is_same).sum()),
            following=int((on_text & is_following).sum()),
            replaced=int(replaced.max(initial=0)),
            runs=int((on_text & ~ids.previous_of(on_text)).sum()),
            rows_with_runs=int(np.count_nonzero(ids.count(on_text))),
            rows_with_end=int(np.count_nonzero(ids.count(rows.is_trained_end))),
            rows_with_excess_labels=int((label_lengths > rows.text_lengths).sum()),
            chunks_with_boundaries=int(rows.has_boundaries),
            max_id=int(ids.values.max(initial=0)),
            max_label=int(rows.targets.values.max(initial=0)),
            lengths=_counter(rows.text_lengths),
            label_lengths=_counter(label_lengths) if keys.LABELS in rows.lists else Counter(),
        )

    def merge(self, later: "Counts") -> None:
        for name in (counted.name for counted in fields(self)):
            ours, theirs = getattr(self, name), getattr(later, name)
            setattr(self, name, max(ours, theirs) if name.startswith("max_") else ours + theirs)

    @property
    def text(self) -> int:
        """The number of tokens that are not padding."""
        return self.tokens - self.padding

    @property
    def task(self) -> Task:
        if not self.labels:
            return Task.UNLABELLED
        are_small = self.max_label <= _MAX_TAG and 4 * self.max_label < self.max_id
        if self.paired and self.labels >= 0.9 * self.tokens and self._are_mostly_paired:
            if self.same > 0.9 * self.paired:
                return Task.MASKED if self._are_scattered else Task.CAUSAL
            if self.following > 0.9 * self.paired and not are_small:
                return Task.SHIFTED
            if self.replaced > 0.5 * self.paired and not are_small:
                return Task.MASKED
        return Task.TAGS if are_small else Task.TRANSLATION

    @property
    def is_running_text(self) -> bool:
        """Whether the rows are chunks of one length, but for a few remainders."""
        shorter = self.rows - self.lengths[max(self.lengths, default=0)]
        return shorter <= max(0.1 * self.rows, 1 if self.rows > 2 else 0)

    @property
    def _are_scattered(self) -> bool:
        """Whether labels stand alone, several to a row, as they do when picked at random."""
        return self.runs > 0.6 * self.paired and self.runs - self.rows_with_runs > 0.1 * self.paired

    @property
    def _are_mostly_paired(self) -> bool:
        return self.paired + self.padding >= 0.9 * self.trained


def target_lengths(rows: TokenRows) -> Array:
    """Each row's number of labels that are neither ignored nor padding."""
    targets = rows.targets
    is_used = targets.values >= 0
    if targets.values.max(initial=0) > _MAX_TAG:  # a tag may have the pad token's number
        is_used &= ~pad_runs(targets, rows.vocabulary)
    return targets.count(is_used)


def cut_length(lengths: Counter[int]) -> int | None:
    """The greatest length, if far more rows have it than have any of the lengths just below."""
    longest = max(lengths, default=0)
    below = [lengths[longest - step] for step in range(1, 9)]
    usual = max(2 * max(below), 4 * sum(below) / len(below))
    stands_out = lengths[longest] > max(usual + 3, 0.02 * lengths.total())
    is_one_size = lengths[longest] >= 0.9 * lengths.total() or len(lengths) < 3
    return longest if stands_out and not is_one_size and longest >= _MIN_CUT_LENGTH else None


def _counter(lengths: Array) -> Counter[int]:
    values, counts = np.unique(lengths, return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
