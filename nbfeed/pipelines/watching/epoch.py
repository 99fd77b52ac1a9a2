"""What is remembered of one watched epoch."""

from dataclasses import dataclass, field

from nbfeed.columns import Array
from nbfeed.pipelines.row_hashes import RowHashes, is_same_order
from nbfeed.sources.batches import FlatBatch

_HASHED_ROWS, _HASHED_ELEMENTS = 128, 256


@dataclass(eq=False)
class Epoch:
    """`waiting` is the seconds spent in the loader, and `working` those spent in the loop.

    `sampler_epoch` is what `set_epoch` had set. `head` has hashes of the first rows.
    Only with `is_training` does its order matter.
    """

    number: int
    sampler_epoch: int | None
    batches: int = 0
    rows: int = 0
    waiting: float = 0.0
    working: float = 0.0
    has_ended: bool = False
    is_over: bool = False
    is_training: bool = True
    head: RowHashes = field(default_factory=RowHashes)

    @property
    def waiting_share(self) -> float:
        return self.waiting / (self.waiting + self.working or 1)

    @property
    def is_first_batch_only(self) -> bool:
        """Whether the loop only looked at the first batch."""
        return self.batches <= 1 and not self.has_ended

    def add(self, batch: FlatBatch) -> None:
        if self.rows < _HASHED_ROWS:
            self.head.add(FlatBatch({name: _thinned(a) for name, a in batch.arrays.items()}))
        self.rows += batch.rows

    def repeats(self, earlier: "Epoch") -> bool:
        """Whether it began with the same rows as `earlier`, in the same order."""
        return self.has_sampler_epoch_of(earlier) or is_same_order(earlier.head, self.head)

    def has_sampler_epoch_of(self, earlier: "Epoch") -> bool:
        """Whether the loop has not called `set_epoch` with a new number since `earlier`."""
        return self.sampler_epoch is not None and self.sampler_epoch == earlier.sampler_epoch


def _thinned(array: Array) -> Array:
    """A copy of some elements of each row."""
    grid = array.reshape(len(array), array.size // max(len(array), 1))
    return grid[:, :: grid.shape[1] // _HASHED_ELEMENTS | 1].copy()
