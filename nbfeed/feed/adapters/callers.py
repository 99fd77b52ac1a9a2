"""Finding the trainer that is reading an adapter.

Trainers do not tell a dataset that they share it out among ranks, or that they resume. What they
do differs enough to lose rows, so the adapters look for them on the call stack.
"""

import sys
from traceback import walk_stack
from types import FrameType
from typing import Any


def calling_object(packages: str | tuple[str, ...], *class_names: str) -> Any:
    """The nearest object of one of these classes whose method is running, or else None."""
    for frame, _ in walk_stack(sys._getframe(1)):
        if frame.f_globals.get("__name__", "").startswith(packages):
            instance = frame.f_locals.get("self")
            if any(base.__name__ in class_names for base in type(instance).__mro__):
                return instance
    return None


def calling_frame(packages: str | tuple[str, ...], function: str) -> FrameType | None:
    """The nearest running function of this name, in one of these packages or modules."""
    for frame, _ in walk_stack(sys._getframe(1)):
        is_named = frame.f_code.co_name == function
        if is_named and frame.f_globals.get("__name__", "").startswith(packages):
            return frame
    return None


def is_called_from(packages: str | tuple[str, ...], function: str) -> bool:
    return calling_frame(packages, function) is not None
