"""How `code` reaches files in a store, without showing a secret."""

from dataclasses import dataclass

from nbfeed.storage.store_paths import StorePath
from nbfeed.views.recipe import Named, definitions

KEYS_LEFT_OUT = "# Credentials are left out of the URLs. Set them in the environment, or add them."


@dataclass(frozen=True)
class Access:
    """`path` is one of the inspected files, and `filesystem` the one that was given for it."""

    path: StorePath | None = None
    filesystem: Named | None = None

    @property
    def lines(self) -> list[str]:
        if self.filesystem is not None:
            return definitions([self.filesystem])
        return [KEYS_LEFT_OUT] * bool(self.path and self.path.store.url.secrets)

    @property
    def option(self) -> str:
        return "" if self.filesystem is None else f", filesystem={self.filesystem.name}"
