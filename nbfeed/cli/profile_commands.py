"""`profile` and `compare`."""

from typing import Any

import click

from nbfeed.cli.data_options import (
    ANNOTATIONS_HELP,
    MASKS_HELP,
    RECORD_FLAGS,
    classes_option,
    files_argument,
    ignore_option,
    image_options,
    parse_ignore,
    reading_options,
    source_of,
    target_option,
)
from nbfeed.cli.output import (
    Outcome,
    command,
    page_path,
    repeatable,
    report_options,
    report_outcome,
)
from nbfeed.export.options import refuse_overwriting_input
from nbfeed.findings import DataError, accepted
from nbfeed.findings.report import unread
from nbfeed.findings.wording import counted, names, quote_path
from nbfeed.profiles.comparing.compare import compare_sources
from nbfeed.profiles.comparing.sides import profile_source
from nbfeed.profiles.files import (
    is_saved_profile,
    open_profile,
    profile_path,
    refuse_profile,
    save_profile,
)
from nbfeed.profiles.tables import TableProfile
from nbfeed.schema.fields import Role
from nbfeed.sources.folders.listing import is_image_folder
from nbfeed.sources.source import Source
from nbfeed.sources.tables.formats import format_named, is_table_argument
from nbfeed.sources.tables.text_options import OPTION_NAMES, TextOptions
from nbfeed.storage.staging import require_writable
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import as_path


@command
@files_argument
@click.argument("out", type=click.Path())
@target_option
@image_options
@reading_options
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
def profile(
    file: tuple[str, ...], out: str, target: tuple[str, ...], overwrite: bool, **flags: Any
) -> Outcome:
    """Save a profile of the data as OUT, a small JSON file that `compare` takes in its place.

    FILE is whatever `check` takes. The profile holds no rows, but it does hold the names of
    categories, and each column's least and greatest value.
    """
    require_writable(path := profile_path(out), overwrite)
    refuse_profile(file[0])
    refuse_overwriting_input(path, map(as_path, file))
    result = profile_source(source_of(file, target, flags))
    save_profile(path, result)
    size = f"{counted(result.rows, 'row')} and {counted(len(result.columns), 'column')}"
    return Outcome(
        f"Wrote a profile of {size} to {quote_path(path)}.",
        {"ok": True, "path": str(path), "rows": result.rows, "columns": len(result.columns)},
    )


@command
@click.argument("train", metavar="TRAIN_OR_PROFILE")
@click.argument("other", metavar="OTHER...", nargs=-1, required=True)
@target_option
@click.option("--id", "id_key", metavar="COL", help="A column that identifies rows.")
@ignore_option
@report_options
@repeatable("--annotations", "PATH", f"{ANNOTATIONS_HELP} Once for each folder, in order.")
@repeatable("--masks", "PATH", f"{MASKS_HELP} Once for each folder, in order.")
@classes_option
@reading_options
def compare(
    train: str,
    other: tuple[str, ...],
    target: tuple[str, ...],
    id_key: str | None,
    ignore: tuple[str, ...],
    strict: bool,
    html: str | None,
    **flags: Any,
) -> Outcome:
    """Report how OTHER differs from the training data, or from its saved profile.

    Each is whatever `check` takes; quote a glob of training files. Most differences are warnings,
    so pass --strict to fail a build on them. OTHER need not have the targets.
    """
    acceptance = accepted(parse_ignore(ignore))
    page = page_path(html)
    training: Source | TableProfile
    try:
        if is_saved_profile(train):
            training = _with_targets(open_profile(train), target)
            (other_flags,) = _flags_for_each(flags, other[:1])
        else:
            training_flags, other_flags = _flags_for_each(flags, (train, other[0]))
            training = source_of((train,), target, training_flags)
        refuse_profile(other[0])
        report = compare_sources(training, source_of(other, (), other_flags), id_key, acceptance)
    except DataError as error:
        report = unread(error.findings)
    return report_outcome(report, strict, page)


def _with_targets(saved: TableProfile, requested: tuple[str, ...]) -> TableProfile:
    if requested and set(requested) != set(targets := saved.keys_of(Role.TARGET)):
        raise ValueError(
            f"--target names {names(requested)}, but the profile has {names(targets) or 'none'}. "
            "Leave it out, or pass it to nbfeed profile."
        )
    return saved


def _flags_for_each(flags: dict[str, Any], sides: tuple[str, ...]) -> list[dict[str, Any]]:
    """The flags that apply to each side. A flag that fits neither goes to both, to be refused."""
    paths = list(map(as_path, sides))
    usable_flags = list(map(_flags_for, paths))
    defaults = {name: getattr(TextOptions, name) for name in OPTION_NAMES} | RECORD_FLAGS
    defaults["classes"] = ()
    per_side = [
        flags
        | {name: defaults[name] for name in set().union(*usable_flags) - usable}
        | {"annotations": None, "masks": None}
        for usable in usable_flags
    ]
    folders = [side for side, path in zip(per_side, paths, strict=True) if path.is_dir()]
    for name in filter(flags.get, ("annotations", "masks")):
        if len(flags[name]) != len(folders):
            raise ValueError(
                f"--{name} is given {counted(len(flags[name]), 'time')}, for "
                f"{counted(len(folders), 'folder')}. Pass it once for each folder of images."
            )
        for side, path in zip(folders, flags[name], strict=True):
            side[name] = path
    return per_side


def _flags_for(path: AnyPath) -> set[str]:
    """The names of the reading flags that apply to this kind of input."""
    if is_image_folder(path):
        return {"classes"}
    if not is_table_argument(path):
        return set(RECORD_FLAGS)
    return set(file_format.options if (file_format := format_named(path.name)) else ())


COMMANDS = (profile, compare)
