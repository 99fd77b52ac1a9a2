"""Caching a store's listings while a data set's files are being found.

Finding them looks up several names for each shard. That is cheap on a disk, but would be
thousands of requests to a store.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from nbfeed.storage.remote.stores import DeniedError, Entry, Store

_LOOKUPS_BEFORE_LISTING = 8  # a folder may hold millions of objects, so a few do not list it


class Listings:
    def __init__(self) -> None:
        self._folders: dict[tuple[Store, str], dict[str, Entry]] = {}
        self._single: dict[tuple[Store, str], Entry | None] = {}
        self._lookups: Counter[tuple[Store, str]] = Counter()
        self._trees: set[tuple[Store, str]] = set()

    def entry(self, store: Store, key: str) -> Entry | None:
        folder, _, name = key.rpartition("/")
        if (store, key) in self._single:
            return self._single[store, key]
        self._lookups[store, folder] += 1
        if self._lookups[store, folder] == _LOOKUPS_BEFORE_LISTING:
            with suppress(DeniedError):
                self.entries(store, folder)
        if name and (store, folder) in self._folders:
            return self._folders[store, folder].get(name)
        return self._single.setdefault((store, key), store.entry(key))

    def entries(self, store: Store, key: str) -> list[Entry]:
        if (store, key) not in self._folders:
            # A name can be both an object and a folder. It then counts as the object.
            entries = sorted(store.entries(key), key=Entry.is_file)
            self._folders[store, key] = {entry.name: entry for entry in entries}
        return list(self._folders[store, key].values())

    def list_tree(self, store: Store, key: str) -> None:
        """Cache a folder and all its subfolders, with one recursive listing."""
        if (store, key) in self._trees:
            return
        folders: dict[str, dict[str, Entry]] = {key: {}}
        for entry in store.entries(key, is_deep=True):
            folder, parts = key, entry.name.split("/")
            for name in parts if entry.is_dir() else parts[:-1]:
                folders[folder].setdefault(name, Entry(name, None))
                folders.setdefault(folder := f"{folder}/{name}".lstrip("/"), {})
            if entry.is_file():
                folders[folder][parts[-1]] = Entry(parts[-1], entry.size)
        self._folders |= {(store, folder): entries for folder, entries in folders.items()}
        self._trees |= {(store, folder) for folder in folders}


_current: ContextVar[Listings | None] = ContextVar("listings", default=None)


def listings() -> Listings:
    """The current cache of listings, or an empty one outside of `cached_listings`."""
    return _current.get() or Listings()


@contextmanager
def cached_listings() -> Iterator[None]:
    """Cache listings on this thread within the block, which must not write to the store."""
    token = _current.set(listings())
    try:
        yield
    finally:
        _current.reset(token)
