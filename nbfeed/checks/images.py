"""Images that cannot be decoded, or are not what they are said to be or what the others are."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.image_hits import Case, ImageHits, image_finding, together
from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import portions, positions, within
from nbfeed.columns.files import FileData
from nbfeed.findings import Finding
from nbfeed.findings.advice import PythonOnly
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, quote, separated
from nbfeed.kinds.images.cells import companions_in, file_names, holds_images, may_be_images, texts
from nbfeed.kinds.images.headers import (
    BadImageError,
    Header,
    file_header,
    format_named,
    format_of,
    read_header,
    require_whole,
)
from nbfeed.kinds.images.keys import Companions
from nbfeed.kinds.images.pixels import verify
from nbfeed.runtime.threads import run_on_all_cores

ODD_IMAGE = define(
    "odd-image",
    "warning",
    "An image's format or size is not the declared one; its format, size or channel count "
    "differs from that of 95% of the images, or of all others; TensorFlow cannot decode "
    "its format; it is CMYK; or it has an EXIF rotation.",
    example=(
        'for name in ("cat", "dog"):\n'
        '    Path("photos", name).mkdir(parents=True)\n'
        '    Image.effect_noise((40, 30), 50).save(f"photos/{name}/1.jpg")\n'
        'Image.new("RGB", (40, 30)).save("photos/dog/2.jpg", "webp")\n'
        'check("photos")',
        'Image.open("photos/dog/2.jpg").save("photos/dog/2.jpg", "jpeg")\ncheck("photos")',
    ),
)

_BYTES_AT_ONCE = 8 << 20
_MIN_BYTES_FOR_THREADS = 2 << 10  # on smaller images, threads only wait for each other
_MAX_VARIANTS = 1000
_MIN_FOR_A_RULE, _RARE = 5, 0.05
_IN_TENSORFLOW = ("jpeg", "png", "gif", "bmp", "webp")

_LASTING = ("declared size", "rotated")
_ADVICE = {
    "undecodable": "save those that TensorFlow cannot decode as JPEG or PNG",
    "declared size": "look whether boxes were drawn on an image of another size",
    "declared format": "convert the images to the format named, or correct the name",
    "rotated": "save rotated ones upright, with ImageOps.exif_transpose, and look at their boxes",
    "cmyk": "convert CMYK to RGB, since decoders differ on its colours",
    "rare": "convert the few that differ, or decode all to one size and channel count",
}


class Images(Check):
    """It decodes every image."""

    reads = "stored"
    _decodes = True

    def __init__(self) -> None:
        self._columns: dict[str, _ImageTally] = defaultdict(_ImageTally)

    def update(self, table: Table, keys: Container[str] | None = None) -> None:
        for column in table.columns:
            data = column.data
            if data.type.dtype != "bytes" or (keys is not None and column.key not in keys):
                continue
            if data.fault is None or isinstance(data, FileData):
                decodes = self._decodes or (column.field.is_image and data.files is not None)
                whole = table if table.is_aligned else Table.of([column], table.schema.forms)
                self._columns[column.key].update(_ImageColumn(whole, column), decodes)

    def merge(self, later: "Images", first_row: int = 0) -> None:
        for key, tally in later._columns.items():
            self._columns[key].merge(tally, first_row)

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, tally in self._columns.items():
            if tally.has_images:
                yield from tally.findings(key)

    def lasting_findings(self) -> Iterator[Finding]:
        """Those that still hold once the images are decoded."""
        for key, tally in self._columns.items():
            kinds = [(kind, tally.odd[kind]) for kind in _LASTING if kind in tally.odd]
            yield from _odd_findings(key, kinds)


class ImageHeaders(Images):
    """It reads only headers and ends, except for the files of an image folder."""

    _decodes = False


class _ImageColumn:
    """A column of bytes, with what the table says of its rows."""

    def __init__(self, table: Table, column: Column) -> None:
        self.table, self.column, self.data = table, column, column.data

    @cached_property
    def beside(self) -> Companions:
        return companions_in(self.table, self.column.key)

    def in_source(self, places: Array) -> Array:
        return positions(within(self.table.positions, places))

    def case(self, place: int, problem: str) -> Case:
        places = np.array([place])
        (file,) = file_names(self.table, self.column.key, places, self.beside)
        return Case(int(self.in_source(places)[0]), file, problem)

    def cells(self, key: str | None, places: Array, kinds: str) -> list[Any]:
        """Another column's values in these rows, if it has one of these kinds in each."""
        data = next((c.data for c in self.table.columns if c.key == key), None)
        if data is None or data.files or data.type.shape or data.type.numpy.kind not in kinds:
            return [None] * len(places)
        return texts(data, places)

    def elements(self, rows: Rows) -> tuple[Chunk, Array, Array]:
        """The chunk, which of its elements are not padding, and the row of each of those."""
        chunk = self.data.chunk(rows)
        of_row = np.repeat(np.arange(chunk.rows), np.diff(chunk.bounds()))
        is_real = ~chunk.missing[of_row]
        if chunk.type.shape and (key := f"{self.column.key}_mask") in self.table.schema:
            mask = next(c.data for c in self.table.columns if c.key == key).chunk(rows).values
            is_real &= mask if len(mask) == len(is_real) and mask.dtype == bool else True
        return chunk, np.flatnonzero(is_real), positions(within(rows, of_row[is_real]))


class _ImageTally:
    def __init__(self) -> None:
        self.has_images, self._bad = False, ImageHits()
        self.odd: dict[str, ImageHits] = defaultdict(ImageHits)
        # The rows of each format, size and channel count. None takes those past the limit.
        self._variants: dict[str, dict[str | None, ImageHits]] = defaultdict(dict)

    def update(self, images: _ImageColumn, decodes: bool) -> None:
        data = images.data
        self.has_images |= images.column.field.is_image
        rows: Rows = slice(0, data.length)
        if isinstance(data, FileData):
            rows = np.flatnonzero(data.readable)
            paths = data.files.paths[rows]
            if not (self.has_images or holds_images(images.column) or any(map(file_header, paths))):
                # They may be videos or sound, of which only the start is read.
                self._bad.add(
                    images.in_source(rows), lambda at: images.case(rows[at], "is no image")
                )
                return
        for part in portions([data], rows, _BYTES_AT_ONCE):
            chunk, real, places = images.elements(part)
            likely = np.flatnonzero(may_be_images(chunk)).tolist()
            if any(format_of(chunk.values[at].as_py()) for at in likely):
                cells = chunk.values.to_pylist()
                self._add(images, [cells[at] for at in real.tolist()], places, decodes)
            else:
                self._add_others(images, chunk, real, places)

    def merge(self, later: "_ImageTally", first_row: int = 0) -> None:
        self.has_images |= later.has_images
        self._bad.merge(later._bad, first_row)
        for kind, hits in later.odd.items():
            self.odd[kind].merge(hits, first_row)
        for aspect, variants in later._variants.items():
            for value, hits in variants.items():
                self._variant(aspect, value).merge(hits, first_row)

    def findings(self, key: str) -> Iterator[Finding]:
        if self._bad.count:
            bad = together([self._bad])
            yield image_finding(
                "bad-image",
                [key],
                bad,
                Text(
                    f"{quote(key)} cannot be decoded in {counted(bad.count, 'row')}: ",
                    bad.listing(),
                ),
                Text(
                    "replace or remove them",
                    PythonOnly(", or leave them out with decode_images(size, on_error='skip')"),
                ),
            )
        kinds = [(kind, self.odd[kind]) for kind in _ADVICE if kind in self.odd]
        yield from _odd_findings(key, kinds + [("rare", hits) for hits in self._rare()])

    def _add_others(self, images: _ImageColumn, chunk: Chunk, real: Array, places: Array) -> None:
        """Bytes with no image among them, which count only if other rows have some."""
        is_first = np.diff(places, prepend=-1) != 0
        real, places = real[is_first], places[is_first]

        def case(at: int) -> Case:
            return images.case(
                places[at], _examined(chunk.values[real[at]].as_py(), False)[1] or ""
            )

        self._bad.add(images.in_source(places), case, keeps_rows=self.has_images)

    def _add(self, images: _ImageColumn, cells: list[bytes], places: Array, decodes: bool) -> None:
        results: list[tuple[Header | None, str | None]] = [(None, None)] * len(cells)

        def work(at: int) -> None:
            results[at] = _examined(cells[at], decodes)

        are_large = sum(map(len, cells)) > _MIN_BYTES_FOR_THREADS * len(cells)
        run_on_all_cores(work, len(cells), decodes and are_large)
        self.has_images |= any(header for header, _ in results)

        beside, files = images.beside, images.data.files and images.data.files.take(places)
        unstated = [None] * len(cells)
        declared = zip(
            files.paths if files else unstated,
            files.stated_sizes.tolist() if files and files.stated_sizes is not None else unstated,
            images.cells(beside.format, places, "O"),
            images.cells(beside.width, places, "iu"),
            images.cells(beside.height, places, "iu"),
            strict=True,
        )
        found: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for place, cell, (header, problem), facts in zip(
            places.tolist(), cells, results, declared, strict=True
        ):
            if header is None or problem:
                found["bad", ""].setdefault(place, problem or "")
                continue
            oddities = dict(_oddities(cell, header, *facts))
            for kind, told in oddities.items():
                found["odd", kind].setdefault(place, told)
            for aspect, told in _aspects(header, oddities):
                found[aspect, told].setdefault(place, told)
        for (group, name), problems in found.items():
            hits = self._bad if group == "bad" else self.odd[name] if group == "odd" else None
            _add_problems(hits or self._variant(group, name), images, problems)

    def _variant(self, aspect: str, value: str | None) -> ImageHits:
        variants = self._variants[aspect]
        has_room = value in variants or len(variants) < _MAX_VARIANTS
        return variants.setdefault(value if has_room else None, ImageHits())

    def _rare(self) -> Iterator[ImageHits]:
        for variants in self._variants.values():
            usual = max(variants, key=lambda value: variants[value].count)
            rare = together(hits for value, hits in variants.items() if value != usual)
            total = rare.count + variants[usual].count
            if usual and total >= _MIN_FOR_A_RULE and 0 < rare.count <= max(_RARE * total, 1):
                plural = usual.replace("is ", "are ").replace("has ", "have ")
                first = rare.cases[0]
                told = f"{first.problem} (where {variants[usual].count:,} {plural})"
                rare.cases[0] = first._replace(problem=told)
                yield rare


def _odd_findings(key: str, kinds: list[tuple[str, ImageHits]]) -> Iterator[Finding]:
    if kinds:
        odd = together(hits for _, hits in kinds)
        yield image_finding(
            ODD_IMAGE,
            [key],
            odd,
            f"{quote(key)} has an odd image in {counted(odd.count, 'row')}: "
            + separated("; ", (together([hits]).listing(3) for _, hits in kinds)),
            "; ".join(dict.fromkeys(_ADVICE[kind] for kind, _ in kinds)),
        )


def _add_problems(hits: ImageHits, images: _ImageColumn, problems: dict[int, str]) -> None:
    places = np.fromiter(problems, np.int64)
    hits.add(images.in_source(places), lambda at: images.case(places[at], problems[places[at]]))


def _examined(cell: bytes, decodes: bool) -> tuple[Header | None, str | None]:
    header = None
    try:
        require_whole(cell, header := read_header(cell))
        if decodes:
            verify(cell, header)
    except BadImageError as error:
        return header, str(error)
    return header, None


def _oddities(
    cell: bytes,
    header: Header,
    path: str | None,
    stated: list[int] | None,
    declared: str | None,
    width: int | None,
    height: int | None,
) -> Iterator[tuple[str, str]]:
    kind, size = header.format.upper(), (header.width, header.height)
    if header.format not in _IN_TENSORFLOW:
        yield "undecodable", f"is {kind}, which TensorFlow cannot decode"
    elif header.format == "bmp" and cell[28] not in (8, 24, 32):
        yield "undecodable", "is a BMP of a bit depth that TensorFlow cannot decode"
    elif header.format == "webp" and header.channels == 4:
        yield "undecodable", "is a WEBP with alpha, which TensorFlow cannot decode as RGB"
    if path and format_named(path) not in (None, header.format):
        yield "declared format", f"is {kind}, despite its name"
    if declared and format_named("." + declared.rpartition("/")[2]) not in (None, header.format):
        yield "declared format", f"is {kind}, but is declared as {quote(declared)}"
    if stated and any(stated):
        width, height = stated
    said = size[0] if width is None else width, size[1] if height is None else height
    if said != size:
        yield "declared size", "is {}x{}, but is declared as {}x{}".format(*size, *said)
    if header.orientation != 1:
        yield "rotated", "has an EXIF rotation, which TensorFlow and decode_images ignore"
    if header.format == "jpeg" and header.channels == 4:
        yield "cmyk", "is CMYK"


def _aspects(header: Header, oddities: dict[str, str]) -> Iterator[tuple[str, str]]:
    """What to hold against the other images, but for what has been told already."""
    if "undecodable" not in oddities and "declared format" not in oddities:
        yield "format", f"is {header.format.upper()}"
    if "declared size" not in oddities:
        yield "size", f"is {header.width}x{header.height}"
    if "cmyk" not in oddities:
        yield "channels", f"has {counted(header.channels, 'channel')}"
