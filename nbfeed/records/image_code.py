"""The lines of parse code for images, masks, boxes and class names."""

from collections.abc import Iterator

from nbfeed.kinds.images.keys import companions
from nbfeed.schema.fields import Field, Role, Schema
from nbfeed.schema.keys import unused_key

_DECODE_MASK = """\
def decode_mask(png):
    # A mask is a grey PNG. Decoding one of 8 bits to 16 multiplies its values by 257.
    values = tf.ensure_shape(tf.io.decode_png(png, dtype=tf.uint16), [None, None, 1])
    values = tf.cast(values[:, :, 0], tf.int64)
    return tf.where(tf.strings.substr(png, 24, 1) == b"\\x10", values, values // 257)

"""
_DECODERS = {
    "image": "tf.io.decode_image({}, channels=3, expand_animations=False)",
    "mask": "decode_mask({})",
}


def is_decoded(field: Field) -> bool:
    """Whether the parse code decodes the images or masks in `field`."""
    is_single = not (field.encoding or field.type.shape or field.type.has_missing)
    return field.content in _DECODERS and is_single


def decoded(field: Field, value: str) -> str:
    """The expression `value` of a cell of `field`, within any call that decodes it."""
    return _DECODERS[str(field.content)].format(value) if is_decoded(field) else value


def helpers(schema: Schema) -> list[str]:
    """The lines of the functions that `decoded` calls."""
    return [*_DECODE_MASK.splitlines(), ""] if any(map(_yields_mask, schema.fields)) else []


def stacked_boxes(schema: Schema) -> Iterator[tuple[str, str]]:
    """A key and an expression for each image's boxes, in the order that `tf.image` takes."""
    for image in (field for field in schema.fields if field.is_image and is_decoded(field)):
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
    return (field.is_image and is_decoded(field)) or field.encoding == "jpeg"


def _yields_mask(field: Field) -> bool:
    return field.content == "mask" and is_decoded(field)


def resizing_hint(schema: Schema) -> list[str]:
    keys = [field.name for field in schema.fields if _yields_pixels(field) and not field.target]
    if not keys:
        return []
    lines = [f"#     features[{k!r}] = tf.image.resize(features[{k!r}], (224, 224))" for k in keys]
    for field in filter(_yields_mask, schema.fields):
        mask = f"{'target' if field.target else 'features'}[{field.name!r}]"
        mask = "target" if field.name == schema.bare_name(Role.TARGET) else mask
        lines.append(
            f'#     {mask} = tf.image.resize({mask}[..., None], (224, 224), "nearest")[..., 0]'
        )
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
