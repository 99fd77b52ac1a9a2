"""The checks that can run on data as it passes by, in bounded memory."""

from collections import defaultdict
from dataclasses import dataclass, field

from nbfeed.checks.classes import ClassTally, sorted_findings
from nbfeed.checks.values import ValueTally, value_findings
from nbfeed.findings import Finding


@dataclass
class Tallies:
    values: dict[str, ValueTally] = field(default_factory=lambda: defaultdict(ValueTally))
    classes: dict[str, ClassTally] = field(default_factory=lambda: defaultdict(ClassTally))

    def merge(self, later: "Tallies", first_row: int = 0) -> None:
        for key, values in later.values.items():
            self.values[key].merge(values, first_row)
        for key, classes in later.classes.items():
            self.classes[key].merge(classes)

    @property
    def has_errors(self) -> bool:
        return any(tally.too_large.count for tally in self.values.values())

    def findings(self, is_sharded: bool = False) -> list[Finding]:
        found = list(value_findings(self.values.items()))
        for key, classes in self.classes.items():
            found += sorted_findings(key, classes, is_sharded)
        return found
