"""A feed's rows, options and steps in one line, for its `repr`."""

from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.transforms.transform import calls_of
from nbfeed.findings.wording import counted, names, quote


def describe(spec: FeedSpec, batches: int | None) -> str:
    """`batches` counts those of the latest pass, and is None if it has no end."""
    schema, plan = spec.source.schema, spec.plan
    parts = [counted(len(plan.source), "row"), counted(len(schema.features), "feature")]
    if schema.targets:
        parts.append(f"target {names(schema.targets)}")
    length = "endless batches" if batches is None else counted(batches, "batch")
    parts.append(f"{length} of {plan.rows_per_batch:,}")
    if plan.shuffle:
        parts.append(f"shuffled with seed {plan.seed}")
    if plan.shuffle_buffer:
        parts.append(f"a buffer of {plan.shuffle_buffer:,}")
    if schema.weights:
        parts.append(f"weights {quote(schema.weights)}")
    if plan.bucket:
        parts.append(f"bucket({quote(plan.bucket.key)})")
    if plan.replicas > 1:
        parts.append(f"replica({plan.replicas}, {plan.replica})")
    if plan.skipped:
        parts.append(f"skip({plan.skipped})")
    parts += calls_of(spec)
    if spec.split is not None and spec.split.left_out:
        parts.append(f"{counted(spec.split.left_out, 'window')} left out at the split")
    return ", ".join(parts)
