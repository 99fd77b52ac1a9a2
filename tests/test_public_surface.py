import dataclasses
import inspect
import re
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
    fields = {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for member in sorted(fields | set(vars(kind))):
        if not member.startswith("_") or member in ("__iter__", "__len__", "__getitem__"):
            value = vars(kind).get(member)
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def surface():
    for name in nbfeed.__all__:
        value = getattr(nbfeed, name)
        is_called = inspect.isfunction(value) or name in ("Feed", "HParams", "MatchDType")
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
        options = [flag for p in command.params if isinstance(p, click.Option) for flag in p.opts]
        yield from (f"nbfeed {name} {flag}" for flag in sorted(options))


def has_only_gained_keywords(pinned, current):
    if rest := re.search(r", \*\*\w+\)$", pinned):  # new keywords come before that
        if not current.endswith(rest[0]):
            return False
        pinned = pinned.removesuffix(rest[0]) + ")"
    head, is_call, _ = pinned.rpartition(")")
    return bool(is_call) and current.startswith(head + (", " if "*, " in head else ", *, "))


def test_all_that_was_promised_is_there_and_all_that_is_there_is_promised():
    pinned, current = PINNED.read_text().splitlines(), list(surface())
    assert [line for line in current if line not in pinned] == []
    for line in set(pinned) - set(current):
        assert any(has_only_gained_keywords(line, now) for now in current), line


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
