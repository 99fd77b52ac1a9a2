"""Images that cannot be decoded, differ from their description, or differ from the others."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import KeyedCheck
from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import positions, sized_slices, within
from nbfeed.columns.files import FileData
from nbfeed.findings import Finding
from nbfeed.findings.advice import PythonOnly
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, quote, separated
from nbfeed.kinds.images.columns import ImageColumn, holds_images, likely_images
from nbfeed.kinds.images.headers import (
    Header,
    file_header,
    format_named,
    format_of,
    read_header,
    require_complete,
)
from nbfeed.kinds.images.pixels import verify
from nbfeed.kinds.kind import BadCellError
from nbfeed.kinds.problems import BadRows, Case
from nbfeed.runtime.threads import run_on_all_cores

ODD_IMAGE = define(
    "odd-image",
    "warning",
    "An image's format or size differs from what its annotation or name declares, or its format, "
    "size or channel count differs from that of 95% of the images, or of all the others. This "
    "code also reports CMYK images, EXIF rotations, and formats that TensorFlow cannot decode.",
    example=(
        'for name in ("cat", "dog"):\n'
        '    Path("photos", name).mkdir(parents=True)\n'
        '    Image.effect_noise((40, 30), 50).save(f"photos/{name}/1.jpg")\n'
        'Image.new("RGB", (40, 30)).save("photos/dog/2.jpg", "webp")\n'
        'check("photos")',
        'Image.open("photos/dog/2.jpg").save("photos/dog/2.jpg", "jpeg")\ncheck("photos")',
    ),
)

_BYTES_PER_CHUNK = 8 << 20
_MIN_BYTES_FOR_THREADS = 2 << 10  # on smaller images, threads only wait for each other
_MAX_VARIANTS = 1000
_MIN_COMPARED_IMAGES, _MAX_RARE_SHARE = 5, 0.05
_IN_TENSORFLOW = ("jpeg", "png", "gif", "bmp", "webp")

_SURVIVE_DECODING = ("declared size", "rotated")
_ADVICE = {
    "undecodable": "save those that TensorFlow cannot decode as JPEG or PNG",
    "declared size": "look whether boxes were drawn on an image of another size",
    "declared format": "convert the images to the format named, or correct the name",
    "rotated": "save rotated ones upright, with ImageOps.exif_transpose, and look at their boxes",
    "cmyk": "convert CMYK to RGB, since decoders differ on its colours",
    "rare": "convert the few that differ, or decode all to one size and channel count",
}


class _ImageAccumulator:
    def __init__(self) -> None:
        self.has_images, self._bad = False, BadRows()
        self._odd: dict[str, BadRows] = defaultdict(BadRows)
        # The rows of each format, size and channel count. None takes those past the limit.
        self._variants: dict[str, dict[str | None, BadRows]] = defaultdict(dict)

    def update(self, column: Column, images: ImageColumn, decodes: bool) -> None:
        data = column.data
        self.has_images |= column.field.is_image
        rows: Rows = slice(0, data.length)
        if isinstance(data, FileData):
            rows = np.flatnonzero(data.readable)
            paths = data.files.paths[rows]
            if not (self.has_images or holds_images(column) or any(map(file_header, paths))):
                # They may be videos or sound, of which only the start is read.
                in_source = images.table.positions_of(rows)
                self._bad.add(in_source, lambda index: images.case(rows[index], "is no image"))
                return
        for part in sized_slices([data], rows, _BYTES_PER_CHUNK):
            chunk = data.chunk(part)
            indices, cell_rows = _unpadded_elements(chunk, images, part)
            if any(format_of(chunk.values[i].as_py()) for i in likely_images(chunk.values)):
                cells = chunk.values.to_pylist()
                self._add(images, [cells[i] for i in indices.tolist()], cell_rows, decodes)
            else:
                self._add_others(images, chunk, indices, cell_rows)

    def merge(self, later: "_ImageAccumulator", first_row: int = 0) -> None:
        self.has_images |= later.has_images
        self._bad.merge(later._bad, first_row)
        for oddity, rows in later._odd.items():
            self._odd[oddity].merge(rows, first_row)
        for aspect, variants in later._variants.items():
            for value, rows in variants.items():
                self._variant(aspect, value).merge(rows, first_row)

    def findings(self, key: str) -> Iterator[Finding]:
        if self._bad.count:
            bad = BadRows.union(self._bad)
            message = f"{quote(key)} cannot be decoded in {counted(bad.count, 'row')}: "
            skip = PythonOnly(", or leave them out with decode_images(size, on_error='skip')")
            advice = Text("replace or remove them", skip)
            yield bad.finding("bad-image", [key], Text(message, bad.listing()), advice)
        yield from _odd_findings(key, self.oddities(_ADVICE) + [("rare", r) for r in self._rare()])

    def oddities(self, names: Collection[str]) -> list[tuple[str, BadRows]]:
        return [(name, self._odd[name]) for name in names if name in self._odd]

    def _add_others(self, images: ImageColumn, chunk: Chunk, indices: Array, rows: Array) -> None:
        """Add bytes with no image among them, which count only if other rows have images."""
        is_first = np.diff(rows, prepend=-1) != 0
        indices, rows = indices[is_first], rows[is_first]

        def case(index: int) -> Case:
            _, problem = _examine(chunk.values[indices[index]].as_py(), decodes=False)
            return images.case(rows[index], problem or "")

        self._bad.add(images.table.positions_of(rows), case, keeps_rows=self.has_images)

    def _add(self, images: ImageColumn, cells: list[bytes], rows: Array, decodes: bool) -> None:
        results: list[tuple[Header | None, str | None]] = [(None, None)] * len(cells)

        def work(index: int) -> None:
            results[index] = _examine(cells[index], decodes)

        are_large = sum(map(len, cells)) > _MIN_BYTES_FOR_THREADS * len(cells)
        run_on_all_cores(work, len(cells), decodes and are_large)
        self.has_images |= any(header for header, _ in results)

        problems: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for row, cell, (header, problem), facts in zip(
            rows.tolist(), cells, results, _declared_facts(images, rows), strict=True
        ):
            if header is None or problem:
                problems["bad", ""].setdefault(row, problem or "")
                continue
            oddities = dict(_oddities(cell, header, *facts))
            for oddity, text in oddities.items():
                problems["odd", oddity].setdefault(row, text)
            for aspect, text in _aspects(header, oddities):
                problems[aspect, text].setdefault(row, text)
        for (group, name), by_row in problems.items():
            bad = self._bad if group == "bad" else self._odd[name] if group == "odd" else None
            _add_problems(bad or self._variant(group, name), images, by_row)

    def _variant(self, aspect: str, value: str | None) -> BadRows:
        variants = self._variants[aspect]
        has_room = value in variants or len(variants) < _MAX_VARIANTS
        return variants.setdefault(value if has_room else None, BadRows())

    def _rare(self) -> Iterator[BadRows]:
        for variants in self._variants.values():
            usual = max(variants, key=lambda value: variants[value].count)
            rare = BadRows.union(*(rows for value, rows in variants.items() if value != usual))
            total = rare.count + variants[usual].count
            is_rare = 0 < rare.count <= max(_MAX_RARE_SHARE * total, 1)
            if usual and total >= _MIN_COMPARED_IMAGES and is_rare:
                plural = usual.replace("is ", "are ").replace("has ", "have ")
                problem = f"{rare.cases[0].problem} (where {variants[usual].count:,} {plural})"
                rare.cases[0] = rare.cases[0]._replace(problem=problem)
                yield rare


class Images(KeyedCheck[str, _ImageAccumulator]):
    """Decodes every image."""

    reads = "stored"
    _decodes = True
    _keys: Collection[str] | None = None
    accumulator = _ImageAccumulator

    def update(self, table: Table) -> None:
        for column in table.columns:
            data, key = column.data, column.key
            if data.type.dtype != "bytes" or (self._keys is not None and key not in self._keys):
                continue
            is_other_kind = column.field.content not in (None, "image")
            if not is_other_kind and (data.fault is None or isinstance(data, FileData)):
                decodes = self._decodes or (column.field.is_image and data.files is not None)
                aligned = table if table.is_aligned else Table.of([column], table.schema.forms)
                self._columns[key].update(column, ImageColumn(aligned, key), decodes)

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, column in self._columns.items():
            if column.has_images:
                yield from column.findings(key)


class ImageHeaders(Images):
    """Reads only each image's header and end, except for the files of an image folder."""

    _decodes = False


class DecodedImages(ImageHeaders):
    """Finds in the columns `keys` what decoding hides but does not fix, such as a rotation."""

    def __init__(self, keys: Collection[str]) -> None:
        super().__init__()
        self._keys = keys

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, column in self._columns.items():
            yield from _odd_findings(key, column.oddities(_SURVIVE_DECODING))


def _unpadded_elements(chunk: Chunk, images: ImageColumn, rows: Rows) -> tuple[Array, Array]:
    """The indices of the chunk's elements that are not padding, and the row of each."""
    element_rows = np.repeat(np.arange(chunk.rows), np.diff(chunk.bounds()))
    is_real = ~chunk.missing[element_rows]
    if chunk.type.shape and (key := f"{images.key}_mask") in images.columns:
        mask = images.columns[key].data.chunk(rows).values
        is_real &= mask if len(mask) == len(is_real) and mask.dtype == bool else True
    return np.flatnonzero(is_real), positions(within(rows, element_rows[is_real]))


def _declared_facts(images: ImageColumn, rows: Array) -> Iterator[tuple[Any, ...]]:
    """For each row: its path, its annotation's size, and its format, width and height columns."""
    files, related = images.columns[images.key].data.files, images.companions
    files, unknown = files and files.take(rows), [None] * len(rows)
    return zip(
        files.paths if files else unknown,
        files.stated_sizes.tolist() if files and files.stated_sizes is not None else unknown,
        images.stated(related.format, rows, "O"),
        images.stated(related.width, rows, "iu"),
        images.stated(related.height, rows, "iu"),
        strict=True,
    )


def _odd_findings(key: str, oddities: list[tuple[str, BadRows]]) -> Iterator[Finding]:
    if oddities:
        odd = BadRows.union(*(rows for _, rows in oddities))
        yield odd.finding(
            ODD_IMAGE,
            [key],
            f"{quote(key)} has an odd image in {counted(odd.count, 'row')}: "
            + separated("; ", (BadRows.union(rows).listing(3) for _, rows in oddities)),
            "; ".join(dict.fromkeys(_ADVICE[oddity] for oddity, _ in oddities)),
        )


def _add_problems(bad: BadRows, images: ImageColumn, problems: dict[int, str]) -> None:
    rows = np.fromiter(problems, np.int64)
    bad.add(images.table.positions_of(rows), lambda i: images.case(rows[i], problems[rows[i]]))


def _examine(cell: bytes, decodes: bool) -> tuple[Header | None, str | None]:
    header = None
    try:
        require_complete(cell, header := read_header(cell))
        if decodes:
            verify(cell, header)
    except BadCellError as error:
        return header, str(error)
    return header, None


def _oddities(
    cell: bytes,
    header: Header,
    path: str | None,
    annotated_size: list[int] | None,
    declared_format: str | None,
    width: int | None,
    height: int | None,
) -> Iterator[tuple[str, str]]:
    format, size = header.format.upper(), (header.width, header.height)
    if header.format not in _IN_TENSORFLOW:
        yield "undecodable", f"is {format}, which TensorFlow cannot decode"
    elif header.format == "bmp" and cell[28] not in (8, 24, 32):
        yield "undecodable", "is a BMP of a bit depth that TensorFlow cannot decode"
    elif header.format == "webp" and header.channels == 4:
        yield "undecodable", "is a WEBP with alpha, which TensorFlow cannot decode as RGB"
    if path and format_named(path) not in (None, header.format):
        yield "declared format", f"is {format}, despite its name"
    if declared_format and format_named("." + declared_format.rpartition("/")[2]) not in (
        None,
        header.format,
    ):
        yield "declared format", f"is {format}, but is declared as {quote(declared_format)}"
    if annotated_size and any(annotated_size):
        width, height = annotated_size
    declared_size = size[0] if width is None else width, size[1] if height is None else height
    if declared_size != size:
        yield "declared size", "is {}x{}, but is declared as {}x{}".format(*size, *declared_size)
    if header.orientation != 1:
        yield "rotated", "has an EXIF rotation, which TensorFlow and decode_images ignore"
    if header.format == "jpeg" and header.channels == 4:
        yield "cmyk", "is CMYK"


def _aspects(header: Header, oddities: dict[str, str]) -> Iterator[tuple[str, str]]:
    """What to compare with the other images, except for what is in `oddities` already."""
    if "undecodable" not in oddities and "declared format" not in oddities:
        yield "format", f"is {header.format.upper()}"
    if "declared size" not in oddities:
        yield "size", f"is {header.width}x{header.height}"
    if "cmyk" not in oddities:
        yield "channels", f"has {counted(header.channels, 'channel')}"
