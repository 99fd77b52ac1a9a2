"""Requests from the UI: how a tab registers one, and how arguments and replies become JSON.

A request's signature is its whole definition. Arguments are validated against it, and
scripts/protocol.py generates the TypeScript types from it.
"""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

import msgspec

Method = TypeVar("Method", bound=Callable[..., Any])
Index = Annotated[int, msgspec.Meta(ge=0)]
TabName = Literal["Data", "Checks", "Batches", "Steps", "Epochs", "Example", "Export", "Parse code"]

OMITTED_IF_NONE = ("image", "spark", "class_name", "exact")  # a page has hundreds of cells


@dataclass(frozen=True)
class Request:
    """A method of a tab that the UI may call. `request` explains the options."""

    method: Callable[..., Any]
    needs_data: bool
    verifies_data: bool

    @cached_property
    def arguments(self) -> type[msgspec.Struct]:
        """The type of the JSON arguments. With `**changes: Unpack[T]`, each of T's is optional."""
        fields: list[Any] = []
        for item in list(inspect.signature(self.method).parameters.values())[1:]:
            if item.kind is item.VAR_KEYWORD:
                types = get_type_hints(get_args(item.annotation)[0])
                fields += [(name, hint, msgspec.UNSET) for name, hint in types.items()]
            else:
                default = msgspec.NODEFAULT if item.default is item.empty else msgspec.UNSET
                fields.append((item.name, item.annotation, default))
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def parse(self, params: Any) -> dict[str, Any]:
        """Validate the JSON `params`, and return them as keyword arguments for the method."""
        try:
            parsed = msgspec.convert(params, self.arguments)
        except msgspec.ValidationError as error:
            if error.__cause__ is not None:  # a dataclass's own check, which is worded for users
                raise error.__cause__ from None
            raise ValueError(f"Bad {self.method.__name__!r} request: {error}.") from None
        return {name: getattr(parsed, name) for name in params}


def request(*, needs_data: bool = True, verifies_data: bool = False) -> Callable[[Method], Method]:
    """Register a tab's method as the request of the same name.

    Once the user's data has changed, a request that `needs_data` is refused. One that
    `verifies_data` first compares all of the data, because it makes a lasting change.
    """

    def register(method: Method) -> Method:
        vars(method)["request"] = Request(method, needs_data, verifies_data)
        return method

    return register


def requests_of(tab_type: type) -> dict[str, Request]:
    """The requests that a tab's class has registered, by name."""
    return {name: m.request for name, m in vars(tab_type).items() if hasattr(m, "request")}


def to_json(reply: Any) -> Any:
    """A reply as dicts, lists and scalars."""
    if isinstance(reply, list):
        return [to_json(item) for item in reply]
    if is_dataclass(reply) and not isinstance(reply, type):
        return asdict(reply, dict_factory=_without_empty_fields)
    return reply


def _without_empty_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: v for name, v in fields if v is not None or name not in OMITTED_IF_NONE}
