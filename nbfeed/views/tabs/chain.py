"""Features, model, output, loss and target in a row, and whether each fits the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nbfeed.models.chain import ArrayInfo, Chain, Link
from nbfeed.views.cells import shown_label

_MAX_LISTED_ARRAYS = 4


@dataclass(frozen=True)
class ChainEntry:
    name: str
    lines: list[str]


@dataclass(frozen=True)
class ChainPart:
    """`link` is the one that leads to this part, and `codes` are the findings that it has."""

    title: str
    entries: list[ChainEntry]
    note: str
    link: Literal["fits", "misfit", "unchecked", "none"]
    codes: list[str]


def chain_view(chain: Chain) -> list[ChainPart]:
    def part(title: str, entries: list[ChainEntry], note: str, link: Link | None) -> ChainPart:
        codes = [code for its_link, code in chain.mismatches if its_link == link]
        if link is None or codes:
            return ChainPart(title, entries, note, "misfit" if codes else "none", codes)
        return ChainPart(
            title, entries, note, "unchecked" if link in chain.unchecked else "fits", []
        )

    takes = [_takes(one, len(chain.inputs) > 1) for one in chain.inputs[:_MAX_LISTED_ARRAYS]]
    losses = [ChainEntry(shown_label(name), []) for name in chain.losses]
    return [
        part("Features", _entries(chain.features), _more(chain.features), None),
        part(
            "Model",
            [ChainEntry(shown_label(chain.model), takes)],
            _more(chain.inputs),
            "features-model",
        ),
        part(
            "Output",
            _entries(chain.outputs),
            "range on one batch" if chain.outputs else "not run",
            None,
        ),
        part("Loss", losses, "" if losses else "not run", "output-loss"),
        part(
            "Target",
            _entries(chain.targets),
            _more(chain.targets) if chain.targets else "none",
            "loss-target",
        ),
    ]


def _takes(one: ArrayInfo, is_named: bool) -> str:
    name = f"{shown_label(one.name, 30)}: " * is_named
    return f"takes {name}{one.dtype} {one.shape_text}"


def _entries(arrays: Sequence[ArrayInfo]) -> list[ChainEntry]:
    entries = []
    for one in arrays[:_MAX_LISTED_ARRAYS]:
        ends = (
            [] if one.low is None or one.high is None else [f"{_end(one.low)} to {_end(one.high)}"]
        )
        lines = [f"{one.dtype} {one.shape_text}", ", ".join(filter(None, [one.activation, *ends]))]
        entries.append(ChainEntry(shown_label(one.name), list(filter(None, lines))))
    return entries


def _end(value: float) -> str:
    """A label or an id is told exactly, since it may be off by just one."""
    return f"{value:,.0f}" if float(value).is_integer() and abs(value) < 2**53 else f"{value:.4g}"


def _more(arrays: Sequence[ArrayInfo]) -> str:
    unlisted = len(arrays) - _MAX_LISTED_ARRAYS
    return f"and {unlisted:,} more" if unlisted > 0 else ""
