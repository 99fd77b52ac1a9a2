"""The feed's options, its buckets and its replicas, as the Batches tab sets them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypedDict, cast

from nbfeed.checks.types import stops_batching
from nbfeed.feed.plan import OPTIONS, Plan, make_plan
from nbfeed.feed.row_values import bucketed
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, raise_any
from nbfeed.findings.wording import quote

_MAY_BE_EMPTY = ("num_epochs", "seed", "shards", "shuffle_buffer")


class FeedOptions(TypedDict):
    """The Batches tab's fields. Numbers are text, since a seed can be too large for JSON."""

    batch_size: str
    num_epochs: str
    shuffle: bool
    seed: str
    drop_remainder: bool
    shuffle_buffer: str
    bucket: str
    replicas: str
    replica: str


@dataclass(frozen=True)
class BucketAndReplica:
    """The arguments of `bucket` and `replica`."""

    bucket: str | None
    replicas: int
    replica: int

    @classmethod
    def of(cls, plan: Plan) -> "BucketAndReplica":
        return cls(None if plan.bucket is None else plan.bucket.key, plan.replicas, plan.replica)


class Controls:
    """The chosen `options`, or None if there are none to choose. `plan` is the user's Feed's."""

    def __init__(self, options: dict[str, Any] | None, plan: Plan | None = None) -> None:
        self.options = None if options is None else make_plan(0, **options).options
        self.chosen = self._original = BucketAndReplica.of(plan or make_plan(0))
        self._buffer: int | None = None  # the shuffle buffer, kept while shuffling is off
        self._input: FeedSpec | None = None
        self._errors: list[Finding] = []
        self._bucketed: FeedSpec | None = None
        self._applied: FeedSpec | None = None

    @property
    def fields(self) -> FeedOptions | None:
        if self.options is None:
            return None
        values = self.options | vars(self.chosen)
        return cast(FeedOptions, {name: _field_text(value) for name, value in values.items()})

    @property
    def batch_cuts(self) -> dict[str, Any]:
        """The options that decide how many rows a batch has."""
        options = self.options or {}
        return {name: options[name] for name in ("batch_size", "drop_remainder") if options}

    @property
    def calls(self) -> tuple[str, ...]:
        """Source text for the calls of `bucket` and `replica` that the user's feed lacks."""
        chosen, original = self.chosen, self._original
        calls = []
        if chosen.bucket != original.bucket:
            calls.append(f".bucket({chosen.bucket!r})")
        if chosen.replicas != original.replicas:
            calls.append(f".replica({chosen.replicas}, {chosen.replica})")
        return tuple(calls)

    def change(self, changes: dict[str, Any], get_spec: Callable[[], FeedSpec]) -> None:
        """Apply all of the `changes` or, if one is refused, none. `get_spec` gives the feed."""
        if self.options is None:
            raise ValueError("The input function makes its own batches.")
        options = self.options | {name: v for name, v in changes.items() if name in OPTIONS}
        buffer = self.options["shuffle_buffer"] if self.options["shuffle"] else self._buffer
        if "shuffle_buffer" not in changes:
            options["shuffle_buffer"] = buffer if options["shuffle"] else None
        chosen = replace(
            self.chosen, **{name: v for name, v in changes.items() if name not in OPTIONS}
        )
        if "replicas" in changes and chosen.replica >= chosen.replicas:
            chosen = replace(chosen, replica=0)
        self._require_possible(chosen)
        plan = replace(make_plan(0, **options), replicas=chosen.replicas)
        if chosen.bucket != self.chosen.bucket:
            self._with_bucket(get_spec(), chosen.bucket)
        self.options, self.chosen, self._buffer = plan.options, chosen, buffer

    def apply(self, spec: FeedSpec) -> FeedSpec:
        """`spec` with the chosen options. It is cached, as checking and shuffling are slow."""
        if self.options is None:
            return self._with_bucket(spec, BucketAndReplica.of(spec.plan).bucket)
        base, chosen = self._with_bucket(spec, self.chosen.bucket), self.chosen
        last, wanted = self._applied, (self.options, chosen)
        if last is None or (last.plan.options, BucketAndReplica.of(last.plan)) != wanted:
            plan = replace(base.plan, replicas=1, replica=0)
            last = replace(base, plan=plan).with_options(**self.options)
            plan = replace(last.plan, replicas=chosen.replicas, replica=chosen.replica)
            last = self._applied = replace(last, plan=plan)
        return last

    def _with_bucket(self, spec: FeedSpec, bucket: str | None) -> FeedSpec:
        if spec is not self._input:
            self._errors = stops_batching(spec.source.outline)
            self._input, self._bucketed, self._applied = spec, None, None
        raise_any(self._errors)
        if bucket is None or bucket == BucketAndReplica.of(spec.plan).bucket:
            return spec
        if self._bucketed is None or BucketAndReplica.of(self._bucketed.plan).bucket != bucket:
            self._bucketed = bucketed(spec, bucket)
        return self._bucketed

    def _require_possible(self, chosen: BucketAndReplica) -> None:
        original = self._original
        if not 0 <= chosen.replica < chosen.replicas:
            raise ValueError("There is at least one replica, and they are numbered from 0.")
        if original.replicas > 1 and replace(chosen, bucket=original.bucket) != original:
            raise ValueError(
                "This feed is a replica already. Inspect the whole feed to see others."
            )
        if original.bucket is not None and chosen.bucket is None:
            raise ValueError("This feed came with its buckets. Inspect it before bucket instead.")


def _field_text(value: Any) -> str | bool:
    return value if isinstance(value, bool) else "" if value is None else str(value)


def parse_field(name: str, value: object) -> Any:
    """The value of the form field `name`, from what was typed or ticked."""
    if not isinstance(value, str):
        return value
    if name == "bucket":
        return value or None
    digits = value.strip()
    if not digits and name in _MAY_BE_EMPTY:
        return None
    max_digits = 39 if name == "seed" else 9
    if not (digits.isdecimal() and len(digits) <= max_digits):
        raise ValueError(
            f"{name} must be a whole number of at most {max_digits} digits, but got {quote(value)}."
        )
    return int(digits)
