"""Names that are easily taken for each other."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from nbfeed.columns import Table
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import joined, names

_SPACING = re.compile(r"[\s\u200b-\u200d\u2060\ufeff]+")


def check_similar_keys(table: Table) -> Iterator[Finding]:
    alike = defaultdict(list)
    for key in dict.fromkeys(column.key for column in table.columns):
        alike[_SPACING.sub("", unicodedata.normalize("NFKC", key).casefold())].append(key)
    for keys in alike.values():
        if len(keys) < 2:
            continue
        look_the_same = len({unicodedata.normalize("NFC", key) for key in keys}) < len(keys)
        shown = joined([ascii(key[:80]) for key in keys]) if look_the_same else names(keys)
        yield finding(
            "similar-keys",
            f"{shown} differ only in case, spacing or Unicode form",
            "if they are one column, merge them; if not, give them clearly different names",
            keys=keys,
            count=len(keys),
        )
