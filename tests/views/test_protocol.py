"""protocol.ts says in TypeScript what the views say in Python."""

import dataclasses
import re
from pathlib import Path

import pytest

from nbfeed.views import cells, gallery, grid, hidden_arrays, session, snapshot, state
from nbfeed.views.explorer import explorer, query, summaries, whole_value
from nbfeed.views.tabs import (
    batches,
    chain,
    checks,
    estimate,
    example,
    export,
    feed_map,
    host_map,
    spans,
)

PROTOCOL = (Path(__file__).parents[2] / "labextension/src/protocol.ts").read_text()
REPLIES = {
    "State": state.State,
    "Snapshot": snapshot.Snapshot,
    "Cell": cells.Cell,
    "PageColumn": grid.PageColumn,
    "Page": grid.Page,
    "Filter": query.Filter,
    "Query": query.Query,
    "Explored": explorer.Explored,
    "WholeValue": whole_value.WholeValue,
    "Reading": hidden_arrays.Reading,
    "RawPreview": hidden_arrays.RawPreview,
    "Tile": gallery.Tile,
    "Gallery": gallery.Gallery,
    "Bar": summaries.Bar,
    "Summary": summaries.Summary,
    "Detail": summaries.Detail,
    "DrawnKey": checks.DrawnKey,
    "Finding": checks.FindingView,
    "ChainPart": chain.ChainPart,
    "Findings": checks.Findings,
    "Batch": batches.BatchView,
    "FeedMap": feed_map.FeedMap,
    "HostMap": host_map.HostMap,
    "Span": spans.Span,
    "Example": example.ExampleView,
    "Estimate": estimate.Estimate,
    "ExportStatus": export.ExportStatus,
}


def members(interface):
    (body,) = re.findall(rf"^export interface {interface} {{$(.*?)^}}", PROTOCOL, re.M | re.S)
    return re.findall(r"^  (\w+)\??:", body, re.M)


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_has_the_same_fields_on_both_sides(name):
    assert members(name) == [field.name for field in dataclasses.fields(REPLIES[name])]


def test_the_requests_and_page_sizes_are_the_same_on_both_sides():
    answered = {name for names in session.REQUESTS.values() for name in names}
    by_the_server = {"shards", "splits", "version"}
    assert set(members("Requests")) == answered | by_the_server
    assert dict(re.findall(r"export const (\w+) = (\d+);", PROTOCOL)) == {
        "PAGE_ROWS": str(grid.PAGE_ROWS),
        "PAGE_COLUMNS": str(grid.PAGE_COLUMNS),
        "MAX_TILES": str(gallery.MAX_TILES),
        "FINDINGS_A_PAGE": str(session.FINDINGS_A_PAGE),
    }
