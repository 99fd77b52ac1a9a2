"""The Batches tab's requests, of a feed or of batches that were drawn from something else."""

from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.arguments import whole_number
from nbfeed.sources.leaves import stacked
from nbfeed.sources.memory import collect
from nbfeed.views.controls import Controls
from nbfeed.views.explorer.whole_value import WholeValue
from nbfeed.views.gallery import Gallery
from nbfeed.views.subjects.drawn import FunctionSubject, drawn_only
from nbfeed.views.subjects.subject import Subject
from nbfeed.views.tabs.batches import (
    BatchView,
    LastBatch,
    kept_batch,
    leaf_cell,
    pipeline_batch,
    pipeline_cell,
    pipeline_gallery,
    table_gallery,
)
from nbfeed.views.tabs.feed_map import FeedMap, pipeline_map, stacked_map
from nbfeed.views.tabs.host_map import HostMap, host_map


class BatchRequests:
    def __init__(self, subject: Subject, controls: Controls) -> None:
        self._subject, self._controls, self._last = subject, controls, LastBatch()

    def batch(self, number: int, start: int = 0, first_column: int = 0) -> BatchView:
        place = whole_number("The batch number", number, 0), start, first_column
        if (drawn := drawn_only(self._subject)) is not None:
            return kept_batch(drawn.kept, drawn.is_all, *place)
        return pipeline_batch(self._spec(), self._last, *place)

    def batch_cell(
        self, number: int, stage: int, row: int, column: int, start: int = 0
    ) -> WholeValue:
        if (drawn := drawn_only(self._subject)) is not None:
            return leaf_cell(drawn.kept[number], row, column, start)
        return pipeline_cell(self._spec(), self._last, number, stage, row, column, start)

    def batch_gallery(
        self, number: int, stage: int, start: int, column: int = 0, is_large: bool = False
    ) -> Gallery:
        place = start, column, is_large
        if (drawn := drawn_only(self._subject)) is not None:
            return table_gallery(collect(*stacked([drawn.kept[number]])), *place)
        return pipeline_gallery(self._spec(), self._last, number, stage, *place)

    def feed_map(self) -> FeedMap:
        if (drawn := drawn_only(self._subject)) is not None:
            return stacked_map(drawn.table, drawn.sizes)
        return pipeline_map(self._spec())

    def host_map(self) -> HostMap | None:
        subject = self._subject
        found = subject.audit.host_rows if isinstance(subject, FunctionSubject) else None
        return host_map(found) if found is not None and len(found.rows) > 1 else None

    def _spec(self) -> FeedSpec:
        return self._controls.apply(self._subject.spec())
