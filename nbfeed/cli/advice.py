"""Messages are written for Python callers. On the command line they name flags instead.

Whatever follows a flag may be pasted into a shell, so users' text there is quoted for one.
"""

import ast
import os
import re

from nbfeed.findings.wording import quote

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
# A long name is cut in the middle, perhaps within an escape, so that it is no valid literal.
_VALUE = rf"(?P<value>{_STRING}|['\"][^\n]{{78}}['\"])"
_SHORTENED_LENGTH = len(quote("x" * 1000))

# In a replacement, {value} is that group as one word of a shell.
_FLAGS = {
    r"overwrite=True": "--overwrite",
    r", or leave them out with decode_images\(.+\)": "",
    r"on_error='skip'": "--skip-damaged",
    rf"encodings=\{{{_VALUE}: '(?P<flag>raw|tensor|png|jpeg|sequence)'\}}": "--{flag} {value}",
    r"raise max_record_bytes": "raise --max-record-bytes",
    r"raise max_keys": "raise --max-keys",
    r"read it with (pd\.read_\w+|np\.load)": "it is a table, so use nbfeed check or nbfeed export",
    r"^y names (?P<keys>.+), which is not in x": "--target names {keys}, which the table lacks",
    r"with Feed\(x, y, shuffle=True\); a Feed can be exported too": "in the table or as it is read",
    r"compression='gzip'": "--compression gzip",
    r"pass annotations=": "pass --annotations",
    r"^id names": "--id names",
    r"^encodings names(?= .+, but the columns)": "An encoding's flag names",
    r"^encodings names": "A --read flag names",
    r"the '(?P<flag>tensor|sequence)' encoding": "--{flag}",
    r"or 'png' for pixels": "or --png for pixels",
    rf"pass split={_VALUE} to open_tfrecord": "pass --read-split {value}",
    rf"as with split={_VALUE}": "as with --read-split {value}",
    rf"pass the path {_VALUE}": "pass the path {value}",
    r"; or pass pyarrow\.parquet\.read_table\(.+\)": "",
    rf"^--(?P<flag>date-format|encoding) {_VALUE}": "--{flag} {value}",
    r"^ignore holds": "--ignore holds",
}
_RULES = [(re.compile(pattern), flag) for pattern, flag in _FLAGS.items()]
# Quoted text that no rule takes is the user's, and stays as it is even if it reads like advice.
_NEXT = re.compile(
    "|".join(
        [*(re.sub(r"\?P<\w+>", "?:", pattern) for pattern in _FLAGS), rf"(?<!\w)(?:{_STRING})"]
    )
)


def with_flags(text: str) -> str:
    """The message `text`, with the command line's flags in place of Python's arguments."""
    return _NEXT.sub(_as_flag, text)


def _as_flag(place: re.Match[str]) -> str:
    for pattern, flag in _RULES:
        if match := pattern.match(place.string, place.start()):
            groups = match.groupdict()
            if "value" in groups:
                groups["value"] = _shell_word(groups["value"])
            return flag.format(**groups)
    return place[0]


def _shell_word(literal: str) -> str:
    """A Python string literal as a POSIX shell quotes it, or NAME if a message has shortened it."""
    if len(literal) == _SHORTENED_LENGTH and "..." in literal:
        return "NAME"
    try:
        text = str(ast.literal_eval(literal))
        encoded = os.fsencode(text)
    except (SyntaxError, ValueError):
        return "NAME"
    if text.isprintable():
        return "'" + text.replace("'", r"'\''") + "'"
    # A terminal must not get control characters. With no quote inside, this is harmless even in a
    # shell that lacks $'...'.
    plain = set(range(32, 127)) - set(b"'\\")
    return "$'" + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in encoded) + "'"
