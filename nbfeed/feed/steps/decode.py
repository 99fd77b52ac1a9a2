"""The step of `decode_images`: it finds a batch's images and masks, and replaces them by arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array, Column, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.dense import DenseData
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.step import Step
from nbfeed.findings import SHOWN_ROWS, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import joined, names, quote
from nbfeed.kinds.images.columns import ImageColumn
from nbfeed.kinds.images.decoding import (
    SAMPLED_ROWS,
    decode_cells,
    holds_lists,
    image_keys,
    is_list,
    output_shape,
)
from nbfeed.kinds.images.keys import box_keys
from nbfeed.kinds.masks.columns import is_declared, is_mask_key, may_be_mask
from nbfeed.kinds.masks.pixels import decode_masks, decoded_dtype
from nbfeed.kinds.problems import BadRows, Case, UndecodableError, row_name
from nbfeed.schema.fields import Field, Role, Schema
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType
from nbfeed.sources.batches import as_array

_NO_IMAGES = (
    "decode_images finds no images among {}. It takes encoded images, Pillow images and uint8 "
    "arrays; for paths, use nbfeed.files. To choose a column yourself, pass keys."
)


@dataclass(frozen=True)
class DecodeImages(Step):
    """Decodes the columns `keys` to `shape`.

    With no `keys`, they are chosen in each batch, where those in `likely` count if they are bytes.
    `masks` has the source's columns of masks, each with the dtype that it is decoded to.
    """

    shape: tuple[int, int, int]
    crops: bool
    keys: tuple[str, ...] | None
    bare_names: tuple[str, str]
    likely: tuple[str, ...] = ()
    masks: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, spec: FeedSpec, size: Any, keys: Any, channels: Any, fit: Any) -> "DecodeImages":
        shape = output_shape(size, channels)
        if fit not in ("stretch", "crop"):
            raise ValueError(f"fit must be 'stretch' or 'crop', but got {quote(fit)}.")
        source = spec.source.schema
        bare = (
            source.bare_name(Role.FEATURE) or "features",
            source.bare_name(Role.TARGET) or "target",
        )
        step = cls(shape, fit == "crop", None, bare, masks=_source_masks(spec))
        if keys is not None:
            listed = keys if isinstance(keys, list | tuple) else [keys]
            return replace(step, keys=tuple(dict.fromkeys(map(key_of, listed))))
        detected = _source_keys(spec, dict(step.masks))
        if spec.schema is None:
            return replace(step, likely=detected)
        if not detected:
            raise ValueError(_NO_IMAGES.format(names(source.features)))
        return replace(step, keys=(*detected, *dict(step.masks)))

    @property
    def decoded_keys(self) -> tuple[str, ...]:
        return self.keys or ()

    def __str__(self) -> str:
        return f"decode_images({self.shape[:2]})"

    def output(self, schema: Schema) -> Schema:
        """Raises for a mistake in the arguments."""
        keys = self._checked(self.keys or (), schema)

        def decoded(column: Field) -> Field:
            if dtype := dict(self.masks).get(column.name):
                return _as_pixels(column, ColumnType(dtype, self.shape[:2]))
            outer = column.shape if column.dtype == "bytes" else column.shape[:-3]
            return _as_pixels(column, ColumnType("uint8", (*outer, *self.shape)))

        fields = (decoded(column) if column.name in keys else column for column in schema.fields)
        return replace(schema, fields=tuple(fields))

    def apply(self, batch: Batch) -> None:
        inputs = batch.value if isinstance(batch.value, tuple) else (batch.value,)
        sides = [
            {key_of(label): value for label, value in part.items()}
            if isinstance(part, Mapping)
            else {bare: part}
            for part, bare in zip(inputs, self.bare_names, strict=False)
        ]
        columns = {key: value for side in reversed(sides) for key, value in side.items()}
        keys, masks = self.keys, dict(self.masks)
        if batch.is_mapped:
            masks = _mask_dtypes(columns, masks)
        if keys is None:
            features = {key: value for key, value in sides[0].items() if key not in masks}
            if not (keys := image_keys(features, self.likely)):
                raise ValueError(_NO_IMAGES.format(names(sides[0])))
            keys += tuple(masks)
        decoded = {
            key: self._masks(batch, key, columns[key], masks[key])
            if key in masks
            else self._images(batch, key, columns[key])
            for key in self._checked(keys, columns)
        }
        parts = [
            {label: decoded.get(key_of(label), value) for label, value in part.items()}
            if isinstance(part, Mapping)
            else decoded.get(bare, part)
            for part, bare in zip(inputs, self.bare_names, strict=False)
        ]
        batch.value = (*parts, *inputs[2:]) if isinstance(batch.value, tuple) else parts[0]

    def _checked(self, keys: tuple[str, ...], columns: Collection[str]) -> tuple[str, ...]:
        if absent := [key for key in keys if key not in columns]:
            raise ValueError(f"keys names {names(absent)}, but the columns are {names(columns)}.")
        if self.crops and (boxes := box_keys(columns)):
            raise ValueError(
                f"fit='crop' would leave the boxes in {names(boxes, 2)} behind. Use fit='stretch', "
                "which keeps boxes that are fractions true, or drop them in a map first."
            )
        return keys

    def _masks(self, batch: Batch, key: str, value: Any, dtype: str) -> Array:
        origin = batch.column_of(value)
        out, problems = decode_masks(list(_cells(value)), self.shape[:2], dtype, crops=self.crops)
        if problems:
            problems = dict(sorted(problems.items()))
            self._refuse(_refusal("bad-mask", batch, key, origin, problems), list(problems))
        return _remembered(batch, out, origin)

    def _images(self, batch: Batch, key: str, value: Any) -> Array:
        column, origin = _cells(value), batch.column_of(value)
        are_lists = any(map(is_list, column)) or bool(origin and holds_lists(origin.type))
        lists = [cell if are_lists and cell is not None else [cell] for cell in column]
        cells, starts = (
            [cell for images in lists for cell in images],
            starts_of(list(map(len, lists))),
        )
        out, problems = decode_cells(cells, self.shape, crops=self.crops)
        if problems:
            rows = np.searchsorted(starts, sorted(problems), "right") - 1
            described = dict(zip(rows.tolist(), map(problems.get, sorted(problems)), strict=True))
            self._refuse(_refusal("bad-image", batch, key, origin, described), list(described))
        if are_lists and (np.ndim(value) if isinstance(value, np.ndarray) else 1) == 1:
            return object_array(np.split(out, starts[1:-1]), len(lists))
        out = out.reshape(*np.shape(column)[:2], *self.shape) if are_lists else out
        return _remembered(batch, out, origin)

    def _refuse(self, error: UndecodableError, indices: list[int]) -> None:
        raise error


@dataclass(frozen=True)
class TryImages(DecodeImages):
    """Turns each batch into a mask of the rows that decode. `cases` collects the others."""

    cases: list[Case] = field(default_factory=list)
    _bad_rows: list[int] = field(default_factory=list)

    def apply(self, batch: Batch) -> None:
        self._bad_rows.clear()
        super().apply(batch)
        batch.value, batch.weights = ~np.isin(np.arange(batch.rows), self._bad_rows), None

    def describe(self) -> str:
        return BadRows(len(self.cases), self.cases[:SHOWN_ROWS]).listing()

    def _refuse(self, error: UndecodableError, indices: list[int]) -> None:
        self.cases.extend(error.cases)
        self._bad_rows.extend(indices)


def _cells(value: Any) -> Any:
    return value if isinstance(value, np.ndarray | list) else as_array(value)


def _remembered(batch: Batch, out: Array, origin: Column | None) -> Array:
    if origin is not None:
        data = DenseData(out)
        batch.remember(out, Column(_as_pixels(origin.field, data.type), data))
    return out


def _as_pixels(column: Field, pixel_type: ColumnType) -> Field:
    return replace(column, type=pixel_type, content=None, encoding=None)


def _sample(spec: FeedSpec) -> Table:
    plan = spec.plan
    return spec.source.take(plan.positions(np.arange(min(SAMPLED_ROWS, len(plan.source)))))


def _mask_dtypes(columns: Mapping[str, Any], known: Collection[str] = ()) -> dict[str, str]:
    """The columns of a batch that hold masks and are named so or `known`, with their new dtypes."""
    named = {k: _cells(v) for k, v in columns.items() if k in known or is_mask_key(k)}
    sampled = {k: v[:SAMPLED_ROWS] for k, v in named.items() if getattr(v, "ndim", 1)}
    return {k: decoded_dtype(cells) for k, cells in sampled.items() if any(map(may_be_mask, cells))}


def _source_masks(spec: FeedSpec) -> tuple[tuple[str, str], ...]:
    fields = spec.source.schema.fields
    masks = {field.name: "int64" for field in fields if is_declared(field)}
    if unsure := {f.name for f in fields if is_mask_key(f.name) and f.name not in masks}:
        table = _sample(spec)
        columns = (column for column in table.columns if column.key in unsure)
        masks |= _mask_dtypes({c.key: c.data.batch(slice(0, table.rows)) for c in columns})
    return tuple(masks.items())


def _source_keys(spec: FeedSpec, masks: Collection[str]) -> tuple[str, ...]:
    features = [f for f in spec.source.schema.fields if f.is_feature and f.name not in masks]
    declared = tuple(field.name for field in features if field.is_image)
    dtypes = ("bytes", "object") if declared else ("bytes", "object", "uint8")
    unsure = {f.name for f in features if f.dtype in dtypes and not f.is_image}
    if not unsure:
        return declared
    table = _sample(spec)
    if not table.rows:
        return (*declared, *(key for key in unsure if table.schema[key].dtype == "bytes"))
    sampled = {c.key: c.data.batch(slice(0, table.rows)) for c in table.features if c.key in unsure}
    return (*declared, *image_keys(sampled))


def _refusal(
    code: str, batch: Batch, key: str, known: Column | None, problems: dict[int, Any]
) -> UndecodableError:
    indices, source = np.array(list(problems)), batch.source
    origin = next((c for c in source.columns if known and c.data is known.data), None)
    if origin is None:  # a map has made the column, so its rows may not be the source's
        rows, files, described = [], [], [f"row {index} of the batch" for index in indices]
    else:
        rows = source.positions_of(indices).tolist()
        files = ImageColumn(source, origin.key).file_names(indices)
        described = list(map(row_name, rows, files))
    listed = [
        Text(name, f" {problem}")
        for name, problem in zip(described, problems.values(), strict=True)
    ]
    refusal = finding(
        code,
        Text(f"decode_images cannot decode {quote(key)}: ", joined(listed, 5)),
        "replace them, or leave their rows out with on_error='skip'; nbfeed.check finds them all",
        keys=[key],
        count=len(problems),
        rows=rows,
        severity="error",
    )
    error = UndecodableError([refusal])
    error.step, error.cases = "decode_images", list(map(Case, rows, files, problems.values()))
    return error
