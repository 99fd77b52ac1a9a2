"""`watch`, and the stand-ins for a loader that it returns."""

import sys
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any, TypeVar, cast

from nbfeed.columns.libraries import is_instance
from nbfeed.feed.adapters.callers import calling_frame
from nbfeed.findings import Report
from nbfeed.findings.wording import printable
from nbfeed.pipelines.watching.live import LiveView
from nbfeed.pipelines.watching.monitor import Monitor

Loader = TypeVar("Loader", bound=Iterable[Any])


def watch(loader: Loader) -> Loader:
    """Wrap a loader, to see the faults that only the real training loop shows.

    It reports epochs that repeat their order, rows that are never reached, values that are not
    finite, and time spent waiting for data. The loop receives the same batches, and no finding
    interrupts it. In a notebook, the result displays as a live report.

    Parameters
    ----------
    loader : iterable of batches
        The loader to watch. A watched `DataLoader` is still a `DataLoader`, so Lightning and
        Accelerate distribute it as before.

    Returns
    -------
    iterable of batches
        It has the loader's length and attributes, and `report`, a `Report` on the loop so far.

    Notes
    -----
    A loop over a watched `tf.data.Dataset` inside `tf.function` raises `TypeError`.

    Order is judged by the first 128 rows of each epoch, and not while torch's gradients are off.
    `slow-input` needs at least 0.2 s of waiting, not counting the first batch.

    Arrays above 512 kB are read whole for 1.5% of the loop's time. Otherwise 1,024 of their values
    are sampled, and the report counts those batches. GPU tensors are not read, because that would
    make the loop wait, so values are unchecked under Accelerate on a GPU.

    Examples
    --------
    >>> loader = nbfeed.watch(nbfeed.Feed({"size": [0.5, np.inf, 2.0]}, batch_size=2))
    >>> for batch in loader:
    ...     pass
    >>> loader.report.findings[0].code
    'non-finite'
    """
    if isinstance(loader, Watched):
        return loader
    if not isinstance(loader, Iterable):
        raise TypeError(
            f"watch takes an iterable of batches, but got a {printable(type(loader).__name__)}. "
            "Pass the loader that the training loop iterates."
        )
    monitor = Monitor()
    if is_instance(loader, "torch.utils.data", "DataLoader"):
        subclass = _subclass(type(loader), monitor, LiveView(monitor))
        return cast(Loader, _sharing_attributes(subclass, loader))
    wrapper = _WatchedIterator if isinstance(loader, Iterator) else _WatchedIterable
    return cast(Loader, wrapper(loader, monitor))


class Watched:
    """Base class for what `watch` returns."""

    _monitor: Monitor
    _live_view: LiveView

    @property
    def report(self) -> Report:
        """The findings on the loop so far."""
        return self._monitor.report()

    def unwatched(self) -> Any:
        """The loader without the watching, so that a check is not taken for training."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return watch, (self.unwatched(),)

    def __repr__(self) -> str:
        return f"watch({printable(type(self.unwatched()).__name__)}): {self.report!r}"

    def _ipython_display_(self) -> None:
        self._live_view.show()


class _Batches:
    """One epoch's iterator."""

    def __init__(self, watched: Watched, start: Any) -> None:
        self._monitor, self._live_view = watched._monitor, watched._live_view
        self._epoch = self._monitor.begin(watched.unwatched())
        started = perf_counter()
        self._iterator = start()
        self._start_up = perf_counter() - started
        self._handed_over: float | None = None

    def __iter__(self) -> "_Batches":
        _refuse_tracing(self._iterator)
        return self

    def __next__(self) -> Any:
        asked = perf_counter()
        try:
            batch = next(self._iterator)
        except StopIteration:
            self._epoch.has_ended = self._epoch.is_over = True
            self._live_view.update(is_due=True)
            raise
        waiting, self._start_up = perf_counter() - asked + self._start_up, 0.0
        self._monitor.add(self._epoch, batch, waiting, asked - (self._handed_over or asked))
        self._live_view.update(is_due=self._epoch.batches == self._monitor.length)
        self._handed_over = perf_counter()
        return batch

    def __len__(self) -> int:
        return len(self._iterator)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_iterator"), name)

    def __del__(self) -> None:
        if "_epoch" in vars(self):
            self._epoch.is_over = True


class _WatchedIterable(Watched):
    def __init__(self, loader: Any, monitor: Monitor) -> None:
        vars(self).update(_loader=loader, _monitor=monitor, _live_view=LiveView(monitor))

    def unwatched(self) -> Any:
        return vars(self)["_loader"]

    def __iter__(self) -> Iterator[Any]:
        _refuse_tracing(self.unwatched())
        return _Batches(self, lambda: iter(self.unwatched()))

    def __len__(self) -> int:
        return len(self.unwatched())

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unwatched(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.unwatched(), name, value)


class _WatchedIterator(_WatchedIterable):
    """An iterator goes on where it was, so a new epoch begins only once it has ended."""

    def __iter__(self) -> Iterator[Any]:
        _refuse_tracing(self.unwatched())
        if (batches := vars(self).get("_batches")) is not None and batches._epoch.has_ended:
            del vars(self)["_batches"]
        return self

    def __next__(self) -> Any:
        if "_batches" not in vars(self):
            vars(self)["_batches"] = super().__iter__()
        return next(self._batches)


class _WatchedLoader(Watched):
    """Mixed into the loader's own class. Lightning makes a loader anew from its class."""

    _loader_class: Any

    def unwatched(self) -> Any:
        return _sharing_attributes(self._loader_class, self)

    def __iter__(self) -> Iterator[Any]:
        return _Batches(self, lambda: self._loader_class.__iter__(self))

    def __getattr__(self, name: str) -> Any:
        # Accelerate replaces a loader by one of its own class, unless it is prepared already.
        frame = name == "_is_accelerate_prepared" and calling_frame(
            "accelerate.", "prepare_data_loader"
        )
        if frame and "base_dataloader" not in vars(self):
            return self._prepare(frame.f_locals)
        if hasattr(self._loader_class, "__getattr__"):
            return self._loader_class.__getattr__(self, name)
        raise AttributeError(f"{self._loader_class.__name__!r} object has no attribute {name!r}")

    def _prepare(self, call: dict[str, Any]) -> bool:
        """Become the loader that this call of `prepare_data_loader` would have made."""
        accelerator = call["self"]
        options = {name: call[name] for name in ("device_placement", "slice_fn_for_dispatch")}
        prepared = accelerator.prepare_data_loader(self.unwatched(), **options)
        accelerator._dataloaders.remove(prepared)  # the caller lists this object in its place
        subclass = _subclass(type(prepared), self._monitor, self._live_view)
        object.__setattr__(self, "__dict__", vars(prepared))
        object.__setattr__(self, "__class__", subclass)
        return True


def _refuse_tracing(batches: Any) -> None:
    """AutoGraph takes a stand-in for a Python iterable, and would unroll the loop without end."""
    is_tensorflow = type(batches).__module__.startswith("tensorflow.")
    if is_tensorflow and sys.modules["tensorflow"].inside_function():
        raise TypeError(
            "watch cannot see a loop inside tf.function. Loop in Python and compile only the step, "
            "or pass that function the dataset itself."
        )


def _subclass(loader_class: type, monitor: Monitor, live_view: LiveView) -> type:
    members = {"_loader_class": loader_class, "_monitor": monitor, "_live_view": live_view}
    return type(loader_class.__name__, (_WatchedLoader, loader_class), members)


def _sharing_attributes(loader_class: type, loader: Any) -> Any:
    """An object of this class whose attributes are the loader's own, now and later."""
    other: Any = object.__new__(loader_class)
    object.__setattr__(other, "__dict__", vars(loader))
    return other
