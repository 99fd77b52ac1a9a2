"""What the encodings share: the block that they read from, their errors, and their parse code."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nbfeed.findings.wording import quote
from nbfeed.records.codec.wire import Decoded, Kind, Lists
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType

MAX_RECORD_BYTES = 1 << 30

TF_DTYPES = {Kind.BYTES: "tf.string", Kind.FLOAT: "tf.float32", Kind.INT64: "tf.int64"}


class SchemaMismatchError(Exception):
    """A schema mismatch in the records. `row` is an affected row, counted within its block."""

    def __init__(self, key: str, problem: str, row: int | None = None) -> None:
        super().__init__(key, problem, row)  # so that it can be pickled
        self.problem, self.row = problem, None if row is None else int(row)

    def __str__(self) -> str:
        return f"{quote(self.args[0])} {self.problem}"


class TooLargeError(SchemaMismatchError):
    """A cell would be larger than the limit for a record."""


class Stored(NamedTuple):
    """One key's data in a decoded block.

    `parts` are its lists of all kinds, and `matching` those of the field's kind. `limit` bounds the
    bytes that one record's value may expand to.
    """

    matching: Lists | None
    parts: Sequence[Lists]
    block: Decoded
    limit: int

    def integers(self, key: str) -> Lists | None:
        """The int64 lists of another key in the block, if it has any."""
        candidates = (
            lists for lists in self.block.columns if lists.key == key and lists.steps is None
        )
        return next((lists for lists in candidates if lists.kind == Kind.INT64), None)


class ParseCode(NamedTuple):
    """TensorFlow source: a key's entry in the spec, and then the expression for its value.

    `others` are the entries of the other keys that the expression needs.
    """

    spec: str
    value: str
    others: tuple[tuple[str, str], ...] = ()


def tf_dtype(column_type: ColumnType) -> str:
    if column_type.is_string:
        return "tf.string"
    return "tf.int64" if column_type.is_time else f"tf.{column_type.numpy.name}"


def single_value_code(field: Field, parsed: Callable[[str], str]) -> ParseCode:
    """Parse code for cells stored as one bytes value. Missing cells become zeros, or empty."""
    value = f"example[{field.key!r}]"
    if not field.type.has_missing:
        return ParseCode("tf.io.FixedLenFeature([], tf.string)", parsed(value))
    blank = f"tf.zeros({[length or 0 for length in field.shape]}, {tf_dtype(field.type)})"
    chosen = f"tf.cond(tf.size({value}) > 0, lambda: {parsed(value + '[0]')}, lambda: {blank})"
    return ParseCode("tf.io.RaggedFeature(tf.string)", chosen)
