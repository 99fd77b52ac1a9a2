"""Categories that the training data lacks."""

import numpy as np

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.stats.chance import UNLIKELY, binomial_tail, fisher_tail
from nbfeed.stats.counts import Counts, align_counts
from nbfeed.stats.histograms import Histogram

_ADVICE = "look for a change of spelling; otherwise give the model a class for unknown values"
_OF_FORMATS = "convert the images to one format, or check that the model's decoder reads both"


def unseen_finding(pair: Pair) -> Finding | None:
    suspects = pair.suspects
    if suspects is None or not (hits := suspects.hits["unseen"]).count or not pair.ours.count:
        return None
    new = suspects.unseen.result()
    if isinstance(pair.ours, Counts) and pair.ours.unlisted:
        return _common_but_unlisted(pair, new)
    nouns = ("image format", None) if pair.name == "format" else ("category", "categories")
    told = f"that the training data lacks, in {counted(hits.count, 'row')}"
    if new.unlisted:
        told = f"too many {nouns[1]} to count {told}"
    else:
        told = f"{counted(len(new.values), *nouns)} {told}: {_commonest(pair, new)}"
    return finding(
        "unseen-categories",
        f"{pair.subject} has {told}",
        _OF_FORMATS if pair.name == "format" else _ADVICE,
        keys=[pair.train.key],
        count=hits.count,
        rows=hits.rows,
        severity=None if new.unlisted or _is_beyond_chance(pair, new) else "info",
    )


def _is_beyond_chance(pair: Pair, new: Counts) -> bool:
    """One class has too many rows to be all on one side, or too many classes have one row."""
    ours, theirs = pair.rows if pair.is_of_elements else (pair.ours.count, pair.theirs.count)
    share, classes = theirs / (ours + theirs), len(pair.ours.counts) + len(new.counts)
    if share ** new.counts.max() * classes < UNLIKELY:
        return True
    if not isinstance(pair.ours, Counts):  # the other side has too many numbers to list
        return True
    _, known, met = align_counts(pair.ours, pair.theirs)
    lone_ours = int(np.sum((known == 1) & (met == 0)))
    lone_theirs = int(np.sum(new.counts == 1))
    # One cell can bring as many new values as it is long.
    most = max(_longest(column.measures.get("length")) for column in (pair.train, pair.other))
    lone_ours, lone_theirs = -(-lone_ours // most), lone_theirs // most
    return binomial_tail(lone_theirs, lone_ours + lone_theirs, share) < UNLIKELY / 10


def _common_but_unlisted(pair: Pair, new: Counts) -> Finding | None:
    """A profile that lists only the commonest still knows how rare all others were."""
    most, (ours, theirs) = min(pair.ours.most_repeats, pair.rows[0]), pair.rows
    count = int(new.counts.max(initial=0))
    if count < theirs * max(0.01, 5 * most / ours):
        return None
    if fisher_tail(count, theirs, most, ours) * len(new.counts) >= UNLIKELY:
        return None
    value = pair.text(new.values[int(new.counts.argmax())].as_py())
    return finding(
        "unseen-categories",
        f"{pair.subject} has {value} in {counted(count, 'row')}, and the profile does not list it: "
        f"the training data had it at most {counted(most, 'time')}",
        _ADVICE,
        keys=[pair.train.key],
        count=count,
    )


def _commonest(pair: Pair, new: Counts) -> str:
    top = new.values.take(new.most_common(4)).to_pylist()
    return joined([pair.text(value) for value in top], 4, len(new.values))


def _longest(lengths: Histogram | Counts | None) -> int:
    return int(lengths.highs.max(initial=1)) if isinstance(lengths, Histogram) else 1
