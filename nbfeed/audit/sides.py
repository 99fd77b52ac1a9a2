"""Each side of a comparison as one table, whichever form it was given in."""

from itertools import islice
from typing import Any

from nbfeed.columns import Table, collect
from nbfeed.engine.batch_tables import fed_table
from nbfeed.engine.feed import Feed, pipeline_of
from nbfeed.engine.hosts import call_input_fn
from nbfeed.engine.leaves import leaves, stacked
from nbfeed.records.locate import names_files
from nbfeed.records.reader import Records, as_data, open_tfrecord

_COMPARED_BATCHES = 1000


def table_of(given: Any) -> Table:
    if names_files(given):
        given = open_tfrecord(given)
    if isinstance(given, Records):
        return collect(*as_data(given))
    if callable(given) and not isinstance(given := _called(given), Feed):
        return collect(*stacked([leaves(batch) for batch in islice(given, _COMPARED_BATCHES)]))
    is_pair = isinstance(given, tuple) and len(given) == 2
    return fed_table(pipeline_of(*given) if is_pair else pipeline_of(given))


def _called(input_fn: Any) -> Any:
    try:
        return call_input_fn(input_fn)
    except (KeyError, AttributeError) as error:
        error.add_note("compare passes no params. Give it lambda: call_input_fn(input_fn, ...).")
        raise
