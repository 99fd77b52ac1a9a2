"""Choosing scikit-learn's encoders for each column of a table.

The result must unpickle without nbfeed. So every function in it is pandas', NumPy's or made by
`operator`, and none is defined here.
"""

import datetime
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from numbers import Number
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from nbfeed.checks.ids import YEARS, is_named_like_id
from nbfeed.feed.transforms.window_source import PAST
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
_WRITTEN_DATE = r"\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d|[A-Za-z]{3,9} \d\d?,? \d{4}"
# pandas guesses no format whose year has two digits.
_SHORT_YEAR_FORMATS = {
    day + clock
    for day in ("%m/%d/%y", "%d/%m/%y", "%d-%b-%y")
    for clock in ("", " %H:%M", " %H:%M:%S")
}
_CLOCK_TIME = r"\d?\d:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
_AS_TIMES: dict[str, Any] = {"utc": True, "errors": "coerce"}
_ISO = "ISO8601"
_LISTS = (list, tuple, np.ndarray)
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
    if len(values) and isinstance(values.iloc[0], _LISTS):
        return _list_treatment(values)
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
            return (
                _code_treatment(values) if is_numeric else _category_treatment(values, _categories)
            )
    if kind == "b":
        return _Treatment(_flags)
    if kind in "iuf":
        return _number_treatment(values)
    if kind == "m":
        return _Treatment(_durations)
    if kind == "M":
        return _time_treatment(values, getattr(values.dtype, "tz", None), None)
    if pd.api.types.infer_dtype(values) == "time":
        return _Treatment(_clock_times)
    return _text_treatment(values.astype(object).astype(str))


def _require_single_values(values: "pd.Series[Any]") -> None:
    for kind in set(map(type, values)):
        if not issubclass(kind, _SINGLE_VALUES):
            raise _unusable(values, f"{kind.__name__} cells")


def _unusable(values: "pd.Series[Any]", contents: str) -> ValueError:
    key = quote(values.name)
    return ValueError(
        f"fit_preprocessor takes numbers, text, categories, times, lists of tags and vectors of "
        f"one length, but {key} holds {contents}. Convert it first, or pass exclude=[{key}]."
    )


def _list_treatment(cells: "pd.Series[Any]") -> _Treatment | str:
    """Numbers in lists of one length are a vector. Other lists of text or integers are tags."""
    if not all(isinstance(cell, _LISTS) for cell in cells):
        raise _unusable(cells, "both lists and single values")
    lengths = set(map(len, cells)) - {0}
    if not lengths:
        return "always empty"
    kind = pd.api.types.infer_dtype([item for cell in cells for item in cell], skipna=False)
    if kind in ("integer", "floating", "mixed-integer-float", "integer-na") and len(lengths) == 1:
        return _Treatment(_vectors, (cells.name,))
    if kind in ("string", "integer"):
        return _Treatment(_tags, (cells.name,))
    raise _unusable(cells, "other lists")


def _number_treatment(values: "pd.Series[Any]") -> _Treatment | str:
    numbers = values.to_numpy(np.float64)
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return "never finite"
    if len(numbers) < _MIN_ROWS_FOR_IDS or (numbers != np.trunc(numbers)).any():
        return _Treatment(_numbers)
    if is_named_like_id(str(values.name)):
        return "an id" if _is_mostly_distinct(values) else _code_treatment(values)
    # A part of a split has only some of the rows' numbers.
    is_dense = len(numbers) >= _MIN_ROWS_FOR_COUNTERS and np.ptp(numbers) < 2 * len(numbers)
    is_history = str(values.name).startswith(PAST)  # of a target that may rise steadily
    if is_dense and int(numbers.max()) not in YEARS and values.is_unique and not is_history:
        return "row numbers"
    return _Treatment(_numbers)


def _time_treatment(values: "pd.Series[Any]", zone: Any, text_format: str | None) -> _Treatment:
    times = pd.to_datetime(values, format=text_format, **_AS_TIMES)
    times = times.dropna().dt.tz_convert(zone or "UTC")
    parts = [part for part in _TIME_PARTS if getattr(times.dt, part).nunique() > 1]
    if times.dt.is_month_start.all() or times.dt.is_month_end.all():  # each stands for its month
        parts = [part for part in parts if not part.startswith("day")]
    return _Treatment(_times, (tuple(parts) or ("second",), zone or "UTC", text_format))


def _date_format(texts: "pd.Series[Any]") -> str | None:
    """The format of dates in text, unless day and month could be either way round."""
    if texts.str.match(_ISO_DATE).mean() > 0.9:
        formats = {_ISO}
    elif texts.str.match(_WRITTEN_DATE).mean() > 0.9:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about dayfirst
            guesses = {
                guess_datetime_format(text, dayfirst=dayfirst and not text[:4].isdigit())
                for text in texts.iloc[:: max(len(texts) // 20, 1)]
                for dayfirst in (False, True)
            }
        formats = {*filter(None, guesses), *_SHORT_YEAR_FORMATS}
    else:
        return None
    parsed = {form: pd.to_datetime(texts, format=form, **_AS_TIMES) for form in sorted(formats)}
    best = max(parsed, key=lambda form: parsed[form].count())
    rivals = (times for times in parsed.values() if times.count() == parsed[best].count())
    is_clear = all(times.equals(parsed[best]) for times in rivals)
    return best if is_clear and parsed[best].count() > 0.9 * len(texts) else None


def _text_treatment(values: "pd.Series[Any]") -> _Treatment | str:
    distinct = values.drop_duplicates()
    sample = distinct.iloc[:: max(len(distinct) // _VALUES_TO_JUDGE_TEXT, 1)]
    if (text_format := _date_format(sample)) is not None:
        return _time_treatment(distinct, None, text_format)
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


def _code_treatment(values: "pd.Series[Any]") -> _Treatment | str:
    """Integers that float64 would merge are encoded as text."""
    distinct = values.unique().tolist()
    are_large = any(isinstance(code, int) and abs(code) > 2**53 for code in distinct)
    return _category_treatment(values, _categories if are_large else _codes)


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


def _times(parts: tuple[str, ...], zone: Any, text_format: str | None) -> Any:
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
        *(_to_text("") if text_format else []),
        _method("apply", pd.to_datetime, format=text_format or _ISO, **_AS_TIMES),
        _method("astype", pd.DatetimeTZDtype("us", zone)),
        FeatureUnion(encoders),
    )


def _words(label: Any, analyzer: str) -> Any:
    """The weights of a column's commonest words, which are named after the column."""
    weights = TfidfVectorizer(analyzer=analyzer, min_df=2, max_features=_MAX_WORDS)
    return make_pipeline(*_to_text(""), _prefixed(f"{label}_word", weights))


def _tags(label: Any) -> Any:
    """A column of 0 and 1 for each of the commonest items of the lists."""
    flags = CountVectorizer(analyzer=list, binary=True, max_features=_MAX_CATEGORIES)
    return make_pipeline(*_to_lists(), _prefixed(f"{label}_has", flags))


def _vectors(label: Any) -> Any:
    """A scaled column for each position in the lists. A missing list counts as zeros."""
    by_position = _method("map", enumerate), _method("map", dict)
    columns = _prefixed(f"{label}_at", DictVectorizer(sparse=False))
    finite = _calling(partial(np.nan_to_num, nan=np.nan, posinf=np.nan, neginf=np.nan))
    return make_pipeline(*_to_lists(), *by_position, columns, finite, *_scaled(flags_missing=False))


def _to_lists() -> list[Any]:
    return [_method("astype", object), _method("fillna", "")]  # "" has no items


def _prefixed(prefix: str, vectorizer: Any) -> Any:
    """A step that passes its one column to `vectorizer`, and puts `prefix` before each name."""
    return ColumnTransformer([(re.sub("_+", "_", prefix), vectorizer, 0)], sparse_threshold=0)
