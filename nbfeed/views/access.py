"""How `code` reaches files in a store, without showing a secret."""

from dataclasses import dataclass

from nbfeed.storage.store_paths import StorePath
from nbfeed.views.recipe import Named, definitions

_KEYS_LEFT_OUT = "# Credentials are left out of the URLs. Set them in the environment, or add them."


@dataclass(frozen=True)
class Access:
    """`path` is one of the inspected files, and `filesystem` the one that was given for it."""

    path: StorePath | None = None
    filesystem: Named | None = None

    def lines(self, export_has_keys: bool) -> list[str]:
        has_keys = export_has_keys or bool(self.path and self.path.store.url.secrets)
        named = [] if self.filesystem is None else [self.filesystem]
        return [_KEYS_LEFT_OUT] * has_keys + definitions(named)

    @property
    def option(self) -> str:
        return "" if self.filesystem is None else f", filesystem={self.filesystem.name}"
