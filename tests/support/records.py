"""Record files that no export would write."""

from itertools import accumulate
from pathlib import Path

import nbfeed
from nbfeed.records.framing import frame


def write_examples(path, rows):
    """A row is a dict of values, or else a record's bytes. Gives where each record starts."""
    records = [
        frame(row if isinstance(row, bytes) else nbfeed.create_example(**row).SerializeToString())
        for row in rows
    ]
    Path(path).write_bytes(b"".join(records))
    return list(accumulate(map(len, records), initial=0))


def record_files_in(corpus):
    """The corpus also has tables, chats and folders of images."""
    others = {".csv", ".json", ".jsonl", ".txt", ".md", ".yaml", ".tsv"}
    return [path for path in corpus.glob("*/*") if path.is_file() and path.suffix not in others]
