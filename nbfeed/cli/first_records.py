"""What `head` prints."""

import base64
import json
import math
import shutil
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.cli.output import Outcome, reported
from nbfeed.columns import Chunk
from nbfeed.columns.batch import to_batch
from nbfeed.columns.chunk import concat
from nbfeed.findings import Report
from nbfeed.findings.wording import counted
from nbfeed.records.reading.load import Loaded
from nbfeed.views.cells import cell_of, shown_label
from nbfeed.views.tabs.anatomy import contents


def tabulated(loaded: Loaded) -> Outcome:
    columns = [
        (field.name, bool(field.type.zone), _cells(concat(chunks)))
        for field, chunks in zip(loaded.schema.fields, loaded.columns(), strict=True)
    ]
    records = [
        {name: _json_value(cells[row], is_utc) for name, is_utc, cells in columns}
        for row in range(loaded.rows)
    ]
    texts = [
        [shown_label(name), *(cell_of(cell, "UTC" if is_utc else None).text for cell in cells)]
        for name, is_utc, cells in columns
    ]
    return Outcome(_laid_out(texts, loaded.rows), {"records": records})


def outlined(records: list[bytes], report: Report) -> Outcome:
    """The protobuf fields of records that make no table, and then the report that says why."""
    outlines = [
        [f"{'  ' * line.depth}{line.text}" for line in contents(record)] for record in records
    ]
    outcome = reported(report)
    return replace(
        outcome,
        text=f"{_stacked(outlines)}\n\n{outcome.text}",
        data=outcome.data | {"outlines": ["\n".join(lines) for lines in outlines]},
    )


def _cells(chunk: Chunk) -> list[Any]:
    """A chunk's cells, with None for a missing key, where a batch of floats has NaN."""
    return [
        None if is_missing else cell
        for cell, is_missing in zip(to_batch(chunk), chunk.missing, strict=True)
    ]


def _laid_out(columns: list[list[str]], count: int) -> str:
    """A table if it fits the terminal, or else one record below the other."""
    if not (count and columns):
        return f"{counted(count, 'record')}, with no values"
    widths = [max(map(len, column)) for column in columns]
    if sum(widths) + 2 * len(widths) <= shutil.get_terminal_size().columns:
        lines = zip(*columns, strict=True)
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    width = max(len(column[0]) for column in columns)
    return _stacked([[f"{c[0]:<{width}}  {c[row + 1]}" for c in columns] for row in range(count)])


def _stacked(records: list[list[str]]) -> str:
    return "\n\n".join(
        "\n  ".join([f"record {number}", *lines]) for number, lines in enumerate(records)
    )


def _json_value(value: Any, is_utc: bool) -> Any:
    """A cell in strict JSON: bytes as base64, and times, NaN and infinities as text."""
    if isinstance(value, np.ndarray | list):
        return [_json_value(part, is_utc) for part in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else f"{value}{'Z' if is_utc else ''}"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, complex):
        return {"real": _json_value(value.real, is_utc), "imag": _json_value(value.imag, is_utc)}
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
