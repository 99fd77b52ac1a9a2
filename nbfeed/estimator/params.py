"""Hyperparameters, as TensorFlow 1's `HParams` held them, or as a plain dict."""

import copy
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from nbfeed.findings.wording import names, quote


class HParams:
    """Named values, read as attributes. The first value of each fixes its type.

    Parameters
    ----------
    **values
        The hyperparameters. For a list, its first element fixes the type.

    Examples
    --------
    >>> params = nbfeed.HParams(rate=0.1, layers=[64, 32])
    >>> params.set_hparam("rate", 1)
    >>> params.rate
    1.0
    """

    _values: dict[str, Any]
    _types: dict[str, tuple[type, bool]]

    def __init__(self, /, **values: Any) -> None:
        vars(self).update(_values={}, _types={})
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Add a hyperparameter.

        Parameters
        ----------
        name : str
            A name that is not taken, or else `ValueError` is raised.
        value : object
            Its first value, which fixes its type.
        """
        if name in self._values or name in vars(self) or hasattr(type(self), name):
            raise ValueError(f"The name {quote(name)} is taken. Use set_hparam, or another name.")
        is_list = isinstance(value, list | tuple)
        first = next(iter(value), None) if is_list else value
        self._types[name], self._values[name] = (type(first), is_list), value

    def set_hparam(self, name: str, value: Any) -> None:
        """Change a hyperparameter.

        Parameters
        ----------
        name : str
            An existing name, or else `KeyError` is raised.
        value : object
            A value of its type, or else `ValueError` is raised. An int may stand for a float.
        """
        if name not in self._values:
            raise KeyError(f"There is no hyperparameter {quote(name)}. Add it with add_hparam.")
        kind, is_list = self._types[name]
        if isinstance(value, list | tuple) != is_list:
            wanted = "a list" if is_list else "a single value"
            raise ValueError(f"{quote(name)} takes {wanted}, but got {quote(value)}.")
        cast = [_cast(name, kind, element) for element in (value if is_list else [value])]
        self._values[name] = cast if is_list else cast[0]

    def del_hparam(self, name: str) -> None:
        """Remove a hyperparameter.

        Parameters
        ----------
        name : str
            Its name. An unknown name is ignored.
        """
        self._values.pop(name, None)
        self._types.pop(name, None)

    def get(self, key: str, default: Any = None) -> Any:
        """Return a hyperparameter's value.

        Parameters
        ----------
        key : str
            Its name.
        default : object
            What to return if there is none of that name.
        """
        return self._values.get(key, default)

    def values(self) -> dict[str, Any]:
        """Return all the hyperparameters, as a new dict."""
        return dict(self._values)

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __getattr__(self, name: str) -> Any:
        values = vars(self).get("_values", {})  # absent while pickle or copy builds the object
        if name not in values:
            raise AttributeError(f"There is no hyperparameter {quote(name)} among {names(values)}.")
        return values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        (self.set_hparam if name in self else self.add_hparam)(name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HParams) and self._values == other._values

    def __copy__(self) -> "HParams":
        copied = object.__new__(type(self))
        vars(copied).update(_values=_copied_containers(self._values), _types=dict(self._types))
        return copied

    def __repr__(self) -> str:
        return f"HParams({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"


def _cast(name: str, kind: type, value: Any) -> Any:
    is_bool, wants_bool = isinstance(value, bool | np.bool_), issubclass(kind, bool | np.bool_)
    if kind is type(None) or (is_bool and wants_bool):
        return value
    if is_bool == wants_bool:
        if isinstance(value, kind):
            return value
        if issubclass(kind, Integral):
            if isinstance(value, Integral):
                return int(value)
        elif issubclass(kind, Real) and isinstance(value, Real):
            return float(value)
    raise ValueError(
        f"{quote(name)} holds {kind.__name__} values, but got {quote(value)}. "
        "To change its type, call del_hparam and then add_hparam."
    )


def _copied_containers(value: Any) -> Any:
    """A copy of nested containers. Their items, perhaps a whole data set, are shared."""
    if isinstance(value, dict):
        copied = copy.copy(value)
        copied.update({key: _copied_containers(item) for key, item in value.items()})
        return copied
    if type(value) is list:
        return [_copied_containers(item) for item in value]
    return copy.copy(value) if isinstance(value, set | HParams) else value


def with_entries(params: Any, entries: Mapping[str, Any]) -> Any:
    """A copy of `params` in which each entry is added, or replaces the one of its name."""
    if isinstance(params, HParams):
        copied = copy.copy(params)
        for name, value in entries.items():
            copied.del_hparam(name)  # the old value's type must not stand in the way
            copied.add_hparam(name, value)
        return copied
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict or an HParams, but got {quote(params)}.")
    copied = _copied_containers(params if isinstance(params, dict) else dict(params or {}))
    copied.update(entries)
    return copied
