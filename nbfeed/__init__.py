"""Check, preview and export the data that feeds a model, without TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from nbfeed.api import check, compare, profile, to_examples, write_tfrecord
    from nbfeed.columns.files import files
    from nbfeed.estimator.hosts import call_input_fn
    from nbfeed.estimator.input_fns import numpy_input_fn, pandas_input_fn
    from nbfeed.estimator.params import HParams
    from nbfeed.estimator.py_func import MatchDType, wrap_py_func
    from nbfeed.export.examples import create_example
    from nbfeed.export.result import ExportResult
    from nbfeed.feed.feed import Feed
    from nbfeed.feed.preprocessor import fit_preprocessor
    from nbfeed.findings import DataError, DataWarning, Finding, Report
    from nbfeed.pipelines.input_fns.check import check_input_fn
    from nbfeed.pipelines.rules import rule
    from nbfeed.pipelines.watching.watch import watch
    from nbfeed.profiles.profile import Profile
    from nbfeed.records.messages import Example
    from nbfeed.schema.encodings import Raw
    from nbfeed.sources.folders.images import images
    from nbfeed.sources.reader import Records, open_tfrecord, read_tfrecord
    from nbfeed.widget import inspect

# Names load on first use, since the Jupyter server imports this package at start-up.
_HOMES = {
    "api": ("check", "compare", "profile", "to_examples", "write_tfrecord"),
    "pipelines.input_fns.check": ("check_input_fn",),
    "pipelines.rules": ("rule",),
    "pipelines.watching.watch": ("watch",),
    "columns.files": ("files",),
    "feed.feed": ("Feed",),
    "feed.preprocessor": ("fit_preprocessor",),
    "estimator.hosts": ("call_input_fn",),
    "estimator.input_fns": ("numpy_input_fn", "pandas_input_fn"),
    "estimator.params": ("HParams",),
    "estimator.py_func": ("MatchDType", "wrap_py_func"),
    "export.result": ("ExportResult",),
    "findings": ("DataError", "DataWarning", "Finding", "Report"),
    "export.examples": ("create_example",),
    "profiles.profile": ("Profile",),
    "records.messages": ("Example",),
    "schema.encodings": ("Raw",),
    "sources.folders.images": ("images",),
    "sources.reader": ("Records", "open_tfrecord", "read_tfrecord"),
    "widget": ("inspect",),
}

__all__ = [
    "DataError",
    "DataWarning",
    "Example",
    "ExportResult",
    "Feed",
    "Finding",
    "HParams",
    "MatchDType",
    "Profile",
    "Raw",
    "Records",
    "Report",
    "call_input_fn",
    "check",
    "check_input_fn",
    "compare",
    "create_example",
    "files",
    "fit_preprocessor",
    "images",
    "inspect",
    "numpy_input_fn",
    "open_tfrecord",
    "pandas_input_fn",
    "profile",
    "read_tfrecord",
    "rule",
    "to_examples",
    "watch",
    "wrap_py_func",
    "write_tfrecord",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"nbfeed.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'nbfeed' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "nbfeed.server"}]
