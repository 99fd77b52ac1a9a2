"""The notebook widget: a session behind ipywidgets' messages."""

import json
import sys
from pathlib import Path
from typing import Any, ClassVar

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from nbfeed.feed.feed import Feed
from nbfeed.findings import Ignore, Report
from nbfeed.views.opening import open_session
from nbfeed.views.session import Session, plain
from nbfeed.views.static import as_html, as_text


class Inspector(anywidget.AnyWidget):
    """The widget that `inspect` returns. `report`, `feed` and `code` follow what is clicked."""

    _esm = (Path(__file__).parent / "static" / "widget.js").read_text(encoding="utf-8")
    _snapshot = traitlets.Unicode().tag(sync=True)
    _by_cell: ClassVar[dict[str, tuple[str, list["Inspector"]]]] = {}

    def __init__(self, session: Session) -> None:
        self._session = session
        self._first = session.snapshot(is_complete=session.subject.is_small)
        # As one string, since a saved notebook would give each of its values a line.
        super().__init__(_snapshot=json.dumps(plain(self._first), separators=(",", ":")))
        self.on_msg(self._answer)
        self._replace_earlier_runs()

    @property
    def report(self) -> Report:
        """The findings, with the fixes applied. It waits for checks that are still running."""
        self._session.subject.job.wait()
        return self._session.report()

    @property
    def feed(self) -> Feed | None:
        """The feed as the controls now stand, or None while an error stops batching."""
        return self._session.feed()

    @property
    def code(self) -> str:
        """Python that reproduces the fixes, the feed and the last export."""
        return self._session.code()

    def __repr__(self) -> str:
        return as_text(self._first, self._session.report())

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | {"text/html": as_html(self._first), "text/plain": repr(self)}, metadata

    def _answer(self, _: Any, message: Any, buffers: Any) -> None:
        if isinstance(message, dict) and "id" in message and "method" in message:
            reply = self._session.answer(message["method"], message.get("params", {}))
            self.send({"id": message["id"], **reply})

    def _replace_earlier_runs(self) -> None:
        """Close the widgets of this cell's last run, or saved state would grow with each run."""
        request = getattr(get_ipython(), "parent_header", None) or {}
        if (cell := request.get("metadata", {}).get("cellId")) is None:
            return
        run = request["header"]["msg_id"]
        earlier_run, widgets = self._by_cell.get(cell, (run, []))
        if earlier_run != run:
            for widget in widgets:
                widget.layout.close()
                widget.close()
            widgets = []
        self._by_cell[cell] = run, [*widgets, self]


def inspect(x: Any, y: Any = None, *, ignore: Ignore = (), **feed_options: Any) -> Inspector:
    """Open the widget: the rows, their checks, their batches, one Example, and an export.

    Broken data opens too.

    Parameters
    ----------
    x : data, path, Records, Feed, pipeline or input function
        Whatever `Feed` takes; a `tf.data.Dataset` or a torch `DataLoader`; or an input function.
        Plain TFRecord files can be of any size.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`.
    ignore : list of str or of (str, str)
        The warnings and notes that you accept, as in `check`.
    **feed_options
        Those of `Feed`; for a pipeline, `steps`; for an input function, those of `check_input_fn`.

    Returns
    -------
    Inspector
        The widget, with the attributes `report`, `feed` and `code`.

    Examples
    --------
    >>> inspector = nbfeed.inspect({"age": [31, 45, 27]}, [0, 1, 1], batch_size=2)
    >>> inspector.report.ok, len(inspector.feed)
    (True, 2)
    """
    caller = sys._getframe(1)
    return Inspector(
        open_session(x, y, feed_options, ignore, caller.f_globals | dict(caller.f_locals))
    )
