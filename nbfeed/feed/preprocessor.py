"""`fit_preprocessor`: the rows that it learns from, and the classes of a text target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Table
from nbfeed.columns.data import sample_rows
from nbfeed.columns.to_frames import features_frame
from nbfeed.feed.feed import Feed, spec_of
from nbfeed.feed.outputs import Output
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.transforms.window_source import features_to_fit, rows_to_fit
from nbfeed.findings import warn
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import names, quote
from nbfeed.schema.keys import key_of

_MAX_ROWS = 500_000
_MAX_BYTES = 256 << 20


def fit_preprocessor(
    feed: Feed, *, exclude: str | Sequence[str] = (), max_rows: int | None = None
) -> Any:
    """Fit a scikit-learn transformer that turns a table into numbers, for `Feed.transform`.

    It learns from this feed's rows alone, so split first, and pass the training part. It scales
    numbers and vectors, fills and flags missing values, gives each frequent category or tag a
    column, splits times into parts, and weighs the words of free text. Ids and constant columns
    are left out.

    Parameters
    ----------
    feed : Feed
        The training rows, after any steps. Of windows, it sees each of their time steps once.
    exclude : str or list of str
        Features to leave out, such as one that leaks the target.
    max_rows : int, optional
        Fit on a random sample of at most this many rows. By default a feed of over 500,000 rows
        or 256 MiB is sampled too, with a warning that states the sample's size.

    Returns
    -------
    scikit-learn transformer
        It can be pickled, and its `transform(DataFrame)` needs no nbfeed. `left_out_` maps each
        unused feature to the reason, and `n_rows_` counts the rows that it was fitted on.
        `target_classes_` lists the classes of a target of text in the order of their
        numbers. It is a dict for several targets, and None if none needs numbering.

    Raises
    ------
    ValueError
        If a feature holds bytes, objects, nested lists or floats in lists of varying length, or if
        no feature can be used.

    Notes
    -----
    Infinite values are filled like missing ones. An unseen category goes to the column for rare
    values, or is all zeros if there is none. Zoned times use their own clock. Dates in text are
    read in the format of the training rows. If those fit both day-first and month-first order,
    they count as plain text, so convert them with `pd.to_datetime` first.

    Numbers in lists of one length are a vector, and a missing vector counts as zeros. Other lists
    of text or integers are tags, of which the 64 most common each get a column of 0 and 1.

    A text target is numbered in sorted order, or in the order of an ordered categorical. A class
    that the training part lacks is an error, which `stratify` avoids.

    Examples
    --------
    >>> feed = nbfeed.Feed({"age": [20, 40], "city": ["Oslo", "Rome"]}, ["no", "yes"])
    >>> fitted = nbfeed.fit_preprocessor(feed)
    >>> features, target = feed.transform(fitted).batch(0)
    >>> fitted.get_feature_names_out().tolist(), features.tolist(), target.tolist()
    (['age', 'city_Oslo', 'city_Rome'], [[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0]], [0, 1])
    """
    if not isinstance(feed, Feed):
        raise TypeError(
            f"fit_preprocessor takes a Feed, but got a {type(feed).__name__}. Pass the training "
            "part, as from train, test = nbfeed.Feed(x, y).split([0.8, 0.2])."
        )
    fitted = fit_on(spec := rows_to_fit(spec_of(feed)), exclude, max_rows)
    if max_rows is None and fitted.n_rows_ < len(spec.plan.source):
        warn(
            f"fit_preprocessor has fitted on a random sample of {fitted.n_rows_:,} of the feed's "
            f"{len(spec.plan.source):,} rows. To choose the size, pass max_rows."
        )
    return fitted


def fit_on(spec: FeedSpec, exclude: str | Sequence[str] = (), max_rows: int | None = None) -> Any:
    """`fit_preprocessor`, for a feed's spec."""
    try:
        from nbfeed.feed.column_encoders import fit_encoder
    except ImportError as error:
        raise ImportError(
            "fit_preprocessor needs scikit-learn. Run: pip install scikit-learn"
        ) from error
    spec = spec.once()
    if not (total := len(spec.plan.source)):
        raise ValueError("The feed has no rows to fit on. Pass one that has some.")
    limit = min(_MAX_ROWS, max(spec.source.rows_within(_MAX_BYTES), 1))
    if max_rows is not None:
        limit = whole_number("max_rows", max_rows, 1)
    sample = spec
    if limit < total:  # in the order of the files, which may be readable only forwards
        rows = np.sort(spec.plan.positions(sample_rows(total, limit)))
        sample = replace(spec, plan=replace(spec.plan, source=rows))
    table = Output(sample).load()
    features = features_to_fit(sample, table)
    frame = features_frame(features)
    fitted = fit_encoder(frame, _excluded(frame, exclude), _is_positional(spec, frame))
    fitted._single_value_keys = [
        c.key for c in features.features if not c.type.shape and c.key not in fitted.left_out_
    ]
    fitted.n_rows_ = len(sample.plan.source)
    fitted.target_classes_ = _target_classes(table, None if sample is spec else spec)
    return fitted


def _excluded(frame: pd.DataFrame, exclude: Any) -> set[Any]:
    labels = {key_of(label): label for label in frame.columns}
    keys = list(map(key_of, exclude if pd.api.types.is_list_like(exclude) else [exclude]))
    for key in keys:
        if key not in labels:
            raise ValueError(f"exclude names {quote(key)}, but the features are {names(labels)}.")
    return {labels[key] for key in keys}


def _is_positional(spec: FeedSpec, frame: pd.DataFrame) -> bool:
    """Whether the user's columns have no names, so that scikit-learn goes by their positions."""
    labels = [column.origin.label for column in spec.source.outline.features]
    are_numbered = not spec.steps and all(isinstance(n, int | np.integer) for n in labels)
    return are_numbered or isinstance(frame.columns, pd.RangeIndex)


def _target_classes(table: Table, whole: FeedSpec | None) -> Array | dict[str, Array] | None:
    """The classes of each target of text. `whole` is set if `table` is a sample."""
    classes: dict[str, Array] = {}
    texts: dict[str, set[Any]] = {}
    for column in table.targets:
        if column.type.shape or not column.type.is_string:
            continue
        if column.type.ordered:
            classes[column.key] = np.array(column.type.categories, object)
        else:
            texts[column.key] = set()
    for part in Output(whole).scan() if whole and texts else [table]:
        for column in part.targets:
            if column.key in texts:
                texts[column.key].update(column.data.batch(slice(0, part.rows)))
    classes |= {key: np.array(sorted(labels - {None}), object) for key, labels in texts.items()}
    return next(iter(classes.values()), None) if len(table.targets) == 1 else classes or None
