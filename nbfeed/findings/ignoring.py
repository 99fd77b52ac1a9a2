"""The `ignore` argument: warnings and notes that the user accepts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from nbfeed.findings.advice import Argument
from nbfeed.findings.catalogue import CATALOGUE, SOMETIMES_WARNINGS
from nbfeed.findings.codes import Code
from nbfeed.findings.model import Finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote

Ignore = Iterable[str | tuple[str, str]]


@dataclass(frozen=True)
class Accepted:
    codes: frozenset[str] = frozenset()
    pairs: frozenset[tuple[str, str]] = frozenset()

    def sift(self, findings: Iterable[Finding]) -> list[Finding]:
        return [
            finding
            for finding in findings
            if finding.severity == "error"
            or not (
                finding.code in self.codes
                or any((finding.code, key) in self.pairs for key in finding.keys)
            )
        ]


def accepted(ignore: Ignore, rule_codes: Iterable[Code] = ()) -> Accepted:
    """Validate an `ignore` argument, so that a misspelt code does not pass unnoticed."""
    known = CATALOGUE | {code.name: code for code in rule_codes}
    entries = [ignore] if isinstance(ignore, str) else list(ignore)
    result = Accepted()
    for entry in entries:
        is_pair = isinstance(entry, tuple | list) and len(entry) == 2
        code = entry[0] if is_pair else entry
        if not isinstance(code, str) or code not in known:
            raise ValueError(
                Text(
                    Argument("ignore"),
                    f" holds {quote(entry)}, which is no finding code. Pass a list of codes "
                    "or (code, key) pairs, such as ['ragged', ('missing-values', 'age')].",
                )
            )
        if known[code].severity == "error" and code not in SOMETIMES_WARNINGS:
            raise ValueError(
                Text(
                    Argument("ignore"),
                    f" holds {code!r}, which is an error. Only warnings and notes can be "
                    "accepted; fix the data instead.",
                )
            )
        if is_pair:
            result = replace(result, pairs=result.pairs | {(code, str(entry[1]))})
        else:
            result = replace(result, codes=result.codes | {code})
    return result
