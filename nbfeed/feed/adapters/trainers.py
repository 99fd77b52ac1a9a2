"""What Lightning and Accelerate are doing with the adapter that they are reading now."""

from typing import Any, NamedTuple

from nbfeed.feed.adapters.callers import calling_object
from nbfeed.feed.adapters.ranks import running_job
from nbfeed.feed.plan import Plan

LIGHTNING = "lightning.", "pytorch_lightning.", "lightning_fabric."


def is_under_accelerate() -> bool:
    return calling_object("accelerate.", "DataLoaderAdapter") is not None


def iterable_problem(plan: Plan) -> str | None:
    """Why the calling trainer would get wrong rows from `to_torch`, or None if it would not."""
    has_ranks = (job := running_job()) is not None and job.get_world_size() > 1
    if has_ranks and is_under_accelerate():
        return (
            "Accelerate cuts an iterable dataset's batches up among the ranks, which loses or "
            "repeats rows. Prepare feed.to_loader() instead, of a feed that is no replica."
        )
    if calling_object(LIGHTNING, "CombinedLoader", "_FabricDataLoader") is None:
        return None
    connector = getattr(calling_object(LIGHTNING, "Trainer"), "_accelerator_connector", None)
    is_whole = plan.replicas == 1 and not plan.shards
    if has_ranks and is_whole and getattr(connector, "use_distributed_sampler", True):
        return (
            "Lightning does not share an iterable dataset out, so each rank would get all rows. "
            "Use feed.to_loader()."
        )
    if _would_start_again(plan):
        return (
            "Lightning is resuming in mid-epoch, and its checkpoint does not hold this dataset's "
            "position, so it would start again. Use feed.to_loader() or a StatefulDataLoader."
        )
    return None


class EpochEnd(NamedTuple):
    """How many epochs a run has finished, and the steps that it took in the last."""

    epochs: int
    steps: int


def resumed_epoch_end() -> EpochEnd | None:
    """Where Lightning is resuming from, if that is the end of an epoch."""
    loop = _resuming_loop()
    if loop is None or not (progress := loop.epoch_loop.batch_progress).is_last_batch:
        return None
    return EpochEnd(loop.epoch_progress.current.started, progress.current.ready)


def unloaded_state(sampler: Any) -> dict[str, int] | None:
    """The saved state of this sampler's loader, which Lightning ignores at the end of an epoch."""
    loop = _resuming_loop()
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        return None
    loaders = (dl for dl in loop._combined_loader.flattened if hasattr(dl, "load_state_dict"))
    pairs = zip(loaders, states, strict=False)
    return next((state for dl, state in pairs if getattr(dl, "sampler", None) is sampler), None)


def is_positioned(plan: Plan) -> bool:
    """Whether the user has said where to go on, with `epoch` or `skip`."""
    return bool(plan.first_epoch or plan.skipped)


def _resuming_loop() -> Any:
    trainer = calling_object(LIGHTNING, "Trainer")
    if trainer is None or not (trainer.ckpt_path and trainer.training):
        return None
    return trainer.fit_loop if getattr(trainer.fit_loop, "is_resuming", True) else None


def _would_start_again(plan: Plan) -> bool:
    if is_positioned(plan) or _resuming_loop() is None or resumed_epoch_end() is not None:
        return False
    return calling_object("torchdata.", "StatefulDataLoader") is None
