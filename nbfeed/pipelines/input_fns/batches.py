"""Whether an input function's batches have the right size, and keep their form."""

from collections.abc import Iterator, Sequence

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.pipelines.input_fns.sampling import ArraySpec, HostRun


def check_batch_size(runs: Sequence[HostRun], wanted: int | None) -> Iterator[Finding]:
    if wanted is None:
        return
    for run in runs:
        if run.sizes and (problem := _wrong_size(run, wanted)) is not None:
            where = f"host {run.host}" if len(runs) > 1 else "the input function"
            yield finding(
                "batch-size-ignored",
                f"{where} gives {problem}, but params['batch_size'] is {wanted:,}",
                "take params as an argument, and batch by params['batch_size']: "
                "it is each host's share of the global size",
            )
            return


def _wrong_size(run: HostRun, wanted: int) -> str | None:
    sizes = [size for size in run.sizes if size]
    if not sizes:
        return "single rows, not batches"
    largest = max(sizes)
    if run.spec is not None and largest != wanted:
        planned = run.spec.plan.rows_per_batch
        return None if planned == wanted else f"batches of {counted(planned, 'row')}"
    # Smaller batches are right at the end of the data, or where it is all in one batch.
    is_whole_data = (
        len({frozenset(hashes) for hashes in run.row_hashes}) == 1
        and len(set(run.row_hashes[0])) > 1
    )
    is_usual = len(sizes) > 1 and sizes[:-1].count(largest) * 2 >= len(sizes) - 1
    if largest > wanted or (
        largest < wanted and is_usual and not (is_whole_data and not run.has_ended)
    ):
        return f"batches of {counted(largest, 'row')}"
    return None


def check_drift(runs: Sequence[HostRun]) -> Iterator[Finding]:
    batches = [
        (f"batch {number}" + (f" of host {run.host}" if len(runs) > 1 else ""), arrays)
        for run in runs
        for number, arrays in enumerate(run.arrays)
    ]
    if not batches:
        return
    first_place, first = batches[0]
    for place, arrays in batches:
        if changed := sorted(first.keys() ^ arrays.keys()):
            message = f"{first_place} has the keys {names(first)}, but {place} has {names(arrays)}"
            yield finding("batch-drift", message, "give every batch the same keys", keys=changed)
            break
    for key, before in first.items():
        seen = [(place, arrays[key]) for place, arrays in batches if key in arrays]
        fixed_from = 2 if _is_sequence(key, [array for _, array in seen], first) else 1
        for place, after in seen:
            if after.dtype != before.dtype:
                change = f"is {before.dtype} in {first_place}, but {after.dtype} in {place}"
                advice = "cast it to one dtype, for instance with .astype('float32')"
            elif (
                len(after.shape) != len(before.shape)
                or after.shape[fixed_from:] != before.shape[fixed_from:]
            ):
                change = f"has shape {before.shape} in {first_place}, but {after.shape} in {place}"
                advice = "give its rows one shape; only the length of padded sequences may vary"
            else:
                continue
            yield finding("batch-drift", f"{quote(key)} {change}", advice, keys=[key])
            break


def _is_sequence(key: str, seen: Sequence[ArraySpec], batch: dict[str, ArraySpec]) -> bool:
    """Whether the second axis is a padded length, as against a number of float features."""
    first = seen[0]
    if len(first.shape) != 2 or not first.dtype.startswith("float") or f"{key}_mask" in batch:
        return True
    return any(array.looks_padded for array in seen) or len({array.shape[1:] for array in seen}) > 2
