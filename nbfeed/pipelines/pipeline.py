"""The user's own loader, as one thing that lists its stages, draws batches and can be probed.

A check runs inside `guarded`, which saves the global generators and the user's objects, limits the
time of each call, and puts everything back. One `Pass` gives the values, and the probes follow.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from nbfeed.findings import Finding, Report
from nbfeed.findings.wording import printable
from nbfeed.pipelines.snapshot import Snapshot, global_generators, names_in
from nbfeed.pipelines.tracing.history import EPOCHS, History, Stream, history_by_content, unnumbered
from nbfeed.pipelines.tracing.walk import UNBATCHED_ROWS, Walk
from nbfeed.pipelines.watchdog import Watchdog
from nbfeed.runtime.tensorflow_seeds import separate_tensorflow_seeds
from nbfeed.sources.batches import FlatBatch, Flattener, stack_rows

if TYPE_CHECKING:
    from nbfeed.pipelines.probing import Probing

Probe = Callable[["Probing"], Iterable[Finding]]

ROWS_PER_STEP = 128
MIN_SHUFFLED_ROWS = 8  # fewer may repeat their order by chance
EPOCHS_BEYOND_CHANCE = 11  # two shuffled files begin alike in so many epochs once in 1,024 runs

_SAVED_DATA_BYTES, _SAVED_STATE_BYTES = 1 << 30, 16 << 20
_SHUFFLING_CALLS = {"shuffle", "permutation", "randperm"}


class Pipeline:
    """Any iterable of batches. A subclass adds what one framework's objects can tell.

    Attributes
    ----------
    batch_size
        The rows in a full batch, if the pipeline declares them.
    gives_tensors
        Whether a torch model gets the batches as they are.
    shuffles
        Whether its stages show that each epoch is meant to have a new order.
    shuffle_buffer
        The rows that a shuffle mixes at a time, if those may be fewer than all.
    shuffle_advice, slow_advice, error_advice, how_to_shuffle
        In the framework's terms: what to do about an order that repeats, a slow input and an error
        outside the user's code, and how to turn shuffling on.
    may_change_data
        Whether code of the user's runs in this process, and could write to the data.
    batch_advice
        How to make batches, if training takes its elements as they are.
    drop_option
        The option that leaves out a short last batch.
    is_unbatched
        Whether a pass has shown that it gives single rows.
    sampler_epoch
        The number that `set_epoch` has set, if the order follows from that alone.
    first_indices
        What its sampler gave in the first pass, if that could be recorded.
    """

    batch_size: int | None = None
    gives_tensors = is_unbatched = is_endless = shuffles = False
    shuffle_buffer: int | None = None
    shuffle_advice = "make the generator once, or seed it with the epoch's number too"
    slow_advice = "make the next batches on other threads, and cache whatever does not change"
    error_advice = "iterate it yourself to debug it"
    how_to_shuffle = "in a new order for each epoch"
    batch_advice: str | None = None
    drop_option, may_change_data = "drop_remainder", True
    sampler_epoch: int | None = None
    has_walk = False

    def __init__(self, value: Any) -> None:
        self.value = value
        self.first_indices: list[Any] = []
        self.watchdog = Watchdog(math.inf)
        self._open_passes, self._is_saved = ExitStack(), False

    @classmethod
    def matches(cls, value: Any) -> bool:
        """Whether `value` is a pipeline of this kind, and not data in memory."""
        raise NotImplementedError

    @property
    def length(self) -> int | None:
        """The batches in an epoch, or None if the pipeline does not say."""
        try:
            return len(self.value)
        except (TypeError, NotImplementedError):
            return None

    @property
    def is_read_once(self) -> bool:
        return isinstance(self.value, Iterator)

    @property
    def shards(self) -> list[tuple[int, int]]:
        """The count and the index of each shard that it takes."""
        return []

    @property
    def stages(self) -> list[str]:
        """The names of its stages, from the source on."""
        return [name_of(self.value)]

    @property
    def should_reshuffle(self) -> bool:
        """Whether its stages or its code say that it shuffles."""
        return self.shuffles or calls_shuffle(self.value)

    @property
    def samples_rows_at_random(self) -> bool:
        """Whether it is known to shuffle so many single rows that chance cannot repeat an order."""
        return False

    @property
    def repeats_rows(self) -> bool:
        """Whether it is meant to give a row several times in an epoch."""
        return False

    def as_data(self) -> Any:
        """The data that it turns out to be on a first look, or None if it is a pipeline."""
        return None

    def probes(self) -> Mapping[str, Probe]:
        """Its framework's probes, by the codes that each looks for."""
        return {}

    def sampler_faults(self) -> Iterable[Finding]:
        """The faults that show with no data read and no generator moved."""
        return ()

    def preflight(self) -> list[Finding]:
        """The faults that show only before the first pass. After an error, no pass is drawn."""
        return []

    def source_rows(self, sizes: Sequence[int]) -> Sequence[int] | None:
        """The dataset's index of each row of the first pass, whose batches had these `sizes`."""
        return None

    def compare(self, other: "Pipeline") -> Report:
        """The faults of a split whose training part is this pipeline, that values cannot show."""
        return Report()

    def is_augmented(self) -> bool:
        """Whether it is known to change its rows at random. It may read some to find out."""
        return False

    def open(self, epoch: int) -> AbstractContextManager[Iterator[Any]]:
        """Start a pass. `epoch` counts the passes of this check. On exit, its workers end."""
        return nullcontext(iter(self.value))

    def gives_rows(self, first: FlatBatch) -> bool:
        """Whether it gives single rows. A batch's arrays all have a row axis, of one length."""
        has_scalars = any(getattr(value, "shape", None) == () for value in first.others.values())
        lengths = set(map(len, first.arrays.values()))
        return has_scalars or len(lengths) != 1 or bool(first.others and len(first.arrays) < 2)

    def batches(self, elements: Iterator[Any]) -> Iterator[FlatBatch]:
        """The `elements` of a pass as flat batches. Single rows are grouped."""
        flatten = Flattener(self.batch_size)
        for element in islice(elements, 1):
            if not self.gives_rows(first := flatten(element)):
                yield from chain([first], map(flatten, elements))
                return
            self.is_unbatched, rows = True, chain([element], elements)
            while (group := stack_rows(islice(rows, ROWS_PER_STEP))).forms:
                yield group

    @contextmanager
    def draw(self, epoch: int) -> Iterator[Iterator[FlatBatch]]:
        """The batches of a pass. One that is abandoned ends with `unchanged`."""
        with self._open_passes.enter_context(ExitStack()) as stack:
            yield self.batches(stack.enter_context(self.open(epoch)))

    def renewed(self) -> "Pipeline":
        """A pipeline of the user's object as it is now."""
        return type(self)(self.value)

    def walk(self, number: int, *, seeks_error: bool = False, indices: Sequence[Any] = ()) -> Walk:
        """Batch `number` after each stage, or the first from it on in which a stage raises.

        `indices` is the `first_indices` of an earlier pass, whose order the walk then follows. Only
        a pipeline that `has_walk` has stages to show.
        """
        return Walk([], None)

    @property
    def items_per_walk(self) -> int:
        """How many of the items that it yields one `walk` covers."""
        return UNBATCHED_ROWS if self.is_unbatched else 1

    @property
    def walk_count(self) -> int | None:
        """How many batches `walk` can give, if that is known."""
        return self.length

    def history(self, *, calls_set_epoch: bool = True) -> History:
        """The start of its first epochs."""
        streams = []
        for epoch in range(EPOCHS):
            with self.draw(epoch) as batches:
                streams.append(Stream.read(epoch, "", unnumbered(batches)))
        return history_by_content(streams)

    def parts(self) -> dict[str, Any]:
        """The user's objects whose state a pass may change, by name."""
        return {"pipeline": self.value}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """On exit, the global random generators and the pipeline's parts are as they were."""
        is_outermost = self.may_change_data and not self._is_saved
        saved_bytes = _SAVED_DATA_BYTES if is_outermost else _SAVED_STATE_BYTES
        snapshot = Snapshot(global_generators() | self.parts(), max_bytes=saved_bytes)
        outer, self._open_passes = self._open_passes, ExitStack()
        was_saved, self._is_saved = self._is_saved, True
        try:
            with separate_tensorflow_seeds(), self._open_passes:
                yield
        finally:
            self._open_passes, self._is_saved = outer, was_saved
            snapshot.restore()

    @contextmanager
    def guarded(self, timeout: float) -> Iterator[None]:
        """As `unchanged`, with a watchdog that allows each call `timeout` seconds."""
        self.watchdog = Watchdog(timeout)
        with self.unchanged(), self.watchdog.running():
            yield


def name_of(part: Any) -> str:
    """The name of a function, or else of the object's class."""
    return printable(getattr(part, "__name__", type(part).__name__))


def calls_shuffle(value: Any) -> bool:
    """Whether the object's code shuffles in each epoch, and no attribute seems to turn that off."""
    if type(value).__module__.startswith("nbfeed."):
        return False
    names: set[str] = set()
    for _ in range(2):  # with the methods that these call
        for name in {"__iter__", "on_epoch_end", *names}:
            if (code := getattr(getattr(type(value), name, None), "__code__", None)) is not None:
                names |= names_in(code)
    settings = {name: getattr(value, "__dict__", {}).get(name, ...) for name in names}
    return bool(names & _SHUFFLING_CALLS) and not any(map(_turns_shuffling_off, settings.items()))


def _turns_shuffling_off(setting: tuple[str, Any]) -> bool:
    name, value = setting
    if isinstance(value, str):
        return re.fullmatch("(?i)val.*|test.*|eval.*|dev|predict.*", value) is not None
    if value is None or isinstance(value, int):
        return re.search("eval|test|valid" if value else "shuffle|train|random", name) is not None
    return False
