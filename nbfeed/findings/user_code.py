"""Telling the user's own code from that of libraries, in classes and in tracebacks."""

import inspect
import linecache
import os
import re
import sys
import traceback

from nbfeed.findings.wording import printable

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_MAX_FRAMES = 6


def is_user_file(filename: str) -> bool:
    """Whether code from this file is the user's, and not Python's, a library's or nbfeed's."""
    is_installed = "site-packages" in filename or "dist-packages" in filename
    return not (is_installed or filename.startswith((PACKAGE, _STANDARD_LIBRARY, "<frozen")))


def is_user_class(kind: type) -> bool:
    """Whether the user wrote the class, in a file, a notebook or `exec`."""
    if (file := getattr(sys.modules.get(kind.__module__), "__file__", None)) is not None:
        return is_user_file(file)
    return "__module__" in vars(kind) and any(map(inspect.isfunction, vars(kind).values()))


def original_error(error: BaseException) -> str:
    """The exception in a line, without the traceback that a worker or TensorFlow puts in it."""
    text = f"{type(error).__name__}: {error}"
    if quoted := re.findall(r"^ +File .*\n(?:(?: .*)?\n)*([\w.]+(?:: .*)?)$", text, re.MULTILINE):
        text = quoted[-1]
    text = re.sub(r"Graph execution error:\s+Detected at node .*\n(?:(?:[ <].*)?\n)*", "", text)
    return printable(" ".join(text.split())[:400])


def user_traceback(error: BaseException) -> str:
    """The frames in the user's own code, each on new lines. A worker's are included."""
    return "".join(
        "\n"
        + printable(f'  File "{file}", line {line}, in {name}')
        + (code and "\n    " + printable(code))
        for file, line, name, code in user_frames(error)[-_MAX_FRAMES:]
    )


def user_frames(error: BaseException) -> list[tuple[str, str, str, str]]:
    """The file's name, the line number, the function and the source line of each frame."""
    text = "".join(traceback.format_tb(error.__traceback__)) + str(error)
    return [
        (os.path.basename(file), line, name, linecache.getline(file, int(line)).strip())
        for file, line, name in re.findall(r'File "(.+)", line (\d+), in (\S+)', text)
        if is_user_file(file)
    ]
