"""A `tf.data.Dataset` as a pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.wording import counted
from nbfeed.pipelines.frameworks.tf_data import order
from nbfeed.pipelines.frameworks.tf_data.elements import elements_of
from nbfeed.pipelines.frameworks.tf_data.history import history_of_dataset
from nbfeed.pipelines.frameworks.tf_data.randomness import draws_at_random, repeated_randomness
from nbfeed.pipelines.frameworks.tf_data.sparse import with_positions
from nbfeed.pipelines.frameworks.tf_data.stages import (
    ENDLESS,
    Chain,
    Stage,
    chains_of,
    is_batched,
    until,
)
from nbfeed.pipelines.frameworks.tf_data.walk import Walker
from nbfeed.pipelines.pipeline import Pipeline, Probe
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.tracing.history import History
from nbfeed.pipelines.tracing.walk import Walk
from nbfeed.sources.batches import FlatBatch


class TfPipeline(Pipeline):
    has_walk = True
    shuffle_advice = "shuffle last but for batching, with a buffer of many rows"
    how_to_shuffle, may_change_data = "with .shuffle(...) before .batch(...)", False
    batch_advice = "call .batch(...) before training"
    slow_advice = (
        "pass num_parallel_calls=tf.data.AUTOTUNE to map, cache() what does not change, and end "
        "with prefetch(tf.data.AUTOTUNE)"
    )

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._chains, self._cardinality = chains_of(dataset), int(dataset.cardinality())
        self._stages = list(dict.fromkeys(stage for chain in self._chains for stage in chain))
        self.is_endless = self._cardinality == ENDLESS or (
            self._cardinality < 0 and all(map(_repeats_forever, self._chains))
        )
        shuffles = [stage for stage in self._stages if stage.shuffles]
        self.shuffles = bool(shuffles)
        self.shuffle_buffer = max([0, *(s.number("buffer_size") or 0 for s in shuffles)]) or None

    @classmethod
    def matches(cls, value: Any) -> bool:
        return hasattr(type(value), "as_numpy_iterator") and hasattr(type(value), "cardinality")

    @property
    def length(self) -> int | None:
        return self._cardinality if self._cardinality >= 0 else None

    @property
    def shards(self) -> list[tuple[int, int]]:
        shards = (stage for stage in reversed(self._stages) if stage.kind == "shard")
        return [(stage.number("num_shards") or 1, stage.number("index") or 0) for stage in shards]

    @property
    def stages(self) -> list[str]:
        return [str(stage) for stage in self._stages if stage.kind != "options"]

    @property
    def should_reshuffle(self) -> bool:
        return any(map(order.reshuffles_rows, self._chains))

    @property
    def repeats_rows(self) -> bool:
        return any(stage.kind == "repeat" and stage.number("count") != 1 for stage in self._stages)

    def probes(self) -> Mapping[str, Probe]:
        return {
            "unstable-split": self._unstable_split,
            "endless-cache": lambda _: order.endless_cache(self._chains),
            "same-order": lambda _: order.same_order(self._chains),
            "unpaired-labels": lambda probing: order.unpaired_labels(probing, self._chains),
            "repeated-randomness": self._repeated_randomness,
        }

    def compare(self, other: Pipeline) -> Report:
        if not isinstance(other, TfPipeline) or other.value is self.value:
            return Report()
        findings = list(order.unstable_split([*other._chains, *self._chains]))
        random = self._random_maps()
        for stage in [stage for stage in random if stage in other._stages][:1]:
            message = f"the other data is cut after {stage}, so it is augmented at random too"
            advice = "split first, and map the augmentation over the training part only"
            findings.append(finding("random-validation", message, advice))
        left_out = [
            f"split-overlap, as {stage} changes the training rows at random (compare without it)"
            for stage in random
        ]
        return Report(tuple(findings), tuple(left_out[:1]))

    def is_augmented(self) -> bool:
        return bool(self._random_maps())

    def _random_maps(self) -> list[Stage]:
        maps = (stage for stage in self._stages if stage.kind == "map")
        return [stage for stage in maps if draws_at_random(stage, self._chains)]

    @contextmanager
    def open(self, epoch: int) -> Iterator[Iterator[Any]]:
        with self._uncounted(epoch), elements_of(self.value) as elements:
            yield elements

    def batches(self, elements: Iterator[Any]) -> Iterator[FlatBatch]:
        return super().batches(with_positions(elements, self.value.element_spec))

    def walk(self, number: int, *, seeks_error: bool = False, indices: Sequence[Any] = ()) -> Walk:
        with self._uncounted(0):
            return Walker(self.value).walk(number, seeks_error=seeks_error)

    @property
    def walk_count(self) -> int | None:
        return Walker(self.value).count

    def history(self, *, calls_set_epoch: bool = True) -> History:
        return history_of_dataset(self.value, self._uncounted)

    @contextmanager
    def _uncounted(self, epoch: int) -> Iterator[None]:
        """A pass that moves no feed on, if the dataset is made from one."""
        with ExitStack() as stack:
            for stage in self._stages:
                if hasattr(stage.dataset, "uncounted_pass"):
                    stack.enter_context(stage.dataset.uncounted_pass(epoch))
            yield

    def gives_rows(self, first: FlatBatch) -> bool:
        batches = [is_batched(chain) for chain in self._chains]
        if all(answer is False for answer in batches):
            return True
        return not (all(batches) and first.arrays) and super().gives_rows(first)

    def parts(self) -> dict[str, Any]:
        functions = (getattr(stage.dataset, "_map_func", None) for stage in self._stages)
        return {f"map {n}": getattr(f, "_func", None) for n, f in enumerate(functions)}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Keras' random layers and `tf.random.Generator` keep their states in integer variables."""
        wrappers = [
            f for stage in self._stages for f in getattr(stage.dataset, "_functions", list)()
        ]
        states = [v for f in wrappers for v in f.function.variables if v.dtype.is_integer]
        with ExitStack() as stack:
            for variable in states:
                stack.callback(variable.assign, variable.numpy())
            yield stack.enter_context(super().unchanged())

    def _unstable_split(self, probing: Probing) -> Iterator[Finding]:
        if hasattr(self.value, "_inputs"):
            probing.checked.append("its " + counted(len(self.stages), "stage"))
        else:
            probing.left_out.append("its stages, which this TensorFlow does not list")
        return order.unstable_split(self._chains)

    def _repeated_randomness(self, probing: Probing) -> Iterator[Finding]:
        if probing.first.error is None:
            yield from repeated_randomness(self._chains)


def _repeats_forever(chain: Chain) -> bool:
    """A filter after `repeat` hides this from `cardinality`."""
    last = until(chain[::-1], "take", "takewhile")
    return any(stage.kind == "repeat" and stage.number("count") == ENDLESS for stage in last)
