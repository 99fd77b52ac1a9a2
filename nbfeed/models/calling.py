"""The ways in which a model may take a batch: by keyword, by position, stacked or as a dict."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.models.trace import Arrays

Call = tuple[tuple[Any, ...], dict[str, Any]]
Style = Callable[[Arrays, Callable[[Array], Any]], Call]

_LABEL_PARAMETERS = ("labels", "label", "targets", "target", "y")


@dataclass(frozen=True)
class Signature:
    """A model's parameters. `required` has the first one, if all of them have defaults."""

    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_any_keyword: bool = False

    @classmethod
    def of(cls, model: Any) -> "Signature":
        try:
            parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
        except (TypeError, ValueError):
            return cls()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        names = tuple(p.name for p in named)
        required = tuple(p.name for p in named if p.default is p.empty) or names[:1]
        return cls(names, required, any(p.kind is p.VAR_KEYWORD for p in parameters))

    def label_arguments(self, targets: Arrays, features: Collection[str]) -> Arrays:
        """The targets that the model has parameters for, so that it can compute its own loss."""
        free = [name for name in self.names[1:] if name not in features]
        if len(targets) == 1 and not targets.keys() & free:
            name = next((name for name in _LABEL_PARAMETERS if name in free), None)
            return {} if name is None else dict(zip([name], targets.values(), strict=True))
        return {key: array for key, array in targets.items() if key in free}

    def dict_styles(
        self, keys: list[str], labels: Collection[str], *, is_frame: bool, is_stacked: bool
    ) -> list[Style]:
        """The ways to pass features with these keys, likeliest first, beside keyword `labels`."""
        required = [name for name in self.required if name not in labels]
        if keys == [str(n) for n in range(len(keys))] and not is_frame:
            return [as_positional, _as_list] if len(required) > 1 else [_as_list, as_dict]
        by_keyword = partial(_as_keywords, None if self.takes_any_keyword else self.names)
        is_named = set(required) <= set(keys) or set(keys) <= set(self.names)
        styles: list[Style] = [by_keyword] if required and is_named else []
        if is_stacked and len(required) < 2:
            styles += [partial(_as_matrix, None), partial(_as_matrix, "float32")]
        if len(required) == len(keys):
            styles.append(as_positional)
        if len(required) < 2 or not styles:
            styles += [as_dict, _as_nested] if any("/" in key for key in keys) else [as_dict]
        if self.takes_any_keyword and not required:  # a wrapper, which passes its arguments on
            styles.append(by_keyword)
        return styles


def as_positional(arrays: Arrays, convert: Callable[[Array], Any]) -> Call:
    return tuple(map(convert, arrays.values())), {}


def _as_list(arrays: Arrays, convert: Callable[[Array], Any]) -> Call:
    return (list(map(convert, arrays.values())),), {}


def as_dict(arrays: Arrays, convert: Callable[[Array], Any]) -> Call:
    return ({key: convert(array) for key, array in arrays.items()},), {}


def _as_keywords(
    named: Collection[str] | None, arrays: Arrays, convert: Callable[[Array], Any]
) -> Call:
    return (), {key: convert(a) for key, a in arrays.items() if named is None or key in named}


def _as_matrix(dtype: str | None, arrays: Arrays, convert: Callable[[Array], Any]) -> Call:
    matrix = np.column_stack(list(arrays.values()))
    return (convert(matrix.astype(dtype or matrix.dtype)),), {}


def _as_nested(arrays: Arrays, convert: Callable[[Array], Any]) -> Call:
    nested: dict[str, Any] = {}
    for key, array in arrays.items():
        *path, last = key.split("/")
        parent = nested
        for part in path:
            parent = parent.setdefault(part, {})
        parent[last] = convert(array)
    return (nested,), {}
