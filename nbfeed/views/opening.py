"""Opening a session for the arguments of `inspect`, or for the viewer's files."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns.readers import claim
from nbfeed.feed.feed import Feed, spec_of
from nbfeed.feed.plan import OPTIONS
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Ignore
from nbfeed.findings.wording import joined, names
from nbfeed.pipelines.checking import is_frame
from nbfeed.pipelines.frameworks import pipeline_of
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.scan import Options
from nbfeed.records.reading.tfds import location_of
from nbfeed.schema.keys import unused_key
from nbfeed.sources.folders.images import Images
from nbfeed.sources.folders.source import FolderSource
from nbfeed.sources.indexed import is_indexed
from nbfeed.sources.inputs import as_source, opened_if_paths
from nbfeed.sources.memory import names_columns
from nbfeed.sources.reader import Records, data_set_of
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import MemorySource, RowSource, Unreadable
from nbfeed.storage.disk import annotation_files
from nbfeed.storage.remote.urls import Url
from nbfeed.storage.store_paths import StorePath, in_code
from nbfeed.storage.user_paths import as_name, as_path, is_path, on_filesystem
from nbfeed.views.checker import Checker
from nbfeed.views.controls import Controls
from nbfeed.views.inputs.batches import INPUT_FN_OPTIONS, function_input, pipeline_input
from nbfeed.views.inputs.data import data_input, feed_input, is_mutable
from nbfeed.views.inputs.record_files import viewer_input
from nbfeed.views.inputs.records import RecordsInput
from nbfeed.views.model import BuildModel
from nbfeed.views.naming import Caller
from nbfeed.views.recipe import Named, StoreAccess
from nbfeed.views.session import Session
from nbfeed.views.tabs.batches import BatchesTab
from nbfeed.views.tabs.checks import ChecksTab
from nbfeed.views.tabs.data import DataTab
from nbfeed.views.tabs.epochs import EpochsTab
from nbfeed.views.tabs.example import ExampleTab
from nbfeed.views.tabs.export import ExportTab
from nbfeed.views.tabs.header import Header
from nbfeed.views.tabs.parse_code import ParseCodeTab
from nbfeed.views.tabs.series import SeriesPictures
from nbfeed.views.tabs.steps import StepsTab

WIDGET_TABS = (
    Header,
    DataTab,
    ChecksTab,
    BatchesTab,
    SeriesPictures,
    StepsTab,
    EpochsTab,
    ExampleTab,
    ExportTab,
)
VIEWER_TABS = (Header, DataTab, ChecksTab, ExampleTab, ParseCodeTab)

_MAX_VIEWER_MEMORY = 8 << 20
_VIEWER_BLOCK = 2 << 20  # the server's threads each keep what they have once allocated


def open_session(
    x: Any, y: Any, options: dict[str, Any], ignore: Ignore, caller: Caller, checker: Checker
) -> Session:
    """The widget's session. This is the one place that tells the kinds of input apart."""
    named_x, named_y = caller.named(x, "x"), caller.named(y, "y")
    named_x = replace(named_x, value=(x := _hide_secrets(x, options.pop("filesystem", None))))
    controls, access = Controls(None), _access(x, caller)
    if callable(x):
        if checker.model is not None:
            raise TypeError(
                "An input function is checked against a model_fn. To check a model, pass what "
                "nbfeed.call_input_fn returns."
            )
        _require_known(options, ["params", *INPUT_FN_OPTIONS], "an input function")
        params = caller.named(options["params"], "params") if "params" in options else named_y
        open_input = partial(function_input, named_x, params, options, checker)
    elif pipeline_of(x) is not None and not (_may_be_data(x) and options.keys() & {*OPTIONS}):
        _require_known(options, ["steps", "timeout"], "a pipeline")
        open_input = partial(pipeline_input, named_x, y, replace(checker, **options))
    else:
        _require_known(options, (*OPTIONS, "weights", "filesystem"), "data, a Feed or a file")
        reopen = None
        if (weights := options.pop("weights", None)) is not None:
            option = f", weights={_source_text(caller.named(weights, 'weights'))}"
            if is_path(x) or is_mutable(x) or (is_mutable(y) and isinstance(x, np.ndarray)):
                reopen = partial(_reopened_with_weights, x, y, weights)
            x, y = Feed(x, y, weights=weights), None
            named_x = _as_feed("weighted", named_x, named_y, option + access.option, caller)
        if isinstance(x, Feed):
            spec = spec_of(x, y)
            if not options.get("shuffle", True):
                options = {"shuffle_buffer": None} | options
            controls = Controls(spec.plan.options | options, spec.plan)
            checker = replace(checker, controls=controls)
            open_input = partial(feed_input, spec, [named_x], checker, is_feed=True)
            if reopen is not None:
                open_input = partial(reopen, [spec], named_x, checker)
        else:
            controls = Controls(options)
            checker = replace(checker, controls=controls)
            if isinstance(x, pa.RecordBatchReader):
                # It can be read only once, and each fix reads the data again.
                named_x = Caller(caller.scope).named(claim(x).read_all(), "x")
            elif y is None and (opened := opened_if_paths(x)) is not x:
                named_x, access = replace(named_x, value=opened), _access(opened, caller)
            open_input = partial(_open_data, named_x, named_y, checker, access, caller)
    runs_pipeline = open_input.func in (function_input, pipeline_input)
    return Session(
        open_input, WIDGET_TABS, controls, checker, access, ignore, runs_pipeline=runs_pipeline
    )


def open_viewer(paths: list[Path], max_record_bytes: int, max_keys: int) -> Session:
    """The viewer's session for exactly these files. A name is never taken as a pattern."""
    limits = Options(
        "raise", max_record_bytes, max_keys, _MAX_VIEWER_MEMORY, min_block_bytes=_VIEWER_BLOCK
    )
    data = DataSet(location_of(paths), replace(limits, encodings="infer"), None)
    open_input = partial(viewer_input, data, paths[0].parent)
    return Session(
        open_input, VIEWER_TABS, Controls(None), Checker(), StoreAccess(), is_shared=True
    )


def _may_be_data(x: Any) -> bool:
    """Whether a `Feed` can take it too: rows by index, or an iterator of Examples."""
    return is_indexed(x) or isinstance(x, Iterator)


def _hide_secrets(x: Any, filesystem: Any) -> Any:
    """Turn a URL into a path that prints no secret. A local name stays as it was typed."""
    is_url = isinstance(x, str) and Url.parse(x) is not None
    return as_name(x) if is_url and filesystem is None else on_filesystem(x, filesystem)


def _access(x: Any, caller: Caller) -> StoreAccess:
    path = data_set_of(x).location.paths[0] if isinstance(x, Records) else x
    if not isinstance(path, StorePath):
        return StoreAccess()
    filesystem = path.store.filesystem
    return StoreAccess(path, None if filesystem is None else caller.named(filesystem, "filesystem"))


def _as_feed(name: str, x: Named, y: Named, options: str, caller: Caller) -> Named:
    """The feed that these arguments make, as `code` writes it."""
    targets = "" if y.value is None else f", {_source_text(y)}"
    call = f"nbfeed.Feed({_source_text(x)}{targets}{options})"
    return Named(unused_key(name, caller.scope), None, expression=call)


def _source_text(argument: Named) -> str:
    if isinstance(argument.value, StorePath):
        return repr(argument.value.url)
    if isinstance(argument.value, str):
        return repr(argument.value)
    return argument.name if argument.is_variable else argument.expression or argument.name


def _open_data(
    named_x: Named, named_y: Named, checker: Checker, access: StoreAccess, caller: Caller
) -> BuildModel:
    x, y = named_x.value, named_y.value
    path = in_code(x) if isinstance(x, StorePath) else os.fspath(x) if is_path(x) else None
    try:
        source = as_source(x)
        checker = replace(checker, is_frame=is_frame(source, x, y))
        if isinstance(source, MemorySource):
            return data_input(named_x, named_y, source.outline, checker)
        if isinstance(source, RecordSource) and (path or isinstance(x, Records)):
            return RecordsInput(source.data, named_y, path, checker, access)
        rows = source.row_source().with_targets(y)
    except DataError as error:
        rows = Unreadable(error.findings)
    arguments = [named_x if path is None else Named(repr(path), x, is_variable=True)]
    if access.filesystem is not None:  # it must not be passed to an export's path too
        arguments = [replace(_as_feed("table", named_x, named_y, access.option, caller), value=x)]
    elif y is not None:
        arguments.append(Named(repr(y), y, is_variable=True) if names_columns(y) else named_y)
    loaded_files = partial(_loaded_files, as_path(x).absolute() if path else x, rows)
    return feed_input(FeedSpec.of(rows), arguments, checker, loaded_files=loaded_files)


def _reopened_with_weights(
    x: Any, y: Any, weights: Any, unused: list[FeedSpec], named: Named, checker: Checker
) -> BuildModel:
    """The weighted feed of the data as it is now. `unused` has the one that was made on opening."""

    def current_spec() -> FeedSpec:
        return spec_of(Feed(x, y, weights=weights))

    spec = unused.pop() if unused else current_spec()
    if is_path(x):
        files = partial(_loaded_files, as_path(x).absolute(), spec.source.unweighted)
        return feed_input(spec, [named], checker, is_feed=True, loaded_files=files)
    return feed_input(
        spec, [named], checker, is_feed=True, read_again=lambda: current_spec().source.outline
    )


def _loaded_files(x: Any, rows: RowSource) -> list[Path]:
    """The local files that opening `x` has read into memory: a table, or annotations."""
    if isinstance(x, Images):
        return x.annotation_files()
    if isinstance(x, Path) and (x.is_file() or isinstance(rows, FolderSource | Unreadable)):
        return list(annotation_files(x))
    return []


def _require_known(options: Mapping[str, Any], known: Collection[str], what: str) -> None:
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"inspect got {names(unknown)}. For {what}, its options are "
            f"{joined([*known, 'ignore', 'model', 'loss', 'rules', 'tokenizer'], 20)}."
        )
