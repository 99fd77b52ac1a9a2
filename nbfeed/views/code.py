"""Python that reproduces what was clicked."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nbfeed.export.write import part_path
from nbfeed.feed.plan import make_plan
from nbfeed.schema.keys import unused_key
from nbfeed.storage.store_paths import StorePath, in_code
from nbfeed.storage.user_paths import as_path, beside
from nbfeed.views.recipe import IMPORTS, Script, definitions
from nbfeed.views.session import Session

_LINE_WIDTH = 88
_KEYS_LEFT_OUT = "# Credentials are left out of the URLs. Set them in the environment, or add them."
_ONCE = {"num_epochs": 1, "shuffle": False, "drop_remainder": False}


@dataclass(frozen=True)
class ExportForm:
    """The parsed fields of the Export tab. `split` is in percent."""

    path: str
    shards: int | None = None
    compression: str | None = "infer"
    in_batch_order: bool = False
    overwrite: bool = False
    split: tuple[int, ...] = ()
    stratify: bool = False

    @property
    def fractions(self) -> list[float]:
        return [percent / 100 for percent in self.split]

    @property
    def part_names(self) -> list[str]:
        return ["train", "validation", "test"] if len(self.split) > 2 else ["train", "test"]

    @property
    def paths(self) -> list[str]:
        """A path for each part of the `split`."""
        return [in_code(part_path(as_path(self.path), name)) for name in self.part_names]


def code_of(
    session: Session, form: ExportForm | None, form_had_keys: bool, removed: Sequence[str] = ()
) -> str:
    """The program for the session's fixes and feed, and for the export in `form`.

    `removed` has the local files of an earlier split, which would share rows with the new parts.
    """
    script, controls, access = _script(session), session.controls, session.access
    name = _free_name("feed", script)
    has_keys = form_had_keys or (access.path and access.path.store.url.secrets)
    before = [_KEYS_LEFT_OUT] if has_keys else []
    before += definitions([access.filesystem] if access.filesystem else [])
    before += [*script.lines, _feed(script)]
    after = [] if form is None else [_export(session, script, form)]
    if form is not None and (rules := session.checker.named_rules) is not None:
        after = definitions([rules]) + after
    if form is not None and removed:
        after += (f"pathlib.Path({file!r}).unlink(missing_ok=True)" for file in removed)
    choices = [f"{name} = {name}{call}" for call in script.calls]
    if (preprocessed := session.model.feed.preprocessed) is not None:
        choices += preprocessed.lines(partial(_free_name, script=script))
        name = _free_name("train", script)
    batching = [f"{name} = {name}{call}" for call in controls.calls]
    # An export of each row once is of the feed before it is bucketed or cut into replicas.
    rest = batching + after if form and form.in_batch_order else after + batching
    lines = before + choices + rest
    # The calls can list a million rows, which is too many to parse.
    used = _names_in("\n".join(before + after))
    used |= {alias for alias in IMPORTS if any(f"{alias}." in call for call in script.calls)}
    imports = [f"import {module} as {alias}" for alias, module in IMPORTS.items() if alias in used]
    if form is not None and removed:
        imports.insert(0, "import pathlib")
    return "\n".join([*imports, "import nbfeed", "", *lines, ""])


def export_inputs(session: Session, form: ExportForm) -> list[str]:
    """The lines that an export's content depends on."""
    script = _script(session)
    return [
        *script.lines,
        *script.calls,
        str(session.edits.is_preprocessed),
        *(session.controls.calls if form.in_batch_order else ()),
        _feed(script) if form.in_batch_order or script.is_feed else script.arguments,
        _export(session, script, form),
    ]


def _script(session: Session) -> Script:
    script = session.model.feed.script()
    return replace(script, options=session.controls.options or script.options)


def _feed(script: Script) -> str:
    name = _free_name("feed", script)
    if (options := script.options) is None:
        return f"{name} = {script.arguments}"
    inherited = script.feed_options or make_plan(0).options
    needs_seed = options["shuffle"] or options["seed"] != (script.feed_options or options)["seed"]
    passed = {
        key: value
        for key, value in options.items()
        if key == "batch_size" or (needs_seed if key == "seed" else value != inherited[key])
    }
    return _call(f"{name} = nbfeed.Feed", script.arguments, passed)


def _export(session: Session, script: Script, form: ExportForm) -> str:
    is_preprocessed = session.edits.is_preprocessed
    needs_feed = script.is_feed or is_preprocessed or bool(script.calls or form.split)
    feed = _free_name("train" if is_preprocessed else "feed", script)
    data = feed if form.in_batch_order or needs_feed else script.arguments
    if needs_feed and not form.in_batch_order:  # a map may depend on the batch size
        current = script.options or session.model.feed.spec().plan.options
        once = "".join(f", {key}={value}" for key, value in _ONCE.items() if current[key] != value)
        data = f"nbfeed.Feed({data}, batch_size={current['batch_size']}{once})"
    chosen: dict[str, tuple[Any, Any]] = {
        "shards": (form.shards, None),
        "compression": (form.compression, "infer"),
        "encodings": (dict(sorted(session.model.feed.encodings.items())), {}),
        "overwrite": (form.overwrite, False),
        "ignore": (session.ignore, []),
    }
    options = {name: value for name, (value, default) in chosen.items() if value != default}
    is_beside = isinstance(beside(form.path, session.access.path), StorePath)
    data_options = session.access.option if is_beside else ""
    if (rules := session.checker.named_rules) is not None:
        data_options += f", rules={rules.name}"
    if not form.split:
        head = f"{_free_name('result', script)} = nbfeed.write_tfrecord"
        return _call(head, f"{form.path!r}, {data}{data_options}", options)
    if is_preprocessed:
        return "\n".join(
            _call("nbfeed.write_tfrecord", f"{path!r}, {part}{data_options}", options)
            for path, part in zip(form.paths, [data, _free_name("test", script)], strict=True)
        )
    parts = _free_name("parts", script)
    by = {"stratify": session.model.rows.table.schema.targets[0]} if form.stratify else {}
    lines = [_call(f"{parts} = {data}.split", repr(form.fractions), by)]
    lines += (
        _call("nbfeed.write_tfrecord", f"{path!r}, {parts}[{index}]{data_options}", options)
        for index, path in enumerate(form.paths)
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
