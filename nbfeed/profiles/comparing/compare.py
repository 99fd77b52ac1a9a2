"""Comparing other data with the training data, or with its profile."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nbfeed.columns import ColumnData
from nbfeed.findings import CATALOGUE, Finding, Report, finding
from nbfeed.findings.advice import Argument
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, names, quote
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.differences import Differences
from nbfeed.profiles.comparing.excess import family_sizes
from nbfeed.profiles.comparing.overlap import Identity, Outline, RowHashes, overlap_findings
from nbfeed.profiles.comparing.report import Comparison, cards_of
from nbfeed.profiles.comparing.sides import Side, SideAccumulator, problems
from nbfeed.profiles.comparing.wide import is_wide, with_matrix_columns
from nbfeed.profiles.comparing.windows import overlapping_lengths, window_findings, windows_left_out
from nbfeed.profiles.tables import TableProfile
from nbfeed.schema.fields import Role, disputed_label
from nbfeed.schema.types import ColumnType
from nbfeed.sources.source import Source

Columns = Mapping[str, ColumnProfile]


def compare_sources(
    train: Source | TableProfile, other: Source, id_key: str | None, acceptance: Accepted
) -> Report:
    """Compare `other` with `train`, reading each once.

    `id_key` names the column that identifies rows, and `acceptance` has the findings to ignore.
    """
    identity, train_hashes = Identity(), None
    matrices, wide = dict[str, tuple[ColumnData, ColumnData]](), list[str]()
    # A model is not given the index, so a level counts only as the id or against a column.
    ids = set() if id_key is None else {id_key}
    if isinstance(train, TableProfile):
        second, train_profile, findings = Side(other), train, []
    else:
        first, second = Side(train), Side(other)
        outlines = first.outline(), second.outline()
        identity = _identity(*outlines, id_key)
        other_columns = set(outlines[1].types) - set(outlines[1].levels)
        matrices = _shared_matrices(first, second)
        wide = [key for key, sides in matrices.items() if is_wide(*sides)]
        accumulator = first.accumulate(identity, None, ids | other_columns, matrices, wide)
        train_profile, train_hashes = first.profile(accumulator.table), accumulator.hashes
        train_windows = accumulator.windows
        findings = _problems(train, accumulator, "training")
    expected = {
        key: {name: column.expected(name) for name in column.measures}
        for key, column in train_profile.columns.items()
    }
    accumulator = second.accumulate(
        identity, expected, ids | set(train_profile.columns), matrices, wide
    )
    other_profile = second.profile(accumulator.table)
    findings += _problems(other, accumulator, "other")
    if any(CATALOGUE[f.code].stops_batching for f in findings):
        return Report(tuple(findings))

    for key in wide:
        train_profile, other_profile = with_matrix_columns(
            train_profile, other_profile, key, matrices[key]
        )
    broken_keys = {key for problem in findings for key in problem.keys}
    overlaps = {} if train_hashes is None else overlapping_lengths(train_windows)
    report = _compare_profiles(
        train_profile, other_profile, id_key, broken_keys, overlaps, acceptance
    )
    left_out = [
        f"{what} of the {side} data"
        for side, profile in (("training", train_profile), ("other", other_profile))
        for what in profile.left_out
    ]
    if train_hashes is None:
        overlap, left_out = [], ["split-overlap", *left_out]
    else:
        overlap = list(overlap_findings(train_hashes, accumulator.hashes, id_key))
        overlap = overlap or list(window_findings(train_windows, accumulator.windows))
        left_out += windows_left_out(train_windows)
        left_out += _overlap_left_out(
            train_hashes, outlines, (train_profile, other_profile), id_key
        )
    return replace(
        report,
        findings=(*acceptance.sift(findings), *report.findings, *acceptance.sift(overlap)),
        left_out=(*left_out, *report.left_out),
        checked=(
            f"keys, types and values of {counted(other_profile.rows, 'row')} against "
            f"{train_profile.rows:,}",
            *([] if train_hashes is None else ["equal rows in both"]),
        ),
    )


def _shared_matrices(train: Side, other: Side) -> dict[str, tuple[ColumnData, ColumnData]]:
    """Both sides of each matrix that is in memory, and has the same width in both."""
    first, second = train.matrices(), other.matrices()
    return {
        key: (data, second[key])
        for key, data in first.items()
        if key in second and data.type.width == second[key].type.width
    }


def _problems(source: Source, accumulator: SideAccumulator, side: str) -> list[Finding]:
    findings = problems(source, accumulator.table)
    return [replace(f, message=Text(f"in the {side} data, ", message_of(f))) for f in findings]


def _compare_profiles(
    train: TableProfile,
    other: TableProfile,
    id_key: str | None,
    broken_keys: set[str],
    overlaps: dict[str, int],
    acceptance: Accepted,
) -> Comparison:
    # A model is not given the weights. Often one side has none, or balances its classes separately.
    weights = {*train.keys_of(Role.WEIGHT), *other.keys_of(Role.WEIGHT)}
    train_columns, other_columns = (
        {key: column for key, column in side.columns.items() if key not in weights}
        for side in (train, other)
    )
    if not other.keys_of(Role.TARGET):  # data to predict on has no labels, and that is no skew
        train_columns = {
            key: c for key, c in train_columns.items() if key in other_columns or not c.field.target
        }
    shared = [key for key in train_columns if key in other_columns]
    rows = train.rows, other.rows
    findings = list(_skewed_keys(train_columns, other_columns))
    # A side with no rows has only placeholder types, and may lack all keys.
    if not (train.rows and other.rows):
        return Comparison((*acceptance.sift(_no_rows(train, other)), *findings))
    if id_key is not None and id_key not in shared:
        raise ValueError(
            Text(Argument("id"), f" names {quote(id_key)}, but both hold only {names(shared)}.")
        )
    findings += _skewed_types(train_columns, other_columns, rows)
    skewed = {key for skew in findings for key in skew.keys}
    if id_key is not None:  # Ids are expected to differ.
        train_columns[id_key] = replace(train_columns[id_key], measures={})
    columns = [
        Differences(train_columns[key], other_columns[key], rows, overlaps.get(key, 1))
        for key in shared
        if key not in broken_keys
    ]
    families = family_sizes(excess for column in columns for excess in column.excesses())
    findings += (f for column in columns for f in column.findings(families, len(columns)))
    return Comparison(
        tuple(acceptance.sift(findings)),
        tuple(what for column in columns for what in column.left_out()),
        _cards=cards_of(columns, train_columns, other_columns, rows, skewed),
    )


def _no_rows(train: TableProfile, other: TableProfile) -> Iterator[Finding]:
    for side, profile in (("training", train), ("other", other)):
        if not profile.rows:
            yield finding(
                "no-rows",
                f"the {side} data has no rows, so no values were compared",
                "check the query or filter that made it",
                severity="warning",
            )


def _skewed_keys(train: Columns, other: Columns) -> Iterator[Finding]:
    lacking, extra = [k for k in train if k not in other], [k for k in other if k not in train]
    if lacking or extra:
        parts = [f"lacks {names(lacking)}"] if lacking else []
        if extra:
            parts.append(f"has {names(extra)}, which the training data lacks")
        advice = "give both the same columns, under the same names"
        yield finding(
            "schema-skew", f"the other data {' and '.join(parts)}", advice, keys=lacking + extra
        )


def _skewed_types(train: Columns, other: Columns, rows: tuple[int, int]) -> Iterator[Finding]:
    for key in (key for key in train if key in other):
        first, second = train[key].field, other[key].field
        has_values = train[key].has_values(rows[0]) and other[key].has_values(rows[1])
        if has_values and not _types_agree(first.type, second.type):
            before, after = train[key].type_text, other[key].type_text
            advice = "prepare both with the same code"
            message = f"{quote(key)} is {before} in the training data, but {after} in the other"
            yield finding("schema-skew", message, advice, keys=[key])
        if (label := disputed_label(first, second)) is not None:
            before, after = (quote(dict(field.classes)[label]) for field in (first, second))
            yield finding(
                "schema-skew",
                f"{label} in {quote(key)} is {before} in the training data, but {after} in the "
                "other",
                "give both the same classes; an empty subfolder keeps its class's number",
                keys=[key],
            )


def _types_agree(first: ColumnType, second: ColumnType) -> bool:
    if {first.dtype, second.dtype} & {"null", "object"}:
        return True
    if first.dtype != second.dtype or len(first.shape) != len(second.shape):
        return False
    # An axis that varies on one side may have one length on the other by chance.
    return all(a == b or None in (a, b) for a, b in zip(first.shape, second.shape, strict=True))


def _can_be_equal(first: ColumnType | None, second: ColumnType | None) -> bool:
    if first is None or second is None:
        return False
    return first.dtype == second.dtype not in ("null", "object") and _types_agree(first, second)


def _identity(train: Outline, other: Outline, id_key: str | None) -> Identity:
    shared = [key for key in train.types if _can_be_equal(train.types[key], other.types.get(key))]
    if id_key is not None:
        return Identity((id_key,))
    # Equal images are the same row, whatever their names, boxes and labels.
    if train.contents and set(train.contents) <= set(shared):
        return Identity(train.contents, is_by_content=True)
    keys = tuple(key for key in shared if key in train.identifying)
    return Identity(keys, rounded=train.from_float32 ^ other.from_float32)


def _overlap_left_out(
    hashes: RowHashes,
    outlines: tuple[Outline, Outline],
    profiles: tuple[TableProfile, TableProfile],
    id_key: str | None,
) -> Iterator[str]:
    """Entries for `left_out` that say what the search for overlap did not cover."""
    if not all(profile.rows for profile in profiles):
        return
    first, second = (
        {key: c.type for key, c in side.columns.items() if c.field.role is not Role.WEIGHT}
        for side in profiles
    )
    if id_key is not None:
        kinds = {"text" if t[id_key].is_string else t[id_key].numpy.kind for t in (first, second)}
        if len(kinds) > 1 and kinds != {"i", "u"}:
            yield f"split-overlap, as {quote(id_key)} differs in type"
    elif hashes.files is None:
        now = replace(outlines[0], types=first), replace(outlines[1], types=second)
        changed = set(_identity(*now, None).keys) ^ set(hashes.keys)
        changed |= {
            key
            for outline, types in zip(outlines, (first, second), strict=True)
            for key in hashes.keys
            if outline.types[key].dtype != types[key].dtype
        }
        if changed:
            yield f"split-overlap by {names(sorted(changed))}, whose type changes along the data"
