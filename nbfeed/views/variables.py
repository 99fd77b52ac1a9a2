"""The variables of a notebook that `inspect` could open, for JupyterLab's side panel."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

_MAX_VARIABLES = 500
_MAX_KEYS = 3


class Listing:
    """The variables of `scope`, which the kernel sends to the panel as a JSON mime bundle."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        named = ((n, v) for n, v in list(scope.items()) if n.isidentifier() and n[0] != "_")
        outputs = scope.get("_oh")  # IPython's `Out`, a dict of whatever the cells have shown
        self._variables = [
            {"name": name, "type": type(value).__name__, "shape": shape}
            for name, value in named
            if value is not outputs and (shape := _shape(value)) is not None
        ][:_MAX_VARIABLES]

    def _repr_json_(self) -> dict[str, Any]:
        return {"variables": self._variables}


def _shape(value: Any) -> str | None:
    if isinstance(value, dict):
        shapes = [(key, _array_shape(column)) for key, column in islice(value.items(), 10_000)]
        listed = [f"{str(key)[:40]} {shape}" for key, shape in shapes if shape is not None]
        return ", ".join([*listed[:_MAX_KEYS], "…"] if len(listed) > _MAX_KEYS else listed) or None
    return _array_shape(value)


def _array_shape(value: Any) -> str | None:
    # Ask the type, since touching an unknown object's attributes could run its code.
    is_data = hasattr(type(value), "__array__") or hasattr(type(value), "__arrow_c_stream__")
    is_in_memory = not hasattr(type(value), "__dask_graph__") and hasattr(type(value), "__len__")
    if not (is_data and is_in_memory and hasattr(type(value), "shape")):
        return None
    try:
        return str(tuple(value.shape)) if len(value.shape) else None
    except Exception:  # one closed file must not empty the whole list
        return None
