"""The names that the generated code uses for the arguments of `inspect`."""

import ast
import inspect
import linecache
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from nbfeed.pipelines.frameworks import pipeline_of
from nbfeed.schema.keys import unused_key
from nbfeed.storage.remote.urls import without_secrets
from nbfeed.views.draws import is_random, same_rows
from nbfeed.views.recipe import IMPORTS, Named

_NAMES_THAT_CODE_USES = {*IMPORTS, "nbfeed", "pathlib", "dict", "zip"}


@dataclass(frozen=True)
class Caller:
    """The variables of the code that called `inspect`, and each argument's source text."""

    scope: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)

    @classmethod
    def at(cls, frame: FrameType) -> "Caller":
        return cls(frame.f_globals | dict(frame.f_locals), _arguments(frame))

    def named(self, value: Any, parameter: str) -> Named:
        """Name a value by a variable that holds it, or else by a name that the caller lacks."""
        text = self.arguments.get(parameter)
        variables = [n for n, v in self.scope.items() if v is value and n.isidentifier()]
        usable = [n for n in variables if not n.startswith("_") and n not in _NAMES_THAT_CODE_USES]
        if usable:
            name = next((n for n in (text, parameter) if n in usable), usable[-1])
            return Named(name, value, is_variable=True)
        name = unused_key(f"inspected_{parameter}", self.scope)
        if text and ".pop(" in text:  # which would fail the second time
            return Named(name, value)
        # A pipeline draws as it is iterated, so its source text does make the same pipeline.
        if text and is_random(text, self.scope) and pipeline_of(value) is None:
            return Named(name, value, expression=same_rows(value, text, self.scope), is_random=True)
        return Named(name, value, expression=text)


def _arguments(frame: FrameType) -> dict[str, str]:
    """Each argument's source text. It is empty where there is no source, as under `exec`."""
    try:
        call = ast.parse(_call_text(frame), mode="eval").body
    except (SyntaxError, UnicodeDecodeError):  # as when the file has changed since it was run
        return {}
    if not (isinstance(call, ast.Call) and ast.unparse(call.func).endswith("inspect")):
        return {}
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return {}
    passed = [*zip("xy", call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
    return {n: ast.unparse(node) for n, node in passed if n and not _may_hold_secrets(n, node)}


def _call_text(frame: FrameType) -> str:
    """The source text of the call that `frame` is making, in brackets since it may span lines."""
    span = inspect.getframeinfo(frame, context=0).positions
    if span is None or span.lineno is None or span.col_offset is None:
        return ""
    source = linecache.getlines(frame.f_code.co_filename)[span.lineno - 1 : span.end_lineno]
    if not (lines := [line.encode() for line in source]):  # columns are counted in bytes
        return ""
    lines[-1] = lines[-1][: span.end_col_offset]
    lines[0] = lines[0][span.col_offset :]
    return f"({b''.join(lines).decode()})"


def _may_hold_secrets(parameter: str | None, node: ast.AST) -> bool:
    """Whether an argument has a URL with credentials, or any text for a `filesystem`."""
    if isinstance(node, ast.keyword) and node.arg == "filesystem":
        parameter = node.arg
    if isinstance(node, ast.JoinedStr):
        parts = (part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
        node = ast.Constant("".join(map(str, parts)))
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return parameter == "filesystem" or without_secrets(node.value) != node.value
    return any(_may_hold_secrets(parameter, child) for child in ast.iter_child_nodes(node))
