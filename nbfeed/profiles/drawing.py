"""Charts as HTML with inline styles, which is all that JupyterLab's sanitiser lets through."""

import math
from collections.abc import Sequence
from html import escape

from nbfeed.findings.wording import counted, printable
from nbfeed.profiles.bars import Bar, Chart

MAX_UNFOLDED = 24

_COLOURS = {"training": "#9e9e9e", "other": "#2b83d9", "": "#2b83d9"}
_BORDER = "1px solid rgba(128,128,128,0.45)"
_LABEL_WIDTH, _BAR_WIDTH, _PERCENT_WIDTH = 156, 100, 48
_WIDTH = _LABEL_WIDTH + 7 + _BAR_WIDTH + _PERCENT_WIDTH
_BLOCK = "display:inline-block;vertical-align:middle"


def legend(sides: Sequence[str]) -> str:
    """The key to the colours of the two `sides`."""
    keys = (
        f"<span style='{_BLOCK};width:18px;height:8px;background-color:{_COLOURS[side]}'></span> "
        f"{side} data ({position} bar)"
        for side, position in zip(sides, ("upper", "lower"), strict=True)
    )
    return " &nbsp; ".join(keys)


def card(
    title: str, subtitle: str, charts: Sequence[Chart], sides: Sequence[str], bold: bool
) -> str:
    """One column's `charts`, side by side under its full `title` and a `subtitle`."""
    name = escape(printable(title))
    return (
        "<div style='display:inline-block;vertical-align:top;margin:6px 0 12px'>"
        f"<div style='max-width:{_WIDTH * len(charts)}px;word-wrap:break-word'>"
        f"{f'<b>{name}</b>' if bold else name} <small>{escape(subtitle)}</small></div>"
        f"{''.join(_chart(chart, sides) for chart in charts)}</div>"
    )


def gallery(cards: Sequence[str], unfolded: int = MAX_UNFOLDED) -> str:
    """The first `unfolded` of the `cards`, and the rest in a collapsed section."""
    shown, folded = "".join(cards[:unfolded]), cards[unfolded:]
    if folded:
        more = counted(len(folded), "more column")
        shown += f"<details><summary>{more}</summary>{''.join(folded)}</details>"
    return f"<div>{shown}</div>"


def _chart(chart: Chart, sides: Sequence[str]) -> str:
    highest = max((share for bar in chart.bars for share in bar.shares), default=1)
    top = max(math.ceil(round(highest * 10, 6)), 1) / 10
    rows = [
        _row(f"<i>{chart.axis}</i>", f"<i>share of {chart.unit}</i>", "1px solid transparent"),
        *(_bars(bar, top, sides, chart.unit) for bar in chart.bars),
    ]
    if not chart.bars:
        rows.append(_row("<i>no rows</i>", "&nbsp;", _BORDER))
    ticks = "".join(
        f"<span style='{_BLOCK};width:{_BAR_WIDTH // 2}px;text-align:{side};border-top:{_BORDER}'>"
        f"{share:.0%}</span>"
        for side, share in (("left", 0), ("right", top))
    )
    return (
        f"<div style='display:inline-block;vertical-align:top;width:{_WIDTH}px;margin-right:6px;"
        f"font-size:11px;line-height:13px'>{''.join(rows)}"
        f"{_row('', ticks, '1px solid transparent')}</div>"
    )


def _bars(bar: Bar, top: float, sides: Sequence[str], unit: str) -> str:
    lines = []
    for index, (side, share) in enumerate(zip(sides, bar.shares, strict=True)):
        percent = ("≈" if index in bar.estimated else "") + _percent(share)
        width = max(round(share / top * _BAR_WIDTH), 1) if share else 0
        tooltip = escape(f"{bar.label}: {percent} of " + f"{side} {unit}".strip())
        lines.append(
            f'<div title="{tooltip}" style="font-size:10px;line-height:10px;height:10px">'
            f"<span style='display:inline-block;width:{width}px;height:8px;"
            f"background-color:{_COLOURS[side]}'></span> {escape(percent)}</div>"
        )
    label = f"<i>{escape(bar.label)}</i>" if bar.is_special else escape(bar.label)
    return _row(label, "".join(lines), _BORDER)


def _row(label: str, content: str, border: str) -> str:
    return (
        f"<div><span style='{_BLOCK};width:{_LABEL_WIDTH}px;margin-right:6px;text-align:right;"
        f"word-wrap:break-word'>{label}</span><div style='{_BLOCK};border-left:{border};"
        f"padding:2px 0;white-space:nowrap'>{content}</div></div>"
    )


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
