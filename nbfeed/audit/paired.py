"""A comparison's report, which also draws each column's two distributions side by side."""

from dataclasses import dataclass
from html import escape

from nbfeed.findings import Report
from nbfeed.findings.wording import printable

MOST_DRAWN = 24

_TRAIN = "background-color:#9e9e9e"
_OTHER = "background-color:#1976d2"
_HEIGHT = 44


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
            f"<div style='margin:10px 0 4px'>Share of rows: {_bar(_TRAIN, 10, '')} training (left) "
            f"{_bar(_OTHER, 10, '')} other (right)</div>"
        )
        charts = "".join(_chart(pair, pair.key in flagged) for pair in self._pairs)
        return f"{super()._repr_html_()}{legend}<div>{charts}</div>"


def _chart(pair: Pair, is_flagged: bool) -> str:
    sides = [[count / max(sum(side), 1) for count in side] for side in (pair.train, pair.other)]
    scale = _HEIGHT / max(*sides[0], *sides[1], 1e-9)
    bars = "".join(
        _bar(_TRAIN, train * scale, f"{label}: {train:.1%} of training rows")
        + _bar(f"{_OTHER};margin-right:3px", other * scale, f"{label}: {other:.1%} of other rows")
        for label, train, other in zip(pair.labels, *sides, strict=True)
    )
    name = escape(printable(pair.key[:28]))
    ends = [pair.labels[0].split(" to ")[0], pair.labels[-1].split(" to ")[-1]]
    return (
        "<div style='display:inline-block;width:200px;margin:4px 16px 8px 0;vertical-align:top'>"
        f"<div>{f'<b>{name}</b> (differs)' if is_flagged else name}</div>"
        f"<div style='white-space:nowrap;line-height:{_HEIGHT}px'>{bars}</div>"
        f"<small>{escape(' … '.join(dict.fromkeys(end[:16] for end in ends)))}</small></div>"
    )


def _bar(style: str, height: float, title: str) -> str:
    return (
        f'<span title="{escape(title)}" style="display:inline-block;vertical-align:bottom;'
        f'width:7px;height:{max(round(height), 1)}px;{style}"></span>'
    )
