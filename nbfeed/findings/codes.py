"""What a finding code means, and how its findings are treated."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Literal

Severity = Literal["error", "warning", "info"]


class Remedy(Enum):
    """An action that fixes a finding. The widget offers each as a button, where it applies."""

    DROP_COLUMNS = auto()
    DROP_ROWS = auto()
    DROP_REPEATS = auto()
    FILL = auto()
    MAKE_MISSING = auto()
    MERGE_SPELLINGS = auto()
    NUMBER_KEYS = auto()
    PREPROCESS = auto()
    RENAME_FEATURES = auto()
    REORDER = auto()
    SKIP_DAMAGE = auto()


class Display(Enum):
    """A way to show a finding in the widget, other than by a search for its rows."""

    MISSING_CELLS = auto()  # a filter for the missing values of its columns
    INFINITE_CELLS = auto()
    KEY_LENGTHS = auto()  # a diagram of each key's number of rows
    SHARED_KEYS = auto()  # a diagram of the keys of x and y
    MIXED_COLUMN = auto()  # a column for a key that has no single type
    OTHER_RECORDS = auto()  # the records that are not Examples


@dataclass(frozen=True)
class Code:
    """The definition of a finding code. Other modules ask for its traits, and not for its name.

    Attributes
    ----------
    name, severity, meaning
        What users see. A finding may have another severity than this usual one.
    example
        A failing and a fixed program for the docs, each ending in an expression for a report.
    remedies, encodings
        The actions that fix it, and the encodings that would store its columns as they are.
    supersedes
        The codes that are only its symptoms, and so are dropped for the same keys.
    is_grave
        Whether it spoils a whole run, and so comes before the others of its severity.
    stops_batching
        Whether no batch can be made of such data.
    blames_steps
        Whether to look for the step of a feed that introduced it.
    counts_rows
        Whether `count` is the number of rows that are each at fault by themselves.
    needs_model
        Whether it is found only with a model, so that a check without one goes by its locations.
    holds_for_samples
        Whether it is worth a note even if only some batches were drawn.
    loses_records
        Whether its rows are records that cannot be read.
    display
        How the widget shows it, if that is special.
    counts_all_values
        Whether `count` covers the whole column, although only some rows are at fault.
    is_reader_limit
        Whether it comes from a limit in the reading options, and not from damage.
    is_stored_exactly
        Whether an export avoids the warning by storing its columns exactly.
    """

    name: str
    severity: Severity
    meaning: str
    _: KW_ONLY
    example: tuple[str, str] | None = None
    remedies: tuple[Remedy, ...] = ()
    encodings: tuple[Literal["raw", "tensor", "png", "sequence"], ...] = ()
    supersedes: tuple[str, ...] = ()
    is_grave: bool = False
    stops_batching: bool = False
    blames_steps: bool = True
    counts_rows: bool = False
    needs_model: bool = False
    holds_for_samples: bool = False
    loses_records: bool = False
    display: Display | None = None
    counts_all_values: bool = False
    is_reader_limit: bool = False
    is_stored_exactly: bool = False
