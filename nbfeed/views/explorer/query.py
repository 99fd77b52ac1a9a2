"""What the table is asked to show. The UI sends it with each request, and the viewer keeps none."""

from dataclasses import dataclass
from typing import Any, Literal

_MAX_FILTERS = 50
_MAX_SEARCH_LENGTH = 500


@dataclass(frozen=True)
class Filter:
    """A filter. `column` is a handle, and `keys` has bar ids, search text or a finding's key."""

    kind: Literal["bars", "missing", "infinite", "text", "finding"]
    column: str | None
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    """The filters and the order of the table. `sort` is a column's handle."""

    filters: tuple[Filter, ...] = ()
    sort: str | None = None
    is_descending: bool = False

    @classmethod
    def of(cls, request: "dict[str, Any] | Query | None") -> "Query":
        """Parse and validate the query in a `request` from the UI."""
        if not isinstance(request, dict):
            return request or cls()
        filters = tuple(
            Filter(item["kind"], item["column"], tuple(item["keys"])) for item in request["filters"]
        )
        if len(filters) > _MAX_FILTERS:
            raise ValueError(f"At most {_MAX_FILTERS} filters can be combined. Remove some.")
        if any(len(key) > _MAX_SEARCH_LENGTH for item in filters for key in item.keys):
            raise ValueError(f"Search for at most {_MAX_SEARCH_LENGTH} characters.")
        return cls(filters, request["sort"], request["is_descending"])
