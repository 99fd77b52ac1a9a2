"""Arrow tables that Hugging Face `datasets` has made, with what their features say of them.

The features are JSON in the Arrow schema's metadata, which Parquet files keep too. So they are
applied without importing `datasets`.
"""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Column, ColumnData, Table
from nbfeed.columns.chunk import null_where
from nbfeed.columns.from_arrow import StructData, from_arrow, is_list
from nbfeed.columns.media import ReadUrl, from_media, is_url, media_paths
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote, quote_path
from nbfeed.kinds.images.headers import format_named
from nbfeed.schema.fields import Field, Role
from nbfeed.sources.memory import collect
from nbfeed.storage.remote.urls import without_secrets

_METADATA_KEY = b"huggingface"
_UNLABELLED = -1


def features_of(schema: Any) -> dict[str, Any]:
    """The features in an Arrow schema's metadata, by column. Other writers' tables have none."""
    try:
        features = json.loads(schema.metadata[_METADATA_KEY])["info"]["features"]
        return {name: features[name] for name in schema.names if name in features}
    except (KeyError, TypeError, ValueError):
        return {}


def to_table(part: Any, read_url: ReadUrl | None = None) -> Table:
    """An Arrow table's columns, with media as their files' bytes and labels with their names.

    `read_url` comes with a dataset object, whose paths are the user's own. Without it the table
    may be a stranger's file, so it can name only local image files.
    """
    features = features_of(part.schema)
    if not features and read_url is None:
        return collect(part)
    columns = [
        column
        for name, values in zip(part.column_names, part.columns, strict=True)
        for column in _columns(name, values, features.get(name), read_url)
    ]
    return Table.of(columns, {Role.FEATURE: "dict"})


def class_names(feature: Any) -> tuple[tuple[int, str], ...]:
    """The labels and names of a `ClassLabel` or a list of them. Other features have none."""
    element = _element(feature)
    names = element.get("names") if element.get("_type") == "ClassLabel" else None
    return tuple(enumerate(map(str, names))) if isinstance(names, list) else ()


def _columns(key: str, values: Any, feature: Any, read_url: ReadUrl | None) -> Iterator[Column]:
    if _is_media(values.type, feature):
        is_image = _element(feature).get("_type") == "Image"
        if read_url is None:
            _require_local_images(key, values, is_image)
        data = from_media(values, key, read_url)
        content = "image" if is_image and data.type.dtype == "bytes" else None
        yield Column(Field(key, data.type, content=content), data)
    elif _holds_media(values.type, feature):  # dicts in batches would hold paths, and no files
        for name, inner, inner_feature in _fields(values, feature):
            yield from _columns(f"{key}/{name}", inner, inner_feature, read_url)
    else:
        data = _with_classes(values, feature)
        yield Column(Field(key, data.type, classes=data.classes), data)


def _with_classes(values: Any, feature: Any) -> ColumnData:
    if pa.types.is_struct(values.type):
        return StructData(values, [_with_classes(v, f) for _, v, f in _fields(values, feature)])
    if (classes := class_names(feature)) and pa.types.is_signed_integer(values.type):
        values = null_where(pc.equal(values, _UNLABELLED), values)
    data = from_arrow(values)
    if data.type.numpy.kind == "i":
        data.classes = classes
    return data


def _fields(values: Any, feature: Any) -> Iterator[tuple[str, Any, Any]]:
    for field, inner in zip(values.type, values.flatten(), strict=True):
        yield field.name, inner, _element(feature).get(field.name)


def _element(feature: Any) -> dict[str, Any]:
    """The feature within any lists, which `datasets` has written in several ways."""
    if isinstance(feature, list) and feature:
        return _element(feature[0])
    if not isinstance(feature, dict):
        return {}
    is_list_feature = feature.get("_type") in ("List", "LargeList", "Sequence")
    return _element(feature.get("feature")) if is_list_feature else feature


def _is_media(arrow_type: Any, feature: Any) -> bool:
    """Whether a column holds media files. After a map, a stream has no feature to say so."""
    while is_list(arrow_type):
        arrow_type = arrow_type.value_type
    if not pa.types.is_struct(arrow_type) or {f.name for f in arrow_type} != {"bytes", "path"}:
        return False
    if feature is not None:
        return isinstance(_element(feature).get("_type"), str)
    return arrow_type.field("bytes").type in (pa.binary(), pa.large_binary(), pa.null())


def _holds_media(arrow_type: Any, feature: Any) -> bool:
    if not pa.types.is_struct(arrow_type):
        return False
    inner = ((field.type, _element(feature).get(field.name)) for field in arrow_type)
    return any(_is_media(*pair) or _holds_media(*pair) for pair in inner)


def _require_local_images(key: str, values: Any, is_image: bool) -> None:
    """Refuse paths other than local images, or a downloaded table could leak any file."""
    for path in filter(None, media_paths(values)):
        if not is_image or is_url(path) or not format_named(path):
            message = (
                f"{quote(key)} holds no bytes for {quote_path(without_secrets(path))}, and only "
                "local image files are read on a table's word"
            )
            advice = (
                "if you trust the table, load it with datasets, as with "
                "datasets.Dataset.from_parquet(path), and pass that"
            )
            raise DataError([finding("missing-file", message, advice, keys=[key])])
