"""Replies in JSON's types."""

import json
from dataclasses import asdict, is_dataclass
from typing import Any


def plain(reply: Any) -> Any:
    if isinstance(reply, list):
        return [plain(item) for item in reply]
    return (
        asdict(reply, dict_factory=_without_pictures)
        if is_dataclass(reply) and not isinstance(reply, type)
        else reply
    )


def _without_pictures(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Most cells have none, and a page has hundreds of cells."""
    return {name: v for name, v in fields if v is not None or name not in ("image", "spark")}


def json_size(reply: Any) -> int:
    return len(json.dumps(plain(reply)))
