"""What the encodings share: the block that they read from, their errors, and their parse code."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nbfeed.findings.wording import quote
from nbfeed.records.codec.wire import Decoded, Kind, Lists
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType

MOST_RECORD_BYTES = 1 << 30

TF_DTYPES = {Kind.BYTES: "tf.string", Kind.FLOAT: "tf.float32", Kind.INT64: "tf.int64"}


class MisfitError(Exception):
    """The records are not what the schema says. `row` is one of them, within its block."""

    def __init__(self, key: str, problem: str, row: int | None = None) -> None:
        super().__init__(key, problem, row)  # so that it can be pickled
        self.problem, self.row = problem, None if row is None else int(row)

    def __str__(self) -> str:
        return f"{quote(self.args[0])} {self.problem}"


class TooLargeError(MisfitError):
    """A cell would take more than a record may."""


class Stored(NamedTuple):
    """A key in a block of records: all its lists, and among them those of its field's kind.

    `limit` bounds the bytes that one record's value may unfold into.
    """

    own: Lists | None
    parts: Sequence[Lists]
    block: Decoded
    limit: int

    def integers(self, key: str) -> Lists | None:
        """Those of another key."""
        found = (one for one in self.block.columns if one.key == key and one.steps is None)
        return next((one for one in found if one.kind == Kind.INT64), None)


class ParseCode(NamedTuple):
    """TensorFlow source: a key's entry in the spec, and then the expression for its value.

    `others` are the entries of the other keys that the expression needs.
    """

    spec: str
    value: str
    others: tuple[tuple[str, str], ...] = ()


def tf_dtype(held: ColumnType) -> str:
    return "tf." + ("string" if held.is_string else "int64" if held.is_time else held.numpy.name)


def one_value_code(field: Field, parsed: Callable[[str], str]) -> ParseCode:
    """For a cell that is one value of bytes. A missing cell is parsed as zeros, or as empty."""
    value = f"example[{field.key!r}]"
    if not field.type.has_missing:
        return ParseCode("tf.io.FixedLenFeature([], tf.string)", parsed(value))
    blank = f"tf.zeros({[length or 0 for length in field.shape]}, {tf_dtype(field.type)})"
    chosen = f"tf.cond(tf.size({value}) > 0, lambda: {parsed(value + '[0]')}, lambda: {blank})"
    return ParseCode("tf.io.RaggedFeature(tf.string)", chosen)
