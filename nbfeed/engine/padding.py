"""Making cells of varying length dense."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.columns import Array, ColumnType, Table
from nbfeed.columns.batch import loose_array
from nbfeed.columns.collect import key_of
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import names, quote


@dataclass(frozen=True)
class Padding:
    """A step of a feed. `types` is empty after a map, which may have changed any column."""

    values: dict[str, Any]
    length: int | None
    types: dict[str, ColumnType]
    bare_target: str | None

    @classmethod
    def planned(cls, values: Any, length: Any, table: Table, is_mapped: bool) -> "Padding":
        if not isinstance(values, Mapping):
            raise TypeError(f"pad takes a dict such as {{'tokens': 0}}, but got {quote(values)}.")
        padding = cls(
            {key_of(key): value for key, value in values.items()},
            None if length is None else whole_number("length", length, 0),
            {} if is_mapped else {column.key: column.type for column in table.columns},
            table.layout.targets[0] if table.bare_y else None,
        )
        if not is_mapped:  # a mistake in the arguments shows now, not at the first batch
            no_rows = np.zeros(0, np.int64)
            padding(table.layout.nest([column.data.batch(no_rows) for column in table.columns]))
        return padding

    def __str__(self) -> str:
        return f"pad({names(self.values)})"

    def __call__(self, batch: Any) -> Any:
        parts = list(batch) if isinstance(batch, tuple) else [batch]
        if not isinstance(parts[0], Mapping):
            raise TypeError("pad needs named features, to add its masks to. Pass x as a dict.")
        parts = [dict(part) if isinstance(part, Mapping) else part for part in parts]
        features, targets = parts[0], parts[1] if len(parts) > 1 else None
        for key, value in self.values.items():
            if f"{key}_mask" in features:
                raise ValueError(f"pad would replace {quote(key + '_mask')}. Rename that column.")
            if key in features:
                features[key], mask = self._dense(key, features[key], value)
            elif isinstance(targets, dict) and key in targets:
                targets[key], mask = self._dense(key, targets[key], value)
            elif targets is not None and key == self.bare_target:
                parts[1], mask = self._dense(key, targets, value)
            else:
                raise ValueError(f"pad names {quote(key)}, but the features are {names(features)}.")
            features[f"{key}_mask"] = mask
        return tuple(parts) if isinstance(batch, tuple) else features

    def _dense(self, key: str, column: Any, value: Any) -> tuple[Array, Array]:
        cells = [None if cell is None else loose_array(cell) for cell in column]
        filled = [cell for cell in cells if cell is not None and cell.size]
        known = self.types.get(key)
        if (known is not None and not known.shape) or any(cell.ndim == 0 for cell in filled):
            raise ValueError(f"pad needs a column of lists, but {quote(key)} holds single values.")
        if known is not None:
            dtype, inner = known.numpy, tuple(length or 0 for length in known.shape[1:])
        else:
            models = (
                filled or [cell for cell in cells if cell is not None] or [loose_array([value])]
            )
            dtype, inner = np.result_type(*{cell.dtype for cell in models}), models[0].shape[1:]
        is_text = (
            known.dtype == "text" if known else bool(filled) and isinstance(filled[0].flat[0], str)
        )
        _require_fit(key, value, dtype, is_text)

        lengths = np.array([0 if cell is None else len(cell) for cell in cells], np.int64)
        longest = int(lengths.max(initial=0))
        if self.length is not None and longest > self.length:
            raise ValueError(
                f"{quote(key)} has a cell of length {longest:,}, but pad was given length="
                f"{self.length:,}. Raise the length, or shorten the cells in a map first."
            )
        width = longest if self.length is None else self.length
        dense = np.empty((len(cells), width, *inner), dtype)
        dense.fill(value)
        mask = np.arange(width) < lengths[:, None]
        if filled:
            dense[mask] = np.concatenate(filled)
        return dense, mask


def _require_fit(key: str, value: Any, dtype: np.dtype[Any], is_text: bool) -> None:
    if dtype.kind == "O":
        fits = isinstance(value, str if is_text else bytes | str)
    elif isinstance(value, str | bytes) or value is None or np.ndim(value):
        fits = False
    else:
        with np.errstate(all="ignore"):
            stored = np.asarray(value).astype(dtype)
        is_rounded = dtype.kind == "f" and np.isfinite(stored) == np.isfinite(value)
        fits = dtype.kind in "mM" or bool(is_rounded or stored.item() == value)
    if not fits:
        held = "text or bytes" if dtype.kind == "O" else dtype.name
        raise ValueError(
            f"pad cannot fill {quote(key)} with {quote(value)}: its cells hold {held}. "
            "Give a value of that type."
        )
