"""A comparison's report, which also draws each column's two distributions side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nbfeed.findings import Finding, Report
from nbfeed.profiles.bars import Chart, chart_of
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.differences import Differences
from nbfeed.profiles.drawing import MOST_UNFOLDED, card, gallery, legend
from nbfeed.profiles.measures import Name

_SIDES = ("training", "other")
_MOST_DRAWN_OF_A_MATRIX = 64


@dataclass(frozen=True)
class Card:
    """A column's charts. `shift` is None where its values were not compared."""

    title: str
    charts: tuple[Chart, ...]
    shift: float | None
    differs: bool
    note: str = ""


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    _cards: tuple[Card, ...] = field(default=(), compare=False)

    def _details(self) -> str:
        if not self._cards:
            return ""
        cards = [card(c.title, _remark(c), c.charts, _SIDES, c.differs) for c in self._cards]
        told = "Columns that differ come first, and then all by shift."
        if any(bar.estimated for c in self._cards for one in c.charts for bar in one.bars):
            told += (
                " ≈ marks an estimate from quantiles, or a category that a profile does not list."
            )
        unfolded = max(MOST_UNFOLDED, sum(one.differs for one in self._cards))
        return (
            f"<div style='margin:14px 0 4px'>{legend(_SIDES)}<br><small>{told}</small></div>"
            + gallery(cards, unfolded)
        )


def cards_of(
    columns: Sequence[Differences],
    ours: Mapping[str, ColumnProfile],
    theirs: Mapping[str, ColumnProfile],
    rows: tuple[int, int],
    findings: Sequence[Finding],
) -> tuple[Card, ...]:
    """A card for each column of either side."""
    skewed = {key for found in findings if found.code == "schema-skew" for key in found.keys}
    cards = [one for column in columns for one in _cards(column, column.train.key in skewed)]
    for at, (own, others) in enumerate(((ours, theirs), (theirs, ours))):
        for key in (key for key in own if key not in others):
            blank = ColumnProfile(own[key].field, rows[1 - at], {})
            both = (blank, own[key]) if at else (own[key], blank)
            charts = _alone(own[key], list(zip(both, rows, strict=True)), at)
            cards.append(Card(key, charts, None, True, f"only in the {_SIDES[at]} data"))
    return tuple(sorted(cards, key=lambda one: (not one.differs, -_rank(one))))


def _cards(column: Differences, is_skewed: bool) -> Iterator[Card]:
    train, pairs, shifts = column.train, column.pairs, column.shifts
    sides = list(zip((train, column.other), column.rows, strict=True))

    def charts(names: Sequence[Name]) -> tuple[Chart, ...]:
        chosen = (pairs[name] for name in names)
        return tuple(chart_of(p.name, sides, [p.ours, p.theirs], p.type) for p in chosen)

    places = [name for name in train.places if name in pairs]
    own = [name for name in pairs if isinstance(name, str)]
    places.sort(key=lambda place: (place not in column.flagged, -shifts.get(place, 0)))
    note = ""
    if len(places) > _MOST_DRAWN_OF_A_MATRIX:
        note = (
            f"the {_MOST_DRAWN_OF_A_MATRIX} most shifted of its {len(places):,} columns are drawn"
        )
    is_empty = [one.missing == rows for one, rows in sides]
    if own:
        found = charts(own)
    elif is_empty[0] != is_empty[1]:
        found = _alone(sides[is_empty[0]][0], sides, is_empty[0])
    else:
        found, note = (chart_of(None, sides, []),), "its values are not compared"
    differs = is_skewed or not column.flagged.isdisjoint([None, *own])
    yield Card(train.key, found, max(shifts.get(name, 0) for name in (None, *own)), differs, note)
    for place in places[:_MOST_DRAWN_OF_A_MATRIX]:
        yield Card(
            train.subject(place), charts([place]), shifts.get(place), place in column.flagged
        )


def _alone(
    column: ColumnProfile, sides: Sequence[tuple[ColumnProfile, int]], at: int
) -> tuple[Chart, ...]:
    """For a column that has values on one side only."""
    name = "length" if "length" in column.measures else next(iter(column.measures), None)
    measure = None if name is None else column.categories(name) or column.measures[name]
    return (chart_of(name, sides, [None, measure] if at else [measure, None]),)


def _rank(one: Card) -> float:
    return 1.0 if one.shift is None and one.differs else one.shift or 0.0


def _remark(one: Card) -> str:
    shift = "" if one.shift is None else f"shift {one.shift:.2f}"
    return ", ".join(filter(None, ["differs" * one.differs, shift, one.note]))
