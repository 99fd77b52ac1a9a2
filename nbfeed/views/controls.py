"""The feed's options, as the Batches tab sets them."""

from dataclasses import replace
from typing import Any

from nbfeed.checks.types import stops_batching
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.plan import Plan, make_plan
from nbfeed.findings import Finding, raise_any
from nbfeed.findings.wording import quote

FEED_OPTIONS = ("batch_size", "num_epochs", "shuffle", "seed", "drop_remainder")


class Controls:
    """`options` is None where the subject makes its own batches."""

    def __init__(self, options: dict[str, Any] | None) -> None:
        self.options = None if options is None else options_of(make_plan(0, **options))
        self._given: Pipeline | None = None
        self._errors: list[Finding] = []
        self._applied: Pipeline | None = None

    def change(self, changes: dict[str, Any]) -> None:
        if self.options is None:
            raise ValueError("The input function makes its own batches.")
        self.options = options_of(make_plan(0, **self.options | changes))

    def apply(self, given: Pipeline) -> Pipeline:
        """The last one is kept, since vetting indexes or shuffling again at each step is slow."""
        if given is not self._given:
            self._errors, self._applied = stops_batching(given.source.outline), given
            self._given = given
        raise_any(self._errors)
        assert self._applied is not None
        if self.options is not None and self.options != options_of(self._applied.plan):
            self._applied = replace(given, plan=replace(given.plan, **self.options))
        return self._applied


def options_of(plan: Plan) -> dict[str, Any]:
    return {name: getattr(plan, name) for name in FEED_OPTIONS}


def to_field(value: Any) -> str | bool:
    """An option as text, since a seed can be too large for JSON."""
    return value if isinstance(value, bool) else "" if value is None else str(value)


def from_field(name: str, value: str | bool) -> Any:
    if isinstance(value, bool):
        return value
    digits = value.strip()
    if not digits and name in ("num_epochs", "seed", "shards"):
        return None
    most = 39 if name == "seed" else 9
    if not (digits.isdecimal() and len(digits) <= most):
        raise ValueError(
            f"{name} must be a whole number of at most {most} digits, but got {quote(value)}."
        )
    return int(digits)
