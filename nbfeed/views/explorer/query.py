"""What the table is asked to show. The UI sends it with each request, and the viewer keeps none."""

from dataclasses import dataclass
from typing import Any, Literal

_MOST_FILTERS = 50
_LONGEST_SEARCH = 500


@dataclass(frozen=True)
class Filter:
    """`column` is a handle. `keys` holds those of the bars, the text, or the finding's key."""

    kind: Literal["bars", "missing", "infinite", "text", "finding"]
    column: str | None
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    """`sort` is a column's handle."""

    filters: tuple[Filter, ...] = ()
    sort: str | None = None
    is_descending: bool = False

    @classmethod
    def of(cls, given: "dict[str, Any] | Query | None") -> "Query":
        if not isinstance(given, dict):
            return given or cls()
        filters = tuple(
            Filter(one["kind"], one["column"], tuple(one["keys"])) for one in given["filters"]
        )
        if len(filters) > _MOST_FILTERS:
            raise ValueError(f"At most {_MOST_FILTERS} filters can be combined. Remove some.")
        if any(len(key) > _LONGEST_SEARCH for one in filters for key in one.keys):
            raise ValueError(f"Search for at most {_LONGEST_SEARCH} characters.")
        return cls(filters, given["sort"], given["is_descending"])
