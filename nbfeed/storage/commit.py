"""Making an export, or all the parts of a split, appear as one change.

`claims` admits one writer at a time. `staging` then swaps the files under a marker that readers
see, and puts every file back if a move fails.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from nbfeed.findings.wording import quote_path
from nbfeed.schema.file import SchemaFile, dumps
from nbfeed.storage.claims import sole_writer
from nbfeed.storage.existing_files import (
    ExistingFiles,
    matches_files,
    obsolete_parts,
    schema_location,
)
from nbfeed.storage.names import schema_names
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.staging import (
    Rounds,
    exists_already,
    explain_errors,
    put_in_place,
    require_name,
)
from nbfeed.storage.store_paths import AnyPath, is_folder, is_same_file
from nbfeed.storage.swap import Move
from nbfeed.storage.workspaces import (
    ADDING,
    is_open,
    overtaken,
    unfinished_commits,
    workspace,
    writing,
)

Exports = Mapping[AnyPath, Sequence[str]]  # each export, with the names of its data files

_STAGED_SCHEMA = "schema"


class _Replaced(NamedTuple):
    """The files that each export replaces, and the obsolete parts of an earlier split."""

    replaced: dict[AnyPath, ExistingFiles]
    obsolete: list[ExistingFiles]

    @classmethod
    def of(cls, path: AnyPath, exports: Exports) -> "_Replaced":
        for export in exports:
            require_name(export)
        replaced = {export: ExistingFiles.of(export, names) for export, names in exports.items()}
        return cls(replaced, obsolete_parts(path, exports))

    @property
    def existing(self) -> list[ExistingFiles]:
        return [*self.replaced.values(), *self.obsolete]

    @property
    def files(self) -> list[AnyPath]:
        return [file for existing in self.existing for file in existing.files]


class Commit:
    """The staged files of `exports`: either `path` alone, or the parts of a split of that name."""

    def __init__(self, path: AnyPath, exports: Exports, overwrite: bool) -> None:
        self._path, self._exports, self._overwrite = path, exports, overwrite
        self._is_split = path not in exports
        self._folders: dict[AnyPath, AnyPath] = {}
        self._shards: dict[AnyPath, list[Move[Any]]] = {}

    @contextmanager
    def open(self) -> Iterator["Commit"]:
        """Make the workspaces, and publish what was added to them if the block ends normally."""
        self._existing_files()  # so that a refusal comes before the work
        with explain_errors(self._path), ExitStack() as stack:
            for name in dict.fromkeys([self._path, *self._exports]):
                self._folders[name] = stack.enter_context(workspace(name))
            try:
                yield self
                self._publish()
            except FileNotFoundError:  # as when the winner has removed this writer's files
                if all(map(is_open, self._folders.values())):
                    raise
                raise overtaken(self._path) from None

    def folder_for(self, export: AnyPath) -> AnyPath:
        """The private folder in which to write the shards of `export`."""
        return self._folders[export]

    def add(self, export: AnyPath, shards: Sequence[AnyPath], schema_file: SchemaFile) -> bool:
        """Take the staged `shards` of `export`. Returns whether they replace records with none."""
        schema_file = replace(schema_file, split=self._path.name if self._is_split else None)
        with writing(self._folders[export] / _STAGED_SCHEMA) as file:
            file.write(dumps(schema_file).encode("ascii"))
        self._shards[export] = [
            Move(shard, export.with_name(entry.name))
            for shard, entry in zip(shards, schema_file.shards, strict=True)
        ]
        if any(entry.rows for entry in schema_file.shards):
            return False
        with cached_listings():
            return ExistingFiles.of(export, self._exports[export]).hold_records()

    def _publish(self) -> None:
        with sole_writer(self._path, self._folders) as confirm:
            with cached_listings():
                earlier = self._existing_files()
                is_first = self._is_first(earlier)
                rounds = self._rounds(earlier)
            put_in_place(self._path, rounds, self._folders, confirm, is_first=is_first)

    @cached_listings()
    def _existing_files(self) -> _Replaced:
        """The files that the commit replaces. Raises if they must stay."""
        earlier = _Replaced.of(self._path, self._exports)
        if not (self._overwrite or self._is_first(earlier)):
            raise exists_already(earlier.files[0])
        return earlier

    def _is_first(self, earlier: _Replaced) -> bool:
        """Whether there are no files but those of a first export, killed as it committed."""
        if not earlier.files:
            return True
        if {marker.name for marker in unfinished_commits(self._path)} != {ADDING}:
            return False
        for files in (existing for existing in earlier.existing if existing.files):
            schema_file = schema_location(files.export)[1]
            data = files.data_files
            if schema_file is None or files.others or not matches_files(schema_file, data):
                return False
            if schema_file.split != self._path.name and len(data) == len(schema_file.shards):
                return False  # the export is complete and readable
        return True

    def _rounds(self, earlier: _Replaced) -> Rounds:
        """The moves, grouped into rounds that run in order. Within a round, any order is safe."""
        per_export = [self._rounds_of(export, files) for export, files in earlier.replaced.items()]
        rounds = [list(chain(*moves)) for moves in zip(*per_export, strict=True)]
        # A part's schema file outlasts its data, since it shows which split the data is of.
        data = [file for part in earlier.obsolete for file in part.data_files]
        schemas = [schema_location(part.export)[0] for part in earlier.obsolete]
        return [[Move(None, old) for old in data], [Move(None, old) for old in schemas], *rounds]

    def _rounds_of(self, export: AnyPath, earlier: ExistingFiles) -> Rounds:
        # These go first: a disk that ignores case may keep the spelling of a file that is replaced.
        others = [*earlier.others, *earlier.other_schema_files()]
        schema_path, earlier_schema = schema_location(export)
        usual = export.with_name(schema_names(export.name)[0])
        if earlier_schema is None and any(is_same_file(usual, other) for other in others):
            schema_path = usual
        placed = [shards := self._shards[export]]
        # The schema file goes first in three cases. In a split, readers then look for an unfinished
        # commit. In a first export, the data never appears without its types. And old shards that
        # match no schema file could otherwise mix with new ones unnoticed.
        schema_goes_first = (
            self._is_split
            or not earlier.files
            or (len(shards) > 1 and not matches_files(earlier_schema, earlier.data_files))
        )
        schema = Move(self._folders[export] / _STAGED_SCHEMA, schema_path)
        placed.insert(0 if schema_goes_first else 1, [schema])
        targets = [move.target for move in chain(*placed)]
        for target in targets:
            if target.is_dir():
                raise IsADirectoryError(f"{quote_path(target)} is a folder. Choose another name.")
        left_over = sorted({*earlier.data_files, schema_path} - set(targets), key=str)
        return [
            [Move(None, other) for other in others],
            *placed,
            [Move(None, old) for old in left_over if not is_folder(old)],
        ]


@cached_listings()
def replaced_files(path: AnyPath, exports: Exports) -> list[AnyPath]:
    """The files that a `Commit` of these exports would replace or remove, with schema files."""
    files: list[AnyPath] = []
    for existing in _Replaced.of(path, exports).existing:
        files += existing.files
        schema_path, schema_file = schema_location(existing.export)
        if schema_file is not None and existing.files:
            files.append(schema_path)
        files += existing.other_schema_files()
    return files


@cached_listings()
def refuse_to_remove_inputs(path: AnyPath, exports: Exports, inputs: Sequence[AnyPath]) -> None:
    """Raise if an input is a part of the split being replaced, whose other rows would be lost."""
    earlier, read = _Replaced.of(path, exports), {file.resolve() for file in inputs}
    used = [file for file in earlier.files if file.resolve() in read]
    if used and any(part.data_files for part in earlier.obsolete):
        raise ValueError(
            f"{quote_path(used[0])} is both an input and a part of the split that this export "
            "would replace. Name another output."
        )
