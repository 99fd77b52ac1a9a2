"""The user's data and the fixes that were clicked, as Python source.

The fixed view is made by running the very lines that `code` shows, so the two cannot differ.
Keys and values enter those lines only as literals, and the lines only change copies.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.libraries import is_polars_frame
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.schema.encodings import Written
from nbfeed.schema.keys import key_of, unused_key
from nbfeed.sources.memory import labelled
from nbfeed.views.choices import RowChoice

IMPORTS = {"np": "numpy", "pd": "pandas", "pa": "pyarrow"}


@dataclass(frozen=True)
class Named:
    """A value, and the variable that holds it in the user's notebook, if one does.

    `expression` is the source text that gave it, where that is known.
    """

    name: str
    value: Any
    is_variable: bool = False
    expression: str | None = None


def definitions(given: Sequence[Named]) -> list[str]:
    """Lines that define the names that are no variables yet."""
    return [
        f"{named.name} = {named.expression}"
        if named.expression
        else f"# Set {named.name} to what was passed to inspect."
        for named in given
        if not named.is_variable
    ]


@dataclass(frozen=True)
class Fix:
    """A line that works on the copies of `sides` (0 is x), new keys for one, an encoding, or rows.

    `changed` names the columns whose values the line changes or takes away, and `reading` says how
    keys of a file are to be read.
    """

    label: str
    sides: tuple[int, ...] = ()
    line: str | None = None
    keys: tuple[str, ...] | None = None
    encoding: tuple[str, Written | None] | None = None
    filled: str | None = None
    changed: tuple[str, ...] = ()
    choice: RowChoice | None = None
    skips_damage: bool = False
    reading: tuple[tuple[str, RequestedEncoding], ...] = ()


@dataclass(frozen=True)
class Recipe:
    """`targets` names columns of x. It is None where `y` is data of its own, or absent."""

    x: Named
    y: Named | None = None
    targets: str | tuple[str, ...] | None = None
    fixes: tuple[Fix, ...] = ()

    @property
    def sides(self) -> list[Named]:
        return [self.x] if self.y is None else [self.x, self.y]

    def copy_name(self, side: int) -> str:
        return unused_key(f"fixed_{'xy'[side]}", [named.name for named in self.sides])

    def name_now(self, side: int) -> str:
        is_fixed = any(side in fix.sides for fix in self.fixes)
        return self.copy_name(side) if is_fixed else self.sides[side].name

    def with_fixes(self, fixes: Sequence[Fix]) -> "Recipe":
        return replace(self, fixes=tuple(fixes))

    def lines(self) -> list[str]:
        copies = [
            f"{self.copy_name(side)} = {_copy(named, self._new_keys(side))}"
            for side, named in enumerate(self.sides)
            if self.name_now(side) != named.name
        ]
        return copies + [fix.line for fix in self.fixes if fix.line is not None]

    def arguments(self) -> str:
        """`x, y` as they are passed to `Feed` once the lines have run."""
        targets = [] if self.targets is None else [repr(self.targets)]
        return ", ".join([*map(self.name_now, range(len(self.sides))), *targets])

    def run(self) -> tuple[Any, Any]:
        scope = {"np": np, "pd": pd, "pa": pa} | {named.name: named.value for named in self.sides}
        exec("\n".join(self.lines()), scope)
        return scope[self.name_now(0)], self.targets if self.y is None else scope[self.name_now(1)]

    def _new_keys(self, side: int) -> tuple[str, ...] | None:
        return next((m.keys for m in self.fixes if side in m.sides and m.keys is not None), None)


def _copy(named: Named, keys: tuple[str, ...] | None) -> str:
    """A dict of the same columns under text keys. A bare array is only ever replaced."""
    name, value = named.name, named.value
    if (pairs := labelled(value)) is None:
        return name
    if isinstance(value, pd.DataFrame | Mapping):
        if keys is None and all(type(label) is str for label, _ in pairs):
            return f"dict({name}.items())"
        columns = f"(column for _, column in {name}.items())"
    elif isinstance(value, np.ndarray):
        columns = f"({name}[field] for field in {name}.dtype.names)"
    elif is_polars_frame(value):
        columns = f"{name}.get_columns()"
    else:
        columns = f"pa.table({name}).columns"
    return f"dict(zip({list(keys or [key_of(label) for label, _ in pairs])!r}, {columns}))"
