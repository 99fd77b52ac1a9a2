"""The requests of the header, which belong to no single tab."""

from concurrent.futures import Future

from nbfeed.views.explorer.filters import NO_QUERY
from nbfeed.views.model import BuildModel
from nbfeed.views.requests import Index, request
from nbfeed.views.snapshot import Snapshot, as_html, bounded
from nbfeed.views.tabs.checks import ChecksTab
from nbfeed.views.tabs.data import DataTab
from nbfeed.views.tabs.tab import State, Tab, state_of
from nbfeed.views.tabs.tracing import TracingTab, Waiting, waiting_for
from nbfeed.views.texts import TEXT_ROWS


class Header(Tab):
    _reopened: "Future[BuildModel] | None" = None

    @request(needs_data=False)
    def state(self) -> State:
        return self.current_state()

    @request(needs_data=False)
    def refresh(self) -> State:
        self.session.refresh()
        return self.current_state()

    @request()
    def run_again(self) -> Waiting | None:
        """Check the pipeline as it is now, and forget its steps and epochs.

        The request is repeated for as long as the reply names something to wait for.
        """
        session = self.session
        if session.model.pipeline is None:  # a feed, which keeps its fixes
            session.edit()
            for tab in session.tabs.values():
                if isinstance(tab, TracingTab):
                    tab.forget()
            return None
        self._reopened = self._reopened or session.cell_thread.submit(session.open_input)
        if (waiting := waiting_for(self._reopened)) is None:
            reopened, self._reopened = self._reopened, None
            session.show(reopened.result())
        return waiting

    @request()
    def choose_host(self, host: Index) -> State:
        if host >= self.session.model.host_count:
            raise ValueError(f"There is no host {host:,}.")
        return self.edit(host=host)

    @request()
    def snapshot(self, is_complete: bool = False) -> Snapshot:
        """The first paint. A complete one waits for the checks, and has the distributions."""
        session, data = self.session, self.session.tab(DataTab)
        if is_complete:
            session.model.checks.job.finishes_within(None)
        explored, page = session.explorer.status(NO_QUERY), data.page()
        summaries = data.summaries([c.handle for c in page.columns] if is_complete else [])
        findings = session.tab(ChecksTab).findings()
        texts = [data.text(n) for n in range(min(explored.total, TEXT_ROWS)) if explored.has_text]
        return bounded(Snapshot(state_of(session), explored, page, summaries, findings, texts))

    @request()
    def static(self) -> str:
        """The first paint as plain HTML, for a notebook that is opened with no kernel."""
        tabs = self.session.tabs.values()
        return as_html(self.snapshot()) + "".join(tab.saved_html() for tab in tabs)
