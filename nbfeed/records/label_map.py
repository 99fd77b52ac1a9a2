"""Class names as the Object Detection API's label map."""

from google.protobuf.text_encoding import CEscape

from nbfeed.findings.advice import Argument
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.schema.fields import Schema


def label_map(schema: Schema, key: str | None = None) -> str:
    named = {name: field.class_names for name, field in schema.items() if field.class_names}
    if not named:
        raise ValueError(
            "There are no class names to make a label map of. An export of nbfeed.images has "
            "them, unless a map has changed the labels."
        )
    if key not in named and (key is not None or len(named) > 1):
        got = "" if key is None else f", but got {quote(key)}"
        raise ValueError(Text(Argument("key"), f" must be one of {names(named)}{got}."))
    return "".join(
        f'item {{\n  id: {label}\n  name: "{_escaped(name)}"\n}}\n'
        for label, name in named[next(iter(named)) if key is None else key].items()
    )


def _escaped(name: str) -> str:
    if name.isprintable():
        return CEscape(name, as_utf8=True)  # type: ignore[arg-type]  # protobuf 4 garbles bytes
    return CEscape(name.encode(errors="backslashreplace"), as_utf8=False)
