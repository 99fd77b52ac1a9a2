"""The public `Profile` class, and its text and HTML forms."""

from collections.abc import Iterator
from html import escape
from typing import Any

from nbfeed.findings.wording import counted, joined, printable
from nbfeed.profiles.bars import chart_of
from nbfeed.profiles.columns import MAX_NARROW_WIDTH, ColumnProfile
from nbfeed.profiles.drawing import card, gallery
from nbfeed.profiles.files import profile_path, save_profile
from nbfeed.profiles.labels import number_text, value_text
from nbfeed.profiles.measures import KIND_MEASURES, Name, type_of
from nbfeed.profiles.tables import TableProfile
from nbfeed.profiles.writing import dumps
from nbfeed.stats.counts import Counts
from nbfeed.stats.quantiles import quantile


class Profile:
    """A summary of a data set without its rows, made by `profile` for use in `compare`.

    It shows as text or, in a notebook, as charts. Profiles of the same rows are equal.

    Examples
    --------
    >>> nbfeed.profile({"age": [31, 45, None, 27], "city": ["Oslo", "Rome", "Oslo", "Oslo"]})
    Profile of 4 rows and 2 columns
    age   int64  25% missing; 27 to 45, median 31
    city  text   2 categories: 'Oslo' 75% and 'Rome' 25%
    """

    def __init__(self, _table: TableProfile) -> None:
        self._table = _table

    def save(self, path: Any, *, filesystem: Any = None) -> None:
        """Save the profile as JSON, atomically replacing any file of that name.

        Parameters
        ----------
        path : str, Path or URL
            Such as `train.profile.json`, in a folder that exists.
        filesystem : pyarrow or fsspec file system, optional
            The file system of `path`. It is not needed for a URL.
        """
        save_profile(profile_path(path, filesystem), self._table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and dumps(self._table) == dumps(other._table)

    def __hash__(self) -> int:
        return hash(dumps(self._table))

    def __repr__(self) -> str:
        columns = self._table.columns.values()
        cells = [(printable(column.key), printable(_type_and_role(column))) for column in columns]
        widths = [min(max(map(len, side)), 40) for side in zip(*cells, strict=True)]
        lines = [
            f"{key:<{widths[0]}}  {type_text:<{widths[1]}}  "
            + "; ".join(_summary_parts(column, self._table.rows))
            for (key, type_text), column in zip(cells, columns, strict=True)
        ]
        return "\n".join([self._headline(), *map(str.rstrip, lines)])

    def _repr_html_(self) -> str:
        cards = []
        for column in self._table.columns.values():
            sides = [(column, self._table.rows)]
            is_narrow = column.matrix_columns and len(column.matrix_columns) <= MAX_NARROW_WIDTH
            groups: list[list[Name]] = [[index] for index in column.matrix_columns if is_narrow]
            for names in groups or [[name for name in column.measures if isinstance(name, str)]]:
                charts = [
                    chart_of(name, sides, [column.categories(name) or column.measures[name]])
                    for name in names
                ]
                title = column.display_name(names[0]) if groups else column.key
                subtitle = column.type.name if groups else _type_and_role(column)
                charts = charts or [chart_of(None, sides, [])]
                cards.append(card(title, subtitle, charts, [""], bold=True))
        note = " <small>≈ marks an estimate from its quantiles.</small>"
        return f"<div><b>{escape(self._headline())}</b>{note}{gallery(cards)}</div>"

    def _headline(self) -> str:
        table = self._table
        headline = (
            f"Profile of {counted(table.rows, 'row')} and {counted(len(table.columns), 'column')}"
        )
        return headline + "".join(f", without {printable(what)}" for what in table.left_out)


def table_of(profile: Profile) -> TableProfile:
    """The statistics inside a public `profile`."""
    return profile._table


def _type_and_role(column: ColumnProfile) -> str:
    return str(column.type) if column.field.is_feature else f"{column.type}, {column.field.role}"


def _summary_parts(column: ColumnProfile, rows: int) -> Iterator[str]:
    if column.missing:
        yield f"{100 * column.missing / rows:.3g}% missing"
    for name in column.measures:
        is_implied = name == "mean" or column.is_fixed(name)
        if isinstance(name, str) and not is_implied:
            text = _measure_text(column, name)
            yield text if name in ("values", "categories") else f"{name} {text}"


def _measure_text(column: ColumnProfile, name: str) -> str:
    column_type = type_of(name, column.type)
    measure = column.categories(name) or column.measures[name]
    if isinstance(measure, Counts):
        if not len(measure.values):
            return "near-unique or too many to list"
        top = measure.most_common(3)
        values = measure.values.take(top).to_pylist()
        shown = [
            f"{value_text(value, column_type)} {count / max(measure.count, 1):.0%}"
            for value, count in zip(values, measure.counts[top], strict=True)
        ]
        size = counted(len(measure.values), "category", "categories")
        size = f"over {size}" if measure.unlisted else size
        listed = joined(shown) if len(measure.values) <= 3 else ", ".join([*shown, "..."])
        return listed if name in KIND_MEASURES else f"{size}: {listed}"
    parts = []
    if measure.count:
        minimum, median, maximum = (
            number_text(value, column_type)
            for value in (measure.lows[0], quantile(measure, 0.5), measure.highs[-1])
        )
        about = "" if measure.is_exact else "about "
        is_constant = measure.lows[0] == measure.highs[-1]
        parts.append(minimum if is_constant else f"{minimum} to {maximum}, median {about}{median}")
    others = (("NaN", measure.missing), ("infinite", sum(measure.infinities)))
    return ", ".join(parts + [f"{count:,} {what}" for what, count in others if count])
