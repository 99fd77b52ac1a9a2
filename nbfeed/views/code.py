"""Python that reproduces what was clicked."""

import ast
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.export.write import part_path
from nbfeed.feed.plan import make_plan
from nbfeed.schema.keys import unused_key
from nbfeed.storage.store_paths import StorePath, in_code
from nbfeed.storage.user_paths import as_path, beside
from nbfeed.views.controls import Controls
from nbfeed.views.recipe import IMPORTS, definitions
from nbfeed.views.subjects.subject import Script, Subject

_LINE_WIDTH = 88
_ONCE = {"num_epochs": 1, "shuffle": False, "drop_remainder": False}


@dataclass(frozen=True)
class ExportForm:
    path: str
    shards: int | None = None
    compression: str | None = "infer"
    as_fed: bool = False
    overwrite: bool = False
    split: tuple[int, ...] = ()
    stratify: bool = False

    @property
    def paths(self) -> list[str]:
        """A path for each part of the `split`, which is in percent."""
        names = ["train", *["validation"] * (len(self.split) > 2), "test"]
        whole = as_path(self.path)
        return [in_code(part_path(whole, name)) for name in names] if self.split else [self.path]


def code_of(
    subject: Subject,
    controls: Controls,
    form: ExportForm | None,
    ignore: list[Any],
    form_has_keys: bool,
) -> str:
    script = _script(subject, controls)
    name = _free_name("feed", script)
    before = [*subject.access.lines(form_has_keys), *script.lines, _feed(script)]
    after = [] if form is None else [_export(subject, script, form, ignore)]
    if form is not None and (rules := subject.checker.named_rules) is not None:
        before += definitions([rules])
    choices = [f"{name} = {name}{call}" for call in script.calls]
    batching = [f"{name} = {name}{call}" for call in controls.calls]
    # An export of each row once is of the feed before it is bucketed or cut into replicas.
    rest = batching + after if form and form.as_fed else after + batching
    lines = before + choices + rest
    # The calls can list a million rows, which is too many to parse.
    used = _names_in("\n".join(before + after))
    used |= {alias for alias in IMPORTS if any(f"{alias}." in call for call in script.calls)}
    imports = [f"import {module} as {alias}" for alias, module in IMPORTS.items() if alias in used]
    return "\n".join([*imports, "import nbfeed", "", *lines, ""])


def export_inputs(subject: Subject, controls: Controls, form: ExportForm) -> list[str]:
    """The lines that an export's content depends on."""
    script = _script(subject, controls)
    return [
        *script.lines,
        *script.calls,
        *controls.calls * form.as_fed,
        _feed(script) if form.as_fed or script.is_feed else script.arguments,
        _export(subject, script, form, []),
    ]


def _script(subject: Subject, controls: Controls) -> Script:
    script = subject.script()
    return script if controls.options is None else replace(script, options=controls.options)


def _feed(script: Script) -> str:
    name = _free_name("feed", script)
    if (options := script.options) is None:
        return f"{name} = {script.arguments}"
    inherited = script.feed_options or make_plan(0).options
    passed = {
        key: value
        for key, value in options.items()
        if key == "batch_size"
        or (_needs_seed(script) if key == "seed" else value != inherited[key])
    }
    return _call(f"{name} = nbfeed.Feed", script.arguments, passed)


def _needs_seed(script: Script) -> bool:
    assert script.options is not None
    inherited = script.feed_options or script.options
    return bool(script.options["shuffle"] or script.options["seed"] != inherited["seed"])


def _export(subject: Subject, script: Script, form: ExportForm, ignore: list[Any]) -> str:
    needs_feed = script.is_feed or bool(script.calls or form.split)
    data = _free_name("feed", script) if form.as_fed or needs_feed else script.arguments
    if needs_feed and not form.as_fed:  # each row once, and a map may depend on the batch size
        current = script.options or subject.spec().plan.options
        once = "".join(f", {key}={value}" for key, value in _ONCE.items() if current[key] != value)
        data = f"nbfeed.Feed({data}, batch_size={current['batch_size']}{once})"
    chosen: dict[str, tuple[Any, Any]] = {
        "shards": (form.shards, None),
        "compression": (form.compression, "infer"),
        "encodings": (dict(sorted(subject.encodings.items())), {}),
        "overwrite": (form.overwrite, False),
        "ignore": (ignore, []),
    }
    options = {name: value for name, (value, usual) in chosen.items() if value != usual}
    is_beside = isinstance(beside(form.path, subject.access.path), StorePath)
    data_options = subject.access.option if is_beside else ""
    if (rules := subject.checker.named_rules) is not None:
        data_options += f", rules={rules.name}"
    if not form.split:
        head = f"{_free_name('result', script)} = nbfeed.write_tfrecord"
        return _call(head, f"{form.path!r}, {data}{data_options}", options)
    parts, fractions = _free_name("parts", script), [percent / 100 for percent in form.split]
    by = {"stratify": subject.table.schema.targets[0]} if form.stratify else {}
    lines = [_call(f"{parts} = {data}.split", repr(fractions), by)]
    lines += (
        _call("nbfeed.write_tfrecord", f"{path!r}, {parts}[{at}]{data_options}", options)
        for at, path in enumerate(form.paths)
    )
    return "\n".join(lines)


def _free_name(wanted: str, script: Script) -> str:
    """A variable name that the script does not already use for the user's data."""
    return unused_key(wanted, _names_in("\n".join([*script.lines, script.arguments])))


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _call(head: str, arguments: str, options: dict[str, Any]) -> str:
    parts = [arguments, *(f"{name}={value!r}" for name, value in options.items())]
    if len(line := f"{head}({', '.join(parts)})") <= _LINE_WIDTH:
        return line
    return "\n".join([f"{head}(", *(f"    {part}," for part in parts), ")"])
