"""Making an export, or all the parts of a split, appear as one change."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from nbfeed.findings.wording import quote_path
from nbfeed.schema.file import SchemaFile, dumps
from nbfeed.storage.claims import sole_writer
from nbfeed.storage.names import schema_names
from nbfeed.storage.occupants import Occupants, schema_place, vouches
from nbfeed.storage.remote.listings import remembering
from nbfeed.storage.split_parts import obsolete_parts
from nbfeed.storage.staging import Rounds, exists_already, explaining, put_in_place, require_name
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


class _Earlier(NamedTuple):
    """The files that each export replaces, and the parts of an earlier split that only go."""

    replaced: dict[AnyPath, Occupants]
    obsolete: list[Occupants]

    @classmethod
    def of(cls, path: AnyPath, exports: Exports) -> "_Earlier":
        for export in exports:
            require_name(export)
        replaced = {export: Occupants.of(export, names) for export, names in exports.items()}
        return cls(replaced, obsolete_parts(path, exports))

    @property
    def occupants(self) -> list[Occupants]:
        return [*self.replaced.values(), *self.obsolete]

    @property
    def files(self) -> list[AnyPath]:
        return [file for occupants in self.occupants for file in occupants.files]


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
        self._require_room()
        with explaining(self._path), ExitStack() as stack:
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

    def add(self, export: AnyPath, shards: Sequence[AnyPath], described: SchemaFile) -> bool:
        """Take the staged `shards` of `export`. Returns whether they replace records with none."""
        described = replace(described, split=self._path.name if self._is_split else None)
        with writing(self._folders[export] / _STAGED_SCHEMA) as file:
            file.write(dumps(described).encode("ascii"))
        self._shards[export] = [
            Move(shard, export.with_name(entry.name))
            for shard, entry in zip(shards, described.shards, strict=True)
        ]
        if any(entry.rows for entry in described.shards):
            return False
        with remembering():
            return Occupants.of(export, self._exports[export]).hold_records()

    def _publish(self) -> None:
        with sole_writer(self._path, self._folders) as confirm:
            with remembering():
                earlier, is_first = self._require_room()
                rounds = self._rounds(earlier)
            put_in_place(self._path, rounds, self._folders, confirm, is_first=is_first)

    @remembering()
    def _require_room(self) -> tuple[_Earlier, bool]:
        """The files in the way, and whether none of them is of a finished export."""
        earlier = _Earlier.of(self._path, self._exports)
        is_first = not earlier.files or self._is_debris(earlier)
        if not (is_first or self._overwrite):
            raise exists_already(earlier.files[0])
        return earlier, is_first

    def _is_debris(self, earlier: _Earlier) -> bool:
        """Whether all the files are those of a first export that was killed as it committed."""
        if {marker.name for marker in unfinished_commits(self._path)} != {ADDING}:
            return False
        for files in (occupants for occupants in earlier.occupants if occupants.files):
            described = schema_place(files.export)[1]
            if described is None or files.others or not vouches(described, files.own):
                return False
            if described.split != self._path.name and len(files.own) == len(described.shards):
                return False  # it is whole, and reads
        return True

    def _rounds(self, earlier: _Earlier) -> Rounds:
        """The moves in their order. Within a round, any order is safe."""
        each = [self._rounds_of(export, files) for export, files in earlier.replaced.items()]
        rounds = [list(chain(*moves)) for moves in zip(*each, strict=True)]
        # A part's schema file outlasts its data, since it shows which split the data is of.
        data = [file for part in earlier.obsolete for file in part.own]
        schemas = [schema_place(part.export)[0] for part in earlier.obsolete]
        return [[Move(None, old) for old in data], [Move(None, old) for old in schemas], *rounds]

    def _rounds_of(self, export: AnyPath, earlier: Occupants) -> Rounds:
        # These go first: a disk that ignores case may keep the spelling of a file that is replaced.
        others = [*earlier.others, *earlier.other_schema_files()]
        schema_path, earlier_schema = schema_place(export)
        usual = export.with_name(schema_names(export.name)[0])
        if earlier_schema is None and any(is_same_file(usual, other) for other in others):
            schema_path = usual
        placed = [shards := self._shards[export]]
        # Shards that no schema file vouches for could mix unnoticed, so there the new one leads.
        # With none to replace, it leads so that the data never appears without its types. In a
        # split, it leads so that readers know to look for an unfinished commit.
        leads = (
            self._is_split
            or not earlier.files
            or (len(shards) > 1 and not vouches(earlier_schema, earlier.own))
        )
        schema = Move(self._folders[export] / _STAGED_SCHEMA, schema_path)
        placed.insert(0 if leads else 1, [schema])
        targets = [move.target for move in chain(*placed)]
        for target in targets:
            if target.is_dir():
                raise IsADirectoryError(f"{quote_path(target)} is a folder. Choose another name.")
        left_over = sorted({*earlier.own, schema_path} - set(targets), key=str)
        return [
            [Move(None, other) for other in others],
            *placed,
            [Move(None, old) for old in left_over if not is_folder(old)],
        ]


@remembering()
def replaced_files(path: AnyPath, exports: Exports) -> list[AnyPath]:
    """All that a `Commit` of these exports would replace or remove, schema files too."""
    files: list[AnyPath] = []
    for occupants in _Earlier.of(path, exports).occupants:
        files += occupants.files
        schema_path, described = schema_place(occupants.export)
        if described is not None and occupants.files:
            files.append(schema_path)
        files += occupants.other_schema_files()
    return files


@remembering()
def refuse_to_remove_inputs(path: AnyPath, exports: Exports, inputs: Sequence[AnyPath]) -> None:
    """Splitting one part of a split again under the same name would drop the other parts' rows."""
    earlier, read = _Earlier.of(path, exports), {file.resolve() for file in inputs}
    used = [file for file in earlier.files if file.resolve() in read]
    if used and any(part.own for part in earlier.obsolete):
        raise ValueError(
            f"{quote_path(used[0])} is both an input and a part of the split that this export "
            "would replace. Name another output."
        )
