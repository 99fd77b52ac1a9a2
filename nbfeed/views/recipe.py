"""The user's data and the fixes that were clicked, as Python source.

The fixed view is made by running the very lines that `code` shows, so the two cannot differ.
Keys and values enter those lines only as literals, and the lines only change copies.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Rows
from nbfeed.columns.libraries import is_polars_frame
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.schema.encodings import Written
from nbfeed.schema.keys import key_of, unused_key
from nbfeed.sources.memory import labelled
from nbfeed.storage.store_paths import StorePath
from nbfeed.views.choices import RowChoice

IMPORTS = {"np": "numpy", "pd": "pandas", "pa": "pyarrow"}


@dataclass(frozen=True)
class Named:
    """A value, and the variable that holds it in the user's notebook, if one does.

    `expression` is the source text that gives it, where that is known. `is_random` says that the
    text which the user wrote would give another value each time.
    """

    name: str
    value: Any
    is_variable: bool = False
    expression: str | None = None
    is_random: bool = False

    @property
    def definition(self) -> str:
        """The line that defines the name, or a comment that asks the user to."""
        if self.expression:
            return f"{self.name} = {self.expression}"
        reason = " It was drawn at random, so keep it in a variable." if self.is_random else ""
        return f"# Set {self.name} to what was passed to inspect.{reason}"


def definitions(values: Sequence[Named]) -> list[str]:
    """Lines that define the names that are not variables in the notebook."""
    return [named.definition for named in values if not named.is_variable]


@dataclass(frozen=True)
class StoreAccess:
    """How code reaches inspected files in a store: one of their paths, and the `filesystem`."""

    path: StorePath | None = None
    filesystem: Named | None = None

    @property
    def option(self) -> str:
        return "" if self.filesystem is None else f", filesystem={self.filesystem.name}"


@dataclass(frozen=True)
class Script:
    """The source text that makes a feed: `lines`, then `arguments` for `Feed`, then `calls`."""

    lines: list[str]
    arguments: str
    is_feed: bool = False  # whether the arguments are a feed already
    options: dict[str, Any] | None = None  # the options that reproduce the batches
    calls: tuple[str, ...] = ()  # calls that select rows
    feed_options: dict[str, Any] | None = None  # the options that the user's feed has


@dataclass(frozen=True)
class Fix:
    """One edit of the data. Each kind of fix sets only some of the fields."""

    label: str
    sides: tuple[int, ...] = ()  # the copies that it changes: 0 is x and 1 is y
    line: str | None = None  # Python that changes them
    keys: tuple[str, ...] | None = None  # new keys for a side
    encoding: tuple[str, Written | None] | None = None
    filled: str | None = None  # the column whose missing values it fills
    # The same fill, with a value from those rows alone.
    refill: Callable[[Rows], "Fix"] | None = field(default=None, compare=False)
    was_refilled: bool = False  # with another value than the user saw
    changed: tuple[str, ...] = ()  # the columns that it changes or drops
    choice: RowChoice | None = None
    reading: tuple[tuple[str, RequestedEncoding], ...] = ()  # encodings to read a file's keys with

    def refilled(self, rows: Rows) -> "Fix":
        """The fix, with its value from these `rows` alone if it is a fill."""
        if self.refill is None:
            return self
        fix = self.refill(rows)
        return replace(fix, was_refilled=self.was_refilled or fix.line != self.line)


SKIP_DAMAGE = Fix("Skip the damaged records")


@dataclass(frozen=True)
class Offer:
    """A button for a fix. `make` runs only on a click, since it may need a pass over the data."""

    label: str
    make: Callable[[], Fix]

    @classmethod
    def of(cls, fix: Fix) -> "Offer":
        return cls(fix.label, lambda: fix)


@dataclass(frozen=True)
class Recipe:
    """The user's `x` and `y`, and their fixes. `targets` names columns of x if there is no `y`."""

    x: Named
    y: Named | None = None
    targets: str | tuple[str, ...] | None = None
    fixes: tuple[Fix, ...] = ()

    @property
    def sides(self) -> list[Named]:
        return [self.x] if self.y is None else [self.x, self.y]

    def copy_name(self, side: int) -> str:
        return unused_key(f"fixed_{'xy'[side]}", [named.name for named in self.sides])

    def current_name(self, side: int) -> str:
        is_fixed = any(side in fix.sides for fix in self.fixes)
        return self.copy_name(side) if is_fixed else self.sides[side].name

    def lines(self) -> list[str]:
        copies = [
            f"{self.copy_name(side)} = {_copy(named, self._new_keys(side))}"
            for side, named in enumerate(self.sides)
            if self.current_name(side) != named.name
        ]
        return copies + [fix.line for fix in self.fixes if fix.line is not None]

    def arguments(self) -> str:
        """`x, y` as they are passed to `Feed` once the lines have run."""
        targets = [] if self.targets is None else [repr(self.targets)]
        return ", ".join([*map(self.current_name, range(len(self.sides))), *targets])

    def run(self) -> tuple[Any, Any]:
        scope = {"np": np, "pd": pd, "pa": pa} | {named.name: named.value for named in self.sides}
        exec("\n".join(self.lines()), scope)
        y = self.targets if self.y is None else scope[self.current_name(1)]
        return scope[self.current_name(0)], y

    def _new_keys(self, side: int) -> tuple[str, ...] | None:
        return next((f.keys for f in self.fixes if side in f.sides and f.keys is not None), None)


def _copy(named: Named, keys: tuple[str, ...] | None) -> str:
    """Source text for a dict of the same columns. A bare array is replaced, so needs no copy."""
    name, value = named.name, named.value
    if (pairs := labelled(value)) is None:
        return name
    if isinstance(value, pd.DataFrame | Mapping):
        if keys is None and all(type(label) is str for label, _ in pairs):
            return f"dict({name}.items())"
        columns = f"(column for _, column in {name}.items())"
    elif isinstance(value, np.ndarray):
        columns = f"({name}[field] for field in {name}.dtype.names)"
    elif isinstance(value, list):
        label = unused_key("label", [name])
        labels = [label for label, _ in pairs]
        columns = f"([row.get({label}) for row in {name}] for {label} in {labels!r})"
    elif is_polars_frame(value):
        columns = f"{name}.get_columns()"
    else:
        columns = f"pa.table({name}).columns"
    return f"dict(zip({list(keys or [key_of(label) for label, _ in pairs])!r}, {columns}))"
