"""A feed as a dataset for `model.fit`. Importing this module imports Keras."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import keras

from nbfeed.columns import Array
from nbfeed.feed.adapters.batches import TensorBatches
from nbfeed.feed.adapters.callers import calling_frame, calling_object, is_called_from
from nbfeed.feed.adapters.ranks import (
    SharedBatches,
    agree_on_start,
    refuse_second_sharing,
    shared_evenly,
)
from nbfeed.feed.adapters.shapes import common_shape, varying_batches
from nbfeed.feed.adapters.tensors import Framework
from nbfeed.feed.passes import Passes
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.ignoring import Accepted


class KerasFeed(keras.utils.PyDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, or its next `steps` batches across epochs.

    Passes are counted in `on_epoch_begin` and `on_epoch_end`, which run in the main process. The
    batches that are served say nothing: other processes may serve them, or get only some.
    """

    def __init__(
        self,
        spec: FeedSpec,
        passes: Passes,
        accepted: Accepted,
        steps: int | None,
        first_pass: int,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.passes, self._steps = passes, steps
        self._batches = TensorBatches(spec, _on_this_backend(), accepted)
        self._forced_epoch = first_pass if first_pass and steps is None else None
        self._first_epoch = 0 if first_pass else passes.upcoming  # of a run of steps
        self._steps_done = first_pass * (steps or 0)
        self._skipped = spec.plan.skipped
        if steps is None and not first_pass:
            self._skipped = spec.plan.epoch(passes.upcoming).skipped
        self._in_pass: FeedSpec | None = None
        self._is_counted, self._has_begun, self._shards = False, False, 1
        self._next_pass: tuple[tuple[int, ...], FeedSpec] | None = None
        self._last_epoch: int | None = None
        self._main_process = os.getpid()
        if len(self):
            self[0]  # an unusable column is refused now, not from inside a graph

    def __len__(self) -> int:
        # Keras' threads cannot see the distribution, so it is noted when its adapter asks.
        if (adapter := calling_object("keras.", "PyDatasetAdapter")) is not None:
            self._shards = getattr(adapter, "_num_data_shards", 1)
        if self._steps is None:
            return len(self._shared(self._spec))
        return self._steps if self._spec.plan.batches is None else 0

    def __getitem__(self, index: int) -> Any:
        # Keras fixes each axis on which the first two batches agree, and a PyDataset has no way
        # to declare its shapes. Only the caller tells that read from one whose values are used.
        if index < 2 and is_called_from("keras.", "get_tf_dataset"):
            return self._description
        index, spec = range(len(self))[index], self._spec
        return self._batches.get(
            spec,
            self._steps_done + index,
            span=self._shared(spec).span(index) if self._steps is None else None,
            every=None if spec.source.has_random_access else self._shards,
            in_worker=self.use_multiprocessing and os.getpid() != self._main_process,
        )

    def __iter__(self) -> Iterator[Any]:
        self._begin()
        try:
            for index in range(len(self)):
                yield self[index]
                self._count()
        finally:
            self._end()

    @contextmanager
    def uncounted_pass(self, epoch: int) -> Iterator[None]:
        """For a check, which must not move the feed on."""
        saved = dict(vars(self))
        self._in_pass = self._forced_epoch = None
        try:
            with self.passes.uncounted(epoch):
                yield
        finally:
            self._batches.stop_reading()
            self.__dict__.update(saved)

    def on_epoch_begin(self) -> None:
        self._main_process = os.getpid()
        if self._in_pass is not None and _is_in_mid_pass():
            return
        self._end()
        if self._skipped and self._steps is None and self._last_epoch is not None:
            raise ValueError(
                "A feed that skips batches is only the rest of one epoch, since Keras keeps a data "
                "set's length. Go on with the whole feed's "
                f"to_keras(initial_epoch={self._last_epoch + 1})."
            )
        self._follow_fit()
        self._share_out()
        self._has_begun = True
        self._keep_order()
        self._begin()
        if not is_called_from("keras.", "_symbolic_build"):  # which looks at the first batch
            self._count()

    def on_epoch_end(self) -> None:
        # Keras also calls this before the first epoch, and midway under fit's steps_per_epoch.
        adapter = calling_object("keras.", "PyDatasetAdapter")
        if adapter is None and self._in_pass is None:  # a hand-written loop over the indices
            self._begin()
            self._count()
        if (enqueuer := getattr(adapter, "enqueuer", None)) is not None:
            # Workers start again in each epoch. What they had made ahead would be served with it.
            enqueuer.ready_queue.queue.clear()
        if not _is_in_mid_pass():
            self._end()

    @property
    def _epoch(self) -> int:
        return self.passes.upcoming if self._forced_epoch is None else self._forced_epoch

    @property
    def _spec(self) -> FeedSpec:
        """The spec of the pass that is under way, or else of the next one."""
        if self._in_pass is not None:
            return self._in_pass
        epoch = self._epoch if self._steps is None else self._first_epoch
        whole = self.passes.seeded(self._batches.spec)
        if self._next_pass is None or self._next_pass[0] != (whole.plan.seed, epoch):
            plan = replace(whole.plan.epoch(epoch), skipped=self._skipped)
            if self._steps is not None:
                plan = replace(whole.plan.from_epoch(epoch), num_epochs=None)
            self._next_pass = (whole.plan.seed, epoch), replace(whole, plan=plan)
        return self._next_pass[1]

    def _begin(self) -> None:
        self._in_pass, self._is_counted = self._spec, False

    def _count(self) -> None:
        if self._is_counted or self._in_pass is None:
            return
        plan, self._is_counted = self._in_pass.plan, True
        epoch = plan.first_epoch - self._batches.spec.plan.first_epoch
        if self._steps is None:
            self.passes.move_to(epoch)
            self.passes.count(epoch)
            self._forced_epoch, self._last_epoch = None, epoch
        elif plan.batches is None:
            stop = plan.span(self._steps_done + self._steps - 1)[1]
            self.passes.count(epoch, -(-stop // len(plan.source)))

    def _end(self) -> None:
        if self._in_pass is not None and self._is_counted:
            self._steps_done += self._steps or 0
        self._in_pass = None

    def _shared(self, spec: FeedSpec) -> SharedBatches:
        return shared_evenly(spec.plan, self._shards)

    def _follow_fit(self) -> None:
        """Start an unused feed where `fit` does, as after `initial_epoch` or `BackupAndRestore`."""
        is_positioned = self._batches.spec.plan.first_epoch or self._steps_done
        if is_positioned or self._forced_epoch is not None or self.passes.upcoming:
            return
        fit = calling_frame("keras.", "fit")
        if fit is None or not (epoch := fit.f_locals.get("epoch")):
            return
        if self._steps is None:
            self._forced_epoch = epoch
        else:
            self._steps_done = epoch * self._steps

    def _keep_order(self) -> None:
        """By default `fit` shuffles whole batches, so skipping some would leave out other ones."""
        adapter, spec = calling_object("keras.", "PyDatasetAdapter"), self._batches.spec
        if adapter is None or not adapter.shuffle:
            return
        if spec.plan.shuffle or not spec.source.has_random_access:
            adapter.shuffle = False
            if adapter.enqueuer is not None:
                adapter.enqueuer.shuffle = False
        elif self._skipped:
            raise ValueError(
                "This feed skips its first batches, but fit shuffles the batches of a feed that "
                "does not, so a stopped run has taken others. Give Feed shuffle=True and a seed, "
                "or give fit shuffle=False, from the start of a run."
            )

    def _share_out(self) -> None:
        """Under `keras.distribution`, each process takes every n-th batch."""
        if (shards := self._shards) == 1:
            return
        refuse_second_sharing(self._batches.spec.plan, "keras.distribution")
        if not self._has_begun:
            agree_on_start(self._batches.spec.plan, self.passes)
        if (self._steps or 0) % shards:
            raise ValueError(
                f"steps_per_epoch counts the batches of all {shards} processes, which must each "
                f"take as many. Make it a multiple of {shards}."
            )

    @cached_property
    def _description(self) -> Any:
        """A batch in which each array of varying shape is a placeholder, with None on such axes."""

        def describe(first: Any, *others: Any) -> Any:
            shape = common_shape(first, *others)
            return (
                keras.KerasTensor(shape, keras.backend.standardize_dtype(first.dtype))
                if None in shape[1:]
                else first
            )

        batches = varying_batches(self._spec, self._batches.framework)
        batch = keras.tree.map_structure(describe, *batches)
        return batch if isinstance(batch, tuple | dict) else (batch,)


def _is_in_mid_pass() -> bool:
    """Whether `fit` goes on with one pass in its next epoch, as under its own `steps_per_epoch`."""
    epochs = calling_object("keras.", "EpochIterator")
    if epochs is None or not epochs.steps_per_epoch or epochs.data_adapter.enqueuer is not None:
        return False
    return epochs._current_iterator is not None and epochs._steps_seen > 0


def _on_this_backend() -> Framework:
    if keras.backend.backend() == "tensorflow":
        return Framework("Keras", _with_text, text_parts=1)  # no loss takes a text target
    return Framework(f"Keras on {keras.backend.backend()}")


def _with_text(array: Array) -> Any:
    return keras.ops.convert_to_tensor(array, "string") if array.dtype == object else array
