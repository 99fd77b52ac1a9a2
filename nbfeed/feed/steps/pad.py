"""Making cells of varying length dense."""

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from nbfeed.columns import Array, Column, ColumnData
from nbfeed.columns.batch import loose_array
from nbfeed.columns.convert import to_data
from nbfeed.columns.dense import DenseData
from nbfeed.columns.object_data import StringData
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.pad_axes import fill, masked_axes, refuse_excess_padding, varying_within
from nbfeed.feed.steps.step import Step
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import names, quote
from nbfeed.kinds.tokens import keys as token_keys
from nbfeed.schema.fields import PLACE_OF, Field, Role, Schema
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType, Shape

Mask = TypeVar("Mask")

_MASK_SUFFIXES = "_mask", "_inner_mask"
_NEEDS_NAMES = "pad needs named features, to add its masks to. Pass x as a dict."


@dataclass(frozen=True)
class Pad(Step):
    """The step that pads lists, and adds their masks to the features.

    `bare_target` is the key that names a target which is not in a dict. `spare` is added to each
    width that depends on the batch, to find the axes that vary.

    A language model's columns get only the masks that it takes, and are padded together.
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

    @property
    def padded_keys(self) -> Collection[str]:
        return {*self.values, *(k for key in self.values for k in token_keys.companions(key))}

    def widened(self) -> Self:
        return replace(self, spare=1)

    def output(self, schema: Schema) -> Schema | None:
        """The padded schema, or None for untyped cells. Raises for a mistake in the arguments."""
        if schema.forms[Role.FEATURE] == "array":
            raise TypeError(_NEEDS_NAMES)
        padded, masks = {}, []
        for key, value in self._with_token_columns(schema, lambda key: schema[key].type).items():
            _require_keys(key, key in schema, schema.features)
            if (column_type := schema[key].type).dtype == "object":
                return None
            _require_lists(key, column_type)
            if (dtype := _label_dtype(key, value, column_type.numpy)) != column_type.numpy:
                column_type = replace(column_type, dtype=dtype.name)
            _require_fit(key, value, dtype, column_type.dtype == "text")
            shape = (self.length, *column_type.shape[1:])
            dense = replace(
                column_type, shape=shape, has_missing=False, container=None, is_nested=False
            )
            padded[id(schema[key])] = _padded_field(schema[key], dense, column_type.varies_within)
            shapes: list[Shape] = [(self.length,)]
            if column_type.varies_within:
                shapes.append((self.length, *masked_axes(column_type)[1:]))
            for name, mask_dtype, mask_shape in _named_masks(key, shapes, schema):
                field = Field(name, ColumnType(mask_dtype, mask_shape))
                masks.append(_padded_field(field, field.type, len(mask_shape) > 1))
        fields = [*(padded.get(id(field), field) for field in schema.fields), *masks]
        return replace(schema, fields=tuple(sorted(fields, key=lambda field: PLACE_OF[field.role])))

    def apply(self, batch: Batch) -> None:
        parts = list(batch.value) if isinstance(batch.value, tuple) else [batch.value]
        if not isinstance(parts[0], Mapping):
            raise TypeError(_NEEDS_NAMES)
        parts = [dict(part) if isinstance(part, Mapping) else part for part in parts]
        features, targets = parts[0], parts[1] if len(parts) > 1 else None
        columns = {**(targets if isinstance(targets, dict) else {}), **features}
        if self.bare_target and targets is not None and not isinstance(targets, dict):
            columns.setdefault(self.bare_target, targets)

        def type_of(key: str) -> ColumnType:
            known = batch.column_of(columns[key])
            return to_data(columns[key], key).type if known is None else known.type

        step = replace(self, values=self._with_token_columns(columns, type_of))
        for key in step.values:
            holder: Any = features
            place: Any = key
            if key not in features and isinstance(targets, dict):
                holder = targets
            elif key not in features and targets is not None and key == self.bare_target:
                holder, place = parts, 1
            _require_keys(key, holder is parts or key in holder, features)
            holder[place] = step._padded(batch, key, holder[place], features, columns)
        batch.value = tuple(parts) if isinstance(batch.value, tuple) else features

    def _with_token_columns(
        self, keys: Container[str], type_of: Callable[[str], ColumnType]
    ) -> dict[str, Any]:
        """The fill values, with those of the lists that belong to any `input_ids` among them."""
        values = dict(self.values)
        for key in self.values:
            for other, value in token_keys.companions(key).items():
                if key in keys and other in keys and other not in values:
                    column_type = type_of(other)
                    # Labels of a fixed width are a row's classes, unless the ids have it too.
                    is_of_tokens = column_type.ragged or column_type.shape == type_of(key).shape
                    if is_of_tokens or (column_type.shape and value != token_keys.IGNORED_LABEL):
                        values[other] = value
        return values

    def _padded(
        self, batch: Batch, key: str, column: Any, features: dict[str, Any], keys: Container[str]
    ) -> Array:
        """The column as a dense array. Its masks are added to `features`."""
        known = batch.column_of(column)
        if known is None:
            varying = varying_within(to_data(column, key)) if _are_unlike(column) else None
        else:
            varying = varying_within(known.data)
        if varying is None:
            column_type = None if known is None else known.type
            dense, *masks = self._dense(key, column, column_type)
        else:
            column_type, (dense, *masks) = varying.type, self._dense_within(key, varying)
        # What a map has made may vary in some batches only, and all must have the same keys.
        for name, dtype, is_real in _named_masks(key, masks[: 1 if known is None else 2], keys):
            mask = features[name] = is_real.astype(dtype, copy=False)
            data = _typed(mask, ColumnType(dtype))
            field = _padded_field(Field(key, data.type), data.type, mask.ndim > 2)
            batch.remember(mask, Column(field, data))
        if known is not None and column_type is not None:
            data = _typed(dense, column_type)
            field = _padded_field(known.field, data.type, varying is not None)
            batch.remember(dense, Column(field, data))
        return dense

    def _dense_within(self, key: str, data: ColumnData) -> tuple[Array, Array, Array]:
        value, chunk = self.values[key], data.chunk(slice(0, data.length))
        _require_fit(key, value, chunk.type.numpy, chunk.type.dtype == "text")
        lengths = chunk.lengths().clip(0, self.max_length)
        width = self._width(key, lengths, data.type.shape[0])
        dense, inner_mask = fill(key, chunk, value, lengths, width, self.spare)
        return dense, np.arange(width) < lengths[:, None], inner_mask

    def _width(self, key: str, lengths: Array, fixed: int | None) -> int:
        """The length to pad to. A `fixed` one also holds if all cells of the batch are missing."""
        longest = int(lengths.max(initial=0))
        if self.length is not None and longest > self.length:
            raise ValueError(
                f"{quote(key)} has a cell of length {longest:,}, but pad was given length="
                f"{self.length:,}. Raise the length, or pass max_length to cut such cells."
            )
        if self.length is not None:
            return self.length
        return longest + self.spare if fixed is None else min(fixed, self.max_length or fixed)

    def _dense(self, key: str, column: Any, known: ColumnType | None) -> tuple[Array, Array]:
        """The padded cells and their mask. `known` is None for a column that a map has made."""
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
        _require_fit(key, value, dtype := _label_dtype(key, value, dtype), is_text)

        lengths = np.array([0 if cell is None else len(cell) for cell in cells], np.int64)
        is_dense = getattr(column, "ndim", 1) > 1
        fixed = column.shape[1] if is_dense else None if known is None else known.shape[0]
        width = self._width(key, lengths, fixed)
        shape = len(cells), width, *inner
        if self.length is None:
            refuse_excess_padding(key, shape, dtype.itemsize, sum(cell.size for cell in filled))
        dense = np.empty(shape, dtype)
        dense.fill(value)
        mask = np.arange(width) < lengths[:, None]
        if filled:
            dense[mask] = np.concatenate(filled)
        return dense, mask


def _named_masks(key: str, masks: list[Mask], keys: Container[str]) -> list[tuple[str, str, Mask]]:
    """The key and dtype of each mask to add, of those of a column's steps and of its elements."""
    if not token_keys.is_token_key(key, keys):
        return [
            (key + suffix, "bool", mask)
            for suffix, mask in zip(_MASK_SUFFIXES, masks, strict=False)
        ]
    name = token_keys.attention_key(key)
    if name is None or name in keys or token_keys.is_packed(key, keys):
        return []
    return [(name, "int64", masks[-1])]


def _label_dtype(key: str, value: Any, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The `dtype`, but int64 for a language model's labels, which torch's losses need."""
    is_ignored = isinstance(value, int) and value == token_keys.IGNORED_LABEL
    are_labels = is_ignored and token_keys.name_of(key) == token_keys.LABELS
    return np.dtype(np.int64) if are_labels and dtype.kind in "iu" and dtype != np.uint64 else dtype


def _are_unlike(column: Any) -> bool:
    """Whether cells differ beyond their first axis."""
    if getattr(column, "ndim", 1) > 1:
        return False
    try:
        return len({np.shape(c)[1:] for c in column if c is not None and np.size(c)}) > 1
    except ValueError:  # NumPy makes no array of lists that differ in length
        return True


def _padded_field(field: Field, dense: ColumnType, any_axis_may_vary: bool) -> Field:
    """The field of a padded column. If several axes vary, it is exported as tensors."""
    if not any_axis_may_vary:
        return replace(field, type=dense)
    return replace(
        field, type=replace(dense, any_axis_may_vary=True), encoding="tensor", stored_key=None
    )


def _typed(dense: Array, column_type: ColumnType) -> ColumnData:
    """A typed copy of the array, since a later map may change the array itself."""
    if column_type.is_string:
        return StringData(dense, column_type.dtype)
    dtype = "int64" if dense.dtype == np.int64 else column_type.dtype  # labels may have widened
    return DenseData(dense.copy(), like=ColumnType(dtype, zone=column_type.zone)).as_arrays()


def _require_keys(key: str, is_there: bool, features: Any) -> None:
    if taken := [key + suffix for suffix in _MASK_SUFFIXES if key + suffix in features]:
        raise ValueError(f"pad would replace {quote(taken[0])}. Rename that column.")
    if not is_there:
        raise ValueError(f"pad names {quote(key)}, but the features are {names(features)}.")


def _require_lists(key: str, column_type: ColumnType) -> None:
    if not column_type.shape:
        raise ValueError(f"pad needs a column of lists, but {quote(key)} holds single values.")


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
        type_name = "text or bytes" if dtype.kind == "O" else dtype.name
        raise ValueError(
            f"pad cannot fill {quote(key)} with {quote(value)}: its cells hold {type_name}. "
            "Give a value of that type."
        )
