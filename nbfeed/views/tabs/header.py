"""The requests of the header, which belong to no single tab."""

from nbfeed.views.explorer.filters import NO_QUERY
from nbfeed.views.requests import Index, request
from nbfeed.views.snapshot import Snapshot, as_html, bounded
from nbfeed.views.tabs.checks import ChecksTab
from nbfeed.views.tabs.data import DataTab
from nbfeed.views.tabs.tab import State, Tab, state_of
from nbfeed.views.texts import TEXT_ROWS


class Header(Tab):
    @request(needs_data=False)
    def state(self) -> State:
        return self.current_state()

    @request(needs_data=False)
    def refresh(self) -> State:
        self.session.refresh()
        return self.current_state()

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
