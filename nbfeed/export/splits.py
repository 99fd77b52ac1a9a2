"""The parts of a split as exports of their own, which appear together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from nbfeed.export.options import Settings
from nbfeed.export.result import ExportResult
from nbfeed.export.write import export, file_names
from nbfeed.runtime.progress import ProgressCallback
from nbfeed.sources.source import Source
from nbfeed.storage.commit import Commit
from nbfeed.storage.names import part_name
from nbfeed.storage.store_paths import AnyPath


def part_path(path: AnyPath, name: str) -> AnyPath:
    """`data.tfrecord.gz` gives `data-train.tfrecord.gz`."""
    return path.with_name(part_name(path.name, name))


def export_together(
    parts: Sequence[tuple[AnyPath, Source]],
    settings: Settings,
    progress: ProgressCallback,
    before_publishing: Callable[[], None] = lambda: None,
) -> list[ExportResult]:
    """Export the parts of a split named `settings.path`, or that path alone, in one commit.

    All are written before any appears: a new part beside an old one could share its rows.
    """
    totals, results = [source.expected_rows or 0 for _, source in parts], []

    def report(at: int, done: int, total: int | None) -> None:
        progress(sum(totals[:at]) + done, sum(totals) - totals[at] + (total or done))

    exports = {path: file_names(source, replace(settings, path=path)) for path, source in parts}
    with Commit(settings.path, exports, settings.overwrite).open() as commit:
        for at, (path, source) in enumerate(parts):
            results.append(
                export(source, replace(settings, path=path), partial(report, at), commit)
            )
        before_publishing()
    return results
