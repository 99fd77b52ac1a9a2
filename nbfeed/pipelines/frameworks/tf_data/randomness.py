"""Random maps of a `tf.data.Dataset` whose draws do not change from epoch to epoch."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.pipelines.frameworks.tf_data.elements import first_elements
from nbfeed.pipelines.frameworks.tf_data.stages import NESTED_KINDS, Chain, Stage
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.pipelines.snapshot import Snapshot, global_generators, names_in, state_hash
from nbfeed.sources.batches import as_array, stack_rows

_ELEMENTS, _CALLS = 8, 4
_DRAWS = "RandomUniform", "RandomStandardNormal", "TruncatedNormal", "RngReadAndSkip"


def repeated_randomness(chains: Sequence[Chain]) -> Iterator[Finding]:
    is_random, reported = cache(draws_at_random), set()
    for chain in chains:
        for place, stage in enumerate(chain):
            if stage.kind not in ("map", *NESTED_KINDS) or stage in reported:
                continue
            reported.add(stage)
            later = {later_stage.kind for later_stage in chain[place + 1 :]}
            if stage.kind == "map" and _has_constant_seed(stage):
                message = f"{stage} has a constant seed, so every row gets the same draws"
                advice = "give each call a new seed, as from a tf.random.Generator's make_seeds"
            elif stage.kind == "map" and _draws_when_traced(stage):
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
                and _repeats(stage, later)
            ):
                message = f"{stage} gives each row the same draws in every epoch, as it is seeded"
                advice = (
                    "shuffle before that map, or draw from a tf.random.Generator or a Keras "
                    "random layer, whose state moves on"
                )
            else:
                continue
            yield stage.blamed_for(finding("repeated-randomness", message, advice))


def draws_at_random(stage: Stage) -> bool:
    """Whether a map gives different results for one element."""
    if stage.kind in NESTED_KINDS:  # its function returns a dataset, so only its graph can tell
        return any(operation.startswith(_DRAWS) for operation in stage.operations)
    function = stage.dataset._map_func.function
    if not re.search("Random|PyFunc|Rng", " ".join(stage.operations)):
        return False
    from tensorflow.python.data.util.structure import to_tensor_list

    parent = stage.parents[0].dataset
    inputs = [to_tensor_list(parent.element_spec, e) for e in first_elements(parent, _ELEMENTS)]
    calls = [_hashes([function(*tensors) for tensors in inputs]) for _ in range(_CALLS)]
    return any(hashes != calls[0] for hashes in calls)


def _has_constant_seed(stage: Stage) -> bool:
    operations = stage.dataset._map_func.function.graph.get_operations()
    seeds = (op.inputs[0] for op in operations if op.type == "StatelessRandomGetKeyCounter")
    return any(sys.modules["tensorflow"].get_static_value(seed) is not None for seed in seeds)


def _draws_when_traced(stage: Stage) -> bool:
    """Whether calling the Python function moves a generator that its traced graph does not."""
    wrapper = stage.dataset._map_func
    code = getattr(wrapper._func, "__code__", None)
    if code is None or any("PyFunc" in operation for operation in stage.operations):
        return False
    generators = Snapshot({"map": wrapper._func}).generators
    if not generators and not (
        "random" in (used := names_in(code)) and _has_host_random(wrapper, used)
    ):
        return False
    snapshot = Snapshot(global_generators() | generators)
    before = list(map(state_hash, snapshot.generators.values()))
    try:
        for element in first_elements(stage.parents[0].dataset, 1):
            wrapper._func(*(element if type(element) is tuple else [element]))
        return before != list(map(state_hash, snapshot.generators.values()))
    finally:
        snapshot.restore()


def _has_host_random(wrapper: Any, used: set[str]) -> bool:
    """Whether the function names the module `random` or NumPy."""
    modules = [wrapper._func.__globals__.get(name) for name in used]
    return any(module is sys.modules[name] for module in modules for name in ("random", "numpy"))


def _has_fixed_rows(earlier: Chain) -> bool:
    """After a shuffle the same draws meet other rows, and after `repeat` they never start over."""
    return not any(stage.reshuffles or stage.kind == "repeat" for stage in earlier)


def _repeats(stage: Stage, later: set[str]) -> bool:
    head = stage.dataset.take(4 * _ELEMENTS)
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
