"""What nbfeed has to say about data: findings, reports and the exceptions that carry them."""

from nbfeed.findings.catalogue import CATALOGUE, finding
from nbfeed.findings.codes import Severity
from nbfeed.findings.errors import DataError, DataWarning, raise_any, warn
from nbfeed.findings.ignoring import Ignore, accepted
from nbfeed.findings.model import SHOWN_ROWS, Finding, Location, locations_of
from nbfeed.findings.report import Report

__all__ = [
    "CATALOGUE",
    "SHOWN_ROWS",
    "DataError",
    "DataWarning",
    "Finding",
    "Ignore",
    "Location",
    "Report",
    "Severity",
    "accepted",
    "finding",
    "locations_of",
    "raise_any",
    "warn",
]
