"""Masks that cannot be read, differ from their image in size, or have blurred classes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import KeyedCheck
from nbfeed.columns import Column, Rows, Table
from nbfeed.columns.data import positions, sized_slices
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, quote, separated
from nbfeed.kinds.images.headers import format_named, format_of
from nbfeed.kinds.kind import BadCellError
from nbfeed.kinds.masks.blur import Verdict, judge
from nbfeed.kinds.masks.columns import is_named, masks_in, size_of
from nbfeed.kinds.masks.folders import MaskContents
from nbfeed.kinds.masks.pixels import IGNORE, ColourError, class_numbers, pixel_counts
from nbfeed.kinds.problems import BadRows, Case
from nbfeed.runtime.threads import run_on_all_cores

MASK_VALUES = define(
    "mask-values",
    "info",
    "Masks contain the value 255. If 0 is the only other value, 255 is the foreground and should "
    "become class 1. Otherwise it marks pixels that the loss should ignore.",
    example=(
        'image, mask = np.zeros((1, 16, 16, 3), "uint8"), np.zeros((1, 16, 16), "uint8")\n'
        "mask[:, 4:, 4:] = 255\n"
        'check({"image": image}, {"mask": mask})',
        'check({"image": image}, {"mask": mask // 255})',
    ),
    blames_steps=False,
)

_BYTES_PER_CHUNK = 8 << 20
_MAX_CLASSES = 200  # masks with 255 among more values than this are pictures
_SOFT_ROWS_TO_STOP = 32

_ADVICE = {
    "unreadable": "save each as a PNG in grey or with a palette, with a class number in each pixel",
    "colour": "pass nbfeed.images the colour of every class, as in "
    "classes={'ground': (0, 0, 0), 'road': (128, 64, 128)}",
    "size": "resize each mask with its image, and check that the two belong together",
    "jpeg": "save masks as PNG; for two classes, `mask > 127` undoes JPEG's blur",
    "resized": "resize, rotate and warp masks by nearest neighbour, never bilinearly",
    "unknown": "list every class in classes, starting from 0",
}
_JPEG = "is a JPEG, which blurs its classes"
_CLASS_PROBLEMS = ("resized", "specks", "unknown")  # these are no faults of a target that is soft


class _Examined(NamedTuple):
    """What one mask shows: its `problems` by their keys in `_ADVICE`, and its pixels by class."""

    problems: dict[str, str]
    verdict: Verdict | None = None
    pixels: dict[int, int] = {}  # noqa: RUF012 - it is never changed


class _MaskAccumulator:
    def __init__(self) -> None:
        self._bad: dict[str, BadRows] = defaultdict(BadRows)
        self._verdicts, self._pixels = Counter[Verdict | None](), Counter[int]()
        self._blank_masks, self._contents = 0, MaskContents()

    def update(self, table: Table, mask: Column, image: Column | None) -> None:
        both = [column.data for column in (mask, image) if column is not None]
        start = 0
        while start < table.rows and (is_named(mask.field) or not self._is_all_soft):
            stop = min(2 * start + _SOFT_ROWS_TO_STOP, table.rows)
            is_typed = all(data.fault is None for data in both)
            rows = slice(start, stop)
            for part in sized_slices(both, rows, _BYTES_PER_CHUNK) if is_typed else [rows]:
                self._add(table, mask, image, part)
            start = stop

    def merge(self, later: "_MaskAccumulator", first_row: int = 0) -> None:
        self._verdicts += later._verdicts
        self._pixels += later._pixels
        self._blank_masks += later._blank_masks
        self._contents.merge(later._contents, first_row)
        for problem, rows in later._bad.items():
            self._bad[problem].merge(rows, first_row)

    def bad_masks(self, key: str, problems: Collection[str]) -> Iterator[Finding]:
        kept = [
            p for p in problems if p in self._bad and not (self._is_soft and p in _CLASS_PROBLEMS)
        ]
        if kept:
            bad = BadRows.union(*(self._bad[problem] for problem in kept))
            listed = separated("; ", (BadRows.union(self._bad[p]).listing(3) for p in kept))
            message = Text(f"{quote(key)} has a bad mask in {counted(bad.count, 'row')}: ", listed)
            advice = dict.fromkeys(_ADVICE.get(problem, _ADVICE["jpeg"]) for problem in kept)
            yield bad.finding("bad-mask", [key], message, "; ".join(advice))
        if not self._is_soft:
            yield from self._contents.findings(key)

    def notes(self, key: str) -> Iterator[Finding]:
        classes = sorted(set(self._pixels) - {IGNORE})
        if self._is_soft or IGNORE not in self._pixels or not 0 < len(classes) <= _MAX_CLASSES:
            return
        share = f"{100 * self._pixels[IGNORE] / self._pixels.total():.3g}% of the pixels"
        if classes == [0]:
            message = f"{quote(key)} holds only 0 and 255, so 255 is the foreground ({share})"
            advice = "make it class 1, as with mask // 255 in a map, and let no loss ignore it"
        elif classes[-1] < IGNORE and classes[-1] <= 4 * len(classes) + 32:  # and no grey levels
            message = (
                f"{quote(key)} holds 255 beside the classes {joined(list(map(str, classes)), 12)}, "
                f'so 255 stands for "ignore" ({share})'
            )
            advice = "give the loss ignore_index=255 in torch, or ignore_class=255 in Keras"
        else:
            return
        yield finding(MASK_VALUES, message, advice, keys=[key])

    def summary(self) -> str:
        """The range of the classes, which sizes a model's output, and how many masks are blank."""
        if self._is_soft or not self._pixels:
            return ""
        classes = set(self._pixels) - {IGNORE} or {IGNORE}
        low, high = min(classes), max(classes)
        note = f"classes {low} to {high}" if low < high else f"class {low}"
        if IGNORE in self._pixels.keys() - classes:
            note += f" and {IGNORE}"
        if self._blank_masks:
            note += f", {counted(self._blank_masks, 'mask')} all 0"
        return note + self._contents.summary()

    @property
    def _is_soft(self) -> bool:
        """Whether the column is a heat map or the like, of which a few rows may look blurred."""
        return 2 * self._verdicts[Verdict.SOFT] > self._verdicts.total() - self._verdicts[None]

    @property
    def _is_all_soft(self) -> bool:
        return self._verdicts[Verdict.SOFT] == self._verdicts.total() >= _SOFT_ROWS_TO_STOP

    def _add(self, table: Table, mask: Column, image: Column | None, rows: Rows) -> None:
        cells, files = mask.data.batch(rows), mask.data.files
        paths = [None] * len(cells) if files is None else files.paths[rows].tolist()
        images = [None] * len(cells) if image is None else image.data.batch(rows)
        sizes = list(map(size_of, images))
        classes, results = mask.field.class_names, [_Examined({})] * len(cells)

        def work(index: int) -> None:
            if cells[index] is not None:  # a missing value is another check's finding
                results[index] = _examine(cells[index], paths[index], sizes[index], classes)

        run_on_all_cores(work, len(cells), mask.type.dtype == "bytes")
        in_source = table.positions_of(positions(rows)).tolist()
        for row, path, cell, photo, result in zip(
            in_source, paths, cells, images, results, strict=True
        ):
            if path and isinstance(photo, bytes):
                self._contents.add(row, path, cell, photo, set(result.pixels))
            self._verdicts[result.verdict] += 1
            self._pixels.update(result.pixels)
            self._blank_masks += result.pixels.keys() == {0}
            for problem, text in result.problems.items():
                self._bad[problem].add_cases([Case(row, path, text)])


class Masks(KeyedCheck[str, _MaskAccumulator]):
    """Reads every mask."""

    reads = "stored"
    accumulator = _MaskAccumulator

    def update(self, table: Table) -> None:
        for mask, image in masks_in(table):
            is_readable = not any(c and c.data.fault and c.data.files for c in (mask, image))
            if is_readable and self._takes(mask):
                self._columns[mask.key].update(table, mask, image)

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, column in self._columns.items():
            yield from column.bad_masks(key, (*_ADVICE, "specks"))
            yield from column.notes(key)

    def summary_notes(self, context: Context) -> dict[str, str]:
        notes = {key: column.summary() for key, column in self._columns.items()}
        return {key: note for key, note in notes.items() if note}

    def _takes(self, mask: Column) -> bool:
        return True


class MaskFiles(Masks):
    """Reads only the masks that come from files, as those of an image folder do."""

    def _takes(self, mask: Column) -> bool:
        return mask.data.files is not None


class DecodedMasks(Masks):
    """Finds in the columns `keys` what decoding hides, such as another size than the image's."""

    def __init__(self, keys: Collection[str]) -> None:
        super().__init__()
        self._keys = keys

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, column in self._columns.items():
            yield from column.bad_masks(key, ("size", "jpeg", "unknown"))

    def _takes(self, mask: Column) -> bool:
        return mask.key in self._keys


def _examine(
    cell: Any, path: str | None, image_size: tuple[int, int] | None, classes: Collection[int] | None
) -> _Examined:
    is_jpeg = "jpeg" in (path and format_named(path), isinstance(cell, bytes) and format_of(cell))
    try:
        values = class_numbers(cell)
    except BadCellError as error:
        if is_jpeg and isinstance(error, ColourError):
            return _Examined({"jpeg": _JPEG})
        return _Examined({"colour" if isinstance(error, ColourError) else "unreadable": str(error)})
    problems, size = {}, values.shape[::-1]
    if image_size not in (None, size) and not _is_at_a_stride(cell, size, image_size):
        problems["size"] = "is {}x{}, but its image is {}x{}".format(*size, *image_size or ())
    if is_jpeg:
        return _Examined(problems | {"jpeg": _JPEG})
    verdict, blend = judge(values)
    if verdict is Verdict.RESIZED:
        problems["resized"] = f"has classes blurred by resizing (such as {blend})"
    elif verdict is Verdict.JPEG:
        problems["specks"] = "has classes blurred by JPEG (specks near black and white)"
    if verdict is not Verdict.SOUND:
        return _Examined(problems, verdict)
    pixels = pixel_counts(values)
    if classes and (unknown := sorted(set(pixels) - {*classes, IGNORE})):
        problems["unknown"] = f"has {joined(list(map(str, unknown)), 3)}, which classes lacks"
    return _Examined(problems, verdict if len(pixels) > 1 else None, pixels)


def _is_at_a_stride(cell: Any, size: tuple[int, ...], image_size: Any) -> bool:
    """Whether an array is a whole fraction of its image, as a model's coarse output needs."""
    stride = image_size[0] // size[0]
    return isinstance(cell, np.ndarray) and image_size == (size[0] * stride, size[1] * stride)
