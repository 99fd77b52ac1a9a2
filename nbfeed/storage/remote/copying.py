"""Server-side copies: the file system settings that they lose, and their timeouts."""

from collections.abc import Iterator
from typing import Any

_COPY_TIMEOUT_SECONDS = 900


def copy_loses_settings(filesystem: Any) -> bool:
    """Whether the file system gives its uploads something, such as an ACL, that a copy lacks."""
    from pyarrow import fs

    for layer in _layers(filesystem):
        if isinstance(layer, fs.S3FileSystem):
            # S3 copies the other entries, such as Content-Type, along with the object.
            return "ACL" in (_s3_options(layer)["default_metadata"] or {})
        if getattr(layer, "type_name", None) == "gcs":
            return bool(layer.__reduce__()[1][0]["default_metadata"])
        if "acl" in (getattr(layer, "s3_additional_kwargs", None) or {}):
            return True  # s3fs passes "ACL" to copies too, but this spelling only to uploads
    return False


def with_long_timeout(arrow: Any, *, retries: bool) -> Any:
    """A file system that waits for a slow copy, where pyarrow gives up on S3 after three seconds.

    pyarrow does not reveal a retry strategy, so the new one has the default or, without `retries`,
    none.
    """
    from pyarrow import fs

    if arrow.type_name == "subtree":
        return type(arrow)(arrow.base_path, with_long_timeout(arrow.base_fs, retries=retries))
    if arrow.type_name != "s3":
        return arrow
    options = _s3_options(arrow)
    options["request_timeout"] = max(options["request_timeout"] or 0, _COPY_TIMEOUT_SECONDS)
    if not retries:
        options["retry_strategy"] = fs.AwsStandardS3RetryStrategy(max_attempts=1)
    return fs.S3FileSystem(**options)


def _s3_options(arrow: Any) -> dict[str, Any]:
    from pyarrow.fs import S3FileSystem

    return dict(S3FileSystem.__reduce__(arrow)[1][0])  # a subclass may pickle in its own way


def _layers(filesystem: Any) -> Iterator[Any]:
    """The file system, and each that it wraps."""
    while filesystem is not None:
        yield filesystem
        inner = (getattr(filesystem, name, None) for name in ("base_fs", "handler", "fs"))
        filesystem = next((layer for layer in inner if layer is not None), None)
