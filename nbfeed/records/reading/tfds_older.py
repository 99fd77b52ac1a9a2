"""The layouts of `features.json` from before TensorFlow Datasets 4.6, put into today's."""

import json
from typing import Any

_KINDS = {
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
# What these layouts leave to the class.
_IMPLIED: dict[str, dict[str, Any]] = {
    "BBoxFeature": {"shape": [4], "dtype": "float32"},
    "Video": {"dtype": "uint8"},
    "LabeledImage": {"dtype": "uint8", "shape": []},
    "TranslationVariableLanguages": {"variableLanguagesPerExample": True},
}


def in_current_layout(feature: Any) -> Any:
    """One feature, but not those inside it."""
    if "type" not in feature:
        return feature
    package, _, name = feature["type"].rpartition(".")
    kind, content = _KINDS.get(name), feature["content"]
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
