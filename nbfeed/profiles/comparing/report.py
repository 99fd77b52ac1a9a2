"""A comparison's report, which also draws each column's two distributions side by side."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from nbfeed.findings import Report
from nbfeed.profiles.bars import Chart, ColumnSide, chart_of
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.comparing.differences import Differences
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.profiles.drawing import MAX_UNFOLDED, card, gallery, legend
from nbfeed.profiles.measures import Name

_SIDES = ("training", "other")
MAX_MATRIX_CARDS, _MAX_UNFOLDED_MATRIX_CARDS = 64, 6


@dataclass(frozen=True)
class Card:
    """A column's charts. `shift` is None where its values were not compared.

    `matrix_rank` is set for one column of the matrix `key`, and is 0 for the most shifted.
    """

    key: str
    title: str
    charts: "tuple[Chart, ...] | _MatrixChart"
    shift: float | None
    differs: bool
    note: str = ""
    matrix_rank: int | None = None

    @property
    def is_folded(self) -> bool:
        """Whether it is hidden at first: of a matrix, only a few columns that differ are shown."""
        if self.matrix_rank is None:
            return False
        return not self.differs or self.matrix_rank >= _MAX_UNFOLDED_MATRIX_CARDS


class _MatrixChart:
    """The chart of one matrix column. There may be many, so it is drawn only when it is shown."""

    def __init__(self, pair: Pair, sides: Sequence[ColumnSide]) -> None:
        name = pair.name
        slim = [(ColumnProfile(c.field, c.missing, {name: c.measures[name]}), n) for c, n in sides]
        self._draw = partial(chart_of, name, slim, [pair.train, pair.other], pair.type)

    def __iter__(self) -> Iterator[Chart]:
        yield self._chart

    @cached_property
    def _chart(self) -> Chart:
        return self._draw()


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """A report that also has a card of charts for each column."""

    _cards: tuple[Card, ...] = field(default=(), compare=False)

    def _details(self) -> str:
        if not self._cards:
            return ""
        # A finding may have become a note, or been ignored, since the cards were made.
        at_fault = {key for f in self.findings if f.severity != "info" for key in f.keys}
        ranked = sorted(
            (replace(c, differs=c.differs and c.key in at_fault) for c in self._cards),
            key=lambda c: (c.is_folded, not c.differs, -_sort_key(c)),
        )
        cards = [card(c.title, _subtitle(c), tuple(c.charts), _SIDES, c.differs) for c in ranked]
        note = "Columns that differ come first, and then all by shift."
        if any(bar.estimated for c in self._cards for chart in c.charts for bar in chart.bars):
            note += (
                " ≈ marks an estimate from quantiles, or a category that a profile does not list."
            )
        shown = [c for c in ranked if not c.is_folded]
        unfolded = max(min(len(shown), MAX_UNFOLDED), sum(c.differs for c in shown))
        return (
            f"<div style='margin:14px 0 4px'>{legend(_SIDES)}<br><small>{note}</small></div>"
            + gallery(cards, unfolded)
        )


def cards_of(
    columns: Sequence[Differences],
    train: Mapping[str, ColumnProfile],
    other: Mapping[str, ColumnProfile],
    rows: tuple[int, int],
    skewed: Container[str],
) -> tuple[Card, ...]:
    """A card for each column. Those that are `skewed` differ, whatever their values."""
    cards = [c for column in columns for c in _cards(column, column.train.key in skewed)]
    for side, (present, others) in enumerate(((train, other), (other, train))):
        for key in (key for key in present if key not in others):
            blank = ColumnProfile(present[key].field, rows[1 - side], {})
            both = (blank, present[key]) if side else (present[key], blank)
            charts = _one_sided_charts(present[key], list(zip(both, rows, strict=True)), side)
            cards.append(Card(key, key, charts, None, True, f"only in the {_SIDES[side]} data"))
    return tuple(cards)


def _cards(column: Differences, is_skewed: bool) -> Iterator[Card]:
    train, pairs, shifts = column.train, column.pairs, column.shifts
    sides = list(zip((train, column.other), column.rows, strict=True))

    def charts(names: Sequence[Name]) -> tuple[Chart, ...]:
        chosen = (pairs[name] for name in names)
        return tuple(chart_of(p.name, sides, [p.train, p.other], p.type) for p in chosen)

    matrix_columns = [name for name in train.matrix_columns if name in pairs]
    named = [name for name in pairs if isinstance(name, str)]
    matrix_columns.sort(key=lambda index: (index not in column.flagged, -shifts.get(index, 0)))
    note = ""
    if matrix_columns and (width := train.type.width) > MAX_MATRIX_CARDS:
        note = f"the {MAX_MATRIX_CARDS} most shifted of its {width:,} columns are drawn"
    is_empty = [side.missing == rows for side, rows in sides]
    if named:
        card_charts = charts(named)
    elif is_empty[0] != is_empty[1]:
        card_charts = _one_sided_charts(sides[is_empty[0]][0], sides, is_empty[0])
    else:
        card_charts, note = (chart_of(None, sides, []),), "its values are not compared"
    differs = is_skewed or not column.flagged.isdisjoint([None, *named])
    shift: float | None = max(shifts.get(name, 0) for name in (None, *named))
    if is_skewed and train.type_text != column.other.type_text:
        note = f"{train.type_text} against {column.other.type_text}"
        shift = shift if named and shift and shift >= 0.005 else None
    yield Card(train.key, train.key, card_charts, shift, differs, note)
    for rank, index in enumerate(matrix_columns[:MAX_MATRIX_CARDS]):
        yield Card(
            train.key,
            train.display_name(index),
            _MatrixChart(pairs[index], sides),
            shifts.get(index),
            index in column.flagged,
            matrix_rank=rank,
        )


def _one_sided_charts(
    column: ColumnProfile, sides: Sequence[ColumnSide], side: int
) -> tuple[Chart, ...]:
    """The chart of a column that has values on only one side."""
    name = "length" if "length" in column.measures else next(iter(column.measures), None)
    measure = None if name is None else column.categories(name) or column.measures[name]
    return (chart_of(name, sides, [None, measure] if side else [measure, None]),)


def _sort_key(item: Card) -> float:
    return 1.0 if item.shift is None and item.differs else item.shift or 0.0


def _subtitle(item: Card) -> str:
    shift = "" if item.shift is None else f"shift {item.shift:.2f}"
    return ", ".join(filter(None, ["differs" if item.differs else "", shift, item.note]))
