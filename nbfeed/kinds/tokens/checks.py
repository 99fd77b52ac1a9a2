"""The check of a language model's ids, labels and attention mask."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nbfeed.accumulators.check import Check, Context, Settings
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.columns import Array, Rows, Table
from nbfeed.columns.data import within
from nbfeed.findings import Finding, finding
from nbfeed.findings.codes import Code, Severity
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.kinds.tokens import codes, faults, keys
from nbfeed.kinds.tokens.counts import Counts, Task, cut_length
from nbfeed.kinds.tokens.faults import TokenLocation
from nbfeed.kinds.tokens.rows import TokenRows, id_keys, token_rows
from nbfeed.kinds.tokens.vocabulary import Vocabulary

_MAX_UNKNOWN_SHARE = 0.05
_MIN_SHARE_WITH_END = 0.05
_CAUSAL = Task.CAUSAL, Task.SHIFTED


@dataclass
class _TokenAccumulator:
    """What is known of the ids under `key`, and of the columns beside them."""

    key: str
    vocabulary: Vocabulary
    counts: Counts = field(default_factory=Counts)
    column_keys: dict[str, str] = field(default_factory=dict)
    matches: dict[TokenLocation, MatchingRows] = field(
        default_factory=lambda: defaultdict(MatchingRows)
    )

    def update(self, rows: TokenRows, source_rows: Rows) -> None:
        self.counts.merge(Counts.of(rows))
        self.column_keys |= rows.column_keys
        # Only the greatest length so far can turn out to be that of a cut.
        longest, most_labels = max(self.counts.lengths), max(self.counts.label_lengths, default=0)
        for location in (
            *map(self._location, faults.FAULTS),
            self._location(faults.cut_text, longest),
            self._location(faults.cut_trained_text, longest),
            self._location(faults.cut_targets, most_labels),
        ):
            self.matches[location].add(location.row_mask(rows), source_rows)

    def merge(self, later: "_TokenAccumulator", first_row: int) -> None:
        self.counts.merge(later.counts)
        self.column_keys |= later.column_keys
        for location, rows in later.matches.items():
            self.matches[location].merge(rows, first_row)

    def key_of(self, name: str) -> str:
        return self.column_keys.get(name, name)

    def findings(self) -> Iterator[Finding]:
        for find in (
            self._ranges,
            self._untrained_rows,
            self._attention_mask,
            self._trained_padding,
            self._untrained_answers,
            self._untrained_ends,
            self._generation_prompts,
            self._repeated_starts,
            self._unknown_tokens,
            self._tags_by_word,
            self._misaligned_labels,
            self._cuts,
            self._packed_documents,
        ):
            yield from find()

    def _location(self, fault: Callable[..., Array], length: int | None = None) -> TokenLocation:
        return TokenLocation(self.key, fault=fault, vocabulary=self.vocabulary, length=length)

    def _count(self, fault: Callable[..., Array], length: int | None = None) -> int:
        return self.matches[self._location(fault, length)].count

    def _finding(
        self,
        code: Code | str,
        fault: Callable[..., Array],
        names: tuple[str, ...],
        message: str,
        advice: str,
        *,
        length: int | None = None,
        severity: Severity | None = None,
    ) -> Iterator[Finding]:
        """The finding, if any row has the fault. `{rows}` in the message stands for its rows."""
        if (rows := self.matches[location := self._location(fault, length)]).count:
            before, _, after = message.rpartition("{rows}")
            yield finding(
                code,
                Text(before, rows.where, after),
                advice,
                keys=map(self.key_of, names),
                count=rows.count,
                rows=rows.rows,
                severity=severity,
                locations=[location],
            )

    def _quoted(self, name: str) -> str:
        return quote(self.key_of(name))

    def _ranges(self) -> Iterator[Finding]:
        size, counts = self.vocabulary.size, self.counts
        for name, fault, highest in (
            (keys.INPUT_IDS, faults.ids_out_of_range, counts.max_id),
            (keys.LABELS, faults.labels_out_of_range, counts.max_label),
        ):
            problem = "-100 in {rows}, which only a label can be"
            advice = "copy the ids before you mask the labels, as with input_ids.clone()"
            if size is not None and highest >= size:
                problem = (
                    f"ids up to {highest:,} in {{rows}}, but the tokenizer has {size:,} tokens"
                )
                advice = "use the tokenizer that made these ids, with any tokens that were added"
            message = f"{self._quoted(name)} holds {problem}"
            yield from self._finding("index-range", fault, (name,), message, advice)

    def _untrained_rows(self) -> Iterator[Finding]:
        counts, count = self.counts, self._count(faults.untrained_rows)
        if counts.task is Task.MASKED:
            spared = 1 - counts.paired / counts.text  # two of a row's tokens are special
            expected = sum(n * spared ** max(size - 2, 0) for size, n in counts.lengths.items())
            if count <= expected + 4 * expected**0.5 + 2:
                return
        yield from self._finding(
            codes.NO_TRAINED_TOKENS,
            faults.untrained_rows,
            (keys.LABELS,),
            f"{self._quoted(keys.LABELS)} is all -100 in {{rows}}, so nothing is learned there",
            "if the cut comes before the answer, raise max_length or drop those rows; otherwise "
            "see that the text that marks the answer's start is found",
            severity=None if counts.trained else "error",
        )

    def _attention_mask(self) -> Iterator[Finding]:
        mask = self._quoted(keys.ATTENTION_MASK)
        hides = self._finding(
            codes.ATTENTION_MASK,
            faults.hidden_text,
            (keys.ATTENTION_MASK,),
            f"{mask} hides real tokens in {{rows}}",
            "make it 1 on text and 0 on padding, from each text's length and not from its ids",
        )
        shows = self._finding(
            codes.ATTENTION_MASK,
            faults.visible_padding,
            (keys.ATTENTION_MASK,),
            f"{mask} is 1 on the padding {self.vocabulary.quoted(self.vocabulary.pad)} in {{rows}}",
            "pad the mask with 0, or use the one that the tokenizer returns",
        )
        return hides if self._count(faults.hidden_text) else shows

    def _trained_padding(self) -> Iterator[Finding]:
        by_task = {
            Task.SHIFTED: faults.trained_shifted_padding,
            Task.TRANSLATION: faults.padded_targets,
        }
        return self._finding(
            codes.TRAINED_PADDING,
            by_task.get(self.counts.task, faults.trained_padding),
            (keys.LABELS,),
            f"{self._quoted(keys.LABELS)} trains on padding in {{rows}}",
            "set the labels of padding to -100, or the loss will fall by predicting it",
        )

    def _is_usual(self, fault: Callable[..., Array]) -> bool:
        """Whether most rows of a causal model have the fault. A few may, as where they are cut."""
        return self.counts.task in _CAUSAL and 2 * self._count(fault) > self.counts.rows

    def _untrained_answers(self) -> Iterator[Finding]:
        if self._is_usual(faults.untrained_answers):
            yield from self._finding(
                codes.UNTRAINED_ANSWER,
                faults.untrained_answers,
                (keys.LABELS,),
                f"{self._quoted(keys.LABELS)} trains on the start of the text but not on its end, "
                "where the answer is, in {rows}",
                "the mask may be inverted: set the prompt's labels to -100, and keep the answer's",
            )

    def _generation_prompts(self) -> Iterator[Finding]:
        if self._is_usual(faults.generation_prompts):
            yield from self._finding(
                codes.GENERATION_PROMPT,
                faults.generation_prompts,
                (keys.INPUT_IDS,),
                f"{quote(self.key)} ends with the header of a turn that has no text, and is "
                "trained on it, in {rows}",
                "apply the chat template with add_generation_prompt=False for training",
            )

    def _untrained_ends(self) -> Iterator[Finding]:
        counts, vocabulary = self.counts, self.vocabulary
        tolerated = 0 if counts.is_running_text else _MIN_SHARE_WITH_END * counts.rows
        if counts.task not in _CAUSAL or not vocabulary.ends or counts.rows_with_end > tolerated:
            return
        end = vocabulary.quoted(vocabulary.ends[0])
        has_end_token = self._count(faults.untrained_ends) > 0
        advice = f"end each text with {end}, and see that truncation leaves it"
        if has_end_token and vocabulary.pad in vocabulary.ends:
            advice = (
                f"{end} is also the pad token, so masking by id hides both: pad with another "
                f"token, or mask by 'attention_mask'; and end each text with {end}"
            )
        elif has_end_token:
            advice = f"keep the label of the {end} that ends each answer"
        yield from self._finding(
            codes.UNTRAINED_EOS,
            faults.untrained_ends if counts.is_running_text else faults.missing_ends,
            (keys.LABELS,),
            f"{'hardly any' if counts.rows_with_end else 'no'} row is trained on {end}, so the "
            "model will not learn to stop; see {rows}",
            advice,
        )

    def _repeated_starts(self) -> Iterator[Finding]:
        vocabulary = self.vocabulary
        start = vocabulary.quoted(vocabulary.start)
        # Where one token both ends and starts a text, a chunk may begin between two texts.
        is_rare = 2 * self._count(faults.repeated_start) < self.counts.rows
        if is_rare and vocabulary.start in vocabulary.ends and self.counts.is_running_text:
            return
        yield from self._finding(
            codes.REPEATED_BOS,
            faults.repeated_start,
            (keys.INPUT_IDS,),
            f"{quote(self.key)} starts with {start} twice in {{rows}}",
            "the text has it already, so tokenize with add_special_tokens=False",
        )

    def _unknown_tokens(self) -> Iterator[Finding]:
        if (share := self.counts.unknown / max(self.counts.text, 1)) > _MAX_UNKNOWN_SHARE:
            unknown = self.vocabulary.quoted(self.vocabulary.unknown)
            yield from self._finding(
                codes.UNKNOWN_TOKENS,
                faults.unknown_tokens,
                (keys.INPUT_IDS,),
                f"{share:.0%} of the tokens of {quote(self.key)} are {unknown}, in {{rows}}",
                "use a tokenizer that knows this language, and give it text and not tokens",
            )

    def _tags_by_word(self) -> Iterator[Finding]:
        counts = self.counts
        # A row's list of classes is far shorter than its text, or has one length in all rows.
        follow_text = len(counts.label_lengths) > 1 and counts.trained > 0.3 * counts.text
        are_short = self._count(faults.tags_by_word) > counts.rows / 2
        if (
            counts.task is Task.TAGS
            and follow_text
            and are_short
            and not counts.rows_with_excess_labels
        ):
            yield from self._finding(
                "unpaired-lists",
                faults.tags_by_word,
                (keys.INPUT_IDS, keys.LABELS),
                f"{self._quoted(keys.LABELS)} has fewer tags than {quote(self.key)} has tokens in "
                "{rows}, as if they were one for each word",
                "give each token its word's tag by word_ids(), and special tokens -100",
            )

    def _misaligned_labels(self) -> Iterator[Finding]:
        if self.counts.task is Task.CAUSAL:
            yield from self._finding(
                "unpaired-lists",
                faults.misaligned_labels,
                (keys.INPUT_IDS, keys.LABELS),
                f"{self._quoted(keys.LABELS)} lines up with {quote(self.key)} in most rows, but "
                "not in {rows}",
                "make the labels from the ids of the whole text, and cut and pad both alike",
            )

    def _cuts(self) -> Iterator[Finding]:
        counts, advice = self.counts, "raise max_length, split the long texts, or drop them"
        if counts.chunks_with_boundaries:  # packed rows are meant to be full
            return
        cuts = [(keys.INPUT_IDS, faults.cut_text, cut_length(counts.lengths))]
        if counts.task is Task.TRANSLATION:
            cuts.append((keys.LABELS, faults.cut_targets, cut_length(counts.label_lengths)))
        for name, fault, length in cuts:
            if length is None or self._count(fault, length) < 4:
                continue
            is_trained = name == keys.LABELS or (
                counts.task in _CAUSAL and self._count(faults.cut_trained_text, length) > 0
            )
            where = ", within what is trained on" if is_trained else ""
            yield from self._finding(
                codes.TRUNCATED_TEXT,
                fault,
                (name,),
                f"{self._quoted(name)} is cut at {length:,} tokens in {{rows}}{where}",
                advice,
                length=length,
                severity="warning" if is_trained else None,
            )

    def _packed_documents(self) -> Iterator[Finding]:
        # With a label for the whole row, an end token divides a pair of sentences.
        is_text_alone = self.column_keys.keys().isdisjoint([keys.LABELS, "label", "token_type_ids"])
        if (
            self.counts.task in _CAUSAL or is_text_alone
        ) and not self.counts.chunks_with_boundaries:
            yield from self._finding(
                codes.PACKED_DOCUMENTS,
                faults.inner_separators,
                (keys.INPUT_IDS,),
                "several documents share each of {rows}, and can attend to each other",
                "that is usual in pretraining; otherwise add 'position_ids' that start anew with "
                "each document",
            )


class Tokens(Check):
    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._columns: dict[str, _TokenAccumulator] = {}

    def configure(self, settings: Settings) -> None:
        self._vocabulary = settings.vocabulary or self._vocabulary

    def update(self, table: Table) -> None:
        for key in id_keys(table):
            for part, rows in token_rows(table, key, self._vocabulary):
                self._column(key).update(rows, within(table.positions, part))

    def merge(self, later: "Tokens", first_row: int = 0) -> None:
        for key, column in later._columns.items():
            self._column(key).merge(column, first_row)

    def findings(self, context: Context) -> Iterator[Finding]:
        for column in self._columns.values():
            yield from column.findings()

    def left_out(self, context: Context) -> Iterator[str]:
        if self._vocabulary.size is not None and not self._columns:
            yield (
                f"tokens, as no column named {quote(keys.INPUT_IDS)} holds lists of integers "
                "(check the data again once it is tokenized)"
            )

    def checked(self, context: Context) -> Iterator[str]:
        if self._columns:
            yield "tokens" if self._vocabulary.size else "tokens (without a tokenizer)"

    def summary_notes(self, context: Context) -> dict[str, str]:
        notes = {}
        for key, column in self._columns.items():
            counts = column.counts
            ends = dict.fromkeys(f"{end(counts.lengths):,}" for end in (min, max))
            notes[key] = f"{' to '.join(ends)} tokens"
            if counts.padding:
                notes[key] += f", {_share(counts.padding, counts.tokens)} padding"
            if counts.labels and (counts.task is not Task.TAGS or counts.paired):
                share = _share(counts.trained, counts.labels)
                notes[column.key_of(keys.LABELS)] = f"{share} trained"
        return notes

    def _column(self, key: str) -> _TokenAccumulator:
        return self._columns.setdefault(key, _TokenAccumulator(key, self._vocabulary))


def _share(part: int, whole: int) -> str:
    """A percentage that is 0% only for none, and 100% only for all."""
    share = part / whole
    return "under 1%" if 0 < share < 0.01 else f"{share if part == whole else min(share, 0.99):.0%}"
