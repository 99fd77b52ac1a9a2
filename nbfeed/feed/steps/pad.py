"""Making cells of varying length dense."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array, Column, ColumnData
from nbfeed.columns.batch import loose_array
from nbfeed.columns.dense import DenseData
from nbfeed.columns.object_data import StringData
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import names, quote
from nbfeed.schema.fields import PLACE_OF, Field, Role, Schema
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType

_NEEDS_NAMES = "pad needs named features, to add its masks to. Pass x as a dict."


@dataclass(frozen=True)
class Pad:
    """`bare_target` is the key that names a target which is not in a dict.

    `spare` is added to each width that depends on the batch, to find the axes that vary.
    """

    values: dict[str, Any]
    length: int | None
    max_length: int | None
    bare_target: str | None
    spare: int = 0

    @classmethod
    def of(cls, values: Any, length: Any, max_length: Any, source: Schema) -> "Pad":
        if not isinstance(values, Mapping):
            raise TypeError(f"pad takes a dict such as {{'tokens': 0}}, but got {quote(values)}.")
        return cls(
            {key_of(key): value for key, value in values.items()},
            None if length is None else whole_number("length", length, 0),
            None if max_length is None else whole_number("max_length", max_length, 1),
            source.bare_name(Role.TARGET),
        )

    def __str__(self) -> str:
        return f"pad({names(self.values)})"

    def output(self, schema: Schema) -> Schema:
        """Raises for a mistake in the arguments."""
        if schema.forms[Role.FEATURE] == "array":
            raise TypeError(_NEEDS_NAMES)
        padded, masks = {}, []
        for key, value in self.values.items():
            _require_room(key, key in schema, schema.features)
            _require_lists(key, held := schema[key].type)
            _require_fit(key, value, held.numpy, held.dtype == "text")
            shape = (self.length, *held.shape[1:])
            dense = replace(held, shape=shape, has_missing=False, container=None)
            padded[id(schema[key])] = replace(schema[key], type=dense)
            masks.append(Field(f"{key}_mask", ColumnType("bool", (self.length,))))
        fields = [*(padded.get(id(field), field) for field in schema.fields), *masks]
        return replace(schema, fields=tuple(sorted(fields, key=lambda field: PLACE_OF[field.role])))

    def apply(self, batch: Batch) -> None:
        parts = list(batch.value) if isinstance(batch.value, tuple) else [batch.value]
        if not isinstance(parts[0], Mapping):
            raise TypeError(_NEEDS_NAMES)
        parts = [dict(part) if isinstance(part, Mapping) else part for part in parts]
        features, targets = parts[0], parts[1] if len(parts) > 1 else None
        for key in self.values:
            holder: Any = features
            place: Any = key
            if key not in features and isinstance(targets, dict):
                holder = targets
            elif key not in features and targets is not None and key == self.bare_target:
                holder, place = parts, 1
            _require_room(key, holder is parts or key in holder, features)
            known = batch.column_of(holder[place])
            dense, mask = self._dense(key, holder[place], None if known is None else known.type)
            holder[place], features[f"{key}_mask"] = dense, mask
            data = _typed(mask, ColumnType("bool"))
            batch.remember(mask, Column(Field(key, data.type), data))
            if known is not None:
                data = _typed(dense, known.type)
                batch.remember(dense, Column(replace(known.field, type=data.type), data))
        batch.value = tuple(parts) if isinstance(batch.value, tuple) else features

    def _dense(self, key: str, column: Any, known: ColumnType | None) -> tuple[Array, Array]:
        """`known` is None for a column that a map has made."""
        value = self.values[key]
        if known is not None:
            _require_lists(key, known)
        cells = [None if cell is None else loose_array(cell) for cell in column]
        if self.max_length is not None:
            cells = [c if c is None or not c.ndim else c[: self.max_length] for c in cells]
        filled = [cell for cell in cells if cell is not None and cell.size]
        if any(cell.ndim == 0 for cell in filled):
            _require_lists(key, ColumnType("object"))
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
                f"{self.length:,}. Raise the length, or pass max_length to cut such cells."
            )
        is_dense = getattr(column, "ndim", 1) > 1
        width = longest + self.spare * (not is_dense) if self.length is None else self.length
        dense = np.empty((len(cells), width, *inner), dtype)
        dense.fill(value)
        mask = np.arange(width) < lengths[:, None]
        if filled:
            dense[mask] = np.concatenate(filled)
        return dense, mask


def _typed(dense: Array, held: ColumnType) -> ColumnData:
    """A copy, since a later map may change the array."""
    if held.is_string:
        return StringData(dense, held.dtype)
    return DenseData(dense.copy(), like=ColumnType(held.dtype, zone=held.zone))


def _require_room(key: str, is_there: bool, features: Any) -> None:
    if f"{key}_mask" in features:
        raise ValueError(f"pad would replace {quote(key + '_mask')}. Rename that column.")
    if not is_there:
        raise ValueError(f"pad names {quote(key)}, but the features are {names(features)}.")


def _require_lists(key: str, held: ColumnType) -> None:
    if not held.shape:
        raise ValueError(f"pad needs a column of lists, but {quote(key)} holds single values.")
    if None in held.shape[1:]:
        raise ValueError(
            f"pad fills one axis, but the steps of {quote(key)} vary in length too. "
            "Make each cell an array in a map first."
        )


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
