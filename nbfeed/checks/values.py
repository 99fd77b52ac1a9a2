"""Missing values, infinities, and numbers that an Example's int64 and float32 cannot keep."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from nbfeed.accumulators.check import ColumnCheck, Context
from nbfeed.accumulators.rows import AllMatchingRows, MatchingRows, rows_listed, typed_columns
from nbfeed.checks.matrices import VISIBLE_SHARE_OF_RANGE, Matrices, MatrixAccumulator, has_columns
from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import positions, within
from nbfeed.columns.files import FileData
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import Encode
from nbfeed.findings.catalogue import define, with_traits
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote

MISSING_VALUES = define(
    "missing-values",
    "warning",
    "A column holds None, NA, NaT or NaN.",
    example=('x = pd.DataFrame({"age": [31, None, 27]})\ncheck(x)', "check(x.dropna())"),
    remedies=(Remedy.FILL, Remedy.DROP_COLUMNS),
    counts_rows=True,
)
NON_FINITE = define(
    "non-finite",
    "warning",
    "A column holds infinities.",
    example=('x = np.array([1, np.inf])\ncheck({"ratio": x})', 'check({"ratio": x.clip(0, 10)})'),
    counts_rows=True,
)
LOSSY_FLOAT = define(
    "lossy-float",
    "warning",
    "float32 changes whole numbers, or moves a value by more than 1/10,000 of its column's "
    "range, or of the range of its values beyond 2**24. An export then stores the column exactly, "
    "and an adapter refuses it. Plain rounding is one info for all columns.",
    example=(
        'ids = np.array([123456789.0, 5])\ncheck({"id": ids})',
        'check({"id": ids.astype("int64")})',
    ),
    encodings=("raw",),
)

LARGEST_EXACT_INTEGER = 2**24

Problem = Literal["missing", "infinite", "too large", "rounded", "rounded whole"]


@dataclass(slots=True)
class ValueAccumulator:
    rows: int = 0
    has_nan: bool = False
    is_target: bool = False
    is_decimal: bool = False
    varies_within: bool = False
    is_nested: bool = False
    hits: dict[Problem, MatchingRows] = field(default_factory=partial(defaultdict, MatchingRows))
    all_whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    worst_error: float = 0.0
    large_low: float = np.inf  # the least magnitude beyond float32's exact integers

    @property
    def has_errors(self) -> bool:
        return "too large" in self.hits and self.hits["too large"].count > 0

    @property
    def changed_whole_numbers(self) -> MatchingRows:
        are_integers = self.all_whole and max(abs(self.low), abs(self.high)) < 2**64
        return self.hits["rounded" if are_integers else "rounded whole"]

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        self.rows += data.length
        self.is_target |= column.field.target
        self.is_decimal |= data.type.dtype == "decimal"
        self.varies_within |= data.type.varies_within
        self.is_nested |= data.type.is_nested
        if isinstance(data, FileData):  # The files need not be read for this.
            self.hits["missing"].add(~data.present, rows)
        elif data.type.has_missing or not data.type.is_string:
            for part, chunk in data.chunks():
                self._add(chunk, within(rows, part), column.field.is_exact)

    def merge(self, later: "ValueAccumulator", first_row: int = 0) -> None:
        self.rows += later.rows
        self.has_nan |= later.has_nan
        self.is_target |= later.is_target
        self.is_decimal |= later.is_decimal
        self.varies_within |= later.varies_within
        self.is_nested |= later.is_nested
        for problem, hits in later.hits.items():
            self.hits[problem].merge(hits, first_row)
        self.all_whole &= later.all_whole
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.worst_error = max(self.worst_error, later.worst_error)
        self.large_low = min(self.large_low, later.large_low)

    def _add(self, chunk: Chunk, rows: Rows, is_exact: bool) -> None:
        values, held, has_nan = chunk.values, chunk.type, False
        if chunk.present is not None and chunk.offsets is None and not held.is_string:
            # Whatever lies under a missing cell is not the user's data.
            values = np.where(
                np.repeat(chunk.present, held.width), values, np.zeros(1, values.dtype)
            )
            chunk = Chunk(held, chunk.rows, values, present=chunk.present)
        if (held.is_float or held.numpy.kind == "c") and not np.isfinite(values).all():
            has_nan = bool(np.isnan(values).any())
            self.has_nan |= has_nan
            self.hits["infinite"].add_among(chunk, np.isinf(values), rows)
        if chunk.present is not None or has_nan or (held.is_time and held.shape):
            self.hits["missing"].add(chunk.blank_rows(), rows)
        if held.dtype == "uint64" and not is_exact:
            self.hits["too large"].add_among(chunk, values >= np.uint64(2**63), rows)
        if held.dtype in ("float64", "decimal") and not is_exact:
            self._add_rounding(chunk, rows)

    def _add_rounding(self, chunk: Chunk, rows: Rows) -> None:
        values = chunk.values
        with np.errstate(all="ignore"):
            error = np.abs(values.astype(np.float32) - values)
        self.hits["too large"].add_among(chunk, np.isinf(error), rows)
        changed, real = error > 0, chunk.real_values()
        if self.is_decimal:  # from 2**53 on, whole ones have lost digits on their way to float64
            changed |= (np.abs(values) >= 2**53) & np.isfinite(values)
        if len(finite := real[np.isfinite(real)]):
            self.low = min(self.low, float(finite.min()))
            self.high = max(self.high, float(finite.max()))
            if max(self.high, -self.low) > LARGEST_EXACT_INTEGER:
                sizes = np.abs(finite)
                is_large = sizes > LARGEST_EXACT_INTEGER
                self.large_low = float(np.min(sizes, initial=self.large_low, where=is_large))
        fractional = np.trunc(values) != values
        self.all_whole &= not (fractional & np.isfinite(values)).any()
        self.worst_error = float(np.max(error, initial=self.worst_error, where=changed))
        self.hits["rounded"].add_among(chunk, changed, rows)
        # From 2**53 on every float is whole, so being whole says nothing there.
        self.hits["rounded whole"].add_among(
            chunk, changed & ~fractional & (np.abs(values) < 2**53), rows
        )


def _missing_or_infinite(key: str, tally: ValueAccumulator) -> Iterator[Finding]:
    if (hits := tally.hits["missing"]).count:
        effect = (
            "NaN stays NaN in batches and exports, and makes a model's loss NaN"
            if tally.has_nan
            else "an export leaves the key out of those rows"
        )
        problem = Text(f"is missing in {hits.count:,} of {tally.rows:,} rows (", hits.where, ")")
        if tally.is_target:
            fix = "drop the rows, unless you know what a missing target stands for"
        elif hits.count == tally.rows and not tally.has_nan:
            fix = "drop the column"
        else:
            fix = "fill them or drop the rows"
        missing = hits.finding(MISSING_VALUES, key, problem, f"{fix}; {effect}")
        remedies = (*MISSING_VALUES.remedies, Remedy.DROP_ROWS)
        yield with_traits(missing, remedies=remedies) if tally.is_target else missing
    if (hits := tally.hits["infinite"]).count:
        advice = "look for a division by zero or a log of zero, or clip the values"
        yield hits.finding(NON_FINITE, key, Text("is infinite in ", hits.where), advice)


def _exactly(key: str, tally: ValueAccumulator) -> str:
    if tally.is_decimal:  # Decimals have no raw encoding.
        return "keep every digit as text, with .astype(str)"
    if tally.is_nested:
        return Text(
            "give each cell's steps one length, so that ", Encode("tensor"), " keeps it exactly"
        )
    exact = "tensor" if tally.varies_within else "raw"
    return Text("export it exactly with ", Encode(exact, key))


def _out_of_range(key: str, tally: ValueAccumulator) -> Finding:
    hits = tally.hits["too large"]
    limit = "int64" if isinstance(hits.example, np.integer) else "float32"
    problem = Text(f"has values beyond {limit}, such as {quote(hits.example)}, in ", hits.where)
    return hits.finding("out-of-range", key, problem, Text("rescale it, or ", _exactly(key, tally)))


def loss_finding(key: str, tally: ValueAccumulator) -> Finding | None:
    """The warning for a column that float32 changes by more than plain rounding."""
    size, spread = max(abs(tally.low), abs(tally.high)), tally.high - tally.low
    if (hits := tally.changed_whole_numbers).count:
        change = _becomes(hits.example, tally)
        problem: str = Text(f"has whole numbers that float32 changes: {change} (", hits.where, ")")
        advice = "a model gets float32, so subtract its least value or rescale it; "
        advice += "if it is an id, make it an integer column, with .astype('Int64')"
        return hits.finding(LOSSY_FLOAT, key, problem, advice)
    if size - tally.large_low > size * 1e-14:  # a 0 among Unix times does not widen their range
        spread = size - tally.large_low
    # A range as small as float64's own noise is a constant column, with no spread to lose.
    if spread > size * 1e-14 and tally.worst_error > spread * VISIBLE_SHARE_OF_RANGE:
        problem = (
            f"moves by up to {tally.worst_error:.3g} as float32, in a range of only {spread:.3g}: "
            f"{_becomes(tally.hits['rounded'].example, tally)}"
        )
        advice = "a model gets float32, so subtract its mean"
        return tally.hits["rounded"].finding(LOSSY_FLOAT, key, problem, advice)
    return None


def _becomes(value: Any, tally: ValueAccumulator) -> str:
    about = "about " * bool(tally.is_decimal and abs(value) >= 2**53)
    return f"{about}{float(value)!r} becomes {float(np.float32(value))!r}"


def _rows_of_cells(
    marked: Callable[[Chunk], Array], finding: Finding, tables: Iterable[Table]
) -> list[Array]:
    return [
        positions(within(table.positions, rows))[marked(chunk)]
        for table in tables
        for column in typed_columns(table.columns).values()
        if column.key in finding.keys
        for rows, chunk in column.data.chunks()
    ]


def _rows_beyond_example(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    values = ValueAccumulator(hits=defaultdict(AllMatchingRows))
    for table in tables:
        values.update(next(c for c in table.columns if c.key in finding.keys), table.positions)
    problems: list[Problem] = ["too large"] if values.has_errors else ["rounded whole", "rounded"]
    return rows_listed(finding, [values.hits[problem] for problem in problems])


class Values(ColumnCheck[ValueAccumulator]):
    accumulator = ValueAccumulator
    reads = "stored"
    row_finders: ClassVar = {
        MISSING_VALUES.name: partial(_rows_of_cells, Chunk.blank_rows),
        NON_FINITE.name: partial(_rows_of_cells, lambda c: c.rows_with(np.isinf(c.values))),
        LOSSY_FLOAT.name: _rows_beyond_example,
        "out-of-range": _rows_beyond_example,
    }

    @property
    def has_errors(self) -> bool:
        return any(values.has_errors for _, values in self.items())

    def empty_keys(self, context: Context) -> set[str]:
        """The keys of the columns that have no values."""
        empty = {
            key for key, column in self.items() if column.hits["missing"].count == context.rows
        }
        return empty - context.untyped

    def findings(self, context: Context) -> Iterator[Finding]:
        stacked = () if context.is_export else context.check(Matrices).items()
        matrices = {key: matrix for key, matrix in stacked if has_columns(key, context.schema)}
        only_rounded: dict[str, ValueAccumulator] = {}
        for key, values in self.items():
            if key in context.untyped:
                continue
            matrix = matrices.get(key, MatrixAccumulator())
            yield from map(matrix.located, _missing_or_infinite(key, values))
            if values.has_errors:
                yield _out_of_range(key, values)
            elif (loss := loss_finding(key, values)) is not None:
                yield matrix.located(loss) if values.changed_whole_numbers.count else loss
            elif values.hits["rounded"].count:
                only_rounded[key] = values
        for key in filter(matrices.__contains__, only_rounded):
            yield from matrices[key].rounding_findings(key)
        if only_rounded:
            yield _rounding_note(only_rounded)


def _rounding_note(columns: dict[str, ValueAccumulator]) -> Finding:
    first = next(iter(columns.values()))
    return finding(
        replace(LOSSY_FLOAT, blames_steps=False),
        f"an Example stores float32, so an export rounds {names(columns, 4)} to about "
        f"7 digits: {_becomes(first.hits['rounded'].example, first)}",
        Text("this rarely matters to a model; ", Encode("raw"), " keeps every digit"),
        keys=columns,
        count=len(columns),
        severity="info",
    )
