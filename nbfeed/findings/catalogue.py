"""Every finding code, with its usual severity and its meaning."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from nbfeed.findings.model import SHOWN_ROWS, Finding, Mark, Severity


@dataclass(frozen=True)
class Code:
    severity: Severity
    meaning: str
    stops_batching: bool = False


def _fatal(meaning: str) -> Code:
    return Code("error", meaning, stops_batching=True)


CATALOGUE: dict[str, Code] = {
    "empty-input": _fatal("There are no feature columns, or `y` is a container with none."),
    "scalar-column": _fatal("A value has no row axis."),
    "length-mismatch": _fatal("Columns differ in their number of rows."),
    "index-mismatch": _fatal("The pandas indexes differ, in their labels or only in their order."),
    "duplicate-key": _fatal("A name stands twice within `x` or `y`, once labels are text."),
    "key-clash": Code("error", "A name is in both `x` and `y`."),
    "shape-mismatch": Code("error", "A column's cells differ in rank, or beyond their first axis."),
    "mixed-types": Code("error", "A column mixes kinds of value, such as text among numbers."),
    "unsupported-type": Code("error", "A column holds values that an Example cannot."),
    "out-of-range": Code("error", "An integer is beyond int64, or a finite float beyond float32."),
    "missing-file": Code("error", "A path in `nbfeed.files` cannot be read."),
    "missing-values": Code("warning", "A column holds None, NA, NaT or NaN."),
    "non-finite": Code("warning", "A column holds infinities."),
    "lossy-float": Code(
        "warning",
        "float32 changes whole numbers, or moves a value by more than 1/10,000 of its column's "
        "range. An export then stores the column exactly, and an adapter refuses it. Plain "
        "rounding is one info for all columns.",
    ),
    "similar-keys": Code("warning", "Names differ only in case, spacing or Unicode form."),
    "numbers-as-text": Code(
        "warning",
        "A text column holds only numbers and marks such as `n/a`. Codes are left alone: digits "
        "with leading zeros, of one width of five or more, or longer than fifteen.",
    ),
    "misread-table": Code(
        "warning",
        "The table looks like a badly read CSV: one column full of separators, a title taken as "
        "the header, empty rows, or unnamed empty columns. Or Dask has turned cells to text.",
    ),
    "target-leak": Code(
        "warning",
        "A feature is the target, a relabelling of its classes, or a monotone function of a "
        "continuous target. Two columns that merely both grow down the rows are left alone, as is "
        "an autoencoder's array.",
    ),
    "unpaired-lists": Code(
        "warning",
        "Lists that are equally long in at least nine rows of ten, such as tokens and tags, differ "
        "in the others. Padded lists go by their masks.",
    ),
    "stray-label": Code(
        "warning", "A rare class number lies far from an unbroken run that starts at 0 or 1."
    ),
    "sentinel-values": Code(
        "warning",
        "A repeated value lies far from all others, and is all nines, a power of ten, -1 or an "
        "integer type's limit.",
    ),
    "similar-values": Code(
        "warning",
        "Categories differ only in case, spacing or Unicode form. Text that is mostly distinct, or "
        "has over 20,000 values, is no category.",
    ),
    "conflicting-labels": Code(
        "warning",
        "Rows have equal features but different targets, where at least 95% of the rows are "
        "unique and the features are too varied to be equal by chance.",
    ),
    "bad-image": Code(
        "warning",
        "In a column of images, a cell is cut short, damaged, empty or no image, or has over 80 "
        "million pixels. It is an error for a feed with `decode_images`.",
    ),
    "odd-image": Code(
        "warning",
        "An image's format or size is not the declared one; its format, size or channel count "
        "differs from that of 95% of the images, or of all others; TensorFlow cannot decode its "
        "format; it is CMYK; or it has an EXIF rotation.",
    ),
    "bad-box": Code("warning", "A box is inverted, has no area, or reaches outside its image."),
    "bad-annotation": Code(
        "warning",
        "An annotation of `nbfeed.images` cannot be read, or names a file that the folder lacks. "
        "Its image is left out. A few images without an XML file are an info.",
    ),
    "unused-files": Code(
        "info",
        "Files in an image folder are no rows. Images beside the class folders are a warning.",
    ),
    "sorted-target": Code(
        "info",
        "Rows are grouped by class. It is a warning for an unshuffled `Feed` or a sharded export.",
    ),
    "ragged": Code("info", "A column's cells vary in length."),
    "constant-column": Code("info", "A column has the same value in every row."),
    "id-column": Code(
        "info",
        "One of several features only numbers the rows, or is named like an id and never repeats.",
    ),
    "duplicate-rows": Code("info", "Rows repeat an earlier row in every column."),
    "class-imbalance": Code(
        "info", "The largest class has at least ten times the smallest's rows."
    ),
    "no-rows": Code(
        "info",
        "There are columns, but no rows. In `compare` it is a warning, and for a stream that would "
        "replace an export's rows an error.",
    ),
    "batch-size-ignored": Code("error", "An input function's batches are not of the size given."),
    "batch-drift": Code("error", "Keys, dtypes or shapes change between batches."),
    "host-overlap": Code("error", "Several hosts read the same rows."),
    "input-fn-failed": Code(
        "error", "An input function, a pipeline or a feed's step raises, or there are no batches."
    ),
    "model-fn-failed": Code("error", "A model function raises on the first batch."),
    "weak-shuffle": Code(
        "warning",
        "A pipeline shuffles, but its batches are far less mixed than chance, or all of one class.",
    ),
    "model-input": Code("error", "The model does not take the features' keys, shapes or types."),
    "model-target": Code(
        "error",
        "The target does not fit the output and the loss: one-hot against class numbers, the wrong "
        "width or type, `(n,)` broadcast against `(n, 1)`, or values that the output cannot reach. "
        "Several labels a row, for a loss that takes one, are a warning.",
    ),
    "index-range": Code(
        "error", "A label is beyond the model's classes, or an id beyond its embedding."
    ),
    "model-loss": Code(
        "warning",
        "Probabilities go into a loss on logits, or the reverse; a softmax is over one unit; or "
        "the loss is not finite.",
    ),
    "schema-skew": Code("error", "Two data sets differ in keys, types or shapes."),
    "host-imbalance": Code("warning", "Hosts run out of batches at different steps."),
    "unread-rows": Code(
        "warning",
        "The rows are cut into more shards than the hosts read, by `shard` of a `Feed` or a "
        "`Dataset`, or by a `DistributedSampler`.",
    ),
    "unseen-categories": Code(
        "warning",
        "Categories are absent from the training data. A few rare ones, such as any random split "
        "leaves, are an info.",
    ),
    "distribution-shift": Code("warning", "A column is distributed differently in two data sets."),
    "new-outliers": Code(
        "warning", "Some rows lie far outside the training data's values, as if in other units."
    ),
    "split-overlap": Code("warning", "More rows are in both data sets than their repeats explain."),
    "not-tfrecord": Code("error", "The file is not a TFRecord file."),
    "not-example": Code("error", "Records are neither Examples nor SequenceExamples."),
    "truncated-record": Code("error", "The file ends inside a record or a compressed stream."),
    "bad-checksum": Code("error", "Bytes of the file have changed since it was written."),
    "kind-conflict": Code("error", "A key holds one kind of list here and another there."),
    "bad-encoding": Code(
        "error", "A key's bytes do not fit the dtype and shape that they are to be read with."
    ),
    "mixed-export": Code(
        "error",
        "The shards come from more than one export, are not those that are listed, or are of an "
        "export that did not finish; or exports that are read together disagree on a column.",
    ),
    "over-limit": Code(
        "error",
        "A record is too large, there are too many distinct keys, or compressed files are too "
        "large for a full shuffle.",
    ),
    "empty-gzip-member": Code("warning", "TensorFlow stops at an empty part of a gzip file."),
    "missing-shard": Code(
        "warning",
        "The shards' names promise files that are not there. For `Feed` and exports it is an "
        "error, unless a glob or `open_tfrecord` names the files.",
    ),
    "unnamed-split": Code(
        "warning",
        "A folder of several splits, or one of TensorFlow Datasets, is read without naming a "
        "split. With several, it is an error for `Feed` and for exports.",
    ),
    "unknown-feature": Code(
        "info", "A feature of a TensorFlow Datasets folder is left as it is stored."
    ),
    "stale-schema": Code("warning", "The schema file does not fit the data, and is not applied."),
}


# In batches that exist already, these errors are only warnings.
ONLY_STOP_AN_EXPORT = (
    "key-clash",
    "mixed-types",
    "out-of-range",
    "shape-mismatch",
    "unsupported-type",
)


def finding(
    code: str,
    message: str,
    help: str,
    *,
    keys: Iterable[str] = (),
    count: int = 0,
    rows: Iterable[int] = (),
    severity: Severity | None = None,
    marks: Iterable[Mark] = (),
) -> Finding:
    """Make a finding of a catalogued code, in plain Python values."""
    usual = CATALOGUE[code].severity
    shown = tuple(int(row) for row in islice(rows, SHOWN_ROWS))
    return Finding(
        code, severity or usual, tuple(keys), message, help, int(count), shown, _marks=tuple(marks)
    )
