"""The output of `nbfeed export`, and its `--split` flag."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from nbfeed.checks.types import stops_batching
from nbfeed.cli.output import Outcome
from nbfeed.export.chunks import rows_to_store
from nbfeed.export.options import Settings, refuse_overwriting_input
from nbfeed.export.result import ExportResult, summary_of
from nbfeed.export.write import export_together, part_path
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.splitting import split
from nbfeed.findings import Report, raise_any, warn
from nbfeed.findings.model import text_of
from nbfeed.findings.wording import quote
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.source import RowSource
from nbfeed.storage.commit import refuse_to_remove_inputs
from nbfeed.storage.names import data_names
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import as_path

_MAX_PARTS = 100


def exported(results: Sequence[ExportResult]) -> Outcome:
    findings = tuple(dict.fromkeys(problem for result in results for problem in result.findings))
    data = Report(findings).to_dict() | {
        "paths": [str(path) for result in results for path in result.paths],
        "rows": sum(result.rows for result in results),
        "bytes": sum(result.bytes for result in results),
        "codec": results[0].codec,
    }
    return Outcome("\n".join(f"Wrote {summary_of(result)}." for result in results), data)


def split_paths(out: AnyPath, flags: Sequence[str], inputs: Sequence[str]) -> dict[AnyPath, float]:
    """Each part's file, and its fraction."""
    if len(flags) > _MAX_PARTS:
        raise ValueError(f"--split makes at most {_MAX_PARTS} parts, but got {len(flags):,}.")
    fractions: dict[AnyPath, float] = {}
    for part in flags:
        match = re.fullmatch(r"(\w+)=(\d*\.?\d+)", part)
        taken = {path.name.casefold() for path in fractions}  # some disks ignore case
        if match is None or (path := part_path(out, match[1])).name.casefold() in taken:
            raise ValueError(
                f"--split takes a new name and a fraction, but got {quote(part)}. "
                "Write --split train=0.8 --split test=0.2."
            )
        refuse_overwriting_input(path, map(as_path, inputs))
        fractions[path] = float(match[2])
    return fractions


def export_split(
    rows: RowSource,
    fractions: Mapping[AnyPath, float],
    settings: Settings,
    shuffle: bool,
    seed: int | None,
    split_options: Mapping[str, Any],
) -> Outcome:
    raise_any(stops_batching(rows.outline))
    exports = {path: data_names(path.name, settings.shards) for path in fractions}
    refuse_to_remove_inputs(settings.path, exports, rows.paths)
    whole = FeedSpec.of(rows).with_options(shuffle=shuffle, seed=seed)
    parts, warnings = split(whole, list(fractions.values()), **split_options, seed=seed or 0)
    sources = [rows_to_store(part, settings.encodings) for part in parts]
    with progress_bar() as progress:
        results = export_together(list(zip(fractions, sources, strict=True)), settings, progress)
    to_warn_of = (f for result in results for f in result.findings if f.severity == "warning")
    for warning in dict.fromkeys([*warnings, *map(text_of, to_warn_of)]):
        warn(warning)
    return exported(results)
