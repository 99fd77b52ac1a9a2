"""Choosing scikit-learn's encoders for each column of a table.

The result must unpickle without nbfeed. So every function in it is pandas', NumPy's or made by
`operator`, and none is defined here.
"""

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from numbers import Number
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from nbfeed.checks.ids import YEARS, is_named_like_id
from nbfeed.findings.wording import joined, quote

_MAX_CATEGORIES = 64
_MIN_ROWS_AMONG_MANY_CATEGORIES = 5
_MAX_WORDS = 128
_MIN_ROWS_FOR_IDS = 20
_MIN_ROWS_FOR_COUNTERS = 30
_VALUES_TO_JUDGE_TEXT = 2000
_SELDOM_REPEATS = "values that seldom repeat"
_TIME_PARTS = ("year", "month", "day", "day_of_week", "hour", "minute")
_ISO_DATE = r"\s*[12]\d{3}-\d\d(-\d\d|$)"
_CLOCK_TIME = r"\d?\d:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
_AS_TIMES: dict[str, Any] = {"utc": True, "format": "ISO8601", "errors": "coerce"}
_SINGLE_VALUES = (str, Number, np.generic, datetime.date, datetime.time, pd.Period, pd.Interval)


class _Treatment(NamedTuple):
    """A function that makes an encoder, and its arguments. Like columns share one encoder."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...] = ()


def fit_encoder(frame: pd.DataFrame, excluded: Collection[Any], is_positional: bool) -> Any:
    """A fitted transformer of the frame's columns, whose `left_out_` lists the unused ones."""
    groups: dict[_Treatment, list[str]] = defaultdict(list)
    left_out = {}
    for place, (label, column) in enumerate(frame.items()):
        treatment = "excluded" if label in excluded else _treatment(column)
        if isinstance(treatment, str):
            left_out[label] = treatment
        else:
            groups[treatment].append(f"x{place}" if is_positional else str(label))
    if not groups:
        reasons = joined([f"{quote(label)} ({why})" for label, why in left_out.items()], 5)
        raise ValueError(
            f"fit_preprocessor has no feature to use, among {reasons or 'none'}. "
            "Give it more rows, or other columns."
        )
    encoders = [
        (f"{make.__name__.strip('_')}{number}", make(*arguments), keys)
        for number, ((make, arguments), keys) in enumerate(groups.items())
    ]
    fitted = columns = ColumnTransformer(
        encoders, sparse_threshold=0, verbose_feature_names_out=False
    )
    if is_positional:  # the first step names the columns x0, x1, ...
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
        fitted = make_pipeline(_calling(pd.DataFrame), columns)
    fitted.fit(frame)
    try:
        fitted.get_feature_names_out()
    except ValueError:  # as for a column "sex_male" beside "sex"
        columns.set_params(verbose_feature_names_out=True)
    fitted.left_out_ = left_out
    return fitted


def _treatment(column: "pd.Series[Any]") -> _Treatment | str:
    """How to encode the column, or the reason to leave it out."""
    values = column.dropna()
    if values.dtype == object:
        _require_single_values(values)
        values = values.infer_objects()
    if values.empty:
        return "always missing"
    if values.nunique() == 1:
        if len(values) == len(column):
            return "constant"
        if values.dtype.kind not in "biuf":  # only whether it is missing can tell rows apart
            return _Treatment(_categories)
    kind = values.dtype.kind
    if isinstance(values.dtype, pd.CategoricalDtype):
        is_numeric = values.dtype.categories.dtype.kind in "iuf"
        if is_numeric or values.nunique() < len(values) or len(values) < _MIN_ROWS_FOR_IDS:
            return _category_treatment(values, _codes if is_numeric else _categories)
    if kind == "b":
        return _Treatment(_flags)
    if kind in "iuf":
        return _number_treatment(values)
    if kind == "m":
        return _Treatment(_durations)
    if kind == "M":
        return _time_treatment(values, getattr(values.dtype, "tz", None))
    if pd.api.types.infer_dtype(values) == "time":
        return _Treatment(_clock_times)
    return _text_treatment(values.astype(object).astype(str))


def _require_single_values(values: "pd.Series[Any]") -> None:
    for kind in set(map(type, values)):
        if not issubclass(kind, _SINGLE_VALUES):
            key = quote(values.name)
            raise ValueError(
                f"fit_preprocessor takes numbers, text, categories and times, but {key} holds "
                f"{kind.__name__} cells. Make such columns of it first, or pass exclude=[{key}]."
            )


def _number_treatment(values: "pd.Series[Any]") -> _Treatment | str:
    numbers = values.to_numpy(np.float64)
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return "never finite"
    if len(numbers) < _MIN_ROWS_FOR_IDS or (numbers != np.trunc(numbers)).any():
        return _Treatment(_numbers)
    if is_named_like_id(str(values.name)):
        return "an id" if _is_mostly_distinct(values) else _category_treatment(values, _codes)
    # A part of a split has only some of the rows' numbers.
    is_dense = len(numbers) >= _MIN_ROWS_FOR_COUNTERS and np.ptp(numbers) < 2 * len(numbers)
    if is_dense and int(numbers.max()) not in YEARS and values.is_unique:
        return "row numbers"
    return _Treatment(_numbers)


def _time_treatment(values: "pd.Series[Any]", zone: Any) -> _Treatment:
    times = pd.to_datetime(values, **_AS_TIMES).dt.tz_convert(zone or "UTC")
    parts = tuple(part for part in _TIME_PARTS if getattr(times.dt, part).nunique() > 1)
    return _Treatment(_times, (parts or ("second",), zone or "UTC", values.dtype.kind != "M"))


def _text_treatment(values: "pd.Series[Any]") -> _Treatment | str:
    distinct = values.drop_duplicates()
    sample = distinct.iloc[:: max(len(distinct) // _VALUES_TO_JUDGE_TEXT, 1)]
    if sample.str.match(_ISO_DATE).mean() > 0.9:
        times = pd.to_datetime(sample, **_AS_TIMES)
        if times.notna().mean() > 0.9:
            return _time_treatment(distinct, None)
    if sample.str.fullmatch(_CLOCK_TIME).all() and len(distinct) > 2:
        return _Treatment(_clock_times)
    is_unique = len(values) >= _MIN_ROWS_FOR_IDS and _is_mostly_distinct(values)
    if len(distinct) <= _MAX_CATEGORIES and not is_unique:
        return _Treatment(_categories)
    if is_named_like_id(str(values.name)):
        return "an id" if is_unique else _category_treatment(values, _categories)
    # Numbers are text if one cell says "?". Those with a leading 0 are codes.
    is_number = pd.to_numeric(sample, errors="coerce").notna() & ~sample.str.match(r"0\d")
    if is_number.mean() > 0.95:
        return _Treatment(_numbers)
    if len(distinct) * 10 > len(values):
        if sample.str.count(r"\S+").mean() >= 2.5 and _has_repeated_words(distinct):
            return _Treatment(_words, (values.name, "word"))
        if sample.str.count("[\u0e00-\u0eff\u3040-\u9fff]").mean() >= 5:  # written with no spaces
            return _Treatment(_words, (values.name, "char"))
    return _SELDOM_REPEATS if is_unique else _category_treatment(values, _categories)


def _category_treatment(values: "pd.Series[Any]", make: Callable[..., Any]) -> _Treatment | str:
    """Among many categories, those of a few rows share a column, as a model would memorise them."""
    if values.nunique() <= _MAX_CATEGORIES:
        return _Treatment(make)
    if values.value_counts().max() < _MIN_ROWS_AMONG_MANY_CATEGORIES:
        return _SELDOM_REPEATS
    return _Treatment(make, (_MIN_ROWS_AMONG_MANY_CATEGORIES,))


def _is_mostly_distinct(values: "pd.Series[Any]") -> bool:
    return values.nunique() > 0.9 * len(values)


def _has_repeated_words(texts: "pd.Series[Any]") -> bool:
    seen: set[str] = set()
    for text in texts:
        words = set(re.findall(r"\b\w\w+\b", text.lower()))
        if words & seen:
            return True
        seen |= words
    return False


def _calling(function: Any) -> Any:
    return FunctionTransformer(function, feature_names_out="one-to-one")


def _method(name: str, *args: Any, **options: Any) -> Any:
    """A step that calls a DataFrame's method."""
    return _calling(methodcaller(name, *args, **options))


def _to_floats() -> list[Any]:
    return [
        _method("apply", pd.to_numeric, errors="coerce"),
        _method("astype", "float64"),
        _method("replace", [np.inf, -np.inf], np.nan),
    ]


def _to_text(missing: str) -> list[Any]:
    return [_method("astype", object), _method("astype", "string"), _method("fillna", missing)]


def _filled(*, flags_missing: bool = True) -> Any:
    return SimpleImputer(strategy="median", add_indicator=flags_missing, keep_empty_features=True)


def _scaled(*, flags_missing: bool = True) -> list[Any]:
    # The first scaler keeps the squares of huge values finite.
    return [MaxAbsScaler(), StandardScaler(), _filled(flags_missing=flags_missing)]


def _one_hot(min_rows: int | None) -> list[Any]:
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        min_frequency=min_rows,
        max_categories=_MAX_CATEGORIES,
        sparse_output=False,
    )
    return [*_to_text("missing"), encoder]


def _numbers() -> Any:
    return make_pipeline(*_to_floats(), *_scaled())


def _flags() -> Any:
    return make_pipeline(*_to_floats(), _filled())


def _categories(min_rows: int | None = None) -> Any:
    return make_pipeline(*_one_hot(min_rows))


def _codes(min_rows: int | None = None) -> Any:
    """Numbers that stand for categories. They become floats, so that 1 and 1.0 are the same."""
    return make_pipeline(*_to_floats(), *_one_hot(min_rows))


def _durations() -> Any:
    seconds = _method("apply", methodcaller("div", pd.Timedelta(seconds=1)))
    return make_pipeline(_method("apply", pd.to_timedelta, errors="coerce"), seconds, *_scaled())


def _clock_times() -> Any:
    with_seconds = _method("replace", r"^(\d?\d:\d\d)$", r"\1:00", regex=True)
    return make_pipeline(*_to_text(""), with_seconds, _durations())


def _times(parts: tuple[str, ...], zone: Any, is_text: bool) -> Any:
    encoders = [
        (
            part,
            make_pipeline(
                _method("apply", attrgetter(f"dt.{part}")),
                _method("astype", "float64"),
                *_scaled(flags_missing=part == parts[0]),
            ),
        )
        for part in parts
    ]
    return make_pipeline(
        *(_to_text("") if is_text else []),
        _method("apply", pd.to_datetime, **_AS_TIMES),
        _method("astype", pd.DatetimeTZDtype("us", zone)),
        FeatureUnion(encoders),
    )


def _words(label: Any, analyzer: str) -> Any:
    """The weights of a column's commonest words, which are named after the column."""
    weights = TfidfVectorizer(analyzer=analyzer, min_df=2, max_features=_MAX_WORDS)
    prefix = re.sub("_+", "_", f"{label}_word")
    return make_pipeline(
        *_to_text(""), ColumnTransformer([(prefix, weights, 0)], sparse_threshold=0)
    )
