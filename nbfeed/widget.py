"""The notebook widget: a session behind ipywidgets' messages."""

import json
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import anywidget
import traitlets
from IPython.core.getipython import get_ipython
from ipywidgets import Layout

from nbfeed.columns import Array
from nbfeed.feed.feed import Feed, feed_of
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Ignore, Report
from nbfeed.pipelines.rules import Rule, Rules
from nbfeed.runtime.jobs import CELL_IS_RUNNING
from nbfeed.views.checker import Checker
from nbfeed.views.naming import Caller
from nbfeed.views.opening import open_session
from nbfeed.views.requests import to_json
from nbfeed.views.session import Session
from nbfeed.views.snapshot import as_html, as_text
from nbfeed.views.tabs.export import ExportTab
from nbfeed.views.tabs.header import Header

# The Lab extension renders this type: as the widget, or as the HTML where its kernel is gone.
_MIME_TYPE = "application/vnd.nbfeed.inspector+json"


class _CellCounter:
    count = 0

    def add(self, _: Any) -> None:
        self.count += 1
        CELL_IS_RUNNING.clear()


@cache
def _cells_run() -> _CellCounter:
    """The kernel's count of cells. A large table is compared again only after a cell has run."""
    counter = _CellCounter()
    if (shell := get_ipython()) is not None:
        shell.events.register("pre_run_cell", lambda _: CELL_IS_RUNNING.set())
        shell.events.register("post_run_cell", counter.add)
    return counter


class Inspector(anywidget.AnyWidget):
    """The widget that `inspect` returns. Its attributes reflect your choices in it."""

    _esm = (Path(__file__).parent / "static" / "widget.js").read_text(encoding="utf-8")
    _snapshot = traitlets.Unicode().tag(sync=True)
    _channel_id = traitlets.Unicode().tag(sync=True)
    _by_cell: ClassVar[dict[str, tuple[str, list["Inspector"]]]] = {}

    def __init__(self, session: Session) -> None:
        self._session = session
        self._feed: tuple[FeedSpec, Feed] | None = None
        is_complete = session.model.checks.is_quick or session.checker.model is not None
        self._first = session.tab(Header).snapshot(is_complete)
        # anywidget drops all messages to a model whose module took over 2 s to load. So where
        # the host has a model for the layout, requests and replies go through that one.
        self._channel = Layout()
        # As one string, since a saved notebook would give each of its values a line.
        snapshot = json.dumps(to_json(self._first), separators=(",", ":"))
        super().__init__(
            _snapshot=snapshot, layout=self._channel, _channel_id=self._channel.model_id
        )
        self._cells_seen = _cells_run().count
        self.on_msg(self._answer)
        self._channel.on_msg(self._answer)
        self._replace_earlier_runs()

    @property
    def report(self) -> Report:
        """The findings, with the fixes applied. It waits for checks that are still running."""
        self._session.model.checks.job.wait()
        return self._session.report()

    @property
    def feed(self) -> Feed | None:
        """The feed with the options now chosen, or None while an error stops batching.

        It is also None for a pipeline that is not a `Feed`.
        """
        model = self._session.model
        if model.kept is not None:
            return None
        model.wait_for_row(model.rows.count)
        try:
            spec = self._session.spec()
        except DataError:
            return None
        # The same feed for as long as nothing changes, so that a loop over epochs moves on.
        if self._feed is None or self._feed[0] is not spec:
            self._feed = spec, feed_of(spec)
        return self._feed[1]

    @property
    def code(self) -> str:
        """Python that reproduces the fixes, the feed and the last export."""
        return self._session.tab(ExportTab).code()

    @property
    def selection(self) -> Array:
        """The positions in the source of the rows that the filters leave, in the order shown.

        A loader's rows have the same numbers as in its findings.
        """
        session = self._session
        session.model.checks.job.finishes_within(None)  # a filter may be that of a finding
        with session.lock:
            explorer = session.explorer
            return explorer.rows.shown_numbers(explorer.positions(session.query))

    def __repr__(self) -> str:
        return as_text(self._first, self._session.report())

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        static = {"text/html": as_html(self._first), "text/plain": repr(self)}
        return data | static | {_MIME_TYPE: {}}, metadata

    def _answer(self, channel: Any, message: Any, buffers: Any) -> None:
        if isinstance(message, dict) and "id" in message and "method" in message:
            seen, self._cells_seen = self._cells_seen, _cells_run().count
            session, before = self._session, self._session.version
            params = message.get("params", {})
            reply = session.answer(message["method"], params, seen != self._cells_seen)
            channel.send({"id": message["id"], "is_news": session.version != before, **reply})

    def _replace_earlier_runs(self) -> None:
        """Close the widgets of this cell's last run, or saved state would grow with each run."""
        request = getattr(get_ipython(), "parent_header", None) or {}
        if (cell := request.get("metadata", {}).get("cellId")) is None:
            return
        run = request["header"]["msg_id"]
        earlier_run, widgets = self._by_cell.get(cell, (run, []))
        if earlier_run != run:
            for widget in widgets:
                widget._channel.close()
                widget.close()
            widgets = []
        self._by_cell[cell] = run, [*widgets, self]


def inspect(
    x: Any,
    y: Any = None,
    *,
    ignore: Ignore = (),
    model: Any = None,
    loss: Any = None,
    rules: Iterable[Rule] = (),
    tokenizer: Any = None,
    **feed_options: Any,
) -> Inspector:
    """Open a widget in which to browse, check, batch and export data.

    The widget opens even if the data has errors.

    Parameters
    ----------
    x : data, path, Records, Feed, pipeline or input function
        Any input of `Feed`; a `tf.data.Dataset` or a torch `DataLoader`; or an input function.
        Plain TFRecord files can be of any size.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`.
    ignore : list of str or of (str, str)
        The warnings and notes that you accept, as in `check`.
    model : Keras model, torch module or function, optional
        A model to check the data against, as in `check`. The cell waits for this check.
    loss : object, name or function, or a list or dict of them, optional
        The model's loss. A compiled Keras model has its own.
    rules : list, optional
        Rules of your own, made with `nbfeed.rule`. The widget shows and drops their rows.
    tokenizer : Hugging Face tokenizer or tokenizers.Tokenizer, optional
        The tokenizer that made `input_ids`. Tokens are checked as in `check`, and shown as text.
    **feed_options
        The options of `Feed`. A pipeline takes `steps` and `timeout` instead, and an input function
        takes the options of `check_input_fn`.

    Returns
    -------
    Inspector
        The widget, with the attributes `report`, `feed`, `selection` and `code`.

    Examples
    --------
    >>> inspector = nbfeed.inspect({"age": [31, 45, 27]}, [0, 1, 1], batch_size=2)
    >>> inspector.report.ok, len(inspector.feed)
    (True, 2)
    """
    caller, user_rules = Caller.at(sys._getframe(1)), Rules.of(rules, keeps_rows=True)
    named_rules = caller.named(rules, "rules") if user_rules.rules else None
    checker = Checker(model, loss, rules=user_rules, tokenizer=tokenizer, named_rules=named_rules)
    return Inspector(open_session(x, y, feed_options, ignore, caller, checker))
