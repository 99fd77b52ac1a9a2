"""Every finding code by its name.

Those of readers, pipelines, models and comparisons are listed here. A check adds its own with
`define`, so the catalogue is whole once `nbfeed.checks` is imported.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from nbfeed.findings.codes import Code, Display, Remedy, Severity
from nbfeed.findings.model import SHOWN_ROWS, Finding, Location

_SHARED_CODES = (
    Code(
        "scalar-column",
        "error",
        "A column is a single value, and not a sequence with one value for each row.",
        remedies=(Remedy.DROP_COLUMNS,),
        stops_batching=True,
    ),
    Code(
        "length-mismatch",
        "error",
        "Columns differ in their number of rows.",
        stops_batching=True,
        display=Display.KEY_LENGTHS,
    ),
    Code(
        "shape-mismatch",
        "error",
        "The arrays in a column differ in their number of axes, or in the length of an axis other "
        "than the first.",
        remedies=(Remedy.DROP_COLUMNS,),
        encodings=("png", "tensor", "sequence"),
    ),
    Code(
        "mixed-types",
        "error",
        "A column mixes types of value, such as text among numbers.",
        remedies=(Remedy.DROP_COLUMNS,),
    ),
    Code(
        "unsupported-type",
        "error",
        "A column holds values that a `tf.train.Example` cannot store.",
        remedies=(Remedy.DROP_COLUMNS,),
        encodings=("tensor",),
    ),
    Code(
        "out-of-range",
        "error",
        "An integer is too large for int64, or a finite float is too large for float32.",
        encodings=("raw",),
        counts_rows=True,
    ),
    Code("missing-file", "error", "A path in `nbfeed.files` cannot be read."),
    Code(
        "numbers-as-text",
        "warning",
        "A text column holds only numbers and placeholders such as `n/a`. Codes are not reported: "
        "these are digits with leading zeros, with a fixed width of five or more, or longer than "
        "fifteen.",
        counts_all_values=True,
        supersedes=("similar-values",),
    ),
    Code(
        "misread-table",
        "warning",
        "The table looks like a badly read CSV file. It has one column full of separators, a "
        "title taken as the header, a header repeated among the rows, empty rows, or empty "
        "columns with no name. This code also reports cells that Dask has converted to text.",
        is_grave=True,
    ),
    Code(
        "bad-image",
        "warning",
        "A cell in a column of images is truncated, damaged, empty or not an image, or has over "
        "80 million pixels. This is an error for a feed with `decode_images`.",
        remedies=(Remedy.DROP_ROWS,),
    ),
    Code(
        "bad-mask",
        "warning",
        "A segmentation mask or its image is missing, or their sizes differ. This code also "
        "reports a mask that cannot be read, has a class or a colour that `classes` does not "
        "list, or was blurred by JPEG compression or resizing. In a folder, it reports one mask "
        "that was saved for many images, and masks that are all blank. A few blank ones are only "
        "a note. A mask that cannot be read is an error for a feed with `decode_images`.",
        remedies=(Remedy.DROP_ROWS,),
    ),
    Code(
        "bad-annotation",
        "warning",
        "An annotation that `nbfeed.images` reads is invalid, or names a file that is not in the "
        "folder. Its image is left out. A few images without an XML or label file are only a "
        "note.",
    ),
    Code(
        "unused-files",
        "info",
        "Some files in an image folder are not read as rows. This is a warning for images that "
        "are outside the class folders.",
    ),
    Code(
        "dropped-rows",
        "warning",
        "`window` or `pack` leaves out rows that have no time, belong to a series that is too "
        "short, or have no tokens. Windows that `split` leaves out because they cross a cut are "
        "only a note.",
        blames_steps=False,
    ),
    Code(
        "batch-size-ignored",
        "error",
        "An input function's batches do not have the requested batch size.",
    ),
    Code("batch-drift", "error", "Keys, dtypes or shapes change between batches."),
    Code("host-overlap", "error", "Several hosts read the same rows."),
    Code(
        "input-fn-failed",
        "error",
        "An input function, a pipeline or a feed's step raises an exception, or yields no batches.",
        blames_steps=False,
    ),
    Code(
        "rule-failed",
        "error",
        "A custom rule raises an exception, or does not return True or False for each row.",
        blames_steps=False,
    ),
    Code(
        "worker-duplicates",
        "error",
        "Several workers of a `DataLoader` yield the same rows, even if they augment them "
        "differently.",
        supersedes=("duplicate-rows", "conflicting-labels"),
    ),
    Code(
        "repeated-randomness",
        "warning",
        "A random transform repeats its random numbers in each worker or each epoch, or a cache "
        "or tracing has frozen its result.",
        is_grave=True,
    ),
    Code(
        "same-order",
        "warning",
        "A pipeline that should reshuffle yields the same order in each epoch. For a sampler that "
        "needs `set_epoch`, this is an info, because only `watch` can see whether the loop calls "
        "it.",
        is_grave=True,
    ),
    Code(
        "unpaired-labels",
        "error",
        "The same features have different targets in the next epoch, or features and targets are "
        "shuffled separately and then zipped.",
    ),
    Code(
        "unstable-split",
        "error",
        "Rows move between splits, because `take` or `skip` follows a shuffle that changes in "
        "each epoch, or `shard` follows an unseeded shuffle.",
    ),
    Code(
        "transposed-batch",
        "warning",
        "The default collate function turns each row's Python list into a list of columns.",
        is_grave=True,
    ),
    Code(
        "endless-cache",
        "warning",
        "A `tf.data` pipeline calls `cache` after an endless `repeat`, so the cache keeps growing.",
    ),
    Code(
        "empty-epoch",
        "error",
        "The second epoch has no batches, because the first exhausted an iterator.",
    ),
    Code(
        "changed-in-place",
        "error",
        "Reading a row modifies the dataset's stored data, so the changes accumulate over the "
        "epochs.",
    ),
    Code(
        "random-validation",
        "warning",
        "In `compare`, the validation data shares the training data's random augmentation.",
        is_grave=True,
    ),
    Code(
        "slow-input",
        "warning",
        "A watched loop spends over a third of its time waiting for data, or a check times out "
        "while waiting for a batch.",
    ),
    Code("model-fn-failed", "error", "A model function raises an exception on the first batch."),
    Code(
        "weak-shuffle",
        "warning",
        "A pipeline shuffles, but its batches are much less mixed than random ones, or hold only "
        "one class.",
        is_grave=True,
        supersedes=("constant-column", "sorted-target"),
    ),
    Code(
        "model-input",
        "error",
        "The model does not accept the features' keys, shapes or types.",
        remedies=(Remedy.PREPROCESS,),
        needs_model=True,
        supersedes=("ragged", "class-imbalance"),
        blames_steps=False,
    ),
    Code(
        "model-target",
        "error",
        "The target does not fit the model's output and loss. For example, it is one-hot where "
        "class numbers are expected, has the wrong width or type, broadcasts `(n,)` against `(n, "
        "1)`, or has values that the output cannot reach. Several labels per row are a warning if "
        "the loss expects one.",
        remedies=(Remedy.PREPROCESS,),
        needs_model=True,
        supersedes=("ragged", "class-imbalance"),
        blames_steps=False,
    ),
    Code(
        "index-range",
        "error",
        "A label is outside the model's classes, or an id is outside its embedding or the "
        "tokenizer's vocabulary.",
        needs_model=True,
        supersedes=("ragged", "class-imbalance"),
        counts_rows=True,
    ),
    Code(
        "model-loss",
        "warning",
        "The loss expects logits but gets probabilities, or the reverse, or a softmax has only "
        "one unit. A loss that is NaN or infinite is an error.",
        is_grave=True,
        needs_model=True,
        blames_steps=False,
    ),
    Code(
        "unscaled-input",
        "warning",
        "Values of 1,000 or more, or pixels from 0 to 255, reach a layer with weights, with no "
        "normalisation before that layer or directly after it.",
        remedies=(Remedy.PREPROCESS,),
        is_grave=True,
        needs_model=True,
        blames_steps=False,
    ),
    Code(
        "single-row-batch",
        "warning",
        "A batch with only one row reaches a batch normalisation layer in training mode. This is "
        "an error under torch, which raises an exception.",
        needs_model=True,
        blames_steps=False,
    ),
    Code("schema-skew", "error", "Two data sets differ in their keys, types or shapes."),
    Code("host-imbalance", "warning", "Hosts run out of batches at different steps."),
    Code(
        "unread-rows",
        "warning",
        "Some rows are never read. A `shard` call or a `DistributedSampler` makes more shards "
        "than the hosts read, a sampler can never draw most rows, or a watched loop never reaches "
        "them.",
        is_grave=True,
    ),
    Code(
        "unseen-categories",
        "warning",
        "The other data has categories that the training data lacks. A few rare categories, as "
        "any random split produces, are only a note.",
    ),
    Code("distribution-shift", "warning", "A column is distributed differently in two data sets."),
    Code(
        "new-outliers",
        "warning",
        "Some rows lie far outside the training data's values, as if in other units.",
    ),
    Code(
        "split-overlap",
        "warning",
        "Two data sets share more rows than their own duplicates would explain, share overlapping "
        "windows of a series, or read the same indices of one dataset.",
        is_grave=True,
    ),
    Code(
        "not-tfrecord", "error", "The file is not a TFRecord file.", remedies=(Remedy.SKIP_DAMAGE,)
    ),
    Code(
        "not-example",
        "error",
        "The records are neither Examples nor SequenceExamples. If none is, `verify` gives a note.",
        display=Display.OTHER_RECORDS,
        remedies=(Remedy.SKIP_DAMAGE,),
    ),
    Code(
        "truncated-record",
        "error",
        "The file ends inside a record or a compressed stream, or an export has lost its end.",
        remedies=(Remedy.SKIP_DAMAGE,),
        loses_records=True,
    ),
    Code(
        "bad-checksum",
        "error",
        "A checksum does not match, so the file has been damaged since it was written.",
        remedies=(Remedy.SKIP_DAMAGE,),
        loses_records=True,
    ),
    Code(
        "kind-conflict",
        "error",
        "A key has different list types in different records, such as `int64_list` and "
        "`float_list`.",
        display=Display.MIXED_COLUMN,
    ),
    Code(
        "bad-encoding",
        "error",
        "The bytes under a key cannot be decoded with the dtype and shape declared for it.",
    ),
    Code(
        "mixed-export",
        "error",
        "The shards come from more than one export, differ from those that the schema file lists, "
        "or belong to an unfinished export. This code also reports exports that are read together "
        "but disagree about a column.",
    ),
    Code(
        "over-limit",
        "error",
        "A record is too large, there are too many distinct keys, or compressed files are too "
        "large for a full shuffle.",
        remedies=(Remedy.SKIP_DAMAGE,),
        is_reader_limit=True,
        loses_records=True,
    ),
    Code(
        "empty-gzip-member",
        "warning",
        "A gzip file contains an empty member. TensorFlow stops reading there, and misses the "
        "later records.",
    ),
    Code(
        "missing-shard",
        "warning",
        "Some of the shards that the file names imply are missing. This is an error for `Feed` "
        "and exports, unless you choose the files with a glob or `open_tfrecord`.",
    ),
    Code(
        "unnamed-split",
        "warning",
        "A folder with several splits, or a TensorFlow Datasets folder, is read without naming a "
        "split. If it has several splits, this is an error for `Feed` and exports.",
    ),
    Code(
        "unknown-feature",
        "info",
        "A TensorFlow Datasets folder has a feature that nbfeed cannot decode, so its stored "
        "values are returned.",
    ),
    Code("stale-schema", "warning", "The schema file does not match the data, so it is ignored."),
)

CATALOGUE = {code.name: code for code in _SHARED_CODES}


# Errors that sound data can get as warnings, which `ignore` must therefore take.
SOMETIMES_WARNINGS = ("length-mismatch", "model-target", "shape-mismatch", "unsupported-type")
# In batches that exist already, these errors are only warnings.
ONLY_STOP_AN_EXPORT = (
    "key-clash",
    "mixed-types",
    "out-of-range",
    "shape-mismatch",
    "unsupported-type",
)


def define(name: str, severity: Severity, meaning: str, **traits: Any) -> Code:
    """Add a code to the catalogue. `traits` are the other attributes of `Code`."""
    CATALOGUE[name] = Code(name, severity, meaning, **traits)
    return CATALOGUE[name]


def finding(
    code: str | Code,
    message: str,
    help: str,
    *,
    keys: Iterable[str] = (),
    count: int = 0,
    rows: Iterable[int] = (),
    severity: Severity | None = None,
    locations: Iterable[Location] = (),
) -> Finding:
    """Make a finding in plain Python values, of a code or of its name in the catalogue."""
    code = CATALOGUE[code] if isinstance(code, str) else code
    return Finding(
        code.name,
        severity or code.severity,
        tuple(keys),
        message,
        help,
        int(count),
        tuple(int(row) for row in islice(rows, SHOWN_ROWS)),
        _locations=tuple(locations),
        _definition=None if code is CATALOGUE.get(code.name) else code,
    )


def definition_of(finding: Finding) -> Code:
    """The definition of a finding's code, with any traits that are the finding's own."""
    return finding._definition or CATALOGUE[finding.code]


def with_traits(finding: Finding, **traits: Any) -> Finding:
    """The finding, with other traits than its code usually has."""
    return replace(finding, _definition=replace(definition_of(finding), **traits))


def in_batches(finding: Finding) -> Finding:
    """The finding for batches that exist already, where an export's errors are only warnings."""
    return replace(finding, severity="warning") if finding.code in ONLY_STOP_AN_EXPORT else finding
