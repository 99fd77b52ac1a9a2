"""Sorting, filtering and scrolling a million rows, beside `df.sort_values`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from inspector import ask
from timing import best_of, show
from workloads import table

import nbfeed

COLUMNS = ("float_0", "int_1", "int_5", "text_0")
SCROLL_STEPS = 50


class View:
    """A widget that has been checked and painted, and asks what its front end would."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._widget, self._rows = nbfeed.inspect(frame, "int_0"), len(frame)
        assert self._widget.report.ok
        self._handles = {c["key"]: c["handle"] for c in ask(self._widget, "page")["columns"]}
        summaries = ask(self._widget, "summaries", columns=list(self._handles.values()))
        self._bars = {one["handle"]: [bar["key"] for bar in one["bars"]] for one in summaries}
        self._query: dict[str, Any] = {"filters": [], "sort": None, "is_descending": False}

    def sort(self, key: str) -> None:
        self._show(sort=self._handles[key])

    def filter(self, key: str) -> None:
        handle = self._handles[key]
        first_half = self._bars[handle][: len(self._bars[handle]) // 2]
        self._show(filters=[{"kind": "bars", "column": handle, "keys": first_half}])

    def scroll(self) -> None:
        for start in np.linspace(0, self._rows - 30, SCROLL_STEPS, dtype=int).tolist():
            ask(self._widget, "page", start=start, count=30, query=self._query)

    def _show(self, **changes: Any) -> None:
        self._query |= changes
        while ask(self._widget, "explore", query=self._query)["shown"] is None:
            pass
        ask(self._widget, "page", count=30, query=self._query)
        ask(self._widget, "summaries", columns=list(self._handles.values()), query=self._query)


def against_pandas(frame: pd.DataFrame, key: str, rounds: int) -> None:
    # Each turn has a view of its own, since a view keeps its last results.
    def on_new_views(act: Callable[[View, str], None]) -> Callable[[], None]:
        views = [View(frame) for _ in range(rounds)]
        return lambda: act(views.pop(), key)

    rivals = {"sort": on_new_views(View.sort), "filter": on_new_views(View.filter)}
    times = best_of(rounds, rivals | {"pandas": lambda: frame.sort_values(key)})
    for name in rivals:
        label = f"{name} by {key}, in times sort_values"
        show(label, times[name] / times["pandas"], "x", f"{times[name]:.3f} s", most=2)


def main(rounds: int, scales: list[int]) -> None:
    frame = table(100_000 * scales[-1])
    for key in COLUMNS:
        against_pandas(frame, key, rounds)
    small, large = View(table(10_000)), View(frame)
    for view in (small, large):
        view.sort("float_0")
    times = best_of(rounds + 1, {"small": small.scroll, "large": large.scroll})
    detail = f"{times['large'] / SCROLL_STEPS * 1000:.1f} ms"
    ratio = times["large"] / times["small"]
    show("a scroll step, in times one on 10,000 rows", ratio, "x", detail, most=1.2)
