"""Column keys, which are always strings."""

from collections.abc import Collection
from typing import Any

import numpy as np


def key_of(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="surrogateescape")
    if isinstance(label, tuple):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in label))
    return str(label)


def unused_key(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, or else `wanted_1`, `wanted_2` and so on."""
    key, number = wanted, 0
    while key in taken:
        number += 1
        key = f"{wanted}_{number}"
    return key
