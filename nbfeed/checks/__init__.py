"""From rows to findings. Each check has one file, which also defines its codes."""

from nbfeed.accumulators.check import Check, MakeCheck
from nbfeed.checks.classes import Classes
from nbfeed.checks.constants import ConstantColumns
from nbfeed.checks.duplicates import Duplicates
from nbfeed.checks.file_names import FileNames
from nbfeed.checks.ids import IdColumns
from nbfeed.checks.imbalance import ClassImbalance
from nbfeed.checks.large_floats import NarrowColumns
from nbfeed.checks.leaks import Leaks
from nbfeed.checks.linear_leaks import LinearLeaks
from nbfeed.checks.lists import Lists, RaggedColumns
from nbfeed.checks.matrices import Matrices
from nbfeed.checks.misread import Misread
from nbfeed.checks.numeric_leaks import NumericLeaks
from nbfeed.checks.sentinels import SentinelValues
from nbfeed.checks.series import TimeSeries
from nbfeed.checks.spellings import SimilarKeys, SimilarValues
from nbfeed.checks.strays import StrayLabels
from nbfeed.checks.summary import Summaries
from nbfeed.checks.text import TextColumns
from nbfeed.checks.types import Types
from nbfeed.checks.units import MixedUnits
from nbfeed.checks.values import Values
from nbfeed.kinds import KINDS

# Findings of one severity are reported in this order.
CHECKS: tuple[type[Check], ...] = (
    Types,
    Misread,
    Values,
    SimilarKeys,
    TextColumns,
    SimilarValues,
    RaggedColumns,
    ConstantColumns,
    Matrices,
    StrayLabels,
    SentinelValues,
    MixedUnits,
    IdColumns,
    *(check for kind in KINDS for check in kind.checks),
    Lists,
    Classes,
    ClassImbalance,
    TimeSeries,
    Duplicates,
    Leaks,
    NumericLeaks,
    LinearLeaks,
    FileNames,
    Summaries,
)

# The checks that an export runs on its way out.
EXPORT_CHECKS: tuple[MakeCheck, ...] = (
    Values,
    NarrowColumns,
    *(check for kind in KINDS for check in kind.export_checks),
    Classes,
)
