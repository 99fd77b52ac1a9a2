"""Advice in the command line's terms: flags in place of Python's arguments.

Whatever follows a flag may be pasted into a shell, so users' text there is quoted for one.
"""

import os
from dataclasses import replace

from nbfeed.findings import Report, advice
from nbfeed.findings.model import reworded
from nbfeed.findings.text import Part, rewritten
from nbfeed.findings.wording import quote


def with_flags(text: str) -> str:
    """The text, with its advice as flags."""
    return rewritten(text, _as_flag)


def report_with_flags(report: Report) -> Report:
    """The report, with each finding's advice as flags."""
    return replace(report, findings=tuple(reworded(f, _as_flag) for f in report.findings))


def _as_flag(part: Part) -> str | Part:
    match part:
        case advice.Argument("encodings", is_for_reading):
            return "A --read flag" if is_for_reading else "An encoding's flag"
        case advice.Option("on_error", "skip"):
            return "--skip-damaged"
        case advice.Option(name, str(value)):
            return f"{_flag(name)} {value}"
        case advice.Option(name, tuple(values)):
            return " ".join(f"{_flag(name)} {value}" for value in values)
        case advice.Argument(name) | advice.Option(name):
            return _flag(name)
        case advice.Value(text):
            return _shell_word(text)
        case advice.Encode(encoding, key):
            return _flag(encoding) if key is None else f"{_flag(encoding)} {_short_word(key)}"
        case advice.ReadSplit(split):
            return f"--read-split {_short_word(split)}"
        case advice.ReadImages(folder, option, labels):
            return f"{_shell_word(folder)} {_flag(option)} {_shell_word(labels)}"
        case advice.ReadTable():
            return (
                "it is a table, so pass that one file, or a folder of Parquet files, to nbfeed "
                "check or nbfeed export"
            )
        case advice.Shuffle():
            return "in the table or as it is read"
        case advice.AbsentTarget(key):
            return f"--target names the column {quote(key)}, which the table lacks"
        case advice.PythonOnly():
            return ""
    return part


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _short_word(name: str) -> str:
    """The name as one word of a shell, or NAME if it is too long for a message."""
    return _shell_word(name) if quote(name) == repr(name) else "NAME"


def _shell_word(text: str) -> str:
    """The text as a POSIX shell quotes it, or NAME if no argument can hold it."""
    try:
        encoded = os.fsencode(text)
    except ValueError:
        return "NAME"
    if text.isprintable():
        return "'" + text.replace("'", r"'\''") + "'"
    # A terminal must not get control characters. With no quote inside, this is harmless even in a
    # shell that lacks $'...'.
    plain = set(range(32, 127)) - set(b"'\\")
    return "$'" + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in encoded) + "'"
