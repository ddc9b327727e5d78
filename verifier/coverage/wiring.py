"""Which neurons form triplets: two of one layer, with one of a layer that it feeds."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import comb

Pair = tuple[int, int]
"""A pair of layers, given by their indices."""


@dataclass(frozen=True)
class Wiring:
    """The layers' widths, and their `links`: the pairs of layers in which the first feeds the second.

    A *literal* numbers a neuron's state. With N neurons in all, literal n is neuron n off, and N + n is neuron n on.
    """

    widths: tuple[int, ...]
    links: tuple[Pair, ...]
    """The pairs (a, b) such that layer a has at least two neurons and feeds layer b."""

    @property
    def neurons(self) -> int:
        return sum(self.widths)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        return tuple(slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0)))

    @cached_property
    def memberships(self) -> dict[Pair, int]:
        """For layers (a, b), equal or connected, how many triplets contain a given pair of neurons from a and b."""
        counts: dict[Pair, int] = {}
        for first, second in self.links:
            counts[first, first] = counts.get((first, first), 0) + self.widths[second]
            counts[first, second] = self.widths[first] - 1
        return counts

    @cached_property
    def cells(self) -> int:
        """The total number of entries in the tables of neuron pairs, within layers and between connected layers."""
        return sum(self.widths[first] * self.widths[second] for first, second in self.memberships)

    @cached_property
    def triplets(self) -> int:
        return sum(map(self.triplets_of, self.links))

    def triplets_of(self, link: Pair) -> int:
        return comb(self.widths[link[0]], 2) * self.widths[link[1]]

    def pairs_of(self, table: Pair) -> int:
        first, second = (self.widths[layer] for layer in table)
        return comb(first, 2) if table[0] == table[1] else first * second
