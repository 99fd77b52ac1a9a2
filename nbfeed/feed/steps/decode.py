"""Encoded images, Pillow images and arrays of any size, as one array of pixels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array, Column
from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import positions
from nbfeed.columns.dense import DenseData
from nbfeed.columns.libraries import is_instance
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.step import Step
from nbfeed.findings import DataError, finding
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.text import Text
from nbfeed.findings.wording import joined, names, quote
from nbfeed.kinds.images.cells import companions_in, file_names, row_name
from nbfeed.kinds.images.headers import MAX_PIXELS, BadImageError, header_of
from nbfeed.kinds.images.keys import box_keys
from nbfeed.kinds.images.pixels import MODES, pixels_of, resize
from nbfeed.runtime.threads import run_on_all_cores
from nbfeed.schema.fields import Role, Schema
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType
from nbfeed.sources.leaves import as_array

_SAMPLED_ROWS = 16
_NO_IMAGES = (
    "decode_images finds no images among {}. It takes encoded images, Pillow images and uint8 "
    "arrays; for paths, use nbfeed.files. To choose a column yourself, pass keys."
)


class UndecodableError(DataError):
    """`cases` has the source row, the file and the problem of each image, where those are known."""

    cases: Sequence[tuple[int, str | None, str]] = ()


@dataclass(frozen=True)
class DecodeImages(Step):
    """With no `keys`, each batch tells, and the columns in `likely` count while they are bytes."""

    shape: tuple[int, int, int]
    crops: bool
    keys: tuple[str, ...] | None
    bare_names: tuple[str, str]
    likely: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: FeedSpec, size: Any, keys: Any, channels: Any, fit: Any) -> "DecodeImages":
        if not isinstance(size, tuple | list) or len(size) != 2:
            raise TypeError(f"size must be (height, width), but got {quote(size)}.")
        height, width = (whole_number("Each side of size", side, 1) for side in size)
        if height * width > MAX_PIXELS:
            raise ValueError(f"size can have at most {MAX_PIXELS:,} pixels, but got {size}.")
        if whole_number("channels", channels, None) not in MODES:
            raise ValueError(f"channels must be 1, 3 or 4, but got {channels}.")
        if fit not in ("stretch", "crop"):
            raise ValueError(f"fit must be 'stretch' or 'crop', but got {quote(fit)}.")
        source = given.source.schema
        bare = (
            source.bare_name(Role.FEATURE) or "features",
            source.bare_name(Role.TARGET) or "target",
        )
        step = cls((height, width, int(channels)), fit == "crop", None, bare)
        if keys is not None:
            listed = keys if isinstance(keys, list | tuple) else [keys]
            return replace(step, keys=tuple(dict.fromkeys(map(key_of, listed))))
        found = _source_keys(given)
        if given.schema is None:
            return replace(step, likely=found)
        if not found:
            raise ValueError(_NO_IMAGES.format(names(source.features)))
        return replace(step, keys=found)

    @property
    def decoded_keys(self) -> tuple[str, ...]:
        return self.keys or ()

    def __str__(self) -> str:
        return f"decode_images({self.shape[:2]})"

    def output(self, schema: Schema) -> Schema:
        """Raises for a mistake in the arguments."""
        keys = self._checked(self.keys or (), schema)
        fields = []
        for one in schema.fields:
            if one.name in keys:
                outer = one.shape if one.dtype == "bytes" else one.shape[:-3]
                held = ColumnType("uint8", (*outer, *self.shape))
                one = replace(one, type=held, is_image=False, encoding=None)
            fields.append(one)
        return replace(schema, fields=tuple(fields))

    def apply(self, batch: Batch) -> None:
        given = batch.value if isinstance(batch.value, tuple) else (batch.value,)
        sides = [
            {key_of(label): value for label, value in part.items()}
            if isinstance(part, Mapping)
            else {bare: part}
            for part, bare in zip(given, self.bare_names, strict=False)
        ]
        columns = {key: value for side in reversed(sides) for key, value in side.items()}
        keys = self.keys
        if keys is None and not (keys := _image_keys(sides[0], self.likely)):
            raise ValueError(_NO_IMAGES.format(names(sides[0])))
        done = {
            key: self._decoded(batch, key, columns[key]) for key in self._checked(keys, columns)
        }
        parts = [
            {label: done.get(key_of(label), value) for label, value in part.items()}
            if isinstance(part, Mapping)
            else done.get(bare, part)
            for part, bare in zip(given, self.bare_names, strict=False)
        ]
        batch.value = (*parts, *given[2:]) if isinstance(batch.value, tuple) else parts[0]

    def _checked(self, keys: tuple[str, ...], columns: Collection[str]) -> tuple[str, ...]:
        if absent := [key for key in keys if key not in columns]:
            raise ValueError(f"keys names {names(absent)}, but the columns are {names(columns)}.")
        if self.crops and (boxes := box_keys(columns)):
            raise ValueError(
                f"fit='crop' would leave the boxes in {names(boxes, 2)} behind. Use fit='stretch', "
                "which keeps boxes that are fractions true, or drop them in a map first."
            )
        return keys

    def _decoded(self, batch: Batch, key: str, given: Any) -> Array:
        column = as_array(given) if not isinstance(given, np.ndarray | list) else given
        known = batch.column_of(given)
        are_lists = any(map(_is_list, column)) or bool(known and _holds_lists(known.type))
        lists = [cell if are_lists and cell is not None else [cell] for cell in column]
        cells, starts = [cell for one in lists for cell in one], starts_of(list(map(len, lists)))
        out, problems = np.empty((len(cells), *self.shape), np.uint8), {}
        # One Pillow image may stand in several rows, and two threads cannot load it.
        is_loaded = not any(getattr(cell, "tile", None) for cell in cells)

        def work(at: int) -> None:
            try:
                resize(pixels_of(cells[at], self.shape[2]), out[at], self.crops)
            except BadImageError as error:
                problems[at] = str(error)

        run_on_all_cores(work, len(cells), is_loaded)
        if problems:
            rows = np.searchsorted(starts, sorted(problems), "right") - 1
            described = dict(zip(rows.tolist(), map(problems.get, sorted(problems)), strict=True))
            self._refuse(_refusal(batch, key, known, described), list(described))
        if are_lists and (np.ndim(given) if isinstance(given, np.ndarray) else 1) == 1:
            return object_array(np.split(out, starts[1:-1]), len(lists))
        out = out.reshape(*np.shape(column)[:2], *self.shape) if are_lists else out
        if known is not None:
            data = DenseData(out)
            decoded = replace(known.field, type=data.type, is_image=False, encoding=None)
            batch.remember(out, Column(decoded, data))
        return out

    def _refuse(self, error: UndecodableError, places: list[int]) -> None:
        raise error


@dataclass(frozen=True)
class TryImages(DecodeImages):
    """Makes each batch a mask of the rows that decode, and gathers the `cases` of the others."""

    cases: list[tuple[int, str | None, str]] = field(default_factory=list)
    _places: list[int] = field(default_factory=list)

    def apply(self, batch: Batch) -> None:
        self._places.clear()
        super().apply(batch)
        batch.value, batch.weights = ~np.isin(np.arange(batch.rows), self._places), None

    def describe(self) -> str:
        listed = [Text(row_name(row, file), f" {problem}") for row, file, problem in self.cases[:5]]
        return joined(listed, 5, len(self.cases))

    def _refuse(self, error: UndecodableError, places: list[int]) -> None:
        self.cases.extend(error.cases)
        self._places.extend(places)


def _holds_lists(held: ColumnType) -> bool:
    return len(held.shape) == (1 if held.dtype == "bytes" else 4)


def _is_list(cell: Any) -> bool:
    """Whether it holds several images, and is not one."""
    if isinstance(cell, np.ndarray):
        return cell.ndim == (1 if cell.dtype == object else 4)
    return isinstance(cell, list | tuple) and all(map(_is_encoded, cell))


def _is_encoded(cell: Any) -> bool:
    return isinstance(cell, bytes | Mapping) or is_instance(cell, "PIL.Image", "Image")


def _certainty(cell: Any) -> int:
    """How surely it is an image: 3 if it says so, 2 for an array with channels, or else 1."""
    if _is_list(cell):
        return max(map(_certainty, cell[:_SAMPLED_ROWS]), default=0)
    if isinstance(cell, np.ndarray):
        is_shaped = cell.ndim == 2 or (cell.ndim == 3 and cell.shape[2] in MODES)
        return cell.ndim - 1 if is_shaped and cell.dtype == np.uint8 else 0
    cell = cell.get("bytes") if isinstance(cell, Mapping) else cell
    is_image = (
        header_of(cell) if isinstance(cell, bytes) else is_instance(cell, "PIL.Image", "Image")
    )
    return 3 * bool(is_image)


def _image_keys(columns: Mapping[str, Any], likely: Collection[str] = ()) -> tuple[str, ...]:
    """The keys that are most surely images, so that a mask beside an encoded one is left alone."""
    ranks = {}
    for key, column in columns.items():
        has_rows = isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim)
        cells = column[:_SAMPLED_ROWS] if has_rows else []
        is_likely = key in likely and any(isinstance(cell, bytes) for cell in cells)
        ranks[key] = 3 if is_likely else max(map(_certainty, cells), default=0)
    best = max(ranks.values(), default=0)
    return tuple(key for key, rank in ranks.items() if rank == best > 0)


def _source_keys(given: FeedSpec) -> tuple[str, ...]:
    features = [field for field in given.source.schema.fields if field.is_feature]
    known = tuple(field.name for field in features if field.is_image)
    kinds = ("bytes", "object") if known else ("bytes", "object", "uint8")
    unsure = {f.name for f in features if f.dtype in kinds and not f.is_image}
    if not unsure:
        return known
    plan = given.plan
    table = given.source.take(plan.positions(np.arange(min(_SAMPLED_ROWS, len(plan.source)))))
    if not table.rows:
        return (*known, *(key for key in unsure if table.schema[key].dtype == "bytes"))
    sampled = {c.key: c.data.batch(slice(0, table.rows)) for c in table.features if c.key in unsure}
    return (*known, *_image_keys(sampled))


def _refusal(
    batch: Batch, key: str, known: Column | None, problems: dict[int, Any]
) -> UndecodableError:
    places, source = np.array(list(problems)), batch.source
    origin = next((c for c in source.columns if known and c.data is known.data), None)
    if origin is None:  # a map has made the column, so its rows may not be the source's
        rows, files, described = [], [], [f"row {place} of the batch" for place in places]
    else:
        rows = positions(source.positions)[places].tolist()
        files = file_names(source, origin.key, places, companions_in(source, origin.key))
        described = list(map(row_name, rows, files))
    listed = [
        Text(name, f" {problem}")
        for name, problem in zip(described, problems.values(), strict=True)
    ]
    found = finding(
        "bad-image",
        Text(f"decode_images cannot decode {quote(key)}: ", joined(listed, 5)),
        "replace them, or leave their rows out with on_error='skip'; nbfeed.check finds them all",
        keys=[key],
        count=len(problems),
        rows=rows,
        severity="error",
    )
    error = UndecodableError([found])
    error.cases = list(zip(rows, files, problems.values(), strict=False))
    return error
