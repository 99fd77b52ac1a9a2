"""What a file is, going by its first bytes: records, their compression, or something else."""

import io
import re
from typing import BinaryIO

from nbfeed.findings.advice import ReadTable
from nbfeed.findings.text import Text
from nbfeed.records.framing import HEADER, stated_length
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.streams import Stream

_RECORD_NAME = re.compile(r"\.(tfrec(ords?)?|tfr|recordio)(\.gz|\.zlib|\.z)?$", re.IGNORECASE)
_SIGNATURES = (
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the real file, with git lfs pull"),
    (rb"PAR1", "a Parquet file", Text(ReadTable("pd.read_parquet"))),
    (rb"ARROW1", "an Arrow file", Text(ReadTable("pd.read_feather"))),
    (rb"\x93NUMPY", "a NumPy file", Text(ReadTable("np.load"))),
    (rb"\x89HDF", "an HDF5 file", "read it with h5py"),
    (rb"PK\x03\x04", "a zip archive", "unpack it first"),
    (rb"(?s).{257}ustar", "a tar archive", "unpack it first"),
    (rb"\x1f\x8b\x08", "a gzip file", "it was compressed twice, so unpack it once"),
    (rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ", "a zstd, bzip2 or xz file", "unpack it first"),
    (rb"\x89PNG|\xff\xd8\xff", "an image", "export images with nbfeed.files"),
    (rb"(?s)RIFF.{4}WAVE", "a WAV file", "export its bytes with nbfeed.files"),
    (rb"(?i)\s*<(!doctype|html)", "a web page", "download the file again"),
    (
        rb"\A[^\x00-\x08\n]*[,;\t][^\x00-\x08]*\Z",
        "a CSV or other text file",
        Text(ReadTable("pd.read_csv")),
    ),
    (rb"\A[^\x00-\x08]+\Z", "a text file", "check the path"),
)
_SNAPPY = (
    "a TFRecord file with SNAPPY compression, which nbfeed does not read",
    "read it with tf.data.TFRecordDataset(path, 'SNAPPY'), and write it with GZIP or none",
)


def looks_like(head: bytes) -> tuple[str, str] | None:
    """The other format that a file with this start seems to have, and advice, or None."""
    if _is_snappy(head):
        return _SNAPPY
    return next(((what, step) for magic, what, step in _SIGNATURES if re.match(magic, head)), None)


def _is_snappy(head: bytes) -> bool:
    """After a block's two sizes, its first bytes unpack to a record's header."""
    sizes = re.match(rb"(?s)\0...[\x80-\xff]{0,4}[\0-\x7f]", head)
    at, start = sizes.end() if sizes else len(head), b""
    while len(start) < HEADER.size and at + 2 < len(head):
        kind, count = head[at] & 3, head[at] >> 2
        if kind == 0:  # bytes as they are, after those that a long count takes
            at += 1 + max(count - 59, 0)
            start, at = start + head[at : at + count + 1], at + count + 1
        else:  # a repeat of earlier ones
            repeated = start[-head[at + 1] :] * HEADER.size
            start, at = start + repeated[: count + (4 if kind == 1 else 1)], at + 1 + kind
    return stated_length(start) is not None


def compression_of(file: BinaryIO) -> str | None:
    file.seek(0)
    head = file.read(HEADER.size)
    # A plain file's first length can look like either magic number, so its checksum decides.
    if stated_length(head) is not None or len(head) < 2:
        return None
    if head[:2] == b"\x1f\x8b":
        return "gzip"
    if head[0] & 0x8F == 0x08 and int.from_bytes(head[:2]) % 31 == 0:
        file.seek(0)
        return None if looks_like(file.read(512)) and head[:2].isascii() else "zlib"
    return None


def compression_in(file: File) -> str | None:
    """The file's compression, from its first bytes."""
    head = file.first_bytes()
    return None if stated_length(head) is not None else compression_of(io.BytesIO(head))


def stream_of(file: BinaryIO) -> Stream:
    return Stream(file, compression_of(file))


def has_record_name(name: str) -> bool:
    return _RECORD_NAME.search(name) is not None


def is_record_file(path: AnyPath) -> bool:
    """Whether the name or the content is a TFRecord file's. The name catches damaged files."""
    if has_record_name(path.name):
        return True
    with path.open("rb") as file:
        return stated_length(stream_of(file).window(0, HEADER.size)) is not None
