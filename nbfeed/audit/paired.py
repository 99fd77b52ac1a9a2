"""A comparison's report, which also draws each column's two distributions side by side."""

from dataclasses import dataclass
from html import escape

from nbfeed.findings import Report
from nbfeed.findings.wording import printable

MOST_DRAWN = 24

_TRAIN = "background-color:#9e9e9e"
_OTHER = "background-color:#1976d2"
_HEIGHT = 44
_WIDTH = 210
_LETTER_WIDTH = 7
_MOST_NAMED_BINS = 4


@dataclass(frozen=True)
class Pair:
    key: str
    labels: list[str]
    train: list[int]
    other: list[int]


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    _pairs: tuple[Pair, ...] = ()

    def _repr_html_(self) -> str:
        if not self._pairs:
            return super()._repr_html_()
        flagged = {key for found in self.findings if found.severity != "info" for key in found.keys}
        legend = (
            f"<div style='margin:10px 0 4px'>Share of rows: {_bar(_TRAIN, 10, 10)} training (left) "
            f"{_bar(_OTHER, 10, 10)} other (right)</div>"
        )
        charts = "".join(_chart(pair, pair.key in flagged) for pair in self._pairs)
        return f"{super()._repr_html_()}{legend}<div>{charts}</div>"


def _chart(pair: Pair, is_flagged: bool) -> str:
    sides = [[count / max(sum(side), 1) for count in side] for side in (pair.train, pair.other)]
    scale, room = _HEIGHT / max(*sides[0], *sides[1], 1e-9), _WIDTH // len(pair.labels)
    width = min((room - 3) // 2, 20)
    bars = [
        _bar(_TRAIN, width, train * scale, f"{label}: {train:.1%} of training rows")
        + _bar(_OTHER, width, other * scale, f"{label}: {other:.1%} of other rows")
        for label, train, other in zip(pair.labels, *sides, strict=True)
    ]
    name = _fitted(printable(pair.key), _WIDTH - 9 * _LETTER_WIDTH)
    return (
        f"<div style='display:inline-block;width:{_WIDTH}px;margin:4px 24px 10px 0;"
        "vertical-align:top;white-space:nowrap'>"
        f"<div>{f'<b>{name}</b> <small>differs</small>' if is_flagged else name}</div>"
        f"<div style='line-height:{_HEIGHT}px'>{''.join(_cell(two, room) for two in bars)}</div>"
        f"<small>{_axis(pair.labels, room)}</small></div>"
    )


def _axis(labels: list[str], room: int) -> str:
    """Each bin's label if there is room, or else the two ends."""
    if len(labels) <= _MOST_NAMED_BINS:
        return "".join(_cell(_fitted(label, room), room) for label in labels)
    half = room * len(labels) // 2
    first, last = labels[0].split(" to ")[0], labels[-1].split(" to ")[-1]
    return _cell(_fitted(first, half), half, "left") + _cell(_fitted(last, half), half, "right")


def _fitted(text: str, width: int) -> str:
    most = width // _LETTER_WIDTH
    return escape(text if len(text) <= most else f"{text[: most - 1]}…")


def _cell(content: str, width: int, align: str = "center") -> str:
    return f'<span style="display:inline-block;width:{width}px;text-align:{align}">{content}</span>'


def _bar(style: str, width: int, height: float, title: str = "") -> str:
    return (
        f'<span title="{escape(title)}" style="display:inline-block;vertical-align:bottom;'
        f'width:{width}px;height:{max(round(height), 1)}px;{style}"></span>'
    )
