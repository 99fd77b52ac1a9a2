"""The order of one epoch, as a permutation of the feed's own rows."""

import numpy as np

from nbfeed.columns import Array

_BATCHES_PER_POOL, _MIN_BATCHES_PER_POOL = 100, 30


def random_for(seed: int, *stream: int) -> np.random.RandomState:
    """A seeded `RandomState`, whose methods, unlike `Generator`'s, never change with NumPy."""
    return np.random.RandomState(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=stream)))


def through_buffer(rows: Array, size: int, random: np.random.RandomState) -> Array:
    """Shuffle as `tf.data` does: each step emits a random one of `size` rows, and adds the next."""
    size = min(size, max(len(rows), 1))
    steps = max(len(rows) - size, 0)
    # The buffer fills slot by slot. A row then leaves when the next one comes to its slot.
    slots = np.concatenate(
        [np.arange(len(rows) - steps), random.randint(size, size=steps, dtype=np.int64)]
    )
    by_slot = np.argsort(slots, kind="stable")
    is_replaced = np.append(np.diff(slots[by_slot]) == 0, False)[: len(rows)]
    order = np.empty_like(rows)
    order[by_slot[1:][is_replaced[:-1]] - size] = rows[by_slot[is_replaced]]
    order[steps:] = random.permutation(rows[by_slot[~is_replaced]])
    return order


def sorted_into_buckets(
    rows: Array, lengths: Array, batch_size: int, lead: int, random: np.random.RandomState | None
) -> Array:
    """Each pool of consecutive batches, sorted by length and cut anew. `lengths` goes by row.

    The first `lead` rows end the last epoch's batch. They and the remainder stay where they are,
    or `drop_remainder` would always drop rows of one length.
    """
    order, batches = rows.copy(), max(len(rows) - lead, 0) // batch_size
    # Larger pools need less padding, and more pools give a row more neighbours.
    pools = max(batches // _BATCHES_PER_POOL, min(batches // _MIN_BATCHES_PER_POOL, 3), 1)
    for pool in range(pools):
        start, stop = (lead + batches * at // pools * batch_size for at in (pool, pool + 1))
        members = rows[start:stop]
        members = members[np.argsort(lengths[members], kind="stable")]
        if random is not None:
            if pools == 1:  # one pool has the same rows in every epoch, so its ranks are blurred
                blurred = np.arange(len(members)) + random.uniform(0, batch_size, len(members))
                members = members[np.argsort(blurred)]
            members = random.permutation(members.reshape(-1, batch_size)).ravel()
        order[start:stop] = members
    return order
