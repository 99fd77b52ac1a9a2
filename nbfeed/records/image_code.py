"""The lines of parse code for images, boxes and class names."""

from collections.abc import Iterator

from nbfeed.kinds.images.keys import companions
from nbfeed.schema.fields import Field, Schema
from nbfeed.schema.keys import unused_key


def is_decoded(field: Field) -> bool:
    """Whether the parse code decodes the images in `field`."""
    column_type = field.type
    return field.is_image and not (field.encoding or column_type.shape or column_type.has_missing)


def decoded(value: str) -> str:
    return f"tf.io.decode_image({value}, channels=3, expand_animations=False)"


def stacked_boxes(schema: Schema) -> Iterator[tuple[str, str]]:
    """A key and an expression for each image's boxes, in the order that `tf.image` takes."""
    for image in filter(is_decoded, schema.fields):
        corners = companions(image.name, schema, is_only_image=False).corners
        if corners and all(schema[k].shape == (None,) and not schema[k].encoding for k in corners):
            xmin, ymin, xmax, ymax = (f"example[{schema[key].key!r}]" for key in corners)
            lines = "".join(f"\n            {side}," for side in (ymin, xmin, ymax, xmax))
            key = unused_key(corners[0].removesuffix("xmin").rstrip("/_"), schema)
            yield key, f"tf.stack([{lines}\n        ], axis=-1)"


def class_names(schema: Schema) -> list[str]:
    lines = [f"    {f.name!r}: {f.class_names!r}," for f in schema.fields if f.class_names]
    return ["CLASS_NAMES = {", *lines, "}"] if lines else []


def _yields_pixels(field: Field) -> bool:
    return is_decoded(field) or field.encoding == "jpeg"


def resizing_hint(schema: Schema) -> list[str]:
    keys = [field.name for field in schema.fields if _yields_pixels(field) and not field.target]
    if not keys:
        return []
    lines = [f"#     features[{k!r}] = tf.image.resize(features[{k!r}], (224, 224))" for k in keys]
    parts = "features, target" if schema.targets else "features"
    if schema.weights is not None:
        parts += ", weights"
    return [
        "",
        "# If the images differ in size, resize them before batching:",
        f"# def resize({parts}):",
        *lines,
        f"#     return {parts}",
        "# dataset = dataset.map(resize)",
    ]
