"""Calling a Python function under a contract about the dtypes that it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote


@dataclass(frozen=True)
class MatchDType:
    """In `wrap_py_func`, the dtype of one of the arguments.

    Parameters
    ----------
    arg_number : int
        The argument's position, from 0.
    """

    arg_number: int


def wrap_py_func(
    f: Callable[..., Any],
    return_dtypes: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    use_dummy_return: bool = False,
) -> Any:
    """Call a function, and check that its results have the declared dtypes.

    An array of another dtype is an error, never a cast. Python numbers and lists are converted
    when they fit.

    Parameters
    ----------
    f : callable
        The function.
    return_dtypes : dtype, MatchDType, a list of those, or None
        One for each result.
    args : sequence
        Its positional arguments.
    kwargs : dict, optional
        Its keyword arguments.
    use_dummy_return : bool
        Whether to return an int64 1 in place of its result. `return_dtypes` is then None.

    Returns
    -------
    array, tuple of arrays, or None
        A tuple if `return_dtypes` is a list.

    Raises
    ------
    ValueError
        If the results differ from what was declared, in number or in dtype.

    Examples
    --------
    >>> nbfeed.wrap_py_func(lambda a, n: a * n, nbfeed.MatchDType(0), [np.float32([1, 2]), 3])
    array([3., 6.], dtype=float32)
    """
    is_many = isinstance(return_dtypes, list | tuple)
    declared = return_dtypes if is_many else [] if return_dtypes is None else [return_dtypes]
    if declared and use_dummy_return:
        raise ValueError("return_dtypes and use_dummy_return exclude each other. Pass one of them.")
    dtypes = [_resolved(dtype, args) for dtype in declared]
    result = f(*args, **(kwargs or {}))
    if use_dummy_return:
        return np.int64(1)

    results = _results(result, len(dtypes), is_many)
    name = getattr(f, "__name__", "the function")
    if len(results) != len(dtypes):
        raise ValueError(
            f"return_dtypes declares {counted(len(dtypes), 'result')}, but {name} returned "
            f"{len(results)}. Give one dtype for each result."
        )
    checked = tuple(
        _checked(f"Result {n} of {name}", *pair)
        for n, pair in enumerate(zip(results, dtypes, strict=True))
    )
    return None if not checked else checked if is_many else checked[0]


def _results(result: Any, declared: int, is_many: bool) -> list[Any]:
    if not isinstance(result, list | tuple):
        return [] if result is None else [result]
    if declared != 1 or (is_many and (isinstance(result, tuple) or len(result) == 1)):
        return list(result)
    # Where one result is declared, a list of numbers is that one result.
    return list(result) if any(isinstance(part, np.ndarray) for part in result) else [result]


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _resolved(declared: Any, args: Sequence[Any]) -> np.dtype[Any]:
    if not isinstance(declared, MatchDType):
        try:
            return np.dtype(getattr(declared, "as_numpy_dtype", declared or "no dtype"))
        except TypeError:
            raise TypeError(
                f"return_dtypes holds {quote(declared)}. Use a dtype such as np.float32, or "
                "MatchDType."
            ) from None
    number = whole_number("arg_number", declared.arg_number, None)
    if not 0 <= number < len(args) or not _is_array(args[number]):
        argument = quote(args[number]) if 0 <= number < len(args) else "not there"
        raise ValueError(
            f"MatchDType({number}) needs an array or a NumPy scalar, but argument {number} is "
            f"{argument}. Declare the dtype itself instead."
        )
    dtype: np.dtype[Any] = args[number].dtype
    return dtype


def _checked(label: str, value: Any, dtype: np.dtype[Any]) -> Any:
    is_string = dtype.kind in "OUS"
    if _is_array(value):
        if value.dtype != dtype and not (is_string and value.dtype.kind in ("O", dtype.kind)):
            raise ValueError(
                f"{label} is {value.dtype}, but {dtype} was declared. "
                f"Convert it in the function, with .astype({dtype.name!r}), or declare its dtype."
            )
        return value
    if (array := _converted(value, dtype)) is None:
        raise ValueError(
            f"{label} is {quote(value)}, which does not fit {dtype}. Declare a dtype that holds it."
        )
    return array if array.ndim or is_string else array[()]


def _converted(value: Any, dtype: np.dtype[Any]) -> Array | None:
    try:
        original = np.array(value, object)
        if dtype.kind in "OUS":
            is_text = all(isinstance(item, str | bytes) for item in original.flat)
            return original.astype(dtype.kind) if is_text or dtype.kind == "O" else None
        if any(item is None or isinstance(item, str | bytes) for item in original.flat):
            return None
        if dtype.kind in "iu":  # NumPy 1 would wrap round, with only a warning
            limits = np.iinfo(dtype)
            if not all(limits.min <= item <= limits.max for item in original.flat):
                return None
        with np.errstate(over="raise", invalid="raise"):
            array = original.astype(dtype)
    except (ValueError, TypeError, ArithmeticError):
        return None
    if dtype.kind in "fc":  # rounding is what a float does, but a whole number must survive
        pairs = zip(original.flat, array.astype(object).flat, strict=True)
        return array if all(old == new for old, new in pairs if isinstance(old, int)) else None
    return array if (array.astype(object) == original).all() else None
