"""The parts of a split as exports of their own, which appear together."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nbfeed.export.options import Settings
from nbfeed.export.result import ExportResult
from nbfeed.export.write import export
from nbfeed.progress import Listener
from nbfeed.sources.source import Source
from nbfeed.storage.store_paths import AnyPath


def part_path(path: AnyPath, name: str) -> AnyPath:
    """`data.tfrecord.gz` gives `data-train.tfrecord.gz`."""
    plain = path.with_name(path.stem) if path.suffix.lower() == ".gz" else path
    return path.with_name(f"{plain.stem}-{name}{path.name[len(plain.stem) :]}")


def export_together(
    parts: Sequence[tuple[AnyPath, Source]],
    settings: Settings,
    listener: Listener,
    before_publishing: Callable[[], None] = lambda: None,
) -> list[ExportResult]:
    """All are written before any appears: a new part beside an old one could share its rows."""
    totals, results = [source.expected_rows or 0 for _, source in parts], []

    def write_from(at: int) -> None:
        if at == len(parts):
            return before_publishing()

        def report(done: int, total: int | None) -> None:
            listener(sum(totals[:at]) + done, sum(totals) - totals[at] + (total or done))

        path, source = parts[at]
        results.append(
            export(source, replace(settings, path=path), report, lambda: write_from(at + 1))
        )
        return None

    write_from(0)
    return results[::-1]
