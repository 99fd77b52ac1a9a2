"""The view model: the few things that the tabs need to know about an input, each as a small type.

Tabs never change a model. After a click that changes the `Edits`, the input builds a new one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import EllipsisType

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.export.options import Encodings
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.pad import Pad
from nbfeed.feed.steps.step import Step
from nbfeed.feed.steps.transform import Transform
from nbfeed.findings import Finding
from nbfeed.findings.wording import counted
from nbfeed.kinds import KINDS
from nbfeed.pipelines.input_fns.sharding import HostRows
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.schema.fields import Schema
from nbfeed.sources.batches import FlatBatch
from nbfeed.sources.source import Source
from nbfeed.storage.store_paths import AnyPath
from nbfeed.views.checker import Checks
from nbfeed.views.grid import GridColumn, grid_of, source_grid
from nbfeed.views.hidden_arrays import Reading
from nbfeed.views.preprocessing import PREPROCESS, Preprocessed
from nbfeed.views.recipe import Fix, Offer, Script
from nbfeed.views.record_grid import RecordGrid

MAX_SAMPLED_BYTES = 6 << 20
_MAX_SAMPLED_CELLS = 3_000_000


@dataclass(frozen=True)
class Edits:
    """What the user has changed by clicking. `targets` is `...` until a target is chosen."""

    fixes: tuple[Fix, ...] = ()
    targets: str | tuple[str, ...] | EllipsisType | None = ...
    host: int = 0

    @property
    def is_preprocessed(self) -> bool:
        return PREPROCESS in self.fixes

    @property
    def chooses_rows(self) -> bool:
        return any(fix.choice for fix in self.fixes)

    @property
    def encodings(self) -> Encodings:
        start = self.fixes.index(PREPROCESS) if self.is_preprocessed else 0  # it replaces the keys
        return dict(fix.encoding for fix in self.fixes[start:] if fix.encoding is not None)

    def select_rows(self, spec: FeedSpec) -> FeedSpec:
        """`spec` with only the rows that the fixes keep."""
        for fix in self.fixes:
            spec = spec if fix.choice is None else fix.choice.apply(spec)
        return spec

    def selection_calls(self, spec: FeedSpec) -> tuple[str, ...]:
        """The source text of the calls on a feed that do what `select_rows` does."""
        refilled = {key for fix in self.fixes if fix.was_refilled for key in fix.changed}
        return tuple(
            fix.choice.code(spec, refilled.union(*(later.changed for later in self.fixes[index:])))
            for index, fix in enumerate(self.fixes)
            if fix.choice is not None
        )


@dataclass(frozen=True, eq=False)
class ShownRows:
    """The rows of the Data tab. `count` includes rows that a fix has dropped."""

    spec: FeedSpec  # yields each remaining row once; its columns may not line up
    table: Table  # all rows or, if they are in files, a sample
    count: int
    facts: list[str]  # for the header
    is_counted: bool = True  # False while only the first records have been read
    can_show_findings: bool = True  # whether a finding's row numbers refer to these rows
    step_output: Source | None = None  # the rows that were checked, if steps change them
    steps: tuple[Step, ...] = ()  # of the feed, which come after these rows
    batch_sizes: list[int] | None = None  # set if the rows are batches, laid end to end
    dataset_indices: Array | None = None  # of a loader's rows, which findings name them by
    records: RecordGrid | None = None
    # The keys whose bytes were recognised as arrays, but are not decoded.
    arrays_as_bytes: Mapping[str, RequestedEncoding] = field(default_factory=dict)

    def columns(self) -> list[GridColumn]:
        if self.records is not None:
            return self.records.columns(self.arrays_as_bytes)
        source = self.spec.source
        return grid_of(self.table) if source.is_in_memory else source_grid(source)

    def numbers(self, positions: Array) -> Array:
        """The grid's row numbers for these source positions."""
        return positions if self.records is None else self.records.numbers(positions)

    def shown_numbers(self, numbers: Array) -> Array:
        """The numbers that the user sees for these grid rows. A sampler may repeat an index."""
        return numbers if self.dataset_indices is None else self.dataset_indices[numbers]

    def by_position(self, finding: Finding) -> Finding:
        """The finding, with the rows that it lists as source positions."""
        if self.dataset_indices is None:
            return finding
        positions = np.flatnonzero(np.isin(self.dataset_indices, finding.rows))
        return replace(finding, rows=tuple(positions.tolist()))


@dataclass(frozen=True)
class FeedSource:
    """The feed to batch and export, before the Batches tab's options are applied."""

    spec: Callable[[], FeedSpec]  # raises, with the reason, if there can be no feed
    script: Callable[[], Script]
    encodings: Encodings
    path: AnyPath | None = None  # the file or folder that the user named
    part: str | None = None  # describes the rows, if they are only a part of the input
    preprocessed: Preprocessed | None = None  # if set, `spec` gives its training part

    def mask_of(self, positions: Array) -> Array:
        """A mask over the feed's rows that is true at these source positions."""
        return np.isin(self.spec().plan.source_positions(), positions)


@dataclass(frozen=True)
class Editing:
    """The edits that an input supports. `offers` gives the fixes that are specific to it."""

    can_choose_rows: bool = False
    can_choose_target: bool = False
    can_preprocess: bool = False
    offers: Callable[[Finding], list[Offer]] = lambda _: []
    can_skip_damage: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class RecordFiles:
    """The TFRecord files behind the rows. Paths in messages and code are relative to `folder`."""

    folder: Path
    # Gives the Python that opens them with more encodings.
    open_call: Callable[[Mapping[str, RequestedEncoding]], str]
    reading: Callable[[], Reading | None]
    wait_until_counted: Callable[[float | None], bool]


@dataclass(frozen=True)
class KeptBatches:
    """The first batches of a pipeline that is not a feed, and so can only be iterated.

    `checked_sizes` has the rows of every batch that was checked, whether it was kept or not.
    """

    batches: list[FlatBatch]
    is_complete: bool
    checked_sizes: list[int]


@dataclass(eq=False)
class ViewModel:
    """An input as the tabs see it. The checks' job replaces `rows` once it has read more."""

    rows: ShownRows
    checks: Checks
    feed: FeedSource
    editing: Editing = field(default_factory=Editing)
    has_changed: Callable[[bool], bool] = lambda is_thorough: False
    files: RecordFiles | None = None
    kept: KeptBatches | None = None
    pipeline: Pipeline | None = None  # the user's own, if the input is one
    host_count: int = 1
    host_rows: HostRows | None = None

    @property
    def noun(self) -> str:
        return "row" if self.files is None else "record"

    def wait_for_row(self, row: int) -> None:
        """Wait until it is known whether `row` exists."""
        if self.files is not None and row >= self.rows.count:
            self.files.wait_until_counted(None)


BuildModel = Callable[[Edits], ViewModel]


def column_facts(table: Table) -> list[str]:
    """The numbers of features and targets, for the header."""
    schema = table.schema
    features, targets = len(schema.features), "no target"
    labels = [key for key in schema.features if key.rpartition("/")[2] == "labels"]
    if schema.targets:
        targets = counted(len(schema.targets), "target")
    elif labels and any(kind.mask_key(key) for kind in KINDS for key in schema.features):
        # Only token ids have an attention mask, and their model takes its targets as an input.
        features, targets = features - len(labels), f"{counted(len(labels), 'target')} (labels)"
    facts = [counted(features, "feature"), targets]
    return [*facts, "weights"] if schema.weights else facts


def list_keys(schema: Schema, steps: Sequence[Step]) -> list[str]:
    """The columns of lists that are padded or may need it. `transform` consumes the others."""
    padded = {key for step in steps if isinstance(step, Pad) for key in step.values}
    is_transformed = any(isinstance(step, Transform) for step in steps)
    return [
        column.name
        for column in schema.fields
        if column.type.ragged
        and (column.name in padded or not (is_transformed and column.is_feature))
    ]


def sample_of(spec: FeedSpec) -> Table:
    """Enough rows of `spec` to draw the distributions."""
    max_rows = _MAX_SAMPLED_CELLS // max(len(spec.source.schema), 1)
    return spec.sample(max(max_rows, 1), MAX_SAMPLED_BYTES)
