"""Random maps of a `tf.data.Dataset` whose draws do not change from epoch to epoch."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.findings.user_code import is_user_file
from nbfeed.pipelines.frameworks.tf_data.copies import call_on, copy_of
from nbfeed.pipelines.frameworks.tf_data.elements import first_elements
from nbfeed.pipelines.frameworks.tf_data.stages import NESTED_KINDS, Chain, Stage, chains_of
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.pipelines.snapshot import Snapshot, global_generators, names_in, state_hash
from nbfeed.sources.batches import as_array, stack_rows

_ELEMENTS, _CALLS = 8, 4
_CACHED_ELEMENTS = 256
_DRAWS = "RandomUniform", "RandomStandardNormal", "TruncatedNormal", "RngReadAndSkip"


def repeated_randomness(chains: Sequence[Chain]) -> Iterator[Finding]:
    is_random, reported = cache(partial(draws_at_random, chains=chains)), set()
    for chain in chains:
        for place, stage in enumerate(chain):
            if stage.kind not in ("map", *NESTED_KINDS) or stage in reported:
                continue
            reported.add(stage)
            later = {later_stage.kind for later_stage in chain[place + 1 :]}
            if stage.kind == "map" and _has_constant_seed(stage):
                message = f"{stage} has a constant seed, so every row gets the same draws"
                advice = "give each call a new seed, as from a tf.random.Generator's make_seeds"
            elif stage.kind == "map" and _draws_when_traced(stage, chains):
                message = (
                    f"{stage} draws from Python's or NumPy's generator, which runs only once, as "
                    "the function is traced, so every row gets the same draw"
                )
                advice = "use tf.random, or wrap the function in tf.numpy_function"
            elif "cache" in later and is_random(stage):
                message = (
                    f"cache() comes after {stage}, so each epoch repeats the first one's draws"
                )
                advice = f"cache first, and augment afterwards: .cache().{stage}"
            elif (
                stage.kind == "map"
                and _has_fixed_rows(chain[:place])
                and is_random(stage)
                and _repeats(_readable(stage, chains), later)
            ):
                message = f"{stage} gives each row the same draws in every epoch, as it is seeded"
                advice = (
                    "shuffle before that map, or draw from a tf.random.Generator or a Keras "
                    "random layer, whose state moves on"
                )
            else:
                continue
            yield stage.blamed_for(finding("repeated-randomness", message, advice))


def _has_twin_shuffle(stage: Stage, chains: Sequence[Chain]) -> bool:
    """Whether a shuffle before it has the seed of one on another side of a zip.

    Reading the stage alone would move only one of them on, and unpair their rows for good.
    """
    earlier = {s for chain in chains_of(stage.dataset) for s in chain if s.reshuffles and s.seed}
    zipped = [chain for chain in chains if any(s.kind == "zip" for s in chain)]
    others = {s for chain in zipped for s in chain if s.reshuffles} - earlier
    return not {s.seed for s in earlier}.isdisjoint(s.seed for s in others)


def _readable(stage: Stage, chains: Sequence[Chain]) -> Any:
    return copy_of(stage, _CACHED_ELEMENTS) if _has_twin_shuffle(stage, chains) else stage.dataset


def draws_at_random(stage: Stage, chains: Sequence[Chain]) -> bool:
    """Whether a map, which is a stage of the `chains`, gives different results for one element."""
    operations = stage.operations
    has_draws = any(operation.startswith(_DRAWS) for operation in operations)
    if stage.kind in NESTED_KINDS:  # its function returns a dataset, so only its graph can tell
        return has_draws
    function = stage.dataset._map_func.function
    if not re.search("Random|PyFunc|Rng", " ".join(operations)):
        return False
    from tensorflow.python.data.util.structure import to_tensor_list

    try:
        parent = _readable(stage.parents[0], chains)
    except (ValueError, TimeoutError):  # its input can be neither read nor copied
        return has_draws
    inputs = [to_tensor_list(parent.element_spec, e) for e in first_elements(parent, _ELEMENTS)]
    calls = [_hashes([function(*tensors) for tensors in inputs]) for _ in range(_CALLS)]
    return any(hashes != calls[0] for hashes in calls)


def _has_constant_seed(stage: Stage) -> bool:
    operations = stage.dataset._map_func.function.graph.get_operations()
    seeds = (op.inputs[0] for op in operations if op.type == "StatelessRandomGetKeyCounter")
    return any(sys.modules["tensorflow"].get_static_value(seed) is not None for seed in seeds)


def _draws_when_traced(stage: Stage, chains: Sequence[Chain]) -> bool:
    """Whether calling the Python function moves a generator that its traced graph does not."""
    if any("PyFunc" in operation for operation in stage.operations):
        return False
    function = stage.dataset._map_func._func
    function = getattr(function, "python_function", function)  # that of a tf.function
    reached = Snapshot({"map": function})
    if not (generators := reached.generators) and not any(map(_names_random, reached.functions)):
        return False
    snapshot = Snapshot(global_generators() | generators)
    states = []
    try:
        for element in first_elements(_readable(stage.parents[0], chains), 1):
            for _ in range(2):  # a function that seeds itself means to make a constant
                call_on(function, element)
                states.append(list(map(state_hash, snapshot.generators.values())))
        return states[:1] != states[1:]
    finally:
        snapshot.restore()


def _names_random(function: FunctionType) -> bool:
    """Whether a function of the user's names `random`, and that module or NumPy."""
    code = function.__code__
    if not is_user_file(code.co_filename) or "random" not in (used := names_in(code)):
        return False
    modules = [function.__globals__.get(name) for name in used]
    return any(module is sys.modules[name] for module in modules for name in ("random", "numpy"))


def _has_fixed_rows(earlier: Chain) -> bool:
    """After a shuffle the same draws meet other rows, and after `repeat` they never start over."""
    return not any(stage.reshuffles or stage.kind == "repeat" for stage in earlier)


def _repeats(dataset: Any, later: set[str]) -> bool:
    head = dataset.take(4 * _ELEMENTS)
    if "repeat" in later:
        hashes = _hashes(first_elements(head.repeat(2), 8 * _ELEMENTS))
    else:
        hashes = _hashes([e for _ in range(2) for e in first_elements(head, 4 * _ELEMENTS)])
    return len(hashes) >= 2 * _ELEMENTS and hashes == 2 * hashes[: len(hashes) // 2]


def _hashes(elements: Sequence[Any]) -> list[int]:
    nest = sys.modules["tensorflow"].nest
    rows = [
        dict(enumerate(map(as_array, nest.flatten(e, expand_composites=True)))) for e in elements
    ]
    return [int(value) for value in RowHashes([stack_rows(rows)]).of()]
