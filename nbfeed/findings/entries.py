"""Findings in the order of their gravity, with those of one code as one entry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nbfeed.findings.catalogue import CATALOGUE
from nbfeed.findings.model import Finding
from nbfeed.findings.wording import counted, names, quote

_RANK = {"error": 0, "warning": 1, "info": 2}
_LONG_ENTRY, _MAX_HELPS = 10, 3


@dataclass(frozen=True)
class Entry:
    """The findings of one code and severity."""

    findings: list[Finding]

    @property
    def heading(self) -> str:
        """What an entry of several findings is about."""
        keys = {finding.keys for finding in self.findings}
        is_by_key = len(keys) == len(self.findings) and set(map(len, keys)) == {1}
        return counted(len(self.findings), "key" if is_by_key else "finding")

    def helps(self) -> list[str]:
        """Each help once. If they differ, each names the keys that it is for."""
        by_help: dict[str, list[str]] = {}
        for finding in self.findings:
            by_help.setdefault(finding.help, []).extend(finding.keys)
        if len(by_help) == 1:
            return list(by_help)
        helps = [
            f"for {names(keys, 3)}, {text}" if keys else text for text, keys in by_help.items()
        ]
        if len(helps) > _MAX_HELPS + 1:
            helps[_MAX_HELPS:] = ["each of the other findings has its own"]
        return helps


def cells_of(finding: Finding) -> tuple[str, str]:
    """A finding as a row of its entry's table: its key, if it has just one, and what is wrong."""
    key = quote(finding.keys[0]) if len(finding.keys) == 1 else ""
    return key, finding.message.removeprefix(f"{key} ")


def entries_of(findings: Iterable[Finding]) -> list[Entry]:
    """The entries, gravest first. One of many findings comes late, where it hides no other."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.code, finding.severity), []).append(finding)
    return [Entry(group) for group in sorted(groups.values(), key=_place)]


def _place(findings: Sequence[Finding]) -> tuple[int, bool, bool]:
    code = CATALOGUE.get(findings[0].code)
    is_grave = code is not None and code.is_grave
    return _RANK[findings[0].severity], not is_grave, len(findings) > _LONG_ENTRY
