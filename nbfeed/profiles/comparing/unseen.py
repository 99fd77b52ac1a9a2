"""Categories that the training data lacks."""

import math
from dataclasses import replace

import numpy as np

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined
from nbfeed.profiles.columns import ColumnProfile, as_categories
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.profiles.measures import KIND_MEASURES, KIND_NOUNS
from nbfeed.stats.chance import UNLIKELY, binomial_tail, fisher_tail
from nbfeed.stats.counts import Counts, align_counts
from nbfeed.stats.histograms import Histogram

_ADVICE = "look for a change of spelling; otherwise give the model a class for unknown values"
_ADVICE_FOR_IDS = (
    "an embedding has not learnt them, or has no row for them: map ids that training lacks to one "
    "id for the unknown, unless the split is meant to test new ones"
)


def unseen_finding(pair: Pair) -> Finding | None:
    """The finding for categories that only the other side of `pair` has, if there are any."""
    suspects = pair.suspects
    if suspects is None or not pair.train.count:
        return None
    if not (matches := suspects.matches["unseen"]).count:
        return None
    new = suspects.unseen.result()
    if isinstance(pair.train, Counts) and pair.train.unlisted:
        return _common_but_unlisted(pair, new)
    nouns, advice = ("category", "categories"), _ADVICE
    if pair.train_column.ids(pair.name) is not None:
        nouns, advice = ("id", "ids"), _ADVICE_FOR_IDS
        if pair.other.is_exact:
            pair = replace(pair, train=as_categories(pair.train), other=as_categories(pair.other))
        if not (pair.train_column.is_named_like_ids or _is_beyond_chance(pair, new)):
            return None
    if pair.name in KIND_MEASURES:
        noun = f"{KIND_NOUNS[pair.name]} {pair.name}"
        nouns, advice = (noun, f"{noun}s"), KIND_MEASURES[pair.name].advice or advice
    message = f"that the training data lacks, in {counted(matches.count, 'row')}"
    if new.unlisted:
        message = f"too many {nouns[1]} to count {message}"
    else:
        message = f"{counted(len(new.values), *nouns)} {message}: {_most_common_text(pair, new)}"
    return finding(
        "unseen-categories",
        f"{pair.display_name} has {message}",
        advice,
        keys=[pair.train_column.key],
        count=matches.count,
        rows=matches.rows,
        severity=None if new.unlisted or _is_beyond_chance(pair, new) else "info",
    )


def _is_beyond_chance(pair: Pair, new: Counts) -> bool:
    """Whether a new category has too many rows, or too many new ones have a single row."""
    rows = pair.rows if pair.is_per_element else (pair.train.count, pair.other.count)
    share, classes = rows[1] / sum(rows), len(pair.train.counts) + len(new.counts)
    if share ** new.counts.max() * classes < UNLIKELY:
        return True
    if not isinstance(pair.train, Counts):  # the other side has too many numbers to list
        return True
    _, train_counts, other_counts = align_counts(pair.train, pair.other)
    train_singletons = int(np.sum((train_counts == 1) & (other_counts == 0)))
    other_singletons = int(np.sum(new.counts == 1))
    # One cell can bring as many new values as it is long.
    max_length = max(_max_length(pair.train_column), _max_length(pair.other_column))
    other_singletons //= max_length
    singletons = math.ceil(train_singletons / max_length) + other_singletons
    return binomial_tail(other_singletons, singletons, share) < UNLIKELY / 10


def _common_but_unlisted(pair: Pair, new: Counts) -> Finding | None:
    """Report a value that is now far more common than any that the profile left unlisted."""
    max_repeats, (train_rows, other_rows) = min(pair.train.most_repeats, pair.rows[0]), pair.rows
    count = int(new.counts.max(initial=0))
    if count < other_rows * max(0.01, 5 * max_repeats / train_rows):
        return None
    if fisher_tail(count, other_rows, max_repeats, train_rows) * len(new.counts) >= UNLIKELY:
        return None
    value = pair.text(new.values[int(new.counts.argmax())].as_py())
    return finding(
        "unseen-categories",
        f"{pair.display_name} has {value} in {counted(count, 'row')}, and the profile does not "
        f"list it: the training data had it at most {counted(max_repeats, 'time')}",
        _ADVICE,
        keys=[pair.train_column.key],
        count=count,
    )


def _most_common_text(pair: Pair, new: Counts) -> str:
    top = new.values.take(new.most_common(4)).to_pylist()
    return joined([pair.text(value) for value in top], 4, len(new.values))


def _max_length(column: ColumnProfile) -> int:
    lengths = column.measures.get("length")
    return int(lengths.highs.max(initial=1)) if isinstance(lengths, Histogram) else 1
