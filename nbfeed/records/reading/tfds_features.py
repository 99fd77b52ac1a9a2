"""The `features.json` of a TensorFlow Datasets folder, as fields under flat keys."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.findings.wording import counted, quote
from nbfeed.schema.encodings import MAX_AXES, Packing, is_number
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType, Shape

_OLDER_KINDS = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Audio": "audio",
    "BBoxFeature": "boundingBox",
    "ClassLabel": "classLabel",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}
# What the older layouts leave to the class.
_IMPLIED: dict[str, dict[str, Any]] = {
    "BBoxFeature": {"shape": [4], "dtype": "float32"},
    "Video": {"dtype": "uint8"},
    "LabeledImage": {"dtype": "uint8", "shape": []},
    "TranslationVariableLanguages": {"variableLanguagesPerExample": True},
}

LabelsOf = Callable[[str], list[str] | None]


@dataclass(frozen=True)
class Unknown:
    """A feature that stays as stored. `what` continues a sentence that starts with its key."""

    key: str
    what: str


@dataclass(frozen=True)
class _Place:
    """A feature's flat key, its label file's prefix, and the lengths of the lists around it."""

    key: str = ""
    file: str = ""
    lengths: Shape = ()

    def inner(self, name: str) -> "_Place":
        key, file = f"{self.key}/" if self.key else "", f"{self.file}-" if self.file else ""
        return _Place(key + name, file + name.replace("/", "."), self.lengths)

    def listed(self, length: int | None) -> "_Place":
        return replace(self, lengths=(*self.lengths, length))


def fields_of(features: Any, labels_of: LabelsOf) -> list[Field | Unknown]:
    """The fields in parsed JSON. `labels_of` reads a label file. Malformed JSON raises."""
    return list(_walk(features, _Place(), labels_of))


def _walk(feature: Any, place: _Place, labels_of: LabelsOf) -> Iterator[Field | Unknown]:
    feature = _in_current_layout(feature)
    if (content := feature.get("featuresDict")) is not None:
        for name, inner in sorted(content.get("features", {}).items()):
            yield from _walk(inner, place.inner(name), labels_of)
    elif (content := feature.get("sequence")) is not None:
        length = _axis(content.get("length", 0))
        yield from _walk(content["feature"], place.listed(length), labels_of)
    elif (content := feature.get("translation")) is not None:
        if content.get("variableLanguagesPerExample"):
            content, place = {"languages": ["language", "translation"]}, place.listed(None)
        yield from (_field(place.inner(name), "text") for name in content["languages"])
    else:
        yield _leaf(feature, place, labels_of)


def _leaf(feature: Any, place: _Place, labels_of: LabelsOf) -> Field | Unknown:
    if "text" in feature:
        return _field(place, "text")
    if (content := feature.get("classLabel")) is not None:
        field, classes = _field(place, "int64"), _classes(content, place, labels_of)
        return field if isinstance(field, Unknown) else replace(field, classes=classes)
    if (content := feature.get("video")) is not None:  # which is stored as its frames
        return _image(content, place.listed(_shape(content)[0]), _shape(content)[1:])
    if (content := feature.get("image")) is not None:
        return _image(content, place, _shape(content))
    content = feature.get("tensor") or feature.get("boundingBox") or feature.get("audio")
    values = None if content is None else content.get("encoding", "none").lower()
    if values == "none" and content.get("lazyDecode"):  # sound, as the bytes of its file
        return _field(place, "bytes")
    if values not in ("none", "bytes", "zlib") or content.get("lazyDecode"):
        kind = str(feature.get("pythonClassName")).rpartition(".")[2]
        return Unknown(place.key, f"is a feature of the kind {quote(kind)}")
    dtype = "bytes" if content["dtype"] == "string" else content["dtype"]
    return _field(place, dtype, _shape(content), "list" if values == "none" else values)


def _classes(content: Any, place: _Place, labels_of: LabelsOf) -> tuple[tuple[int, str], ...]:
    """A label's class names. Raises if their count is wrong, since labels would be misnamed."""
    file, count = f"{place.file}.labels.txt", int(content.get("numClasses") or 0)
    if (lines := labels_of(file)) is None:
        return ()
    labels = [line for line in lines if line]
    if len(labels) < count <= len(lines) and not any(lines[count:]):
        labels = lines[:count]  # the blank lines are classes, since the count needs them
    if count and len(labels) != count:
        raise ValueError(
            f"it gives {quote(place.key)} {counted(count, 'class', 'classes')}, "
            f"but {quote(file)} names {len(labels):,}"
        )
    return tuple(enumerate(labels))


def _image(content: Any, place: _Place, shape: Shape) -> Field | Unknown:
    """An image's field. 8-bit images stay encoded; others, such as depth maps, become arrays."""
    if content["dtype"] == "uint8":
        field = _field(place, "bytes")
        return field if isinstance(field, Unknown) else replace(field, content="image")
    if content["dtype"] in ("uint16", "float32") and shape[2:] == (1,):
        return _field(place, content["dtype"], shape, "png")
    return Unknown(place.key, f"is an image of {quote(content['dtype'])} with several channels")


def _field(place: _Place, dtype: str, shape: Shape = (), values: Any = "list") -> Field | Unknown:
    if dtype not in ("text", "bytes") and not _is_number(dtype, values):
        return Unknown(place.key, f"has the dtype {quote(dtype)}")
    packing, key, levels = Packing(values, shape, len(place.lengths)), place.key, len(place.lengths)
    if values in ("bytes", "zlib") and shape.count(None) > 1:
        packing, key = replace(packing, shape_key=f"{key}/shape"), f"{key}/value"
    if levels == 2:
        packing = replace(packing, lengths_key=f"{key}/ragged_row_lengths_0")
        key = f"{key}/ragged_flat_values"
    if levels > 2 or len(shape) + levels > MAX_AXES or not packing.is_readable:
        return Unknown(place.key, "varies in more ways than arrays or lists of lists can")
    column_type = packing.cell_type(dtype)
    if not column_type.is_nested:
        column_type = ColumnType(dtype, (*place.lengths, *shape))
    if values == "list" and column_type.fits_flat_list and dtype != "uint64":
        return Field(key, column_type)
    return Field(
        place.key, column_type, encoding=packing, stored_key=None if key == place.key else key
    )


def _is_number(dtype: str, values: str) -> bool:
    is_known = (
        dtype in np.sctypeDict and is_number(np.dtype(dtype)) and np.dtype(dtype).name == dtype
    )
    return is_known and not (values == "list" and np.dtype(dtype).kind == "c")


def _shape(content: Any) -> Shape:
    return tuple(map(_axis, content.get("shape", {}).get("dimensions", ())))


def _axis(value: Any) -> int | None:
    if (length := int(value)) >= 2**31:
        raise ValueError(f"it has an axis of {length:,}")
    return None if length < 0 else length


def _in_current_layout(feature: Any) -> Any:
    """A feature from before TFDS 4.6 in the current layout. Those inside it stay as they are."""
    if "type" not in feature:
        return feature
    package, _, name = feature["type"].rpartition(".")
    kind, content = _OLDER_KINDS.get(name), feature["content"]
    named = {"pythonClassName": feature["type"]}
    if kind is None or not package.startswith("tensorflow_datasets."):
        return named
    if "proto_cls" in feature:  # whose content is today's
        return {kind: json.loads(content) if isinstance(content, str) else content, **named}
    if kind == "featuresDict":
        return {kind: {"features": content}}
    if "use_encoder" in content:  # text that is stored as the numbers of its tokens
        return named
    content = _IMPLIED.get(name, {}) | content
    if "shape" in content:
        content["shape"] = {"dimensions": [-1 if n is None else n for n in content["shape"]]}
    if kind == "sequence" and content["length"] is None:
        content["length"] = -1
    return {kind: content | {"numClasses": content.get("num_classes")}, **named}
