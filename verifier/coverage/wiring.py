"""Which neurons form triplets: two of one layer, with one of a layer that it feeds."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import comb

Pair = tuple[int, int]
"""Two layers, by number."""


@dataclass(frozen=True)
class Wiring:
    """Neurons are numbered through all layers. A *literal* is a neuron in a state: n is off, and `neurons` + n on."""

    widths: tuple[int, ...]
    links: tuple[Pair, ...]
    """A layer of two neurons or more, and one that it feeds."""

    @property
    def neurons(self) -> int:
        return sum(self.widths)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        return tuple(slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0)))

    @cached_property
    def memberships(self) -> dict[Pair, int]:
        """For each table of pairs, within a layer or along a link, how many triplets one of its pairs is in."""
        counts: dict[Pair, int] = {}
        for first, second in self.links:
            counts[first, first] = counts.get((first, first), 0) + self.widths[second]
            counts[first, second] = self.widths[first] - 1
        return counts

    @cached_property
    def cells(self) -> int:
        """Of all the tables together."""
        return sum(self.widths[first] * self.widths[second] for first, second in self.memberships)

    @cached_property
    def triplets(self) -> int:
        return sum(map(self.triplets_of, self.links))

    def triplets_of(self, link: Pair) -> int:
        return comb(self.widths[link[0]], 2) * self.widths[link[1]]

    def pairs_of(self, table: Pair) -> int:
        first, second = (self.widths[layer] for layer in table)
        return comb(first, 2) if table[0] == table[1] else first * second
