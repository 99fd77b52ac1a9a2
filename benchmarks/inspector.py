"""The inspector on a million rows, beside `df.describe`, and on data of awkward shapes."""

import json
from typing import Any

import numpy as np
import pandas as pd
from timing import best_of, scratch, show
from workloads import table

import nbfeed


def first_paint(*data: Any) -> Any:
    widget = nbfeed.inspect(*data)
    widget._repr_mimebundle_()
    return widget


def ask(widget: Any, method: str, **params: Any) -> Any:
    reply = widget._session.answer(method, params)
    assert "result" in reply, reply
    return reply["result"]


def saved_kb(widget: Any) -> float:
    return len(json.dumps([widget.get_state(), widget._repr_mimebundle_()])) / 1000


def batch_steps(frames: list[pd.DataFrame], rounds: int) -> list[float]:
    widgets = [nbfeed.inspect(frame, "int_0", shuffle=True) for frame in frames]
    steps = {
        str(n): lambda w=w: [ask(w, "batch", number=k) for k in range(20)]
        for n, w in enumerate(widgets)
    }
    return [seconds / 20 for seconds in best_of(rounds + 1, steps).values()]


def slowest_request(name: str, data: Any) -> None:
    widget = first_paint(data)
    columns = [column["handle"] for column in ask(widget, "page")["columns"]]
    requests = {
        "first paint": lambda: first_paint(data),
        "page": lambda: ask(widget, "page", start=1),
        "summaries": lambda: ask(widget, "summaries", columns=columns[:6]),
        "column": lambda: ask(widget, "detail", column=columns[0]),
        "batch": lambda: ask(widget, "batch", number=1),
        "map": lambda: ask(widget, "feed_map"),
        "example": lambda: ask(widget, "example", row=0),
        "estimate": lambda: ask(widget, "estimate", in_batch_order=False),
    }
    request, seconds = max(best_of(1, requests).items(), key=lambda pair: pair[1])
    show(f"{name}: the slowest request", seconds, " s", request)
    show(f"{name}: saved output", saved_kb(widget), " kB", most=300)


def main(rounds: int, scales: list[int]) -> None:
    frame = table(100_000 * scales[-1])
    times = best_of(
        rounds,
        {
            "describe": lambda: frame.describe(include="all"),
            "first paint": lambda: first_paint(frame, "int_0"),
        },
    )
    label, seconds = f"{len(frame):,} rows: first paint, in times describe", times["first paint"]
    show(label, seconds / times["describe"], "x", f"{seconds:.3f} s", most=1)
    small, large = batch_steps([table(10_000), frame], rounds)
    show(
        "a batch step, in times one on 10,000 rows",
        large / small,
        "x",
        f"{large * 1000:.1f} ms",
        most=1.5,
    )
    slowest_request(f"{len(frame):,} rows", frame)
    slowest_request("2,000 columns", pd.DataFrame(np.random.default_rng(0).random((10_000, 2000))))
    slowest_request("a 10 MB cell", {"text": ["x" * 10_000_000, "y"]})
    with scratch(in_memory=False) as folder:
        mapped = np.memmap(folder / "images", np.uint8, "w+", shape=(30_000, 224, 224, 3))
        slowest_request("a 4.5 GB memory map", {"image": mapped})
