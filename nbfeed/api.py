"""The public functions that take any input, or a `Feed`. They only choose who does the work."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from nbfeed.estimator.hosts import call_input_fn
from nbfeed.export.chunks import rows_to_store
from nbfeed.export.examples import examples_of
from nbfeed.export.options import (
    Encodings,
    refuse_overwriting_input,
    validate_encodings,
    validate_options,
)
from nbfeed.export.result import ExportResult
from nbfeed.export.write import export_and_warn
from nbfeed.feed.feed import Feed, spec_of
from nbfeed.feed.outputs import Output
from nbfeed.findings import Ignore, Report, accepted
from nbfeed.pipelines.checking import check_data
from nbfeed.pipelines.comparing import ComparedSource, with_pipeline_findings
from nbfeed.pipelines.feeds.check import check_feed
from nbfeed.pipelines.feeds.order import with_order
from nbfeed.pipelines.frameworks import opened, pipeline_of, unwatched
from nbfeed.pipelines.passes import STEPS_OF_AN_ENDLESS_PIPELINE, Pass, default_steps
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.rules import Rule, Rules
from nbfeed.pipelines.source import ExportSource
from nbfeed.pipelines.values import CheckOptions
from nbfeed.profiles.comparing.compare import compare_sources
from nbfeed.profiles.comparing.sides import profile_source
from nbfeed.profiles.files import is_saved_profile, open_profile, refuse_profile
from nbfeed.profiles.profile import Profile, table_of
from nbfeed.profiles.tables import TableProfile
from nbfeed.runtime.progress import Progress, nested_bars_follow
from nbfeed.schema.keys import key_of
from nbfeed.sources.inputs import as_source, opened_if_paths
from nbfeed.sources.source import Source
from nbfeed.sources.split_folders import one_split
from nbfeed.sources.tables.formats import is_table_file
from nbfeed.storage.user_paths import as_path, beside, is_path, on_filesystem


def check(
    x: Any,
    y: Any = None,
    *,
    ignore: Ignore = (),
    steps: int | None = None,
    timeout: float | None = None,
    model: Any = None,
    loss: Any = None,
    filesystem: Any = None,
    rules: Iterable[Rule] = (),
    tokenizer: Any = None,
) -> Report:
    """Check data or a pipeline, and report every fault without raising an exception.

    Parameters
    ----------
    x : data, path, Records, Feed or pipeline
        Any input of `Feed`, or an Arrow stream or a Dask DataFrame, which are read in bounded
        memory. For a `Feed`, one epoch is checked after its steps, and a finding names the step
        that introduced it. A pipeline is a torch `DataLoader`, a `tf.data.Dataset`, a Keras
        `PyDataset` or any iterable of batches. Its workers, epochs and stages are tested too, and
        its state is restored afterwards.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`.
    ignore : list of str or of (str, str)
        The codes, or `(code, key)` pairs, of warnings and notes that you accept.
    steps : int, optional
        The maximum number of batches to read from a `Feed` or a pipeline. By default a finite
        pipeline is read to its end, an endless one for 1,000 batches, and one of unknown length for
        100,000.
    timeout : float, optional
        The seconds to wait for a pipeline's epoch, and again for each of its two groups of tests.
        The default is 30, or with `steps` 30 for each batch. The report says what was not reached.
    model : Keras model, torch module or function, optional
        A model to run on a few batches. Every row is then checked against its shapes and ranges.
        Its weights, its mode and the global random state stay as they are.
    loss : object, name or function, or a list or dict of them, optional
        The model's loss. A compiled Keras model has its own.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `x`, if `x` is a path. It is not needed for a URL.
    rules : list, optional
        Rules of your own, made with `nbfeed.rule`.
    tokenizer : Hugging Face tokenizer or tokenizers.Tokenizer, optional
        The tokenizer that made `input_ids`, which supplies the special tokens and the vocabulary.

    Returns
    -------
    Report
        Its `left_out` says what was not looked at, such as a model that could not be run.

    Examples
    --------
    >>> nbfeed.check({"age": [31, 45, 27]}, [0, 1]).findings[0].code
    'length-mismatch'
    >>> x, y = np.array([[0.5], [2.0], [1.0]]), np.array([1.0, 0.5, 4.0])
    >>> nbfeed.check(x, y, model=lambda x: 2 * x, loss="mse").findings[0].code
    'model-target'
    """
    user_rules = Rules.of(rules)
    x, sift = on_filesystem(unwatched(x), filesystem), accepted(ignore, user_rules.codes).sift
    options = CheckOptions(model, loss, user_rules, steps, timeout, tokenizer=tokenizer)
    if isinstance(x, Feed):
        spec = spec_of(x, y)
        with options.random_state_kept():
            report = with_order(check_feed(spec, options).report, spec)
    else:
        report = check_data(x, y, options).report
    return replace(report, findings=tuple(sift(report.findings)))


def to_examples(
    x: Any,
    y: Any = None,
    *,
    encodings: Mapping[str, str | None] | None = None,
    filesystem: Any = None,
    ignore: Ignore = (),
) -> Iterator[Any]:
    """Make one Example for each row, as `write_tfrecord` would store it.

    Parameters
    ----------
    x : data, path, Records or Feed
        Any input of `Feed`. A `Feed` gives the rows of its batches, after its maps.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`.
    encodings : dict, optional
        As in `write_tfrecord`.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `x`, if `x` is a path. It is not needed for a URL.
    ignore : list of str or of (str, str)
        As in `write_tfrecord`.

    Returns
    -------
    iterator of Example

    Raises
    ------
    DataError
        At once for data in memory. For files, streams and maps, as the rows are reached.

    Examples
    --------
    >>> first = next(nbfeed.to_examples({"age": [31, 45]}))
    >>> list(first.features.feature["age"].int64_list.value)
    [31]
    """
    chosen = validate_encodings(encodings)
    return examples_of(_stored(on_filesystem(x, filesystem), y, chosen), chosen, accepted(ignore))


def write_tfrecord(
    path: Any,
    x: Any,
    y: Any = None,
    *,
    compression: str | None = "infer",
    shards: int | None = None,
    encodings: Mapping[str, str | None] | None = None,
    overwrite: bool = False,
    progress: Progress = None,
    ignore: Ignore = (),
    filesystem: Any = None,
    rules: Iterable[Rule] = (),
) -> ExportResult:
    """Write rows as TFRecord files of Examples, with a schema file beside them.

    Records from other files that no step has changed are written back byte for byte.

    Parameters
    ----------
    path : str, Path or URL
        The file to write, in a folder that exists. Shards get `-00000-of-00004` before its ending.
    x : data, path, Records, Feed or pipeline
        Any input of `check`. A `Feed` is written in its own order, after its maps. For a pipeline,
        one epoch is written.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`.
    compression : {"infer", "gzip", "zlib", None}
        By default, a `.gz` suffix selects gzip.
    shards : int, optional
        The number of files, each with an equal share of consecutive rows.
    encodings : dict, optional
        How to store columns that a plain list does not suit. `"raw"` keeps a cell's exact bytes.
        `"tensor"`, as `tf.io.serialize_tensor` writes it, and `"png"` do so for cells that differ
        in any axis. `"jpeg"` is lossy, and reads back as bytes. `"sequence"` makes a column a
        feature list, and the records SequenceExamples. A column that was read from a file keeps
        its encoding, unless it is given None.
    overwrite : bool
        Whether to replace an earlier export of this name.
    progress : bool or callable, optional
        Whether to show a bar, or a function of `(done, total)`. By default, long work shows one.
    ignore : list of str or of (str, str)
        The warnings that you accept, as in `check`. A float64 column that float32 would spoil,
        such as Unix times, is stored as `"raw"` unless you accept `"lossy-float"`.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `path`, and of `x` too if that is a URL of the same scheme.
    rules : list, optional
        Rules of your own, made with `nbfeed.rule`. An error stops the export.

    Returns
    -------
    ExportResult
        With the files' paths, the warnings that were shown, and `parse_code()`.

    Raises
    ------
    DataError
        If the data has errors. There is then no output, and an earlier export is whole.
    FileExistsError
        If there is an earlier export, and `overwrite` is False.

    Examples
    --------
    >>> nbfeed.write_tfrecord("train.tfrecord", {"age": [31, 45, 27]}, [0, 1, 0]).rows
    3
    >>> again = nbfeed.write_tfrecord("copy.tfrecord.gz", "train.tfrecord", shards=2)
    >>> [path.name for path in again.paths]
    ['copy-00000-of-00002.tfrecord.gz', 'copy-00001-of-00002.tfrecord.gz']
    """
    user_rules = Rules.of(rules)
    acceptance = accepted(ignore, user_rules.codes)
    settings = validate_options(path, compression, shards, encodings, overwrite, (), filesystem)
    settings = replace(settings, accepted=acceptance, rules=user_rules.checks())
    x = x if filesystem is None else beside(x, settings.path)
    if is_path(x) and is_table_file(table := as_path(x)):
        refuse_overwriting_input(settings.path, [table])
    elif isinstance(x, Feed) and (loaded := spec_of(x).source.table_path) is not None:
        refuse_overwriting_input(settings.path, [loaded])
    with nested_bars_follow(progress), opened(x) as x:
        source = (
            ExportSource(x, y) if isinstance(x, Pipeline) else _stored(x, y, settings.encodings)
        )
        return export_and_warn(source, settings, progress)


def profile(x: Any, y: Any = None, *, filesystem: Any = None) -> Profile:
    """Summarise data, so that later data can be compared with it once its rows are gone.

    Parameters
    ----------
    x : data, path, Records, Feed, pipeline or input function
        Any input of `compare`. Files, streams and Dask data are read in bounded memory.
    y : array-like, dict, str or tuple of str, optional
        The targets, or the names of columns to take out of `x`.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `x`, if `x` is a path. It is not needed for a URL.

    Returns
    -------
    Profile
        It holds no rows, but it does hold the names of categories, and each column's least and
        greatest value.

    Raises
    ------
    DataError
        If the data cannot be read, or a column has mixed types.

    Examples
    --------
    >>> nbfeed.profile({"age": np.arange(20, 70)}).save("train.json")
    >>> nbfeed.compare("train.json", {"age": np.arange(70, 120)}).findings[0].code
    'distribution-shift'
    """
    x = on_filesystem(x, filesystem)
    with ExitStack() as stack:
        return Profile(profile_source(_side(x if y is None else (x, y), stack)))


def compare(
    train: Any, other: Any, *, id: str | None = None, ignore: Ignore = (), filesystem: Any = None
) -> Report:
    """Report how one data set differs from the training data, and rows that are in both.

    Parameters
    ----------
    train : data, (x, y), path, Records, Feed, pipeline, input function or Profile
        Any input of `check`, a `Profile`, or the path of a saved profile. If an input function does
        not return a `Feed`, its first 1,000 batches are used.
    other : data, (x, y), path, Records, Feed, pipeline or input function
        The data to compare with `train`. It cannot be a profile, and does not need the targets.
    id : str, optional
        A column that identifies rows. Overlap is then found exactly, by this column.
    ignore : list of str or of (str, str)
        The warnings that you accept, as in `check`.
    filesystem : pyarrow or fsspec file system, optional
        The file system of any side that is a path. It is not needed for a URL.

    Returns
    -------
    Report
        In a notebook it also draws each column's two distributions. Its `left_out` says what a
        profile cannot tell, such as overlap.

    Raises
    ------
    ValueError
        If a saved profile is damaged, or from a later version of nbfeed.

    Examples
    --------
    >>> nbfeed.compare({"a": [1, 2]}, {"a": [0.5, 1.5]}).findings[0].code
    'schema-skew'
    """
    acceptance = accepted(ignore)
    train, other = (_located(side, filesystem) for side in (train, other))
    ours: Source | TableProfile
    with ExitStack() as stack:
        if isinstance(train, Profile):
            ours = table_of(train)
        else:
            ours = open_profile(train) if is_saved_profile(train) else _side(train, stack)
        theirs = _side(other, stack)
        report = compare_sources(ours, theirs, None if id is None else key_of(id), acceptance)
        if isinstance(ours, ComparedSource) and isinstance(theirs, ComparedSource):
            report = with_pipeline_findings(report, ours, theirs, by_id=id is not None)
    return replace(report, findings=tuple(acceptance.sift(report.findings)))


def _stored(x: Any, y: Any, encodings: Encodings) -> Source:
    x = one_split(x)
    return rows_to_store(spec_of(x, y), encodings) if isinstance(x, Feed) else as_source(x, y)


def _located(side: Any, filesystem: Any) -> Any:
    if isinstance(side, tuple) and len(side) == 2 and is_path(side[0]):
        return on_filesystem(side[0], filesystem), side[1]
    return on_filesystem(side, filesystem) if is_path(side) else side


def _side(side: Any, stack: ExitStack) -> Source:
    """One side's rows. A pipeline is put back as it was when `stack` closes."""
    if isinstance(side, Profile):
        raise TypeError("Only the first argument of compare can be a Profile. Here, pass rows.")
    refuse_profile(side)
    if callable(side) and not isinstance(side := _called(side), Feed):
        pipeline = pipeline_of(side) or Pipeline(side)
        stack.enter_context(pipeline.unchanged())
        return ComparedSource(Pass(pipeline, STEPS_OF_AN_ENDLESS_PIPELINE), None)
    x, y = side if isinstance(side, tuple) and len(side) == 2 else (opened_if_paths(side), None)
    if isinstance(x := stack.enter_context(opened(x)), Pipeline):
        return ComparedSource(Pass(x, default_steps(x)), y)
    return Output(spec_of(x, y).once()) if isinstance(x, Feed) else as_source(x, y)


def _called(input_fn: Any) -> Any:
    try:
        return call_input_fn(input_fn)
    except (KeyError, AttributeError) as error:
        error.add_note("It was called with no params. Pass lambda: call_input_fn(input_fn, ...).")
        raise
