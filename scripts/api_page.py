"""Write docs/api.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbfeed
from nbfeed.widget import Inspector

PAGE = Path(__file__).resolve().parents[1] / "docs/api.md"
GROUPS = {
    "Inspecting": ("inspect", "Inspector"),
    "Checking": (
        "check",
        "watch",
        "rule",
        "check_input_fn",
        "Report",
        "Finding",
        "DataError",
        "DataWarning",
    ),
    "Comparing": ("compare", "profile", "Profile"),
    "Feeding": ("Feed", "fit_preprocessor", "images", "files"),
    "Writing": ("write_tfrecord", "ExportResult", "to_examples", "create_example", "Example"),
    "Reading": ("read_tfrecord", "open_tfrecord", "Records", "Raw"),
    "From tf.estimator": (
        *("numpy_input_fn", "pandas_input_fn", "call_input_fn"),
        *("HParams", "wrap_py_func", "MatchDType"),
    ),
}
MADE_BY_USERS = ("Feed", "HParams", "MatchDType", "Raw")
SPECIAL = {"__len__": "len({})", "__iter__": "iter({})", "__getitem__": "{}[position]"}


def call(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    lines = textwrap.wrap(f"{name}{inspect.Signature(bare)}", 96, subsequent_indent="    ")
    return "\n".join(["```py", *lines, "```"])


def paragraphs(text: str) -> list[str]:
    return [" ".join(part.split()) for part in text.strip().split("\n\n")]


def markdown(docstring: str) -> Iterator[str]:
    """The paragraphs of a docstring in NumPy's style."""
    summary, *sections = re.split(r"^(\w+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    yield from paragraphs(summary)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        if title == "Notes":
            yield from paragraphs(body)
            continue
        entries = []
        for head, description in re.findall(r"^(\S.*)\n?((?:^    .*\n?)*)", body, re.MULTILINE):
            name, _, kind = head.partition(" : ")
            named = f"`{name}` ({kind})" if kind else f"`{name}`"
            entries.append(f"{named}: {' '.join(description.split())}" if description else named)
        yield f"{title}:"
        yield "\n".join(f"- {entry}" for entry in entries)


def entry(name: str) -> Iterator[str]:
    value = Inspector if name == "Inspector" else getattr(nbfeed, name)
    yield f"### {name}"
    if inspect.isfunction(value) or name in MADE_BY_USERS:
        yield call(f"nbfeed.{name}", value)
    yield from markdown(inspect.getdoc(value) or "")
    for member, attr in vars(value).items() if inspect.isclass(value) else ():
        is_callable = inspect.isfunction(attr)
        is_public = not member.startswith("_") or (member in SPECIAL and attr.__doc__)
        if not (is_public and (is_callable or isinstance(attr, property)) and attr.__doc__):
            continue
        yield f"#### `{SPECIAL[member].format(name) if member in SPECIAL else f'{name}.{member}'}`"
        if is_callable and member not in SPECIAL:
            yield call(member, attr)
        yield from markdown(inspect.getdoc(attr) or "")


def page() -> str:
    listed = {name for names in GROUPS.values() for name in names}
    assert listed == {*nbfeed.__all__, "Inspector"}, "give each public name a group"
    rows = [f"| {title} | {', '.join(map(link, names))} |" for title, names in GROUPS.items()]
    parts = [
        "# API reference",
        "This page lists every public name. `scripts/api_page.py` generates it from docstrings.",
        "\n".join(["| For | Names |", "|---|---|", *rows]),
    ]
    for title, names in GROUPS.items():
        parts += [f"## {title}", *(part for name in names for part in entry(name))]
    return "\n\n".join(parts) + "\n"


def link(name: str) -> str:
    """A link to the name's heading. Markdown numbers a second one that differs only in case."""
    suffix = "-1" if name != name.lower() and name.lower() in nbfeed.__all__ else ""
    return f"[`{name}`](#{name.lower()}{suffix})"


if __name__ == "__main__":
    PAGE.write_text(page())
