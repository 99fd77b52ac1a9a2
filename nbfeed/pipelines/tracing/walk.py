"""A walk: the same rows after each stage of a pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import monotonic

from nbfeed.findings.user_code import original_error, user_traceback
from nbfeed.findings.wording import counted
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.sources.batches import FlatBatch

SEARCH_SECONDS = 8.0
UNBATCHED_ROWS = 16  # walked together, if the pipeline makes no batches


@dataclass(frozen=True)
class StageRun:
    """What one stage made of the rows. `batch` is None if it made nothing that can be shown.

    Attributes
    ----------
    id, codes
        Its findings are those whose `stage_of` is `id`, and those with one of these codes.
    rows, row_noun
        The number of each row in the source, if that is known, and the word for those numbers.
    is_by_row
        Whether the stage gives single rows, which `batch` only holds together.
    is_sampler
        Whether `batch` has only the indices of the rows that the next stage reads.
    failed_row
        The position of the row that it raised on, in the stage before.
    generators
        The paths of the random generators that it drew from, as a `History` names them.
    has_other_rows
        Whether its rows cannot be paired with those of the stage before.
    """

    name: str
    batch: FlatBatch | None = None
    rows: Sequence[int] | None = None
    seconds: float | None = None
    id: int | None = None
    codes: tuple[str, ...] = ()
    is_by_row: bool = False
    note: str = ""
    error: str | None = None
    failed_row: int | None = None
    generators: frozenset[str] = frozenset()
    has_other_rows: bool = False
    is_sampler: bool = False
    row_noun: str = "row"


@dataclass(frozen=True)
class Walk:
    """Batch `number` at each stage. The number is None for rows that are no batch of an epoch."""

    stages: list[StageRun]
    number: int | None
    note: str = ""

    @property
    def has_failed(self) -> bool:
        return any(stage.error is not None for stage in self.stages)


def chosen_walk(walks: Iterable[Walk], *, seeks_error: bool) -> Walk:
    """The first of the walks or, with `seeks_error`, the first in which a stage raises."""
    deadline, count = monotonic() + SEARCH_SECONDS, 0
    for count, walk in enumerate(walks, 1):
        if walk.has_failed or not seeks_error:
            return walk
        if monotonic() > deadline:
            batches = counted(count, "batch")
            return Walk([], None, f"No stage raised in the first {batches}. Time ran out there.")
    if seeks_error:
        return Walk([], None, f"No stage raised this time, in {counted(count, 'batch')}.")
    return Walk([], None, "There is no such batch.")


def failure_text(error: BaseException) -> str:
    """The error and its frames in the user's code."""
    what = "It did not finish in time." if isinstance(error, TimedOut) else original_error(error)
    return what + user_traceback(error)
