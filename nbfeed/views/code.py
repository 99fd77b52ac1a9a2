"""Python that reproduces what was clicked."""

import ast
from typing import Any

from nbfeed.engine.plan import make_plan
from nbfeed.views.exporting import ExportForm
from nbfeed.views.recipe import IMPORTS
from nbfeed.views.subject import Script, Subject, options_of

_LINE_WIDTH = 88


def code_of(subject: Subject, form: ExportForm | None, ignore: list[Any]) -> str:
    script = subject.script()
    lines = list(script.lines)
    if script.is_feed:
        lines.append(f"feed = {script.arguments}")
    else:
        lines.append(_call("feed = nbfeed.Feed", script.arguments, _feed_options(subject)))
    if form is not None:
        lines.append(_export(subject, script, form, ignore))
    tree = ast.parse("\n".join(lines))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imports = [f"import {module} as {alias}" for alias, module in IMPORTS.items() if alias in used]
    return "\n".join([*imports, "import nbfeed", "", *lines, ""])


def _feed_options(subject: Subject) -> dict[str, Any]:
    usual, options = options_of(make_plan(0)), subject.options or {}
    return {
        name: value
        for name, value in options.items()
        if name == "batch_size" or (options["shuffle"] if name == "seed" else value != usual[name])
    }


def _export(subject: Subject, script: Script, form: ExportForm, ignore: list[Any]) -> str:
    source = subject.source()
    batch_size = (subject.options or options_of(source.plan))["batch_size"]
    if form.as_fed:
        data = "feed"
    elif source.steps or script.is_feed:
        data = f"nbfeed.Feed(feed, batch_size={batch_size})"
    else:
        data = script.arguments
    chosen: dict[str, tuple[Any, Any]] = {
        "shards": (form.shards, None),
        "compression": (form.compression, "infer"),
        "encodings": (dict.fromkeys(sorted(subject.raw), "raw"), {}),
        "overwrite": (form.overwrite, False),
        "ignore": (ignore, []),
    }
    options = {name: value for name, (value, usual) in chosen.items() if value != usual}
    return _call("result = nbfeed.write_tfrecord", f"{form.path!r}, {data}", options)


def _call(head: str, arguments: str, options: dict[str, Any]) -> str:
    parts = [arguments, *(f"{name}={value!r}" for name, value in options.items())]
    line = f"{head}({', '.join(parts)})"
    return (
        line
        if len(line) <= _LINE_WIDTH
        else "\n    ".join([f"{head}(", *(f"{p}," for p in parts)]) + "\n)"
    )
