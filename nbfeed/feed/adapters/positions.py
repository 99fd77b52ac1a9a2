"""A place in a feed's epochs, as a dict of integers that any checkpoint can hold."""

from nbfeed.feed.passes import Passes
from nbfeed.feed.plan import Plan


def saved_position(
    plan: Plan, passes: Passes, epoch: int, step: int, readers: int
) -> dict[str, int]:
    """`readers` is the number of ranks or workers among which `step` is counted."""
    place = {"epoch": plan.first_epoch + epoch, "step": step, "seed": passes.seed_of(plan)}
    return place | _layout(plan, epoch, readers)


def restore_position(
    state: dict[str, int], plan: Plan, passes: Passes, readers: int
) -> tuple[int, int]:
    """Make the saved epoch the next one, with the saved seed. Returns the epoch and the step."""
    if missing := sorted({"epoch", "step", "seed", *_layout(plan, 0, readers)} - set(state)):
        raise ValueError(
            f"This state has no {missing[0]!r}, so it was not saved from a feed's loader. Pass "
            "what that loader's state_dict() returned."
        )
    if plan.is_seed_random and state["seed"] < 2**63:
        passes.adopt_seed(state["seed"])
    epoch, step = state["epoch"] - plan.first_epoch, state["step"]
    if epoch < 0:
        raise ValueError(
            f"This state is from epoch {state['epoch']}, but the feed starts at epoch "
            f"{plan.first_epoch}. Load it into a loader of the feed that it was saved from."
        )
    passes.move_to(epoch)
    return epoch, step


def require_same_batches(state: dict[str, int], plan: Plan, passes: Passes, readers: int) -> None:
    """Raises unless the feed cuts an epoch into the batches that the saved step counts."""
    now = _layout(plan, state["epoch"] - plan.first_epoch, readers) | (
        {"seed": passes.seed_of(plan)} if plan.shuffle else {}
    )
    for name, value in now.items():
        if state[name] != value:
            change = f"{name}={state[name]}, but now it is {value}"
            if name == "order":
                change = "other rows, or another kind of shuffle"
            raise ValueError(
                f"This state was saved in mid-epoch with {change}, so rows would be repeated and "
                "lost. Resume as the run began, or from the end of an epoch."
            )


def _layout(plan: Plan, epoch: int, readers: int) -> dict[str, int]:
    return {
        "rows": len(plan.source),
        "batch_size": plan.batch_size,
        "skip": plan.epoch(epoch).skipped,
        "ranks_or_workers": readers,
        "order": plan.order_checksum,
    }
