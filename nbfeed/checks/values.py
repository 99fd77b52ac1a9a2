"""Missing values, infinities, and numbers that an Example's int64 and float32 cannot keep."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck, replayed, typed_columns
from nbfeed.accumulators.rows import AllMatchingRows, MatchingRows, rows_listed
from nbfeed.checks.finite import finite_moments
from nbfeed.checks.matrices import Matrices, MatrixAccumulator, has_columns, place, places
from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import within
from nbfeed.columns.files import FileData
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.advice import Encode
from nbfeed.findings.catalogue import define, with_traits
from nbfeed.findings.codes import Display, Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote

MISSING_VALUES = define(
    "missing-values",
    "warning",
    "A column holds None, NA, NaT or NaN.",
    example=('x = pd.DataFrame({"age": [31, None, 27]})\ncheck(x)', "check(x.dropna())"),
    remedies=(Remedy.FILL, Remedy.DROP_COLUMNS),
    display=Display.MISSING_CELLS,
    counts_rows=True,
)
NON_FINITE = define(
    "non-finite",
    "warning",
    "A column holds infinities.",
    example=('x = np.array([1, np.inf])\ncheck({"ratio": x})', 'check({"ratio": x.clip(0, 10)})'),
    display=Display.INFINITE_CELLS,
    counts_rows=True,
)
LOSSY_FLOAT = define(
    "lossy-float",
    "warning",
    "Converting a column to float32 would change whole numbers, or move a value by more than "
    "1/10,000 of the column's range or of the range of its values above 2**24. An export stores "
    "such a column exactly, and adapters such as `to_keras` refuse it. An export also adds a note "
    "about ordinary rounding.",
    example=(
        'ids = np.array([123456789.0, 5])\ncheck({"id": ids})',
        'check({"id": ids.astype("int64")})',
    ),
    encodings=("raw",),
    is_stored_exactly=True,
)

LARGEST_EXACT_INTEGER = 2**24
_TINY = float(np.finfo(np.float32).tiny)  # below this, float32 has fewer digits, and then none
VISIBLE_SHARE_OF_RANGE = 1e-4

Problem = Literal["missing", "infinite", "too large", "rounded", "rounded whole"]


@dataclass(slots=True)
class ValueAccumulator:
    """The rows of one column that have each `Problem`, and the range of its floats."""

    rows: int = 0
    has_nan: bool = False
    is_target: bool = False
    is_decimal: bool = False
    varies_within: bool = False
    is_nested: bool = False
    problems: dict[Problem, MatchingRows] = field(default_factory=lambda: defaultdict(MatchingRows))
    all_whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    worst_error: float = 0.0
    large_low: float = np.inf  # the least magnitude beyond float32's exact integers

    @property
    def has_errors(self) -> bool:
        return "too large" in self.problems and self.problems["too large"].count > 0

    @property
    def changed_whole_numbers(self) -> MatchingRows:
        are_integers = self.all_whole and max(abs(self.low), abs(self.high)) < 2**64
        return self.problems["rounded" if are_integers else "rounded whole"]

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        self.rows += data.length
        self.is_target |= column.field.target
        self.is_decimal |= data.type.dtype == "decimal"
        self.varies_within |= data.type.varies_within
        self.is_nested |= data.type.is_nested
        if isinstance(data, FileData):  # The files need not be read for this.
            self.problems["missing"].add(~data.present, rows)
        elif _may_have_problems(data):
            for part, chunk in data.chunks():
                self._add(chunk, within(rows, part), column.field.is_exact)

    def merge(self, later: "ValueAccumulator", first_row: int = 0) -> None:
        self.rows += later.rows
        self.has_nan |= later.has_nan
        self.is_target |= later.is_target
        self.is_decimal |= later.is_decimal
        self.varies_within |= later.varies_within
        self.is_nested |= later.is_nested
        for problem, matches in later.problems.items():
            self.problems[problem].merge(matches, first_row)
        self.all_whole &= later.all_whole
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.worst_error = max(self.worst_error, later.worst_error)
        self.large_low = min(self.large_low, later.large_low)

    def _add(self, chunk: Chunk, rows: Rows, is_exact: bool) -> None:
        values, column_type, has_nan = chunk.values, chunk.type, False
        if chunk.present is not None and chunk.offsets is None and not column_type.is_string:
            # Whatever lies under a missing cell is not the user's data.
            is_present = np.repeat(chunk.present, column_type.width)
            values = np.where(is_present, values, np.zeros(1, values.dtype))
            chunk = Chunk(column_type, chunk.rows, values, present=chunk.present)
        if (column_type.is_float or column_type.numpy.kind == "c") and not np.isfinite(
            values
        ).all():
            has_nan = bool(np.isnan(values).any())
            self.has_nan |= has_nan
            self.problems["infinite"].add_among(chunk, np.isinf(values), rows)
        if chunk.present is not None or has_nan or (column_type.is_time and column_type.shape):
            self.problems["missing"].add(chunk.blank_rows(), rows)
        if column_type.dtype == "uint64" and not is_exact:
            self.problems["too large"].add_among(chunk, values >= np.uint64(2**63), rows)
        if column_type.dtype in ("float64", "decimal") and not is_exact:
            self._add_rounding(chunk, rows)

    def _add_rounding(self, chunk: Chunk, rows: Rows) -> None:
        values = chunk.values
        with np.errstate(all="ignore"):
            error = np.abs(values.astype(np.float32) - values)
        self.problems["too large"].add_among(chunk, np.isinf(error), rows)
        changed, real = error > 0, chunk.real_values()
        if self.is_decimal:  # from 2**53 on, whole ones have lost digits on their way to float64
            changed |= (np.abs(values) >= 2**53) & np.isfinite(values)
        is_finite = np.isfinite(real)
        if len(finite := real if is_finite.all() else real[is_finite]):
            self.low = min(self.low, float(finite.min()))
            self.high = max(self.high, float(finite.max()))
            if max(self.high, -self.low) > LARGEST_EXACT_INTEGER:
                sizes = np.abs(finite)
                is_large = sizes > LARGEST_EXACT_INTEGER
                self.large_low = float(np.min(sizes, initial=self.large_low, where=is_large))
        fractional = np.trunc(values) != values
        self.all_whole &= not (fractional & np.isfinite(values)).any()
        self.worst_error = float(np.fmax.reduce(error, initial=self.worst_error))
        self.problems["rounded"].add_among(chunk, changed, rows)
        # From 2**53 on every float is whole, so being whole says nothing there.
        is_whole = ~fractional & (np.abs(values) < 2**53)
        self.problems["rounded whole"].add_among(chunk, changed & is_whole, rows)


def _may_have_problems(data: ColumnData) -> bool:
    column_type = data.type
    if column_type.has_missing or column_type.dtype in ("uint64", "float64", "decimal"):
        return True
    if column_type.is_float:
        return finite_moments(data) is None
    return not column_type.is_string and column_type.numpy.kind not in "biu"


def _missing_or_infinite(key: str, column: ValueAccumulator) -> Iterator[Finding]:
    if (matches := column.problems["missing"]).count:
        effect = (
            "NaN stays NaN in batches and exports, and makes a model's loss NaN"
            if column.has_nan
            else "an export leaves the key out of those rows"
        )
        problem = Text(
            f"is missing in {matches.count:,} of {column.rows:,} rows (", matches.where, ")"
        )
        if column.is_target:
            fix = "drop the rows, unless you know what a missing target stands for"
        elif matches.count == column.rows and not column.has_nan:
            fix = "drop the column"
        elif 2 * matches.count > column.rows:  # dropping those rows would lose most of the data
            fix = "fill them from the training rows, or drop the column"
        else:
            fix = "fill them from the training rows, or drop the rows"
        missing = matches.finding(MISSING_VALUES, key, problem, f"{fix}; {effect}")
        remedies = (*MISSING_VALUES.remedies, Remedy.DROP_ROWS)
        yield with_traits(missing, remedies=remedies) if column.is_target else missing
    if (matches := column.problems["infinite"]).count:
        advice = "look for a division by zero or a log of zero, or clip the values"
        yield matches.finding(NON_FINITE, key, Text("is infinite in ", matches.where), advice)


def _exact_advice(key: str, column: ValueAccumulator) -> str:
    if column.is_decimal:  # Decimals have no raw encoding.
        return "keep every digit as text, with .astype(str)"
    if column.is_nested:
        return Text(
            "give each cell's steps one length, so that ", Encode("tensor"), " keeps it exactly"
        )
    exact = "tensor" if column.varies_within else "raw"
    return Text("export it exactly with ", Encode(exact, key))


def _out_of_range(key: str, column: ValueAccumulator) -> Finding:
    matches = column.problems["too large"]
    limit = "int64" if isinstance(matches.example, np.integer) else "float32"
    problem = Text(
        f"has values beyond {limit}, such as {quote(matches.example)}, in ", matches.where
    )
    return matches.finding(
        "out-of-range", key, problem, Text("rescale it, or ", _exact_advice(key, column))
    )


def loss_finding(key: str, column: ValueAccumulator) -> Finding | None:
    """The warning for a column that float32 changes by more than plain rounding."""
    size, spread = max(abs(column.low), abs(column.high)), column.high - column.low
    if (matches := column.changed_whole_numbers).count:
        change = _becomes(matches.example, column)
        problem: str = Text(
            f"has whole numbers that float32 changes: {change} (", matches.where, ")"
        )
        advice = "a model gets float32, so subtract one fixed offset, the same in every split; "
        advice += "if it is an id, make it an integer column, with .astype('Int64')"
        return matches.finding(LOSSY_FLOAT, key, problem, advice)
    if size - column.large_low > size * 1e-14:  # a 0 among Unix times does not widen their range
        spread = size - column.large_low
    # A range as small as float64's own noise is a constant column, with no spread to lose.
    if spread > size * 1e-14 and column.worst_error > spread * VISIBLE_SHARE_OF_RANGE:
        problem = (
            f"moves by up to {column.worst_error:.3g} as float32, in a range of only {spread:.3g}: "
            f"{_becomes(column.problems['rounded'].example, column)}"
        )
        remedy = "scale it up" if size < _TINY else "subtract its mean over the training rows"
        advice = f"a model gets float32, so {remedy}"
        return column.problems["rounded"].finding(LOSSY_FLOAT, key, problem, advice)
    return None


def matrix_losses(key: str, matrix: MatrixAccumulator) -> Iterator[Finding]:
    """The warning for narrow matrix columns, whose loss the whole matrix's range would hide."""
    high, low, error = matrix.stat("high"), -matrix.stat("negated low"), matrix.stat("error")
    with np.errstate(all="ignore"):
        spread = high - low
        is_spread = spread > np.maximum(np.abs(low), np.abs(high)) * 1e-14
        columns = np.flatnonzero(is_spread & (error > spread * VISIBLE_SHARE_OF_RANGE)).tolist()
    if columns and matrix.rows > 2:  # among many columns, two rows are often close by chance
        first = columns[0]
        is_tiny = max(abs(low[first]), abs(high[first])) < _TINY
        remedy = (
            "scale such columns up"
            if is_tiny
            else "subtract each column's mean over the training rows"
        )
        yield finding(
            LOSSY_FLOAT,
            f"float32 blurs {places(key, columns)}: {place(key, first)} moves by up to "
            f"{error[first]:.3g}, in a range of only {spread[first]:.3g}",
            f"a model gets float32, so {remedy}",
            keys=[key],
            count=len(columns),
            locations=[Location(key, column) for column in columns],
        )


def _becomes(value: Any, column: ValueAccumulator) -> str:
    about = "about " if column.is_decimal and abs(value) >= 2**53 else ""
    return f"{about}{float(value)!r} becomes {float(np.float32(value))!r}"


def _rows_of_cells(
    row_mask: Callable[[Chunk], Array], finding: Finding, tables: Iterable[Table]
) -> list[Array]:
    return [
        table.positions_of(rows)[row_mask(chunk)]
        for table in tables
        for column in typed_columns(table.columns).values()
        if column.key in finding.keys
        for rows, chunk in column.data.chunks()
    ]


def _rows_beyond_example(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    values = replayed(ValueAccumulator(problems=defaultdict(AllMatchingRows)), finding, tables)
    problems: list[Problem] = ["too large"] if values.has_errors else ["rounded whole", "rounded"]
    return rows_listed(finding, [values.problems[problem] for problem in problems])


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
        empty = {key for key, v in self.items() if v.problems["missing"].count == context.rows}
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
            elif values.problems["rounded"].count:
                only_rounded[key] = values
        for key in filter(matrices.__contains__, only_rounded):
            yield from matrix_losses(key, matrices[key])
        if only_rounded and context.is_export:
            yield _rounding_note(only_rounded)


def _rounding_note(columns: dict[str, ValueAccumulator]) -> Finding:
    first = next(iter(columns.values()))
    return finding(
        replace(LOSSY_FLOAT, blames_steps=False),
        f"an Example stores float32, so an export rounds {names(columns, 4)} to about "
        f"7 digits: {_becomes(first.problems['rounded'].example, first)}",
        Text("this rarely matters to a model; ", Encode("raw"), " keeps every digit"),
        keys=columns,
        count=len(columns),
        severity="info",
    )
