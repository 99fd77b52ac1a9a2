"""The faults of a feed's source that its output cannot show, since a step has decoded the cells."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from nbfeed.accumulators.check import Context
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.step import Step
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import with_traits
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, quote
from nbfeed.kinds import KINDS
from nbfeed.kinds.problems import BadRows, UndecodableError


class DecodedCells:
    """Runs the kinds' `decoded_checks` on the source rows of a feed with these `steps`."""

    def __init__(self, steps: tuple[Step, ...]) -> None:
        unmapped = takewhile(lambda step: step.keeps_rows, steps)
        keys = {key for step in unmapped for key in step.decoded_keys}
        self._checks = [make(keys) for kind in KINDS for make in kind.decoded_checks if keys]
        self._bad: dict[tuple[str, str, str], BadRows] = defaultdict(BadRows)

    def update(self, batch: Batch) -> None:
        for check in self._checks:
            check.update(batch.source)

    def explains(self, error: Exception) -> bool:
        """Whether `error` names bad cells of the source. If so, they are recorded."""
        if not (isinstance(error, UndecodableError) and error.cases):
            return False
        (refusal,) = error.findings
        self._bad[error.step, refusal.code, refusal.keys[0]].add_cases(error.cases)
        return True

    def findings(self) -> Iterator[Finding]:
        for (step, code, key), rows in self._bad.items():
            bad = BadRows.union(rows)
            message = f"{step} raises on {quote(key)} in {counted(bad.count, 'row')}: "
            advice = "replace them, or leave their rows out with on_error='skip'"
            error = bad.finding(code, [key], Text(message, bad.listing()), advice)
            # The cells are the source's, so no step is to blame.
            yield with_traits(replace(error, severity="error"), blames_steps=False)
        for check in self._checks:
            yield from check.findings(Context(self._checks))
