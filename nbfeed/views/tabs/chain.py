"""Features, model, output, loss and target in a row, and whether each fits the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nbfeed.models.chain import ArrayInfo, Chain, Link
from nbfeed.views.cells import shown_label

_MAX_LISTED_ARRAYS = 4
_STACKING_NOTE = "needs one matrix, but a feed gives a dict: use feed.transform"


@dataclass(frozen=True)
class ChainEntry:
    name: str
    lines: list[str]


@dataclass(frozen=True)
class ChainPart:
    """One box of the diagram. `link` leads into the box, and `codes` are that link's findings."""

    title: str
    entries: list[ChainEntry]
    note: str
    link: Literal["fits", "mismatch", "unchecked", "none"]
    codes: list[str]


def chain_view(chain: Chain) -> list[ChainPart]:
    def part(title: str, entries: list[ChainEntry], note: str, link: Link | None) -> ChainPart:
        codes = [code for its_link, code in chain.mismatches if its_link == link]
        if link is not None and link == chain.needs_stacking:
            return ChainPart(title, entries, _STACKING_NOTE, "mismatch", codes)
        if link is None or codes:
            return ChainPart(title, entries, note, "mismatch" if codes else "none", codes)
        is_checked = link not in chain.unchecked
        return ChainPart(title, entries, note, "fits" if is_checked else "unchecked", [])

    takes = [_takes(array, len(chain.inputs) > 1) for array in chain.inputs[:_MAX_LISTED_ARRAYS]]
    losses = [ChainEntry(shown_label(name), []) for name in chain.losses]
    model = [ChainEntry(shown_label(chain.model), takes)]
    output_note = "range on one batch" if chain.outputs else "not run"
    target_note = _more(chain.targets) if chain.targets else "none"
    return [
        part("Features", _entries(chain.features), _more(chain.features), None),
        part("Model", model, _more(chain.inputs), "features-model"),
        part("Output", _entries(chain.outputs), output_note, None),
        part("Loss", losses, "" if losses else "not run", "output-loss"),
        part("Target", _entries(chain.targets), target_note, "loss-target"),
    ]


def _takes(array: ArrayInfo, is_named: bool) -> str:
    name = f"{shown_label(array.name, 30)}: " if is_named else ""
    return f"takes {name}{array.dtype} {array.shape_text}"


def _entries(arrays: Sequence[ArrayInfo]) -> list[ChainEntry]:
    entries = []
    for array in arrays[:_MAX_LISTED_ARRAYS]:
        notes = [array.activation] if array.activation else []
        if array.low is not None and array.high is not None:
            notes.append(f"{_end(array.low)} to {_end(array.high)}")
        lines = [f"{array.dtype} {array.shape_text}", ", ".join(notes)]
        entries.append(ChainEntry(shown_label(array.name), list(filter(None, lines))))
    return entries


def _end(value: float) -> str:
    """A label or an id is shown exactly, since it may be off by just one."""
    return f"{value:,.0f}" if float(value).is_integer() and abs(value) < 2**53 else f"{value:.4g}"


def _more(arrays: Sequence[ArrayInfo]) -> str:
    unlisted = len(arrays) - _MAX_LISTED_ARRAYS
    return f"and {unlisted:,} more" if unlisted > 0 else ""
