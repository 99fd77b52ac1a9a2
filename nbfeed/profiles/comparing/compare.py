"""Other data against the training data, or against its profile."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nbfeed.findings import CATALOGUE, Finding, Report, finding
from nbfeed.findings.advice import Argument
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.differences import Differences
from nbfeed.profiles.comparing.excess import family_sizes
from nbfeed.profiles.comparing.overlap import Outline, RowHashes, overlap_findings
from nbfeed.profiles.comparing.report import Comparison, cards_of
from nbfeed.profiles.comparing.sides import Side, SideTally, problems
from nbfeed.profiles.tables import TableProfile
from nbfeed.schema.fields import Role, disputed_label
from nbfeed.schema.types import ColumnType
from nbfeed.sources.source import Source

Columns = Mapping[str, ColumnProfile]


def compare_sources(
    train: Source | TableProfile, other: Source, id_key: str | None, acceptance: Accepted
) -> Report:
    hashed: tuple[str, ...] = ()
    by_images, our_hashes = False, None
    # A model is not given the index, so a level counts only as the id or against a column.
    ids = set() if id_key is None else {id_key}
    if isinstance(train, TableProfile):
        second, ours, findings = Side(other), train, []
    else:
        first, second = Side(train), Side(other)
        outlines = first.outline(), second.outline()
        hashed, by_images = _hashed_keys(*outlines, id_key)
        their_columns = set(outlines[1].types) - set(outlines[1].levels)
        tally = first.tally(hashed, by_images, levels=ids | their_columns)
        ours, our_hashes = first.profile(tally.table), tally.hashes
        findings = _problems(train, tally, "training")
    expected = {key: column.expected() for key, column in ours.columns.items()}
    tally = second.tally(hashed, by_images, expected, ids | set(ours.columns))
    theirs = second.profile(tally.table)
    findings += _problems(other, tally, "other")
    if any(CATALOGUE[found.code].stops_batching for found in findings):
        return Report(tuple(findings))

    report = _compare_profiles(
        ours, theirs, id_key, {k for f in findings for k in f.keys}, acceptance
    )
    left_out = [
        f"{what} of the {side} data"
        for side, profile in (("training", ours), ("other", theirs))
        for what in profile.left_out
    ]
    if our_hashes is None:
        overlap, left_out = [], ["split-overlap", *left_out]
    else:
        overlap = list(overlap_findings(our_hashes, tally.hashes, id_key))
        left_out += _unhashed(our_hashes, outlines, (ours, theirs), id_key)
    return replace(
        report,
        findings=(*acceptance.sift(findings), *report.findings, *acceptance.sift(overlap)),
        left_out=(*left_out, *report.left_out),
    )


def _problems(source: Source, tally: SideTally, side: str) -> list[Finding]:
    found = problems(source, tally.table)
    return [replace(one, message=Text(f"in the {side} data, ", message_of(one))) for one in found]


def _compare_profiles(
    train: TableProfile,
    other: TableProfile,
    id_key: str | None,
    broken: set[str],
    acceptance: Accepted,
) -> Comparison:
    # A model is not given the weights. Often one side has none, or balances its own classes.
    weights = {*train.keys_of(Role.WEIGHT), *other.keys_of(Role.WEIGHT)}
    ours, theirs = (
        {key: column for key, column in side.columns.items() if key not in weights}
        for side in (train, other)
    )
    if not other.keys_of(Role.TARGET):  # data to predict on has no labels, and that is no skew
        ours = {key: one for key, one in ours.items() if key in theirs or not one.field.target}
    shared = [key for key in ours if key in theirs]
    # A side with no rows has only guesses for types, and may lack all keys.
    if not (train.rows and other.rows):
        return Comparison((*acceptance.sift(_no_rows(train, other)), *_skewed_keys(ours, theirs)))
    if id_key is not None and id_key not in shared:
        raise ValueError(
            Text(Argument("id"), f" names {quote(id_key)}, but both hold only {names(shared)}.")
        )
    findings = [*_skewed_keys(ours, theirs), *_skewed_types(ours, theirs, (train.rows, other.rows))]
    if id_key is not None:  # ids differ by their nature
        ours[id_key] = replace(ours[id_key], measures={})
    columns = [
        Differences(ours[key], theirs[key], (train.rows, other.rows))
        for key in shared
        if key not in broken
    ]
    families = family_sizes(one for column in columns for one in column.excesses())
    findings += (found for column in columns for found in column.findings(families, len(columns)))
    return Comparison(
        tuple(acceptance.sift(findings)),
        tuple(what for column in columns for what in column.left_out()),
        _cards=cards_of(columns, ours, theirs, (train.rows, other.rows), findings),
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


def _skewed_keys(ours: Columns, theirs: Columns) -> Iterator[Finding]:
    lacking, extra = [k for k in ours if k not in theirs], [k for k in theirs if k not in ours]
    if lacking or extra:
        told = [f"lacks {names(lacking)}"] * bool(lacking)
        told += [f"has {names(extra)}, which the training data lacks"] * bool(extra)
        advice = "give both the same columns, under the same names"
        yield finding(
            "schema-skew", f"the other data {' and '.join(told)}", advice, keys=lacking + extra
        )


def _skewed_types(ours: Columns, theirs: Columns, rows: tuple[int, int]) -> Iterator[Finding]:
    for key in (key for key in ours if key in theirs):
        first, second = ours[key].field, theirs[key].field
        has_values = ours[key].has_values(rows[0]) and theirs[key].has_values(rows[1])
        if has_values and not _agree(first.type, second.type):
            before, after = (str(replace(f.type, categories=None)) for f in (first, second))
            advice = "prepare both with the same code"
            told = f"{quote(key)} is {before} in the training data, but {after} in the other"
            yield finding("schema-skew", told, advice, keys=[key])
        if (label := disputed_label(first, second)) is not None:
            before, after = (quote(dict(field.classes)[label]) for field in (first, second))
            yield finding(
                "schema-skew",
                f"{label} in {quote(key)} is {before} in the training data, but {after} in the "
                "other",
                "give both the same classes; an empty subfolder keeps its class's number",
                keys=[key],
            )


def _agree(first: ColumnType, second: ColumnType) -> bool:
    if {first.dtype, second.dtype} & {"null", "object"}:
        return True
    if first.dtype != second.dtype or len(first.shape) != len(second.shape):
        return False
    # An axis that varies on one side may have one length on the other by chance.
    return all(a == b or None in (a, b) for a, b in zip(first.shape, second.shape, strict=True))


def _can_be_equal(first: ColumnType | None, second: ColumnType | None) -> bool:
    if first is None or second is None:
        return False
    return first.dtype == second.dtype not in ("null", "object") and _agree(first, second)


def _hashed_keys(
    ours: Outline, theirs: Outline, id_key: str | None
) -> tuple[tuple[str, ...], bool]:
    """The keys that tell whether two rows are the same, and whether those are images."""
    shared = [key for key, held in ours.types.items() if _can_be_equal(held, theirs.types.get(key))]
    if id_key is not None:
        return (id_key,), False
    if ours.images and set(ours.images) <= set(shared):  # whatever their names, boxes and labels
        return ours.images, True
    return tuple(key for key in shared if key in ours.telling), False


def _unhashed(
    ours: RowHashes,
    outlines: tuple[Outline, Outline],
    profiles: tuple[TableProfile, TableProfile],
    id_key: str | None,
) -> Iterator[str]:
    """What the search for overlap has not covered."""
    if not all(profile.rows for profile in profiles):
        return
    first, second = (
        {key: one.type for key, one in side.columns.items() if one.field.role is not Role.WEIGHT}
        for side in profiles
    )
    if id_key is not None:
        kinds = {"text" if t[id_key].is_string else t[id_key].numpy.kind for t in (first, second)}
        if len(kinds) > 1 and kinds != {"i", "u"}:
            yield f"split-overlap, as {quote(id_key)} differs in type"
    elif ours.files is None:
        now = replace(outlines[0], types=first), replace(outlines[1], types=second)
        changed = set(_hashed_keys(*now, None)[0]) ^ set(ours.keys)
        changed |= {
            key
            for outline, types in zip(outlines, (first, second), strict=True)
            for key in ours.keys
            if outline.types[key].dtype != types[key].dtype
        }
        if changed:
            yield f"split-overlap by {names(sorted(changed))}, whose type changes along the data"
