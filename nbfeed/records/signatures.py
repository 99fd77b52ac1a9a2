"""What else a file may be, going by its first bytes."""

import re

_SIGNATURES = (
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the real file, with git lfs pull"),
    (rb"PAR1", "a Parquet file", "read it with pd.read_parquet"),
    (rb"ARROW1", "an Arrow file", "read it with pd.read_feather"),
    (rb"\x93NUMPY", "a NumPy file", "read it with np.load"),
    (rb"\x89HDF", "an HDF5 file", "read it with h5py"),
    (rb"PK\x03\x04", "a zip archive", "unpack it first"),
    (rb"(?s).{257}ustar", "a tar archive", "unpack it first"),
    (rb"\x1f\x8b\x08", "a gzip file", "it was compressed twice, so unpack it once"),
    (rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ", "a zstd, bzip2 or xz file", "unpack it first"),
    (rb"\x89PNG|\xff\xd8\xff", "an image", "export images with nbfeed.files"),
    (rb"(?i)\s*<(!doctype|html)", "a web page", "download the file again"),
    (
        rb"\A[^\x00-\x08\n]*[,;\t][^\x00-\x08]*\Z",
        "a CSV or other text file",
        "read it with pd.read_csv",
    ),
    (rb"\A[^\x00-\x08]+\Z", "a text file", "check the path"),
)


def looks_like(head: bytes) -> tuple[str, str] | None:
    """What else a file with this start may be, and the next step."""
    return next(((what, step) for magic, what, step in _SIGNATURES if re.match(magic, head)), None)
