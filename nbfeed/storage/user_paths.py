"""Converting a user's path or URL, and any `filesystem=`, to a `Path` or a `StorePath`."""

import os
import posixpath
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from nbfeed.findings.wording import quote_path
from nbfeed.storage.remote.stores import Store, unwrapped
from nbfeed.storage.remote.urls import Url, refuse_presigned, without_secrets
from nbfeed.storage.store_paths import AnyPath, StorePath

Name: TypeAlias = str | StorePath  # a local name stays as it was typed, since it may be a glob

_SCHEMES = {"s3": "s3", "gcs": "gs", "gs": "gs"}


def is_path(path: Any) -> bool:
    return isinstance(path, str | os.PathLike | StorePath)


def as_path(path: Any, filesystem: Any = None) -> AnyPath:
    name = as_name(path, filesystem)
    return Path(name) if isinstance(name, str) else name


def file_to_write(path: Any, filesystem: Any, example: str) -> AnyPath:
    name = as_name(path, filesystem)
    url = Url.parse(text := name if isinstance(name, str) else str(path))
    if not os.path.basename(url.path if url else text) or "\0" in text:
        shown = quote_path(without_secrets(text))
        raise ValueError(f"{shown} is no file name. Give one like {example!r}.")
    return as_path(name)


def as_name(path: Any, filesystem: Any = None) -> Name:
    return as_names([path], filesystem)[0]


def as_names(paths: Iterable[Any], filesystem: Any = None) -> list[Name]:
    """Parse paths and URLs. URLs in the same bucket share a connection."""
    arrow, names = _in_arrow(filesystem), list[Name]()
    stores: dict[tuple[Url, str], Store] = {}
    for path in paths:
        name = path if isinstance(path, StorePath) else _parsed(os.fsdecode(path), arrow)
        if isinstance(name, tuple):
            url, root, key = name
            store = stores.setdefault((url, root), Store(url, arrow, root))
            name = StorePath(store, posixpath.normpath(f"/{key.strip('/')}")[1:])
        names.append(name)
    return names


def on_filesystem(x: Any, filesystem: Any) -> Any:
    """Apply `filesystem=` to an argument that may be either data or a path."""
    if filesystem is None:
        return x
    if not is_path(x):
        raise TypeError(
            f"filesystem= is for a path, but the data is a {type(x).__name__}. Leave it out, or "
            "pass it where the files are opened."
        )
    return as_name(x, filesystem)


def beside(path: Any, other: AnyPath | None) -> Any:
    """Let a URL without credentials use the credentials or file system of `other`.

    This needs the same scheme if `other` has a user's file system, and otherwise the same bucket.
    """
    url = Url.parse(path) if isinstance(path, str) else None
    if url is None or url.secrets or not isinstance(other, StorePath):
        return path
    if other.store.user_filesystem is not None:
        is_same_store = url.scheme == other.store.url.scheme and not url.query
        return as_name(path, other.store.user_filesystem) if is_same_store else path
    name = as_name(path)
    if isinstance(name, StorePath) and name.store == other.store:
        return replace(name, store=other.store)
    return path


def _in_arrow(filesystem: Any) -> Any:
    if filesystem is None:
        return None
    from pyarrow import fs

    fsspec = sys.modules.get("fsspec")
    if fsspec is not None and isinstance(filesystem, fsspec.AbstractFileSystem):
        is_local = "file" in filesystem.protocol and hasattr(filesystem, "auto_mkdir")
        return fs.LocalFileSystem() if is_local else fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    if not isinstance(filesystem, fs.FileSystem):
        raise TypeError(
            "filesystem must be a pyarrow or an fsspec file system, such as "
            f"pyarrow.fs.S3FileSystem(), but got a {type(filesystem).__name__}."
        )
    return filesystem


def _parsed(text: str, arrow: Any) -> str | tuple[Url, str, str]:
    """A local name, or else the store's URL, its root in the user's file system, and the key."""
    refuse_presigned(text)
    url = Url.parse(text)
    if arrow is None or arrow.type_name == "local":
        if url is None:
            return os.path.expanduser(text)
        if url.scheme == "file":
            from urllib.request import url2pathname

            return url2pathname(f"{'' if url.host == 'localhost' else url.host}/{url.path}")
        if arrow is not None:
            raise ValueError(f"filesystem is the local disk, but the path is in {url.origin}.")
        return replace(url, path=""), "", unquote(url.path)
    if url is None and arrow.type_name == "subtree" and arrow.base_fs.type_name == "local":
        return os.path.join(arrow.base_path, text.lstrip("/"))
    fsspec = unwrapped(arrow)
    protocol = arrow.type_name if fsspec is None else fsspec.protocol
    if url is None and (
        scheme := _SCHEMES.get(protocol if isinstance(protocol, str) else protocol[0])
    ):
        bucket, _, key = text.lstrip("/").partition("/")
        url = Url(scheme, bucket, key)
    if url is None:
        return Url("", ""), "/" if text.startswith("/") else "", text
    if fsspec is not None:
        root = fsspec._strip_protocol(f"{url.origin}/x").removesuffix("x")
    else:
        root = "/" if arrow.type_name == "hdfs" else f"{url.host}/"
    return replace(url, path=""), root, url.path
