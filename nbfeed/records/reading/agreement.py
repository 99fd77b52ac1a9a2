"""Exports that are read together, and whether their stored values mean the same in each.

An Example does not say that an integer counts seconds, or that bytes are float64. Only the schema
file does, so records may share a column only where their schema files agree on such things.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import OR_THE_REST
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote, quote_path
from nbfeed.records.reading.location import Location
from nbfeed.schema.fields import Field, Role, common_field, disputed_label
from nbfeed.storage.store_paths import AnyPath


def disagreements(location: Location, columns: Collection[str] | None) -> Iterator[Finding]:
    """An error for each of the columns to which two schema files give different meanings."""
    for name, versions in _versions(location, columns).items():
        for (first, first_path), (second, second_path) in combinations(versions.items(), 2):
            if (meanings := _difference(first, second)) is not None:
                yield finding(
                    "mixed-export",
                    Text(
                        f"{quote(name)} {meanings[0]} in ",
                        quote_path(first_path),
                        f", but {meanings[1]} in ",
                        quote_path(second_path),
                        ", so they cannot be read as one column",
                    ),
                    Text("read each export by itself, and export them again alike", OR_THE_REST),
                    keys=[name],
                )
                break


def undescribed(
    location: Location, columns: Collection[str] | None, skipped: Collection[str], is_strict: bool
) -> Iterator[Finding]:
    """An error for each column that needs a schema file, if some of the files have none.

    The columns in `skipped` have an encoding from the user. With `is_strict`, a file that has
    changed since its export counts as having no schema file.
    """
    needing_schema = [
        next((field, path) for field, path in versions.items() if _needs_schema(field))
        for name, versions in _versions(location, columns).items()
        if any(_needs_schema(f) and (f.type.is_time or name not in skipped) for f in versions)
    ]
    files = (
        file.paths[0]
        for file in location.each_file()
        if file.declared is None or (is_strict and file.mismatches({}))
    )
    if needing_schema and (unknown := next(files, None)) is not None:
        for field, path in needing_schema:
            yield finding(
                "mixed-export",
                Text(
                    f"{quote(field.name)} {_meaning(field)} in ",
                    quote_path(path),
                    ", but no schema file says what it is in ",
                    quote_path(unknown),
                ),
                Text("restore that file's schema file, or read it by itself", OR_THE_REST),
                keys=[field.name],
            )


def shared_fields(location: Location) -> tuple[Field, ...]:
    """The fields that need a schema file and that all exports share, if their schemas differ."""
    if location.declared is not None:
        return ()
    fields = []
    for versions in _versions(location, None).values():
        shared: Field | None = next(iter(versions))
        for field in versions:
            shared = shared and common_field(shared, field)
        if shared is not None and (_needs_schema(shared) or shared.classes):
            fields.append(shared)
    is_described = bool(fields) and all(
        file.declared is not None and not file.mismatches({}) for file in location.each_file()
    )
    return tuple(fields) if is_described else ()


def _versions(
    location: Location, columns: Collection[str] | None
) -> dict[str, dict[Field, AnyPath]]:
    """For each column, its distinct fields, and the first export that has each."""
    versions: dict[str, dict[Field, AnyPath]] = defaultdict(dict)
    for export in location.exports if len(location.exports) > 1 else ():
        for field in export.schema.fields if export.schema else ():
            if field.dtype != "null" and (columns is None or field.name in columns):
                versions[field.name].setdefault(replace(field, role=Role.FEATURE), export.name)
    return versions


def _needs_schema(field: Field) -> bool:
    """Whether the field's values would be misread if its type were inferred from the records."""
    if field.encoding == "sequence":
        return field.type.is_time or len(field.shape) > 2
    return field.type.is_time or len(field.shape) > 1 or field.encoding not in (None, "jpeg")


def _difference(first: Field, second: Field) -> Sequence[str] | None:
    """A description of each field if they conflict, or None if they can be read as one column."""
    if (label := disputed_label(first, second)) is not None:
        return [f"has class {label} for {quote(dict(f.classes)[label])}" for f in (first, second)]
    labels = [{name: label for label, name in field.classes} for field in (first, second)]
    for label, name in sorted(set(first.classes) - set(second.classes)):
        if name in labels[1] and (labels[1][name], name) not in first.classes:
            return [f"has class {number} for {quote(name)}" for number in (label, labels[1][name])]
    if common_field(first, second) is not None:
        return None
    layouts = {(len(field.shape), field.is_feature_list) for field in (first, second)}
    if len(layouts) == 1 and not (_needs_schema(first) or _needs_schema(second)):
        return None  # such as int32 and int64, which are stored alike
    return [_meaning(first), _meaning(second)]


def _meaning(field: Field) -> str:
    plain_type = replace(field.type, categories=None)
    if field.encoding is None:
        return f"is {plain_type}"
    encoding = "another program's" if field.is_packed else f"the {field.encoding!r}"
    return f"is {plain_type} with {encoding} encoding"
