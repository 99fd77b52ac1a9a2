"""`Feed`, the public interface to a `FeedSpec`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import pandas as pd

from nbfeed.columns import Array
from nbfeed.feed.adapters.tensors import require
from nbfeed.feed.description import describe
from nbfeed.feed.frames import to_frame
from nbfeed.feed.passes import Passes
from nbfeed.feed.plan import Plan, make_plan
from nbfeed.feed.row_values import bucketed
from nbfeed.feed.selection import decodable, filtered, selected
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.splitting import split
from nbfeed.feed.steps.decode import DecodeImages
from nbfeed.feed.steps.map import Map
from nbfeed.feed.steps.pad import Pad
from nbfeed.feed.steps.step import Step
from nbfeed.feed.transforms.pack import Pack
from nbfeed.feed.transforms.transform import RowTransform, transformed
from nbfeed.feed.transforms.window import Window
from nbfeed.feed.transforms.window_source import with_transformer
from nbfeed.feed.validation import (
    batch_number,
    batching_errors,
    check_replicas,
    count_and_index,
    require_function,
)
from nbfeed.feed.weights import after_new_map, after_row_transform, weighted
from nbfeed.findings import Ignore, accepted, raise_any, warn
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import quote
from nbfeed.schema.keys import key_of
from nbfeed.sources.inputs import as_source
from nbfeed.sources.split_folders import one_split
from nbfeed.storage.user_paths import on_filesystem

Method = TypeVar("Method", bound=Callable[..., None])


def _inheriting_options(init: Method) -> Method:
    """Fill in the options that a call leaves out from `x`, if that is a feed.

    Only a wrapper can tell a default from an equal value that was passed.
    """

    @wraps(init)
    def with_options(self: "Feed", x: Any, *args: Any, **options: Any) -> None:
        if isinstance(x, Feed):
            inherited = x._spec.plan.options | {"seed": None}
            if not options.get("shuffle", True):
                inherited["shuffle_buffer"] = None
            options = inherited | options
        init(self, x, *args, **options)

    return cast(Method, with_options)


class Feed:
    """Batches of `x`, or of `(x, y)`, in an order that can be reproduced.

    Iterate over a feed to get its batches. Each pass yields the next epoch, or the next
    `num_epochs`, even if the previous pass was left early. Taking only the first batch does not
    count as a pass. The methods return new feeds, which start at the first epoch.

    Parameters
    ----------
    x : data, path, Records or Feed
        A DataFrame, a dict of arrays, one array, or an Arrow-compatible table; the path of TFRecord
        files or of a table file; a Hugging Face `Dataset`; or an iterator of Examples. TFRecord
        files are read as batches need them. If `x` is a feed, its rows, weights and steps are kept,
        as is every option not passed here.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`. For an export, the default is the
        targets that it was written with.
    batch_size : int
        The rows in a batch. Batches run across epochs, so only the last can be short.
    num_epochs : int or None
        The epochs in one pass. None is endless.
    shuffle : bool
        Whether each epoch is a new, full permutation. It is the same for files as in memory.
    seed : int, optional
        Fixes the permutations and the `rng` of maps. By default one is drawn, and kept in `seed`.
    drop_remainder : bool
        Whether to leave out a short last batch.
    weights : array-like or str, optional
        A weight for each row of the original `x`, the name of a column to take out of it, or
        "balanced", with which each class that comes out of the feed weighs the same. Batches are
        then `(features, target, weights)`. A map sees them only if it has a parameter `weights`.
    shuffle_buffer : int, optional
        With `shuffle`, shuffles as `tf.data` does: the files in random order, then through a
        buffer of this many rows. That mixes less, but streams compressed files of any size.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `x`, if `x` is a path. It is not needed for a URL.

    Raises
    ------
    DataError
        If the data cannot be batched, as when columns differ in length.

    Examples
    --------
    >>> feed = nbfeed.Feed({"a": [1, 2, 3]}, [0, 1, 0], batch_size=2)
    >>> for features, target in feed:
    ...     print(features, target)
    {'a': array([1, 2])} [0 1]
    {'a': array([3])} [0]
    """

    @_inheriting_options
    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        batch_size: int = 128,
        num_epochs: int | None = 1,
        shuffle: bool = False,
        seed: int | None = None,
        drop_remainder: bool = False,
        weights: Any = None,
        shuffle_buffer: int | None = None,
        filesystem: Any = None,
    ) -> None:
        is_seed_random = seed is None
        if seed is None and isinstance(x, Feed):
            seed, is_seed_random = x.seed, x._spec.plan.is_seed_random
        options = make_plan(
            0,
            batch_size=batch_size,
            num_epochs=num_epochs,
            shuffle=shuffle,
            seed=seed,
            drop_remainder=drop_remainder,
            shuffle_buffer=shuffle_buffer,
        ).options
        spec = spec_of(one_split(on_filesystem(x, filesystem)), y)
        raise_any(batching_errors(spec))
        spec = spec.with_options(**options)
        spec = replace(spec, plan=replace(spec.plan, is_seed_random=is_seed_random))
        if weights is not None:
            spec = weighted(spec, weights)
            raise_any(batching_errors(spec))
        check_replicas(spec.plan)
        self._start(spec)

    @property
    def seed(self) -> int:
        """The seed that was given, or the one that was drawn."""
        return self._spec.plan.seed

    def __iter__(self) -> Iterator[Any]:
        """Begin the next pass. A batch is `features`, or a tuple with the target and weights."""
        epoch, this_pass = self._passes.begin(), self._last_pass
        return self._passes.counting(this_pass.values(), this_pass.plan, epoch)

    def __len__(self) -> int:
        """Count the batches of the latest pass. An endless feed raises `TypeError`."""
        if (batches := self._last_pass.plan.batches) is None:
            raise TypeError(
                "An endless feed has no length. Use len(feed.epoch(0)) for one epoch's."
            )
        return batches

    def __bool__(self) -> bool:
        return self._last_pass.plan.batches != 0

    def __repr__(self) -> str:
        return f"<Feed: {describe(self._spec, self._last_pass.plan.batches)}>"

    def rows(self, k: int) -> Array:
        """Return the source row positions of a batch in the latest pass.

        Parameters
        ----------
        k : int
            The batch's number. A negative one counts from the end.

        Returns
        -------
        numpy.ndarray
            Positions in the original `x`, after any `shard`, `select` or `filter` too.

        Examples
        --------
        >>> nbfeed.Feed([10, 11, 12, 13, 14]).shard(2, 0).rows(0)
        array([0, 2, 4])
        """
        plan = self._last_pass.plan
        return plan.rows(batch_number(k, plan.batches))

    def batch(self, k: int) -> Any:
        """Make one batch of the latest pass, without computing the batches before it.

        Parameters
        ----------
        k : int
            The batch's number. A negative one counts from the end.

        Returns
        -------
        features, or (features, target)
            As iteration yields it.

        Examples
        --------
        >>> nbfeed.Feed({"a": [1, 2, 3]}, [0, 1, 0], batch_size=2).batch(-1)
        ({'a': array([3])}, array([0]))
        """
        spec = self._last_pass
        return spec.batch(batch_number(k, spec.plan.batches)).result

    def epoch(self, n: int) -> "Feed":
        """Return a feed that starts at epoch `n` and yields one epoch per pass.

        Parameters
        ----------
        n : int
            The epoch's number, where this feed's first is 0. It may lie beyond `num_epochs`.

        Returns
        -------
        Feed

        Examples
        --------
        >>> feed = nbfeed.Feed([0, 1, 2, 3], shuffle=True, seed=0)
        >>> [feed.epoch(n).batch(0) for n in range(2)]
        [array([1, 0, 3, 2]), array([2, 0, 3, 1])]
        """
        return feed_of(self._spec.epoch(whole_number("n", n, 0)))

    def shard(self, count: int, index: int) -> "Feed":
        """Take every `count`-th row, before shuffling, as each of several hosts would.

        Parameters
        ----------
        count : int
            The number of shards.
        index : int
            The one to keep, counted from 0.

        Returns
        -------
        Feed

        Examples
        --------
        >>> nbfeed.Feed([10, 11, 12, 13, 14]).shard(2, 1).batch(0)
        array([11, 13])
        """
        count, index = count_and_index("shard", count, index)
        return self._with_rows(self._spec.plan.shard(count, index))

    def select(self, rows: Any) -> "Feed":
        """Keep some rows, before shuffling.

        Parameters
        ----------
        rows : array-like or slice
            Positions among this feed's own rows, in the order wanted, or a mask with one bool for
            each. A position may repeat, and a negative one counts from the end. Ambiguous values
            are refused: a mask of 0 and 1, a mask on another pandas index than the data's, and an
            Index whose labels are not the positions.

        Returns
        -------
        Feed

        Examples
        --------
        >>> feed = nbfeed.Feed([10, 11, 12, 13])
        >>> feed.select([3, 0]).batch(0), feed.select([True, False, True, False]).batch(0)
        (array([13, 10]), array([10, 12]))
        """
        return self._with_rows(self._spec.plan.select(selected(self._spec, rows)))

    def filter(self, f: Callable[..., Any]) -> "Feed":
        """Keep the rows that a function accepts. The function runs over all rows immediately.

        Parameters
        ----------
        f : callable
            Called as `map` would call it, on up to 32 MiB of rows or, after a map or padding, on
            one batch at a time. It returns one bool for each row, and should judge each by itself.
            An earlier map that is seen to reorder or drop rows is an error.

        Returns
        -------
        Feed
            With full batches, and a known length.

        Examples
        --------
        >>> feed = nbfeed.Feed({"age": [12, 45, 31]}, [0, 1, 1])
        >>> feed.filter(lambda features, target: features["age"] > 17).rows(0)
        array([1, 2])
        """
        kept = filtered(self._spec, require_function("filter", f))
        return self._with_rows(self._spec.plan.select(kept))

    def split(
        self,
        fractions: Sequence[float],
        *,
        stratify: str | None = None,
        group: str | list[str] | None = None,
        order_by: str | None = None,
        seed: int = 0,
    ) -> tuple["Feed", ...]:
        """Split the rows into disjoint feeds, warning if a request cannot be met.

        With one seed, the parts are cuts of one fixed order of the rows or groups. So other
        fractions move only the rows at a cut, and appending rows moves few.

        Windows are split by time, unless `group` names some of their `by` columns. No window of an
        earlier part holds a later part's target, so those with targets on both sides of a cut are
        left out. A part's `repr` says how many.

        `stratify` and `group` go by the labels that come out of any maps, unless those are random
        or depend on the batch. A group of the source is never divided.
        `order_by` goes by the values before any step.

        Parameters
        ----------
        fractions : list of float
            Each part's share of the rows. They add up to 1.
        stratify : str, optional
            A column whose classes each part gets in proportion. A continuous column is stratified
            by ranges.
        group : str, optional
            A column, such as a patient's id, whose equal values all go to one part. For windows,
            one or a list of the `by` columns.
        order_by : str, optional
            A column, such as a time. The first part gets its least values, and no value is in two.
            Text must be times in ISO 8601 form, such as "2024-03-01", or such as "2024-Q1".
        seed : int
            Determines the split. It is independent of the seed that shuffles.

        Returns
        -------
        tuple of Feed
            Each has this feed's steps, and the first has all its options. The others are for
            evaluation: each row once and in source order, with no buckets or dropped remainder.

        Examples
        --------
        >>> feed = nbfeed.Feed({"day": [4, 1, 3, 2]})
        >>> [part.rows(0) for part in feed.split([0.75, 0.25], order_by="day")]
        [array([1, 2, 3]), array([0])]
        """
        parts, warnings = split(self._spec, fractions, stratify, group, order_by, seed)
        for message in warnings:
            warn(message)
        for part in parts:
            check_replicas(part.plan)
        return tuple(map(feed_of, parts))

    def window(
        self,
        length: int,
        *,
        horizon: int = 1,
        stride: int = 1,
        time: str | None = None,
        by: str | Sequence[str] | None = None,
        max_gap: int = 0,
    ) -> "Feed":
        """Cut time series into windows, each with the steps that follow it as its target.

        No window spans two series or a gap, and it warns of how many that leaves out. Windows are
        copied only as batches need them. Earlier steps, such as a map, run over all rows now.

        Parameters
        ----------
        length : int
            The steps in a window. Each feature gets a first axis of this length.
        horizon : int
            The steps in a target, which has the shape `(horizon,)`. It needs a feed with a target.
        stride : int
            The steps from the start of one window to that of the next.
        time : str, optional
            The column of times, ISO dates or step numbers to sort each series by. By default it is
            the data's `DatetimeIndex`, or its only column of times if that is a regular series.
            Otherwise the rows are taken as consecutive steps, and must be in the order of time.
        by : str or list of str, optional
            The columns that name a series. They stay single values.
        max_gap : int
            How many missing steps in a row a window may step over, as for holidays.

        Returns
        -------
        Feed
            Its rows are the windows, by series and then by time. A named target's past is the
            feature `past_<name>`, and a window's weight is the mean of its target's.

        Raises
        ------
        DataError
            If a series has a time twice.
        ValueError
            If the times are text other than ISO dates, or no series is long enough.

        Examples
        --------
        >>> feed = nbfeed.Feed({"day": [1, 2, 3, 4], "sales": [3, 4, 5, 6]}, "sales")
        >>> features, target = feed.window(2, time="day").batch(0)
        >>> features["past_sales"].tolist(), target.tolist()
        ([[3, 4], [4, 5]], [[5], [6]])
        """
        return self._transformed(Window.of(length, horizon, stride, time, by, max_gap))

    def pack(self, length: int, *, key: str = "input_ids", pad: int = 0) -> "Feed":
        """Put whole rows of tokens together into rows of one length, with little padding.

        It adds `position_ids`, which start again with each row, and `segment_ids`, which number a
        pack's rows from 1. Both are 0 on padding. Lists that pair with `key` are packed with it.
        `labels` is -100 on padding and at each row's first token. `attention_mask` is dropped,
        since Hugging Face's models keep rows apart by their positions only if they get no mask.
        Earlier steps, such as a map that tokenizes, run over all rows now.

        Parameters
        ----------
        length : int
            The tokens in a pack.
        key : str
            The column of tokens.
        pad : int
            The token that fills the rest of a pack.

        Returns
        -------
        Feed
            Its rows are the packs, which are the same in every epoch.

        Raises
        ------
        ValueError
            For a row that is longer than `length`, or a column that does not pair with `key`.

        Examples
        --------
        >>> batch = nbfeed.Feed({"input_ids": [[5, 6], [7, 8, 9]]}).pack(6).batch(0)
        >>> batch["input_ids"].tolist(), batch["position_ids"].tolist()
        ([[5, 6, 7, 8, 9, 0]], [[0, 1, 0, 1, 2, 0]])
        """
        return self._transformed(Pack.of(length, key, pad))

    def bucket(self, key: str) -> "Feed":
        """Batch rows of similar length together, to reduce padding. Lengths are read at once.

        Parameters
        ----------
        key : str
            A column of lists, of text or of lengths. It may be one that a map makes.

        Returns
        -------
        Feed
            If it shuffles, a row has other neighbours in each epoch.

        Notes
        -----
        Pools of about 100 batches are sorted by length and cut into batches, which a shuffling feed
        then shuffles. If a map makes the column, the map is run over all rows once.

        Examples
        --------
        >>> feed = nbfeed.Feed({"tokens": [[1], [2, 3, 4], [5], [6, 7, 8]]}, batch_size=2)
        >>> feed.bucket("tokens").rows(0)
        array([0, 2])
        """
        return feed_of(bucketed(self._spec, key_of(key)))

    def replica(self, count: int, index: int) -> "Feed":
        """Cut each batch into `count` consecutive parts and keep one, for distributed training.

        All replicas then take the same number of steps, which `shard` does not promise. A feed that
        shuffles needs a `seed`. A last batch with fewer rows than replicas is left out, with a
        warning. This is for a hand-written loop: under a trainer, `to_loader` needs no replica.

        Parameters
        ----------
        count : int
            The number of replicas. `batch_size` counts the rows of all of them.
        index : int
            The one to keep, counted from 0.

        Returns
        -------
        Feed

        Examples
        --------
        >>> list(nbfeed.Feed([0, 1, 2, 3, 4, 5], batch_size=4).replica(2, 1))
        [array([2, 3]), array([5])]
        """
        count, index = count_and_index("replica", count, index)
        if (plan := self._spec.plan).replicas > 1:
            raise ValueError(
                "This feed is a replica already. Cut the whole feed into all the parts."
            )
        plan = replace(plan, replicas=count, replica=index)
        check_replicas(plan)
        return self._with(plan=plan)

    def skip(self, batches: int) -> "Feed":
        """Start at a later batch, without reading those before it, to resume training.

        Parameters
        ----------
        batches : int
            How many to leave out of the first pass. Later passes are whole.

        Returns
        -------
        Feed

        Examples
        --------
        >>> list(nbfeed.Feed([0, 1, 2, 3, 4], batch_size=2).skip(1))
        [array([2, 3]), array([4])]
        """
        plan = self._spec.plan
        skipped = plan.skipped + whole_number("batches", batches, 0)
        return self._with(plan=replace(plan, skipped=skipped))

    def map(self, f: Callable[..., Any]) -> "Feed":
        """Apply a function to each batch.

        Parameters
        ----------
        f : callable
            Called as `f(features)` or `f(features, target)`. A column that it returns unchanged
            keeps its type in an export. If it has a parameter `rng`, it gets a NumPy `Generator`
            that is fixed by the seed, the epoch and the batch. If it has a parameter `weights`, it
            gets the batch's, and returns `(features, target, weights)`; without that, it must keep
            the rows of a weighted feed in their order.

        Returns
        -------
        Feed

        Notes
        -----
        A parameter `rng` or `weights` that has a default of your own, such as `weights=(1, 2)`,
        keeps it. In an adapter's worker processes, the global generators of NumPy, Python and torch
        are seeded for each batch, so they do not repeat across workers or epochs.

        A map that reorders rows raises an error before a filter, or beside weights that it does not
        take. Confirming this may call it up to 32 more times. Reordering cannot be detected if the
        map also changes the values of every column.

        Examples
        --------
        >>> nbfeed.Feed({"a": [1, 2]}).map(lambda x: x | {"twice": 2 * x["a"]}).batch(0)
        {'a': array([1, 2]), 'twice': array([2, 4])}
        """
        steps = (*self._spec.steps, Map(require_function("map", f)))
        return feed_of(after_new_map(replace(self._spec, steps=steps)))

    def pad(
        self, values: Mapping[str, Any], length: int | None = None, *, max_length: int | None = None
    ) -> "Feed":
        """Make columns of lists dense, and add a `<key>_mask` of the real elements for each.

        Cells that vary beyond their first axis are filled in those axes too, to each batch's
        longest. `<key>_inner_mask` then marks their real elements, and `<key>_mask` their steps.
        A batch with over 1 GiB of padding, if that is most of it, raises `ValueError`.

        `input_ids` gets an `attention_mask` instead, and the lists that belong to it are padded
        too: `labels` with -100.

        Parameters
        ----------
        values : dict
            For each column's key, the value to fill it with.
        length : int, optional
            The length to fill up to. By default it is each batch's longest. A longer cell is an
            error, unless `max_length` cuts it.
        max_length : int, optional
            Longer cells are truncated to this length.

        Returns
        -------
        Feed

        Examples
        --------
        >>> batch = nbfeed.Feed({"tokens": [[5, 6], [7]]}).pad({"tokens": 0}).batch(0)
        >>> batch["tokens"].tolist(), batch["tokens_mask"].tolist()
        ([[5, 6], [7, 0]], [[True, True], [True, False]])
        """
        return self._with_step(Pad.of(values, length, max_length, self._spec.source.schema))

    def decode_images(
        self,
        size: tuple[int, int],
        *,
        keys: str | Sequence[str] | None = None,
        channels: int = 3,
        fit: str = "stretch",
        on_error: str = "raise",
    ) -> "Feed":
        """Turn images into uint8 arrays of shape `(n, height, width, channels)`, on all cores.

        They are resized as `tf.image.resize` does by default. EXIF rotation is ignored, as
        TensorFlow ignores it. `pip install nbfeed[images]` makes it faster.

        Masks, from `nbfeed.images` or in a column named `mask`, keep their class numbers. They are
        resized by nearest neighbour, and come as int64 of shape `(n, height, width)`.

        Parameters
        ----------
        size : (int, int)
            The height and the width.
        keys : str or list of str, optional
            The columns to decode. By default, the features that hold encoded images or Pillow
            images or, if there are none, uint8 arrays shaped like images; and any masks.
        channels : {1, 3, 4}
            Grey, RGB or RGBA.
        fit : {"stretch", "crop"}
            Whether to keep the whole image, or the largest middle part that has the shape of
            `size`. A crop is refused where there are boxes.
        on_error : {"raise", "skip"}
            For an image that cannot be decoded, a batch raises `DataError`. "skip" instead tries
            all images once, now, and leaves out such rows with a warning. It comes before any map.

        Returns
        -------
        Feed

        Notes
        -----
        Resizing is bilinear without smoothing, and is within one level of `tf.image.resize`. JPEGs
        decode as with `dct_method="INTEGER_ACCURATE"`, from which TensorFlow's default differs by a
        few levels. Alpha is dropped unless `channels=4`, and 16-bit images become 8-bit.

        A palette mask gives its indices, and a grey mask its values. Masks of floats stay floats.

        Examples
        --------
        >>> cells = [np.zeros((30, 40, 3), "uint8"), np.zeros((50, 20), "uint8")]
        >>> nbfeed.Feed({"image": cells}).decode_images((8, 16)).batch(0)["image"].shape
        (2, 8, 16, 3)
        """
        if on_error not in ("raise", "skip"):
            raise ValueError(f"on_error must be 'raise' or 'skip', but got {quote(on_error)}.")
        step = DecodeImages.of(self._spec, size, keys, channels, fit)
        if on_error == "raise":
            return self._with_step(step)
        kept = decodable(self._spec, step)
        return self._with_rows(self._spec.plan.select(kept))._with_step(step)

    def transform(self, fitted: Any, *, classes: Any = None) -> "Feed":
        """Replace the features by one float32 matrix, which a fitted transformer makes of them.

        The transformer gets a DataFrame with the rows of many batches, so it must treat each row
        by itself. It is never fitted here.

        Windows are transformed step by step, and come as `(n, length, columns)`.

        Parameters
        ----------
        fitted : transformer
            The result of `nbfeed.fit_preprocessor`, or anything with scikit-learn's
            `transform(DataFrame)` that was fitted on the training part.
        classes : list or dict, optional
            The target's classes, which become the numbers 0, 1, ... in this order. For several
            targets, a dict of such lists. The default is any `fitted.target_classes_`.

        Returns
        -------
        Feed

        Raises
        ------
        ValueError
            If the transformer is not fitted or does not give numbers, or a label is in no class.

        Examples
        --------
        >>> from sklearn.preprocessing import MinMaxScaler
        >>> feed = nbfeed.Feed({"age": [20, 30, 40]}, ["no", "yes", "no"])
        >>> fitted = MinMaxScaler().fit(feed.to_pandas()[["age"]])
        >>> features, target = feed.transform(fitted, classes=["no", "yes"]).batch(0)
        >>> features.tolist(), target.tolist()
        ([[0.0], [0.5], [1.0]], [0, 1, 0])
        """
        return feed_of(
            after_row_transform(self._spec, with_transformer(self._spec, fitted, classes))
        )

    def to_pandas(self) -> pd.DataFrame:
        """Collect the feed's own rows after its steps, each once and unshuffled.

        That is the order of a later part of a split, so its predictions can be set beside them.

        Returns
        -------
        pandas.DataFrame
            The features, and then the targets. A matrix of features has a column for each of its
            own, under the names that `transform` gave them. The index has the rows' labels in the
            original `x`, or else their positions there. After a map, it counts from 0.

        Examples
        --------
        >>> nbfeed.Feed({"a": [1, 2, 3]}, [0, 1, 0], shuffle=True).select([0, 2]).to_pandas()
           a  target
        0  1       0
        2  3       0
        """
        return to_frame(self._spec)

    def to_loader(self, *, ignore: Ignore = (), **options: Any) -> Any:
        """Make a torch `DataLoader`, for a plain loop, Lightning or Accelerate.

        Each pass is the feed's next epoch, with float32 for float64. Under a trainer with several
        ranks, each gets its share of the batches, and all take the same number of steps.

        Parameters
        ----------
        ignore : list of str or of (str, str)
            `["lossy-float"]` accepts float64 columns that float32 spoils, such as Unix times.
        **options
            Options of `DataLoader` that do not choose rows, such as `num_workers` and `pin_memory`.
            A `collate_fn` gets each whole batch.

        Returns
        -------
        torch.utils.data.DataLoader
            Its `state_dict()` and `load_state_dict(state)` resume in mid-epoch, and
            `set_epoch(n)` makes `n` the next epoch.

        Raises
        ------
        DataError
            If a column is not numbers, such as text or lists that are not padded, or if float32
            would spoil it.

        Notes
        -----
        When leftover rows are divided among ranks and a batch would get a single row, the previous
        step is divided again with them. Under Accelerate, `even_batches=False` divides the leftover
        rows of an unshuffled feed too, instead of repeating its first rows.
        """
        require("loader", "torch", "torch")
        from nbfeed.feed.adapters.loader import loader_of

        return loader_of(self._spec, self._passes, accepted(ignore), options)

    def to_keras(
        self,
        *,
        steps_per_epoch: int | None = None,
        initial_epoch: int = 0,
        ignore: Ignore = (),
        **options: Any,
    ) -> Any:
        """Adapt the feed for `model.fit`. Each pass is its next epoch, with float32 for float64.

        A feed that skips batches is the rest of that one epoch, and refuses a second.

        Parameters
        ----------
        steps_per_epoch : int, optional
            Makes each pass this many batches instead. They run on across the feed's epochs without
            end, and each pass starts where the last one stopped.
        initial_epoch : int
            If above 0, the pass to start with, in place of the feed's next. To resume, give the
            same one to `fit`.
        ignore : list of str or of (str, str)
            `["lossy-float"]` accepts float64 columns that float32 spoils, such as Unix times.
        **options
            Options of `keras.utils.PyDataset`: `workers`, `use_multiprocessing`, `max_queue_size`.

        Returns
        -------
        keras.utils.PyDataset

        Raises
        ------
        DataError
            For a column that Keras cannot take, such as lists that are not padded, or text as a
            target or on a back end other than TensorFlow, and for one that float32 would spoil.

        Notes
        -----
        `fit` keeps the order of a feed that shuffles. For any other feed it shuffles whole batches,
        unless you pass it `shuffle=False`. Workers do not change the batches or their order. A
        `steps_per_epoch` that is passed only to `fit` cannot exceed one epoch of the feed.

        On TensorFlow, shapes are fixed beforehand, as described for `to_tf`.
        """
        if steps_per_epoch is not None:
            steps_per_epoch = whole_number("steps_per_epoch", steps_per_epoch, 1)
        initial_epoch = whole_number("initial_epoch", initial_epoch, 0)
        require("keras", "keras", "keras tensorflow")
        from nbfeed.feed.adapters.keras import KerasFeed

        shared = self._spec, self._passes, accepted(ignore)
        return KerasFeed(*shared, steps_per_epoch, initial_epoch, **options)

    def to_torch(self, *, ignore: Ignore = ()) -> Any:
        """Adapt the feed for a `DataLoader(..., batch_size=None)` of your own, with any workers.

        Each pass is its next epoch, with float32 for float64. It refuses a trainer that would lose
        or repeat its rows; `to_loader` works there.

        Parameters
        ----------
        ignore : list of str or of (str, str)
            `["lossy-float"]` accepts float64 columns that float32 spoils, such as Unix times.

        Returns
        -------
        torch.utils.data.IterableDataset

        Raises
        ------
        DataError
            If a column is not numbers, such as text or lists that are not padded, or if float32
            would spoil it.

        Notes
        -----
        It refuses Accelerate with several ranks, Lightning with several ranks unless the feed is a
        replica or a shard, a Lightning resume in mid-epoch with a plain `DataLoader`, and a loader
        that batches again. Workers read ahead, so with them even a look at the first batch counts
        as a pass.
        """
        require("torch", "torch", "torch")
        from nbfeed.feed.adapters.torch import TorchFeed

        return TorchFeed(self._spec, self._passes, accepted(ignore))

    def to_tf(self, *, ignore: Ignore = ()) -> Any:
        """Adapt the feed as a dataset of batches. Each pass is its next epoch.

        float64 becomes float32, text a string tensor, and lists of varying length a ragged one.

        Parameters
        ----------
        ignore : list of str or of (str, str)
            `["lossy-float"]` accepts float64 columns that float32 spoils, such as Unix times.

        Returns
        -------
        tf.data.Dataset

        Raises
        ------
        DataError
            For a column that has no such tensor, such as times or missing text, and for one that
            float32 would spoil.

        Notes
        -----
        Add `.prefetch(tf.data.AUTOTUNE)` to read ahead. A look at the first batch then counts as a
        pass.

        Shapes are fixed beforehand, except for axes that `pad` leaves variable or that a map varies
        within its first 16 batches. If a map's width first changes later, end the feed with `pad`.
        """
        require("tf", "tensorflow", "tensorflow")
        from nbfeed.feed.adapters.tf import dataset_of

        return dataset_of(self._spec, self._passes, accepted(ignore))

    def __copy__(self) -> "Feed":
        copied = feed_of(self._first_pass)
        copied._passes = copy(self._passes)
        return copied

    def _start(self, spec: FeedSpec) -> None:
        self._first_pass, self._passes = spec, Passes()
        self._later_pass: FeedSpec | None = None

    @property
    def _spec(self) -> FeedSpec:
        """The spec of the first pass."""
        return self._passes.seeded(self._first_pass)

    @property
    def _last_pass(self) -> FeedSpec:
        """The spec of the pass begun last. It is cached, since it holds the epoch's order."""
        first, kept, epoch = self._first_pass.plan, self._later_pass, self._passes.current
        wanted = first.first_epoch + epoch, self._passes.seed_of(first)
        if kept is None or (kept.plan.first_epoch, kept.plan.seed) != wanted:
            kept = self._later_pass = self._spec.from_epoch(epoch)
        return kept

    def _with_step(self, step: Step) -> "Feed":
        if (schema := self._spec.schema) is not None:
            step.output(schema)  # a mistake in the arguments shows now, not at the first batch
        return self._with(steps=(*self._spec.steps, step))

    def _transformed(self, transform: RowTransform) -> "Feed":
        spec = after_row_transform(self._spec, transformed(self._spec, transform))
        check_replicas(spec.plan)
        return feed_of(spec)

    def _with_rows(self, plan: Plan) -> "Feed":
        check_replicas(plan)
        return feed_of(self._spec.with_rows(plan))

    def _with(self, **changes: Any) -> "Feed":
        return feed_of(replace(self._spec, **changes))


def feed_of(spec: FeedSpec) -> Feed:
    """A feed on a source that has been checked already."""
    feed = Feed.__new__(Feed)
    feed._start(spec)
    return feed


def spec_of(x: Any, y: Any = None) -> FeedSpec:
    """A feed's spec, or else that of one pass over `x` and `y`, which may have errors."""
    if not isinstance(x, Feed):
        return FeedSpec.of(as_source(x, y).row_source())
    if y is not None:
        raise TypeError("A Feed already holds its targets. Pass y to Feed(x, y) instead.")
    return x._spec
