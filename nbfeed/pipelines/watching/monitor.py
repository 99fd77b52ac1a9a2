"""The record of a watched loop, and its report. Its memory does not grow with the loop."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import Any

from nbfeed.feed.adapters.callers import calling_object
from nbfeed.feed.adapters.trainers import LIGHTNING
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.errors import explain
from nbfeed.findings.wording import counted, names
from nbfeed.pipelines.epochs import empty_epoch_finding
from nbfeed.pipelines.frameworks import pipeline_of
from nbfeed.pipelines.pipeline import EPOCHS_BEYOND_CHANCE, Pipeline
from nbfeed.pipelines.watching.epoch import Epoch
from nbfeed.pipelines.watching.finite import FiniteValues
from nbfeed.sources.batches import Flattener

_SHOWN_EPOCHS, _KEPT_EPOCHS = 8, 24
_MAX_WAITING_SHARE, _MIN_WAITING_SECONDS, _MIN_BATCHES = 1 / 3, 0.2, 8
_MIN_ONE_BATCH_EPOCHS = 5  # so many looks at the first batch are the loop itself


class Monitor:
    """The record of one loader. It keeps no reference to the loader or its batches."""

    def __init__(self) -> None:
        self._epochs: deque[Epoch] = deque(maxlen=_KEPT_EPOCHS)
        self.length: int | None = None
        self.batches, self.waiting, self.working = 0, 0.0, 0.0
        self._started = self._furthest = 0
        self._finite, self._flatten = FiniteValues(), Flattener(copies=False)
        self._unread: dict[str, None] = {}
        self._failure: str | None = None
        self._faults: list[Finding] = []
        self._should_reshuffle = self._samples_rows_at_random = False
        self._shuffle_advice = self._slow_advice = ""

    @property
    def epochs(self) -> list[Epoch]:
        """The last few epochs."""
        return list(self._epochs)[-_SHOWN_EPOCHS:]

    def begin(self, loader: Any) -> Epoch:
        sampler_epoch = None
        try:
            pipeline = pipeline_of(loader) or Pipeline(loader)
            self.length, sampler_epoch = pipeline.length, pipeline.sampler_epoch
            self._flatten = Flattener(pipeline.batch_size, copies=False)
            self._should_reshuffle = pipeline.should_reshuffle
            self._samples_rows_at_random = pipeline.samples_rows_at_random
            self._shuffle_advice, self._slow_advice = pipeline.shuffle_advice, pipeline.slow_advice
            self._faults = list(pipeline.sampler_faults())
        except Exception as error:
            self._failure = explain(error)
        self._epochs.append(epoch := Epoch(self._started, sampler_epoch))
        self._started += 1
        return epoch

    def add(self, epoch: Epoch, batch: Any, waiting: float, working: float) -> None:
        """Record a batch, the wait for it, and the work on the one before."""
        if self.batches:  # the first wait is the start of the run
            self.waiting, epoch.waiting = self.waiting + waiting, epoch.waiting + waiting
        self.working, epoch.working = self.working + working, epoch.working + working
        self.batches, epoch.batches = self.batches + 1, epoch.batches + 1
        self._furthest = max(self._furthest, epoch.batches)
        if self._failure is not None:
            return
        try:
            if epoch.batches == 1:
                epoch.is_training = _is_training()
            epoch.add(flat := self._flatten(batch))
            self._finite.update(flat, epoch.number, epoch.batches - 1, self.waiting + self.working)
            if flat.others and len(self._unread) < 20:
                self._unread |= dict.fromkeys(key for _, key in flat.others)
        except Exception as error:
            self._failure = explain(error)

    def report(self) -> Report:
        if not self.batches:
            return Report((), ("everything, since no batch has been taken from it yet",))
        epochs = self.epochs
        findings = [*self._faults, *self._finite.findings(), *self._slow_input()]
        if training := [epoch for epoch in epochs if epoch.is_training]:
            findings += [*self._same_order(training), *self._unread_rows(training)]
        findings += self._empty(epochs)
        passes = counted(self._started, "epoch")
        checked = [f"finite values in {counted(self.batches, 'batch')} of {passes}"]
        checked.append(f"the time spent waiting for data ({self.waiting_share:.0%})")
        left_out: list[str] = []
        (checked if len(_full(epochs)) > 1 else left_out).append("the order of later epochs")
        is_undecided = self._should_reshuffle and "same-order" not in {f.code for f in findings}
        if (
            is_undecided
            and not self._samples_rows_at_random
            and (alike := self._epochs_alike()) > 1
        ):
            left_out.append(
                f"same-order, as {alike} epochs may begin alike by chance "
                f"(it takes {EPOCHS_BEYOND_CHANCE})"
            )
        if sampled := self._finite.sampled_batches:
            left_out.append(f"most values of {counted(sampled, 'large batch')}")
        if self._unread:
            left_out.append(f"the values of {names(self._unread)}, which are no arrays on the CPU")
        if self._failure is not None:
            left_out.append(f"values and order, since reading them raised {self._failure}")
        return Report(tuple(findings), tuple(left_out), checked=tuple(checked))

    @property
    def waiting_share(self) -> float:
        return self.waiting / (self.waiting + self.working or 1)

    def _slow_input(self) -> Iterator[Finding]:
        is_long = self.batches >= _MIN_BATCHES and self.waiting >= _MIN_WAITING_SECONDS
        if is_long and self.waiting_share > _MAX_WAITING_SHARE:
            waiting, working = (1000 * s / (self.batches - 1) for s in (self.waiting, self.working))
            message = (
                f"the loop waits for data {self.waiting_share:.0%} of its time: {waiting:,.1f} ms "
                f"for a batch, against {working:,.1f} ms for a step"
            )
            yield finding("slow-input", message, self._slow_advice)

    def _is_no_chance(self, earlier: Epoch, later: Epoch) -> bool:
        """Whether a repeat is a fault. Two shuffled files repeat their order half the time."""
        is_certain = self._samples_rows_at_random or later.has_sampler_epoch_of(earlier)
        return is_certain or self._epochs_alike() >= EPOCHS_BEYOND_CHANCE

    def _same_order(self, epochs: list[Epoch]) -> Iterator[Finding]:
        """Most epochs must repeat, since a trial run may come before epoch 0."""
        full = _full(epochs)
        repeats = [(a, b) for a, b in pairwise(full) if b.repeats(a)]
        if not (self._should_reshuffle and repeats and 2 * len(repeats) > len(full) - 1):
            return
        earlier, later = repeats[-1]
        if self._is_no_chance(earlier, later):
            message = (
                f"the loader shuffles, but epoch {later.number} has epoch {earlier.number}'s order"
            )
            if later.has_sampler_epoch_of(earlier):
                message += ", since set_epoch was not called between them"
            yield finding("same-order", message, self._shuffle_advice)

    def _epochs_alike(self) -> int:
        """How many of the latest epochs of training began alike, or 0 if that is not most."""
        latest = [e for e in list(self._epochs)[::-1] if e.is_training and e.batches]
        alike = 1 + len(list(takewhile(latest[0].repeats, latest[1:]))) if latest else 0
        return alike if 2 * alike > len(latest) else 0

    def _unread_rows(self, epochs: list[Epoch]) -> Iterator[Finding]:
        over = [epoch for epoch in epochs if epoch.is_over or epoch is not epochs[-1]]
        is_loop = len(_full(over)) > 1 or len(over) >= _MIN_ONE_BATCH_EPOCHS
        if not is_loop or any(e.has_ended for e in epochs) or self._furthest == self.length:
            return
        if not all(epoch.repeats(over[0]) for epoch in over[1:]):
            return
        if not self._should_reshuffle or self._is_no_chance(over[0], over[-1]):
            of_all = "" if self.length is None else f" of {self.length:,}"
            yield finding(
                "unread-rows",
                "each epoch starts over in the same order, and the loop stops after "
                f"{self._furthest:,}{of_all} batches, so it never reaches the rows after those",
                "shuffle anew in each epoch, or go on with the same iterator",
                severity="info" if self.length is None else None,
            )

    def _empty(self, epochs: list[Epoch]) -> Iterator[Finding]:
        if self._started > 1 and epochs[-1].has_ended and not epochs[-1].batches:
            yield empty_epoch_finding(self._furthest)


def _full(epochs: list[Epoch]) -> list[Epoch]:
    """The epochs that were more than a look at the first batch."""
    return [epoch for epoch in epochs if epoch.batches and not epoch.is_first_batch_only]


def _is_training() -> bool:
    """False for an evaluation, and for a Lightning run that is meant to overfit a few batches."""
    torch, trainer = sys.modules.get("torch"), calling_object(LIGHTNING, "Trainer")
    is_evaluating = torch is not None and not torch.is_grad_enabled()
    return not is_evaluating and (trainer is None or not trainer.overfit_batches)
