"""The stages of a `tf.data.Dataset`, which TensorFlow lists only through private attributes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from nbfeed.findings.model import Finding, at_stage
from nbfeed.pipelines.pipeline import name_of

ENDLESS = -1  # as a cardinality, and as the count of `repeat`
NESTED_KINDS = "flatmap", "interleave", "parallelinterleave"  # their functions return datasets

_MAX_CHAINS = 64
_KINDS = {
    "parallelmap": "map",
    "parallelbatch": "batch",
    "paddedbatch": "batch",
    "globalshuffle": "shuffle",
    "snapshot": "cache",
    "tensorslice": "from_tensor_slices",
}
_ROW_BY_ROW = {
    *("from_tensor_slices", "range", "tfrecord", "textline", "csv", "fixedlengthrecord"),
    *("map", "filter", "shuffle", "cache", "prefetch", "options", "repeat", "take", "skip"),
    *("shard", "zip", "concatenate", "directedinterleave", "random", "assertcardinality"),
}


@dataclass(frozen=True)
class Stage:
    """One transformation, as the dataset that it returned."""

    dataset: Any

    @property
    def kind(self) -> str:
        name = re.sub(r"^_|Dataset(V\d)?$", "", type(self.dataset).__name__).lower()
        return _KINDS.get(name, name)

    @property
    def parents(self) -> list["Stage"]:
        return list(map(Stage, getattr(self.dataset, "_inputs", list)()))

    @property
    def operations(self) -> set[str]:
        """The kinds of operation in its function, and in the functions that this calls."""
        graph = self.dataset._map_func.function.graph.as_graph_def()
        inner = (node for function in graph.library.function for node in function.node_def)
        return {node.op for node in (*graph.node, *inner)}

    def number(self, name: str) -> int | None:
        """The argument `name`, such as `count`, or None if the stage has none."""
        value = getattr(self.dataset, f"_{name}", None)
        return None if value is None else int(value)

    @property
    def shuffles(self) -> bool:
        return self.kind == "shuffle" and self.number("buffer_size") != 1

    @property
    def reshuffles(self) -> bool:
        """Whether it draws a new order for each pass."""
        return self.shuffles and self.number("reshuffle_each_iteration") != 0

    @property
    def seed(self) -> tuple[int | None, int | None] | None:
        seed = self.number("seed"), self.number("seed2")
        return seed if any(seed) else None

    def blamed_for(self, finding: Finding) -> Finding:
        """The finding, pointing at this stage."""
        return at_stage(finding, id(self.dataset))

    def __str__(self) -> str:
        function = getattr(getattr(self.dataset, "_map_func", None), "_func", None)
        if function is not None:
            return f"{self.kind}({name_of(function)})"
        numbers = (self.number(name) for name in ("count", "buffer_size", "batch_size"))
        return f"{self.kind}({next((n for n in numbers if n is not None and n > 0), '')})"


Chain = list[Stage]


def chains_of(dataset: Any) -> list[Chain]:
    """The stages from each source to `dataset`. A zip or a concatenation has several."""
    return list(islice(_chains(Stage(dataset)), _MAX_CHAINS))


def _chains(last: Stage) -> Iterator[Chain]:
    unfinished = [[last]]
    while unfinished:
        chain = unfinished.pop()
        if parents := chain[0].parents:
            unfinished += ([parent, *chain] for parent in reversed(parents))
        else:
            yield chain


def is_batched(chain: Chain) -> bool | None:
    """Whether the chain's elements are batches, or None if a generator or a function decides."""
    for stage in reversed(chain):
        if stage.kind in ("batch", "unbatch"):
            return stage.kind == "batch"
        if stage.kind in NESTED_KINDS:
            if re.search("Batch|Generator|Window", " ".join(stage.operations)):
                return None
        elif stage.kind not in _ROW_BY_ROW:
            return None
    return False


def until(stages: Chain, *kinds: str) -> Chain:
    """The stages before the first one of these kinds."""
    return stages[: next((n for n, stage in enumerate(stages) if stage.kind in kinds), None)]
