"""Batches as tables again, once a feed's maps have had their way with them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nbfeed.columns import Array, Table, collect
from nbfeed.engine.leaves import leaves, split_batch, stacked
from nbfeed.engine.pipeline import Pipeline


def mapped_tables(pipeline: Pipeline) -> Iterator[Table]:
    return (table_of_batch(batch, pipeline.table) for _, batch in pipeline.batches())


def table_of_batch(batch: Any, source: Table) -> Table:
    if isinstance(batch, tuple) and len(batch) > 2:
        raise ValueError(
            f"The feed's batches have {len(batch)} parts, and an export stores features and "
            "targets. Put the rest, such as weights, among the features."
        )
    return _with_target_name(collect(*split_batch(batch)), source)


def fed_table(pipeline: Pipeline) -> Table:
    """Each of the feed's rows once, with its maps applied."""
    if not pipeline.steps:
        return pipeline.table.picked(pipeline.plan.source)
    x, y = stacked([leaves(batch) for _, batch in pipeline.once().batches()])
    is_bare = y is not None and list(y) == ["target"]
    return _with_target_name(collect(x, y["target"] if y and is_bare else y), pipeline.table)


def _with_target_name(table: Table, source: Table) -> Table:
    """A bare target keeps the key that it had in the source."""
    if table.bare_y and source.bare_y and table.targets and source.targets:
        key = source.targets[0].key
        if key not in table.layout.features:
            return replace(table, targets=(replace(table.targets[0], key=key),))
    return table


def finished_rows(pipeline: Pipeline, rows: Array, number: int) -> Table:
    """These source rows as batch `number`, once it has gone through the feed's maps."""
    return table_of_batch(
        pipeline.finish(pipeline.source_batch(rows), number, rows), pipeline.table
    )
