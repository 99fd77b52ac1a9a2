"""The fix that encodes a table as numbers: a split, and a preprocessor fitted on its first part.

It comes after all other fixes, and its split is the only one that the view can export. Any other
would hold out rows that the preprocessor has seen.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.checks.duplicates import repeats_of
from nbfeed.feed.outputs import each_row_once
from nbfeed.feed.preprocessor import fit_on
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.splitting import split
from nbfeed.feed.steps.transform import Transform
from nbfeed.feed.transforms.transform import transformed_source
from nbfeed.findings.wording import counted, joined, quote
from nbfeed.schema.fields import Field, Role
from nbfeed.views.recipe import Fix

PREPROCESS = Fix("Encode for a model")

_PERCENTS = (80, 20)
_FRACTIONS = [percent / 100 for percent in _PERCENTS]


@dataclass(frozen=True)
class Preprocessed:
    """The transformed parts. There is no `test` if the user's feed is a training part already."""

    train: FeedSpec
    test: FeedSpec | None
    stratify: str | None
    note: str

    @classmethod
    def of(cls, spec: FeedSpec) -> "Preprocessed":
        schema, train, test, stratify = spec.source.schema, spec, None, None
        notes: list[str] = []
        if spec.split is None:
            is_text = len(schema.targets) == 1 and schema[schema.targets[0]].type.is_string
            stratify = schema.targets[0] if is_text else None
            (train, test), notes = split(spec, _FRACTIONS, stratify, None, None, 0)
        fitted = fit_on(train)
        rows = counted(len(train.plan.source), "training row")
        if fitted.n_rows_ < len(train.plan.source):
            rows = f"a sample of {fitted.n_rows_:,} of the {rows}"
        note = f"Fitted on {rows}."
        if test is not None:
            note += f" {counted(len(test.plan.source), 'test row')} held out at random."
            if copies := _test_rows_in_training(spec, test):
                note += f" {counted(copies, 'test row equals', 'test rows equal')} a training row: "
                note += "if they are copies, undo this and drop the repeats first."
        if unused := [f"{quote(key)} ({why})" for key, why in fitted.left_out_.items()]:
            note += f" Left out: {joined(unused, 8)}."

        def transformed(part: FeedSpec) -> FeedSpec:
            return replace(part, steps=(Transform.of(part, fitted, None),))

        return cls(
            transformed(train), test and transformed(test), stratify, " ".join([note, *notes])
        )

    @property
    def percents(self) -> tuple[int, ...]:
        return () if self.test is None else _PERCENTS

    def lines(self, free_name: Callable[[str], str]) -> list[str]:
        """The Python that makes the parts of `feed`, under names that `free_name` gives."""
        feed, train, test, fitted = map(free_name, ("feed", "train", "test", "fitted"))
        if self.test is None:
            return [
                f"{fitted} = nbfeed.fit_preprocessor({feed})",
                f"{train} = {feed}.transform({fitted})",
            ]
        option = "" if self.stratify is None else f", stratify={self.stratify!r}"
        return [
            f"{train}, {test} = {feed}.split({_FRACTIONS}{option})",
            f"{fitted} = nbfeed.fit_preprocessor({train})",
            f"{train}, {test} = {train}.transform({fitted}), {test}.transform({fitted})",
        ]


def _test_rows_in_training(whole: FeedSpec, test: FeedSpec) -> int:
    rows, is_repeat = repeats_of(table.storable() for table in each_row_once(whole).tables())
    groups, is_test = np.cumsum(~is_repeat), np.isin(rows, test.plan.source_positions())
    return int(np.isin(groups[is_test], groups[~is_test]).sum())


def can_preprocess(spec: FeedSpec) -> bool:
    """Whether the feed is a plain table, and not a part that a split holds out."""
    schema, rows = spec.source.schema, spec.plan.source
    if spec.steps or not schema.features or len(rows) < 2 or transformed_source(spec):
        return False
    if spec.split and not np.isin(spec.plan.source_positions(), spec.split.parts[0]).all():
        return False
    max_rank = int(schema.forms[Role.FEATURE] == "array")
    types = [field.type for field in schema.fields if field.is_feature]
    return all(len(t.shape) <= max_rank and not t.ragged and t.dtype != "bytes" for t in types)


def needs_encoding(field: Field) -> bool:
    """Whether a model cannot take the column as it is, for its type or its missing cells."""
    return field.type.numpy.kind not in "biuf" or (field.is_feature and field.gaps)
