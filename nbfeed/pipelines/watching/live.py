"""A watched loop's view in a notebook, which the loop itself updates."""

import sys
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import Any

from nbfeed.pipelines.watching.epoch import Epoch
from nbfeed.pipelines.watching.monitor import Monitor

_SECONDS_BETWEEN_UPDATES, _MAX_VIEWS = 1.0, 3
_CELL = '<td style="text-align:right;padding:2px 10px">{}</td>'
_HEADINGS = "Epoch", "Batches", "Rows", "Seconds", "Waiting for data", ""


class LiveView:
    """The outputs that show one monitor. They are plain HTML, so a saved notebook keeps them."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._updated = monitor, 0.0
        self._handles: deque[Any] = deque(maxlen=_MAX_VIEWS)

    def show(self) -> None:
        from IPython.display import display

        if "ipykernel" in sys.modules:
            self._handles.append(display(self._bundle(), raw=True, display_id=True))
        else:  # a terminal would print each update anew
            display(self._bundle(), raw=True)

    def update(self, *, is_due: bool = False) -> None:
        if self._handles and (is_due or monotonic() > self._updated + _SECONDS_BETWEEN_UPDATES):
            self._updated = monotonic()
            with suppress(Exception):  # nothing may stop the training
                for handle in self._handles:
                    handle.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, str]:
        report, epochs = self._monitor.report(), self._monitor.epochs
        if not self._monitor.batches:
            waiting = "Watching. This view fills in once the loop takes batches."
            return {"text/plain": waiting, "text/html": f"<div>{waiting}</div>"}
        head = "".join(_CELL.format(heading).replace("td", "th") for heading in _HEADINGS)
        rows = "".join(f"<tr>{self._row(epoch)}</tr>" for epoch in epochs)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
        return {"text/plain": repr(report), "text/html": report._repr_html_() + table}

    def _row(self, epoch: Epoch) -> str:
        length, share = self._monitor.length, epoch.waiting_share
        bar = (
            '<div style="width:120px;height:8px;background-color:#8a8a8a44">'
            f'<div style="width:{share:.0%};height:8px;background-color:#e08600"></div></div>'
        )
        cells = (
            epoch.number,
            f"{epoch.batches:,}" + ("" if length is None else f" of {length:,}"),
            f"{epoch.rows:,}",
            f"{epoch.waiting + epoch.working:,.1f}",
            f"{share:.0%}",
            bar,
        )
        return "".join(map(_CELL.format, cells))
