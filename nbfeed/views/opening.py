"""From the arguments of `inspect`, or the viewer's files, to a session."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from nbfeed.columns.readers import claim
from nbfeed.feed.feed import Feed, spec_of
from nbfeed.feed.plan import OPTIONS
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Ignore
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import joined, names
from nbfeed.pipelines.checking import is_stacked, require_model_for
from nbfeed.pipelines.rules import Rule, Rules
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.scan import Options
from nbfeed.records.reading.tfds import location_of
from nbfeed.schema.keys import unused_key
from nbfeed.sources.batches import STEPS_OF_AN_ENDLESS_PIPELINE, is_pipeline
from nbfeed.sources.inputs import as_source, opened_if_paths
from nbfeed.sources.memory import names_columns
from nbfeed.sources.reader import Records, data_set_of
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import MemorySource, Unreadable
from nbfeed.storage.remote.urls import Url
from nbfeed.storage.store_paths import StorePath, in_code
from nbfeed.storage.user_paths import as_name, is_path, on_filesystem
from nbfeed.views.access import Access
from nbfeed.views.checker import Checker
from nbfeed.views.controls import Controls
from nbfeed.views.naming import Caller
from nbfeed.views.recipe import Named
from nbfeed.views.session import VIEWER_TABS, WIDGET_TABS, Session
from nbfeed.views.subjects.data import DataSubject, SourceSubject
from nbfeed.views.subjects.drawn import INPUT_FN_OPTIONS, FunctionSubject, PipelineSubject
from nbfeed.views.subjects.files import FileSubject
from nbfeed.views.subjects.records import RecordsSubject
from nbfeed.views.subjects.subject import Subject

_HELD_BY_THE_VIEWER = 8 << 20
_VIEWER_BLOCK = 2 << 20  # the server's threads each keep what they have once allocated


def open_session(
    x: Any,
    y: Any,
    options: dict[str, Any],
    ignore: Ignore,
    caller: Caller,
    model: Any,
    loss: Any,
    rules: Iterable[Rule],
) -> Session:
    require_model_for(loss, model)
    user_rules = Rules.of(rules, keeps_rows=True)
    named = caller.named(rules, "rules") if user_rules.rules else None
    checker = Checker(model, loss, rules=user_rules, named_rules=named)
    return Session(*_opener(x, y, options, caller, checker), WIDGET_TABS, ignore, user_rules.codes)


def open_viewer(paths: list[Path], max_record_bytes: int, max_keys: int) -> Session:
    """Exactly these files: a name is never taken as a pattern."""
    limits = Options(
        "raise", max_record_bytes, max_keys, _HELD_BY_THE_VIEWER, least_block=_VIEWER_BLOCK
    )
    data = DataSet(location_of(paths), replace(limits, encodings="infer"), None)
    return Session(partial(FileSubject, data, paths[0].parent), Controls({}), VIEWER_TABS)


def _opener(
    x: Any, y: Any, options: dict[str, Any], caller: Caller, checker: Checker
) -> tuple[Callable[[], Subject], Controls]:
    """A function that makes the subject, since a refresh makes it again, and the controls."""
    named_x, named_y = caller.named(x, "x"), caller.named(y, "y")
    named_x = replace(named_x, value=(x := _placed(x, options.pop("filesystem", None))))
    if callable(x):
        if checker.model is not None:
            raise TypeError(
                "An input function is checked against a model_fn. To check a model, pass what "
                "nbfeed.call_input_fn returns."
            )
        _require_known(options, ["params", *INPUT_FN_OPTIONS], "an input function")
        params = caller.named(options["params"], "params") if "params" in options else named_y
        return partial(FunctionSubject, named_x, params, options, checker), Controls(None)
    if is_pipeline(x):
        _require_known(options, ["steps"], "a Dataset or a DataLoader")
        steps = whole_number("steps", options.get("steps", STEPS_OF_AN_ENDLESS_PIPELINE), 1)
        return partial(PipelineSubject, named_x, y, steps, checker), Controls(None)
    _require_known(options, (*OPTIONS, "weights", "filesystem"), "data, a Feed or a file")
    access = _access(x, caller)
    if (weights := options.pop("weights", None)) is not None:
        more = f", weights={_text(caller.named(weights, 'weights'))}"
        x, y = Feed(x, y, weights=weights), None
        named_x = _as_feed("weighted", named_x, named_y, more + access.option, caller)
    if isinstance(x, Feed):
        spec = spec_of(x, y)
        if not options.get("shuffle", True):
            options = {"shuffle_buffer": None} | options
        controls = Controls(spec.plan.options | options, spec.plan)
        return partial(SourceSubject, spec, [named_x], checker, access, is_feed=True), controls
    controls = Controls(options)
    if isinstance(x, pa.RecordBatchReader):
        # It can be read only once, and each fix reads the data again.
        named_x = Caller(caller.scope).named(claim(x).read_all(), "x")
    elif y is None and (opened := opened_if_paths(x)) is not x:
        named_x, access = replace(named_x, value=opened), _access(opened, caller)
    return partial(_subject, named_x, named_y, checker, access, caller), controls


def _placed(x: Any, filesystem: Any) -> Any:
    """From here on, a URL is a path that shows no secret. A local name stays as it was typed."""
    is_url = isinstance(x, str) and Url.parse(x) is not None
    return as_name(x) if is_url and filesystem is None else on_filesystem(x, filesystem)


def _access(x: Any, caller: Caller) -> Access:
    path = data_set_of(x).location.paths[0] if isinstance(x, Records) else x
    if not isinstance(path, StorePath):
        return Access()
    given = path.store.filesystem
    return Access(path, None if given is None else caller.named(given, "filesystem"))


def _as_feed(name: str, x: Named, y: Named, options: str, caller: Caller) -> Named:
    """The feed that these arguments make, as `code` writes it."""
    targets = "" if y.value is None else f", {_text(y)}"
    call = f"nbfeed.Feed({_text(x)}{targets}{options})"
    return Named(unused_key(name, caller.scope), None, expression=call)


def _text(one: Named) -> str:
    if isinstance(one.value, StorePath):
        return repr(one.value.url)
    if isinstance(one.value, str):
        return repr(one.value)
    return one.name if one.is_variable else one.expression or one.name


def _subject(
    named_x: Named, named_y: Named, checker: Checker, access: Access, caller: Caller
) -> Subject:
    x, y = named_x.value, named_y.value
    path = in_code(x) if isinstance(x, StorePath) else os.fspath(x) if is_path(x) else None
    try:
        source = as_source(x)
        checker = replace(checker, is_frame=is_stacked(source, x, y))
        if isinstance(source, MemorySource):
            return DataSubject(named_x, named_y, source.outline, checker)
        if isinstance(source, RecordSource) and (path or isinstance(x, Records)):
            return RecordsSubject(source.data, named_y, path, checker, access)
        rows = source.row_source().with_targets(y)
    except DataError as error:
        rows = Unreadable(error.findings)
    given = [named_x if path is None else Named(repr(path), x, is_variable=True)]
    if access.filesystem is not None:  # an export must not take it for that of its own path
        given = [replace(_as_feed("table", named_x, named_y, access.option, caller), value=x)]
    elif y is not None:
        given.append(Named(repr(y), y, is_variable=True) if names_columns(y) else named_y)
    return SourceSubject(FeedSpec.of(rows), given, checker, access)


def _require_known(options: Mapping[str, Any], known: Collection[str], what: str) -> None:
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"inspect got {names(unknown)}. For {what}, its options are "
            f"{joined([*known, 'ignore', 'model', 'loss', 'rules'], 20)}."
        )
