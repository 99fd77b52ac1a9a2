"""Findings as exceptions and warnings."""

import errno
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from nbfeed.findings.model import Finding, text_of
from nbfeed.findings.text import Text
from nbfeed.findings.user_code import PACKAGE, original_error, user_frames
from nbfeed.findings.wording import printable, quote_path

DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DataError(ValueError):
    """The data has errors.

    Parameters
    ----------
    findings : iterable of Finding
        The errors, which are kept as the attribute `findings`.
    """

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class DataWarning(UserWarning):
    """A warning about the data that does not stop the call."""


def raise_any(findings: Iterable[Finding]) -> None:
    """Raise the errors among `findings`, if there are any."""
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise DataError(errors)


def warn(message: Finding | str) -> None:
    """Warn at the user's own line, however deep in nbfeed the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    text = text_of(message) if isinstance(message, Finding) else message
    warnings.warn(text, DataWarning, stacklevel=level)


@contextmanager
def in_temporary_folder(what: str) -> Iterator[None]:
    """For writing `what` there. A full disk would otherwise name neither the folder nor the job."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_IS_FULL:
            raise
        message = (
            f"Cannot keep {what} in the temporary folder {quote_path(tempfile.gettempdir())}: "
            f"{error.strerror}. Free some space there, or set TMPDIR to a larger folder before "
            "Python starts."
        )
        raise OSError(error.errno, message) from None


def plain_message(error: BaseException) -> str:
    """An exception's text with its parts, and without the `[Errno 28]` before nbfeed's words."""
    if len(error.args) == 1 and isinstance(error.args[0], Text):
        return error.args[0]
    is_worded = isinstance(error, OSError) and error.filename is None
    return (getattr(error, "strerror", None) if is_worded else None) or str(error)


def explain(error: BaseException) -> str:
    """The exception in a line, with the deepest place in the user's own code."""
    places = [f" ({file}, line {line}, in {name})" for file, line, name, _ in user_frames(error)]
    return original_error(error) + printable("".join(places[-1:]))
