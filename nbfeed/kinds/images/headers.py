"""Reading an encoded image's format and size from its header, without decoding it.

JPEG and PNG headers are read here, since an export reads that of every image and Pillow takes
several times as long. Pillow reads the others.
"""

import io
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from nbfeed.kinds.kind import BadCellError
from nbfeed.storage.cells import map_file_names, read_named
from nbfeed.storage.remote.stores import StoreError

MAX_PIXELS = 80_000_000

SUFFIXES = {
    **dict.fromkeys(("jpg", "jpeg", "jpe", "jfif"), "jpeg"),
    **dict.fromkeys(("tif", "tiff"), "tiff"),
    **dict.fromkeys(("ppm", "pgm", "pbm", "pnm"), "ppm"),
    **dict.fromkeys(("heic", "heif"), "heic"),
    **{name: name for name in ("png", "gif", "bmp", "webp", "avif")},
}
FIRST_BYTES = b"\xff\x89GBRIMP\0"  # any other first byte rules an image out

_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<gif>GIF8[79]a)|(?P<bmp>BM.{13}\0{3})"
    rb"|(?P<webp>RIFF.{4}WEBP)|(?P<tiff>II\*\0|MM\0\*)|(?P<ppm>P[1-6]\s+(?:#|\d+\s+\d))"
    rb"|(?P<avif>\0.{3}ftypavi[fs])|(?P<heic>\0.{3}ftyp(?:hei[cx]|mif1))",
    re.DOTALL,
)
_PLUGINS = {n.lower(): n for n in ("Jpeg", "Png", "Gif", "Bmp", "WebP", "Tiff", "Ppm", "Avif")}
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff[^\0\xff]")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
HEAD_BYTES = 1 << 13


class Header(NamedTuple):
    """An image's header. The last three fields are for JPEG: the EXIF rotation, where 1 is none;
    where the pixels start; and whether they come in plain rows.
    """

    format: str
    width: int
    height: int
    channels: int
    orientation: int = 1
    scan: int = 0
    is_baseline: bool = False


def format_of(data: bytes) -> str | None:
    """The image's format, going by its first bytes alone."""
    match = _SIGNATURES.match(data)
    return None if match is None else match.lastgroup


def format_named(name: str) -> str | None:
    """The format that a file's name promises."""
    _, dot, suffix = name.rpartition(".")
    return SUFFIXES.get(suffix.lower()) if dot else None


def header_of(data: bytes) -> Header | None:
    """The header of `data`, or None if it is not an image or its header is broken."""
    try:
        return read_header(data)
    except BadCellError:
        return None


def file_header(path: str) -> Header | None:
    """As `header_of`. Most files need only their start to be read."""
    try:
        head = read_named(path, HEAD_BYTES)
        return header_of(head) or (header_of(read_named(path)) if format_of(head) else None)
    except StoreError:
        raise
    except (OSError, ValueError):
        return None


def file_headers(paths: Iterable[str | None]) -> list[Header | None]:
    return map_file_names(lambda path: file_header(path) if path else None, paths)


def read_header(data: bytes) -> Header:
    if (format := format_of(data)) is None:
        is_page = data[:256].lstrip().lower().startswith((b"<!doctype html", b"<html"))
        what = "an HTML page" if is_page else f"no image (it starts with {data[:12]!r})"
        raise BadCellError(f"is {what if data else 'empty'}")
    try:
        reader = _READERS.get(format)
        header = reader(data) if reader else _by_pillow(data, format)
    except BadCellError:
        raise
    except Exception:  # Pillow's readers raise many kinds
        raise damaged(format) from None
    if header.width <= 0 or header.height <= 0:
        raise BadCellError(f"is a {format.upper()} with no pixels")
    return header


def require_complete(data: bytes, header: Header) -> None:
    """Raises for an image that lacks its end, or is too large to decode."""
    if header.width * header.height > MAX_PIXELS:
        size = f"{header.width}x{header.height}"
        raise BadCellError(f"has {size} pixels, and the limit is {MAX_PIXELS:,}")
    match header.format:
        case "jpeg":  # a thumbnail in the header has an end of its own
            is_complete = data.rfind(b"\xff\xd9") >= header.scan
        case "png":
            is_complete = data.rfind(b"IEND\xaeB`\x82") > 0
        case "gif":
            is_complete = data.endswith(b"\0;") or _has_all_frames(data)
        case "bmp":  # some writers count the padding of the last row, and leave it out
            is_complete = int.from_bytes(data[2:6], "little") <= len(data) + 3
        case _:
            is_complete = True
    if not is_complete:
        raise BadCellError(f"is a {header.format.upper()} that is cut short")


def damaged(format: str) -> BadCellError:
    problem = f"is a {format.upper()} that is cut short or damaged"
    if format in ("tiff", "avif", "bmp"):
        problem += ", or of a kind that Pillow cannot read"
    return BadCellError(problem)


def opened(data: bytes, format: str) -> Any:
    """A Pillow image. `Image.open` would try other formats, and warn of large images."""
    try:
        plugin = import_module(f"PIL.{_PLUGINS[format]}ImagePlugin")
    except (KeyError, ImportError):
        raise BadCellError(
            f"is {format.upper()}, which Pillow and TensorFlow cannot read"
        ) from None
    return getattr(plugin, f"{_PLUGINS[format]}ImageFile")(io.BytesIO(data))


def _has_all_frames(data: bytes) -> bool:
    """Walks a GIF's blocks, each of which ends in a run of sub-blocks with their lengths."""

    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    try:
        at = 13 + palette(data[10])
        while at != len(data) and data[at] in b"!,":
            at += 2 if data[at] == ord("!") else 11 + palette(data[at + 9])
            while data[at]:
                at += data[at] + 1
            at += 1
    except IndexError:
        return False
    return True


def _jpeg(data: bytes) -> Header:
    at, frame, orientation = 2, None, 1
    while match := _MARKER.search(data, at):
        marker, at = data[match.end() - 1], match.end()
        if marker == 1 or 0xD0 <= marker <= 0xD9:  # these have no length
            continue
        end = at + struct.unpack_from(">H", data, at)[0]
        if marker in _FRAMES:
            frame = marker, *struct.unpack_from(">HHB", data, at + 3)
        elif marker == 0xE1 and data.startswith(b"Exif\0\0", at + 2):
            orientation = _orientation(data[at + 8 : end])
        elif marker == 0xDA and frame:
            frame_type, height, width, channels = frame
            is_baseline = frame_type in (0xC0, 0xC1) and data[at + 2] == channels
            return Header("jpeg", width, height, channels, orientation, end, is_baseline)
        at = end
    raise ValueError("no pixels follow the header")


def _orientation(exif: bytes) -> int:
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        for entry in range(struct.unpack_from(f"{order}H", exif, start)[0]):
            tag, _, _, value = struct.unpack_from(f"{order}HHIH", exif, start + 2 + 12 * entry)
            if tag == 0x0112 and 1 <= value <= 8:
                return int(value)
    return 1


def _png(data: bytes) -> Header:
    name, width, height, _, colours = struct.unpack_from(">4sIIBB", data, 12)
    if name != b"IHDR":
        raise ValueError("the header is not the first chunk")
    return Header("png", width, height, _PNG_CHANNELS[colours])


def _gif(data: bytes) -> Header:
    width, height = struct.unpack_from("<HH", data, 6)
    return Header("gif", width, height, 3)  # TensorFlow gives three channels for any GIF


def _by_pillow(data: bytes, format: str) -> Header:
    image = opened(data, format)
    channels = 3 if image.mode == "P" else len(image.getbands())
    return Header(format, image.width, image.height, channels)


_READERS = {"jpeg": _jpeg, "png": _png, "gif": _gif}
