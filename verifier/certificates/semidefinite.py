"""Finds the splits and multipliers with which the checker can bound the slope on the whole support, by LipSDP.

It runs the engine's search on the checker's own sectors, so that the multipliers fit what the checker will compute.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from domains.interval import Interval
from domains.norms import Norm
from frontends.ir import Array
from verifier.checker.document import MOST_BYTES
from verifier.checker.properties import Lipschitz, Property
from verifier.checker.semidefinite import LEAF, Cases
from verifier.engine.lipsdp.branching import GainProof, Leaf
from verifier.engine.lipsdp.sectors import suits
from verifier.engine.lipsdp.system import System, linearised

_STEP_SECONDS = 0.2


class SlopeProof(NamedTuple):
    splits: Array
    multipliers: Array


class SlopeSearch:
    def __init__(self, prop: Lipschitz) -> None:
        self._prop, self._leaves = prop, list[Leaf]()

    @classmethod
    def of(cls, prop: Property) -> "SlopeSearch | None":
        """Returns the search for a property, or None if the semidefinite bound does not suit it."""
        return cls(prop) if isinstance(prop, Lipschitz) and suits(prop.graph, prop.law.scales) else None

    def until(self, seconds: float) -> SlopeProof | None:
        """Goes on until an estimated `seconds` are spent in all. Returns the proof if it is complete by then."""
        proof, most_leaves = self._proof, MOST_BYTES // 16 // len(self._system)
        while proof.is_open and proof.spent < seconds and len(self._leaves) < most_leaves:
            self._leaves += proof.step(_STEP_SECONDS)
        if not proof.is_proved:
            return None
        leaves, (low, high) = (
            sorted(self._leaves, key=lambda leaf: (leaf.case, leaf.path)),
            self._cases.sectors,
        )
        # After its sources, the system has a variable only for each neuron whose slope varies.
        neurons = dict(enumerate(np.flatnonzero(low < high).tolist(), self._system.sources.stop))
        splits = [node for leaf in leaves for node in _nodes_down_to(leaf, neurons)]
        return SlopeProof(np.array(splits), np.concatenate([leaf.multipliers for leaf in leaves]))

    @cached_property
    def _cases(self) -> Cases:
        return Cases(self._prop)

    @cached_property
    def _system(self) -> System:
        law, sectors = self._prop.law, {node: Interval(*ends) for node, ends in self._cases.by_node.items()}
        return linearised(self._prop.graph, sectors, law.scales, cast(Norm, law.closeness.norm))

    @cached_property
    def _proof(self) -> GainProof:
        return GainProof(self._system, self._prop.k)


def _nodes_down_to(leaf: Leaf, neurons: dict[int, int]) -> Iterator[int]:
    """Yields the nodes that a preorder lists since the previous leaf: those below the path's last upper end."""
    start = max((depth for depth, (_, is_upper) in enumerate(leaf.path, 1) if is_upper), default=0)
    yield from (neurons[variable] for variable, _ in leaf.path[start:])
    yield LEAF
