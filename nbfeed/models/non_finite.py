"""A loss that is NaN or infinite, and whether the data's own such values are the cause."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from nbfeed.checks.values import MISSING_VALUES
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import names
from nbfeed.models.losses import LossRun
from nbfeed.models.trace import Arrays

_MAX_TRIED_ALONE = 16

# A key, and the code that reports its NaN or its infinity.
BadValue = tuple[str, str]


def non_finite_finding(
    total: float | None, runs: list[LossRun], outputs: Arrays, *, is_first_batch: bool
) -> Finding | None:
    """The error for a `total` loss that is not finite, or for NaN outputs if there is no loss."""
    if total is not None and np.isfinite(total):
        return None
    has_nan_output = any(array.ndim and np.isnan(array).any() for array in outputs.values())
    if total is None and not has_nan_output:
        return None
    failing = [run for run in runs if run.value is not None and not np.isfinite(run.value).all()]
    name, keys = (failing[0].name, failing[0].keys) if failing else ("the loss", [])
    problem = "the model's output is nan" if total is None else f"{name} is {total}"
    calls = (call for run in failing for call in run.calls)
    untrained = next((call for call in calls if np.isin(call.target, call.ignored).all()), None)
    if untrained is None or has_nan_output:
        cause = "the model" if has_nan_output or not failing else "the loss"
        message = f"{problem} on a batch whose values are all finite"
        advice = f"scale large values down, or guard any log, root or division in {cause}"
    elif is_first_batch:
        labels = f"{names(keys)} holds only {untrained.ignored[0]}"
        message = f"{problem} on the first batch, where {labels}, which the loss ignores"
        advice = (
            "give each row a label to train on; a mask may cover too much, or a limit on the "
            "length may cut the answers off"
        )
    else:  # no real batch need hold just these rows
        return None
    return finding("model-loss", message, advice, keys=keys, severity="error")


def fatal_values(
    places: Mapping[BadValue, int], sample: Arrays, spoils_loss: Callable[[Arrays], bool]
) -> list[BadValue]:
    """The bad values that make the loss not finite, once put into the clean `sample`.

    `places` has the flat index of each in a cell. The model may fill or ignore some of them.
    """

    def is_fatal(values: Iterable[BadValue]) -> bool:
        spoilt = dict(sample)
        for key, code in values:
            if sample[key].size:
                spoilt[key] = spoilt[key].astype(np.promote_types(sample[key].dtype, np.float16))
                value = np.nan if code == MISSING_VALUES.name else np.inf
                spoilt[key].flat[places[key, code] % sample[key].size] = value
        return spoils_loss(spoilt)

    if not (places and is_fatal(places)):
        return []
    return [value for value in list(places)[:_MAX_TRIED_ALONE] if is_fatal([value])] or list(places)
