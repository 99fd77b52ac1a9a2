"""Watching a dataset's transforms: what each makes of a row, draws at random, and overwrites."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy, deepcopy
from time import perf_counter
from typing import Any

from nbfeed.pipelines.frameworks.torch.loader import inner_datasets
from nbfeed.pipelines.snapshot import Snapshot, global_generators, state_hash

DATA = ""  # among the paths of generators, it stands for the dataset's stored rows

_WATCHED_ROWS = 3  # of each batch, since hashing the states is slow


class Effects:
    """The side effects of reading: the generators that move, and writes to the stored `rows`."""

    def __init__(self, dataset: Any, collate: Any, rows: Sequence[int]) -> None:
        parts = global_generators() | {"dataset": dataset, "collate_fn": collate}
        self.snapshot = Snapshot(parts, rows)
        self._length = len(inner_datasets(dataset)[-1]) if rows else 0
        self._states = self._current_states()

    def since_last_call(self) -> set[str]:
        """The paths of the generators that have moved, and `DATA` if a stored row has changed."""
        before, self._states = self._states, self._current_states()
        return {path for path, state in self._states.items() if state != before[path]}

    def _current_states(self) -> dict[str, object]:
        states = {path: state_hash(g) for path, g in self.snapshot.generators.items()}
        return {**states, DATA: self.snapshot.data_hashes(self._length)}


class Spy:
    """Stands in for a transform, and keeps copies of what goes in and comes out.

    `effects` are those of the transform, and `earlier_effects` those of the code before its calls.
    """

    def __init__(self, transform: Callable[..., Any], effects: Effects) -> None:
        self.watched, self._effects = transform, effects
        self.clear()

    def clear(self) -> None:
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.effects: set[str] = set()
        self.earlier_effects: set[str] = set()
        self.seconds = self.total_seconds = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("watched"), name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        entered, is_watched = perf_counter(), len(self.inputs) < _WATCHED_ROWS
        self.inputs.append(deepcopy(arguments[0] if len(arguments) == 1 else arguments or options))
        if is_watched:
            self.earlier_effects |= self._effects.since_last_call()
        started = perf_counter()
        result = self.watched(*arguments, **options)
        self.seconds += perf_counter() - started
        if is_watched:
            self.effects |= self._effects.since_last_call()
        self.outputs.append(deepcopy(result))
        self.total_seconds += perf_counter() - entered
        return result


@contextmanager
def spies_on(dataset: Any, effects: Effects) -> Iterator[list[Spy]]:
    """Spies on the dataset's transform, or on each step of one that is a `Compose`."""
    spies: list[Spy] = []

    def spied(transform: Any) -> Any:
        if _is_compose(transform):
            composed = copy(transform)
            composed.transforms = list(map(spied, transform.transforms))
            return composed
        spies.append(Spy(transform, effects))
        return spies[-1]

    with ExitStack() as stack:
        for attributes in (getattr(d, "__dict__", {}) for d in inner_datasets(dataset)):
            if not spies and (name := _transform_name(attributes)):
                stack.callback(attributes.update, {name: attributes[name]})
                attributes[name] = spied(attributes[name])
        yield spies


def _is_compose(value: Any) -> bool:
    return type(value).__name__ == "Compose" and hasattr(value, "transforms")


def _transform_name(attributes: dict[str, Any]) -> str | None:
    """The attribute that holds the transform: one with a usual name, or else any `Compose`."""
    named = (name for name in ("transform", "transforms") if callable(attributes.get(name)))
    composed = (name for name, value in attributes.items() if _is_compose(value))
    return next(named, None) or next(composed, None)
