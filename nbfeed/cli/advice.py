"""Messages are written for Python callers. On the command line they name flags instead."""

import re

_FLAGS = {
    r"overwrite=True": "--overwrite",
    r", or leave them out with decode_images\(.+\)": "",
    r"on_error='skip'": "--skip-damaged",
    r"encodings=\{(.+): 'raw'\}": r"--raw \1",
    r"raise max_record_bytes": "raise --max-record-bytes",
    r"raise max_keys": "raise --max-keys",
    r"read it with (pd\.read_\w+|np\.load)": "it is a table, so use nbfeed check or nbfeed export",
    r"^y names (.+), which is not in x": r"--target names \1, which the table lacks",
    r"with Feed\(x, y, shuffle=True\); a Feed can be exported too": "in the table or as it is read",
    r"compression='gzip'": "--compression gzip",
    r"pass annotations=": "pass --annotations",
    r"^id names": "--id names",
    r"^encodings names (.+), but the columns": r"An encoding's flag names \1, but the columns",
    r"^encodings names": "A --read flag names",
    r"the '(tensor|sequence)' encoding": r"--\1",
    r"or 'png' for pixels": "or --png for pixels",
    r"pass split=(.+) to open_tfrecord": r"pass --read-split \1",
    r"^ignore holds": "--ignore holds",
}


def with_flags(text: str) -> str:
    for python, flag in _FLAGS.items():
        text = re.sub(python, flag, text)
    return text
