"""From rows to findings. Each check is in a file of its own, which also defines its codes."""

from nbfeed.accumulators.check import Check, MakeCheck
from nbfeed.checks.boxes import BadBoxes
from nbfeed.checks.classes import Classes
from nbfeed.checks.constants import ConstantColumns
from nbfeed.checks.duplicates import Duplicates
from nbfeed.checks.ids import IdColumns
from nbfeed.checks.image_rows import FileNames
from nbfeed.checks.images import ImageHeaders, Images
from nbfeed.checks.imbalance import ClassImbalance
from nbfeed.checks.large_floats import NarrowColumns
from nbfeed.checks.leaks import Leaks
from nbfeed.checks.lists import Lists
from nbfeed.checks.matrices import Matrices
from nbfeed.checks.misread import Misread
from nbfeed.checks.numeric_leaks import NumericLeaks
from nbfeed.checks.ragged import RaggedColumns
from nbfeed.checks.sentinels import SentinelValues
from nbfeed.checks.spellings import SimilarKeys, SimilarValues
from nbfeed.checks.strays import StrayLabels
from nbfeed.checks.text import TextColumns
from nbfeed.checks.types import Types
from nbfeed.checks.values import Values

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
    IdColumns,
    Images,
    BadBoxes,
    Lists,
    Classes,
    ClassImbalance,
    Duplicates,
    Leaks,
    NumericLeaks,
    FileNames,
)

# The checks that an export runs on its way out.
EXPORT_CHECKS: tuple[MakeCheck, ...] = (Values, NarrowColumns, ImageHeaders, BadBoxes, Classes)
