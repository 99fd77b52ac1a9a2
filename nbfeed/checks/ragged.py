"""Columns whose cells vary in length."""

from collections.abc import Iterator

from nbfeed.accumulators.check import Check, Context
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import quote

RAGGED = define(
    "ragged",
    "info",
    "A column's cells vary in length.",
    example=('check({"tokens": [[1, 2], [3]]})', 'check({"tokens": [[1, 2], [3, 0]]})'),
)


class RaggedColumns(Check):
    def findings(self, context: Context) -> Iterator[Finding]:
        for field in context.schema.fields:
            if field.type.ragged and not field.is_index and field.name not in context.untyped:
                key, what = quote(field.name), "shape" if field.type.has_shapes else "length"
                yield finding(
                    RAGGED,
                    f"{key} has cells of varying {what}, so its batches are object arrays",
                    f"feed.pad({{{key}: ...}}) makes them dense; an export keeps each {what}",
                    keys=[field.name],
                )
