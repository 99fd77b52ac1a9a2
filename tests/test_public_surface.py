"""public_surface.txt pins what the user docs show, once each and as it is today.

That is the names and signatures of the API reference, the attributes that their docstrings list,
the finding codes, and the commands and flags of `--help`. To change one, edit its line. If that
breaks a program that follows the docs, give the upgrade step in the changelog.
"""

import dataclasses
import inspect
import re
from functools import cached_property
from pathlib import Path

import click
import pytest

import nbfeed
from nbfeed.cli import main
from nbfeed.findings import CATALOGUE
from nbfeed.widget import Inspector

PINNED = Path(__file__).with_name("public_surface.txt")
SCHEMA_FIELD = ("class_names", "dtype", "gaps", "shape", "target")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def members(name, kind):
    """The attributes that the class's docstring lists, and its public methods and properties."""
    section = inspect.getdoc(kind).partition("Attributes\n---")[2]
    for line in re.findall(r"^(\w[\w, ]*) : ", section, re.MULTILINE):
        listed = line.split(", ")
        if dataclasses.is_dataclass(kind):
            assert set(listed) <= {*dir(kind), *(field.name for field in dataclasses.fields(kind))}
        yield from (f"{name}.{attribute}" for attribute in listed)
    for member, value in vars(kind).items():
        if not member.startswith("_") or member in ("__iter__", "__len__", "__getitem__"):
            if inspect.isfunction(value):
                yield f"{name}.{member}{signature(value)}"
            elif isinstance(value, property | cached_property):
                yield f"{name}.{member}"


def surface():
    for name in nbfeed.__all__:
        value = getattr(nbfeed, name)
        is_called = inspect.isfunction(value) or name in ("Feed", "HParams", "MatchDType", "Raw")
        yield f"{name}{signature(value) if is_called else ''}"
        if inspect.isclass(value) and name != "Example":
            yield from members(name, value)
    yield from (f"inspect().{n}" for n, v in vars(Inspector).items() if isinstance(v, property))
    nbfeed.write_tfrecord("t", {"a": [1]})
    field = nbfeed.open_tfrecord("t").schema["a"]
    yield from (f"Records.schema[].{name}" for name in SCHEMA_FIELD if hasattr(field, name))
    context = nbfeed.call_input_fn(lambda params: params["context"])
    yield from members("params['context']", type(context))
    yield from (f"nbfeed {flag}" for parameter in main.params for flag in parameter.opts)
    yield from (f"{entry.severity}[{code}]" for code, entry in CATALOGUE.items())
    for name, command in main.commands.items():
        arguments = [p.name.upper() for p in command.params if isinstance(p, click.Argument)]
        yield " ".join(["nbfeed", name, *arguments])
        for option in (p for p in command.params if isinstance(p, click.Option)):
            yield from (f"nbfeed {name} {flag}" for flag in option.opts + option.secondary_opts)


def test_the_pinned_lines_are_exactly_the_documented_surface():
    assert sorted(PINNED.read_text().splitlines()) == sorted(set(surface()))


def documented():
    for name in nbfeed.__all__:
        yield name, (value := getattr(nbfeed, name))
        if inspect.isclass(value) and name != "Example":
            for member, held in vars(value).items():
                is_public = not member.startswith("_") or member == "__getitem__"
                if is_public and (inspect.isfunction(held) or isinstance(held, property)):
                    yield f"{name}.{member}", held


DOCUMENTED = dict(documented())


@pytest.mark.parametrize(("name", "value"), DOCUMENTED.items(), ids=list(DOCUMENTED))
def test_a_docstring_describes_each_parameter(name, value):
    text = inspect.getdoc(value) or ""
    assert len(text) > 20
    if isinstance(value, property) or name in ("DataWarning", "Example", "Records"):
        return  # they take nothing, or are never made by the user
    described = {
        word.lstrip("*")
        for line in text.splitlines()
        if re.fullmatch(r"\S.* : .+|\*\*\w+", line)
        for word in line.split(" : ")[0].split(", ")
    }
    wanted = {p for p in inspect.signature(value).parameters if p != "self" and p[0] != "_"}
    assert wanted == described
