"""From the arguments of `inspect`, or the viewer's files, to a session."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from nbfeed.engine.feed import Feed
from nbfeed.findings import Ignore
from nbfeed.findings.wording import joined, names
from nbfeed.records.locate import locate, names_files, shards_of
from nbfeed.records.location import Location
from nbfeed.records.naming import ShardName
from nbfeed.records.reader import Records, data_set_of
from nbfeed.records.scan import Options
from nbfeed.views.data_subject import DataSubject, FeedSubject
from nbfeed.views.file_subject import FileSubject
from nbfeed.views.function_subject import DEFAULTS, FunctionSubject
from nbfeed.views.recipe import IMPORTS, Named
from nbfeed.views.session import VIEWER_TABS, WIDGET_TABS, Session
from nbfeed.views.subject import FEED_OPTIONS, Subject

_NAMES_THAT_CODE_USES = {*IMPORTS, "nbfeed", "dict", "zip"}


def open_session(
    x: Any, y: Any, options: dict[str, Any], ignore: Ignore, scope: Mapping[str, Any]
) -> Session:
    """`scope` holds the caller's variables, so that `code` can call things by their names."""
    return Session(_subject(x, y, options, scope), WIDGET_TABS, ignore)


def open_viewer(paths: list[Path], max_record_bytes: int, max_keys: int) -> Session:
    """Exactly these files: a name is never taken as a pattern."""
    limits = Options(max_record_bytes=max_record_bytes, max_keys=max_keys)
    return Session(FileSubject(Location(paths, False), paths[0].parent, limits, {}), VIEWER_TABS)


def siblings_of(path: Path) -> list[Path]:
    """The shards of the set that this file belongs to, itself included."""
    shard = ShardName.parse(path.name)
    return shards_of(path.with_name(shard.export)) if shard and shard.export else []


def _subject(x: Any, y: Any, options: dict[str, Any], scope: Mapping[str, Any]) -> Subject:
    if callable(x):
        _require_known(options, ["params", *DEFAULTS], "an input function")
        params = _named(options.get("params", y), scope, "params")
        return FunctionSubject(_named(x, scope, "input_fn"), params, options)
    _require_known(options, FEED_OPTIONS, "data, a Feed or a file")
    if isinstance(x, Records):
        x = data_set_of(x).location.paths
    if isinstance(x, pa.RecordBatchReader):
        x = x.read_all()  # it can be read only once, and each fix reads the data again
    if names_files(x) and not (isinstance(x, list) and y is not None):
        if y is not None:
            raise TypeError(
                "A file's targets come from its schema file. To choose others, call "
                "inspect(nbfeed.read_tfrecord(path), y)."
            )
        return FileSubject(locate(x, Path.cwd()), Path.cwd(), Options(), options)
    if isinstance(x, Feed):
        return FeedSubject(_named(x, scope, "feed"), y, options)
    named_x, named_y = _named(x, scope, "x"), _named(y, scope, "y")
    if named_x.name == named_y.name and x is not y:
        named_x, named_y = Named("x", x), Named("y", y)
    return DataSubject(named_x, named_y, options)


def _named(value: Any, scope: Mapping[str, Any], otherwise: str) -> Named:
    holders = [name for name, held in list(scope.items()) if held is value and name.isidentifier()]
    usable = (
        n for n in reversed(holders) if not n.startswith("_") and n not in _NAMES_THAT_CODE_USES
    )
    name = otherwise if otherwise in holders else next(usable, None)
    return Named(name or otherwise, value, is_variable=name is not None)


def _require_known(options: Mapping[str, Any], known: Collection[str], what: str) -> None:
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"inspect got {names(unknown)}. For {what}, its options are "
            f"{joined([*known, 'ignore'], 10)}."
        )
