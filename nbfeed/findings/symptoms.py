"""Dropping findings that only follow from another, so that one cause is reported once."""

from collections.abc import Container, Iterable

from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.model import Finding

# A code, for all its findings, or a code and a key, for those on that key.
Symptom = str | tuple[str, str]


def symptoms_of(causes: Iterable[Finding]) -> set[Symptom]:
    """What these findings supersede."""
    return {
        (code, key)
        for cause in causes
        for code in definition_of(cause).supersedes
        for key in cause.keys
    }


def without(findings: Iterable[Finding], symptoms: Container[Symptom]) -> list[Finding]:
    """The findings that are no symptoms. One with several keys stays unless all are listed."""
    return [
        finding
        for finding in findings
        if finding.code not in symptoms
        and not (finding.keys and all((finding.code, key) in symptoms for key in finding.keys))
    ]
