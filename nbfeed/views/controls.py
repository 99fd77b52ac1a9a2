"""The feed's options, its buckets and its replicas, as the Batches tab sets them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.checks.types import stops_batching
from nbfeed.feed.plan import OPTIONS, Plan, make_plan
from nbfeed.feed.row_values import bucketed
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, raise_any
from nbfeed.findings.wording import quote

_MAY_BE_EMPTY = ("num_epochs", "seed", "shards", "shuffle_buffer")


@dataclass(frozen=True)
class BucketAndReplica:
    """The arguments of `bucket` and `replica`."""

    bucket: str | None = None
    replicas: int = 1
    replica: int = 0

    @classmethod
    def of(cls, plan: Plan) -> "BucketAndReplica":
        return cls(None if plan.bucket is None else plan.bucket.key, plan.replicas, plan.replica)


class Controls:
    """`options` is None where the subject makes its own batches. `given` is a Feed's own plan."""

    def __init__(self, options: dict[str, Any] | None, given: Plan | None = None) -> None:
        self.options = None if options is None else make_plan(0, **options).options
        self.chosen = self._as_given = (
            BucketAndReplica() if given is None else BucketAndReplica.of(given)
        )
        self._given: FeedSpec | None = None
        self._errors: list[Finding] = []
        self._bucketed: FeedSpec | None = None
        self._applied: FeedSpec | None = None

    @property
    def fields(self) -> dict[str, str | bool] | None:
        """The options for the form. Numbers are text, since a seed can be too large for JSON."""
        if self.options is None:
            return None
        return {
            name: _to_field(value) for name, value in (self.options | vars(self.chosen)).items()
        }

    @property
    def calls(self) -> tuple[str, ...]:
        """Source text for the calls of `bucket` and `replica` that the given feed lacks."""
        chosen, given = self.chosen, self._as_given
        calls = []
        if chosen.bucket != given.bucket:
            calls.append(f".bucket({chosen.bucket!r})")
        if chosen.replicas != given.replicas:
            calls.append(f".replica({chosen.replicas}, {chosen.replica})")
        return tuple(calls)

    def change(self, changes: dict[str, Any], given: Callable[[], FeedSpec]) -> None:
        """A change that is refused leaves all options as they were."""
        if self.options is None:
            raise ValueError("The input function makes its own batches.")
        options = self.options | {name: v for name, v in changes.items() if name in OPTIONS}
        if not options["shuffle"] and "shuffle_buffer" not in changes:
            options["shuffle_buffer"] = None
        chosen = replace(
            self.chosen, **{name: v for name, v in changes.items() if name not in OPTIONS}
        )
        if "replicas" in changes and chosen.replica >= chosen.replicas:
            chosen = replace(chosen, replica=0)
        self._require_possible(chosen)
        plan = replace(make_plan(0, **options), replicas=chosen.replicas)
        if chosen.bucket != self.chosen.bucket:
            self._with_bucket(given(), chosen.bucket)
        self.options, self.chosen = plan.options, chosen

    def apply(self, given: FeedSpec) -> FeedSpec:
        """The pipeline under the controls. It is cached, as checking and shuffling are slow."""
        if self.options is None:
            return self._with_bucket(given, BucketAndReplica.of(given.plan).bucket)
        base, chosen = self._with_bucket(given, self.chosen.bucket), self.chosen
        last = self._applied
        if last is None or (last.plan.options, BucketAndReplica.of(last.plan)) != (
            self.options,
            chosen,
        ):
            plan = replace(base.plan, replicas=1, replica=0)
            last = replace(base, plan=plan).with_options(**self.options)
            plan = replace(last.plan, replicas=chosen.replicas, replica=chosen.replica)
            last = self._applied = replace(last, plan=plan)
        return last

    def _with_bucket(self, given: FeedSpec, bucket: str | None) -> FeedSpec:
        if given is not self._given:
            self._errors = stops_batching(given.source.outline)
            self._given, self._bucketed, self._applied = given, None, None
        raise_any(self._errors)
        if bucket is None or bucket == BucketAndReplica.of(given.plan).bucket:
            return given
        if self._bucketed is None or BucketAndReplica.of(self._bucketed.plan).bucket != bucket:
            self._bucketed = bucketed(given, bucket)
        return self._bucketed

    def _require_possible(self, chosen: BucketAndReplica) -> None:
        given = self._as_given
        if not 0 <= chosen.replica < chosen.replicas:
            raise ValueError("There is at least one replica, and they are numbered from 0.")
        if given.replicas > 1 and replace(chosen, bucket=given.bucket) != given:
            raise ValueError(
                "This feed is a replica already. Inspect the whole feed to see others."
            )
        if given.bucket is not None and chosen.bucket is None:
            raise ValueError("This feed came with its buckets. Inspect it before bucket instead.")


def _to_field(value: Any) -> str | bool:
    return value if isinstance(value, bool) else "" if value is None else str(value)


def from_field(name: str, value: str | bool) -> Any:
    if isinstance(value, bool):
        return value
    if name == "bucket":
        return value or None
    digits = value.strip()
    if not digits and name in _MAY_BE_EMPTY:
        return None
    most = 39 if name == "seed" else 9
    if not (digits.isdecimal() and len(digits) <= most):
        raise ValueError(
            f"{name} must be a whole number of at most {most} digits, but got {quote(value)}."
        )
    return int(digits)
