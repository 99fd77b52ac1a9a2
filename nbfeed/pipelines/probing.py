"""Probes: small experiments on a pipeline, for the faults that one pass's values cannot show."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from nbfeed.findings import Finding
from nbfeed.findings.errors import explain
from nbfeed.pipelines.passes import Pass
from nbfeed.pipelines.pipeline import Probe
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.runtime.progress import progress_bar
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import Name

_ROWS_OF_A_SECOND_PASS = 256
_LABEL_KEYS = {"label", "labels", "target", "targets", "y"}


class Probing:
    """What the probes of one check share. `first` is the pass whose values were checked.

    A probe adds to `checked` what it has looked at, and to `left_out` what it could not.
    """

    def __init__(self, first: Pass, y: Any) -> None:
        self.first, self.pipeline, self.watchdog = first, first.pipeline, first.watchdog
        self.checked: list[str] = []
        self.left_out: list[str] = []
        self.findings: list[Finding] = []
        self.garbled_keys: set[str] = set()  # whose values say nothing until a fault is fixed
        self._y = {key for key in (y if isinstance(y, tuple) else [y]) if isinstance(key, str)}

    @property
    def targets(self) -> list[Name]:
        """The targets: a batch's second part, or the keys that `y` names, or the usual ones."""
        names = self.first.hashes.by_name
        second_part = [name for name in names if name[0] is Role.TARGET]
        return second_part or [name for name in names if name[1] in (self._y or _LABEL_KEYS)]

    @cached_property
    def second(self) -> Pass | None:
        """The start of a second epoch, unless the pipeline cannot give one."""
        sizes = self.first.sizes
        if self.pipeline.is_read_once or self.first.error is not None or not any(sizes):
            return None
        steps = max(math.ceil(_ROWS_OF_A_SECOND_PASS / max(sizes)), 2)
        if self.first.is_out_of_time:
            steps = min(steps, max(len(sizes) // 4, 1))
        return self.another_epoch(min(steps, len(sizes)))

    def another_epoch(self, steps: int, epoch: int = 1) -> Pass:
        return Pass(self.pipeline, steps, is_timed=True, epoch=epoch).drawn()

    def has_found(self, code: str) -> bool:
        return code in {finding.code for finding in self.findings}

    def run(self, probes: Mapping[str, Probe]) -> None:
        """Run the probes, each of which looks for the code that it is listed under."""
        deadline = self.watchdog.spent + self.watchdog.seconds
        with progress_bar(unit=" tests", seconds_spent=self.watchdog.spent) as report:
            for done, (code, probe) in enumerate(probes.items()):
                report(done, len(probes))
                try:
                    if self.watchdog.spent > deadline:
                        raise TimedOut
                    if not self.has_found(code):  # as by its framework, which can name the stage
                        self.watchdog.call(self._run, probe)
                except TimedOut:
                    self.left_out.append(f"{code}, for lack of time (raise timeout)")
                except Exception as error:
                    self.left_out.append(f"{code}, whose test raised {explain(error)}")

    def _run(self, probe: Probe) -> None:
        self.findings += probe(self)
