"""Individual fairness: no other value of the protected inputs changes an input's label."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from frontends.ir import Array, Graph
from frontends.network import Network
from verifier.checker import signs
from verifier.checker.boxes import can_bound
from verifier.checker.document import Record
from verifier.checker.labels import UNKNOWN, Labels
from verifier.checker.laws import Law
from verifier.checker.outcomes import UndecidedError
from verifier.checker.properties import Bounded, Property
from verifier.checker.protected import Attribute, attribute_of
from verifier.checker.rounding import rational
from verifier.checker.runs import LabelsInFile, is_broken
from verifier.checker.variants import Variants, disagree, verdict

_MOST_COMBINATIONS, _CELLS = 1024, 16
_BOX_HALVINGS, _POINT_HALVINGS = 6, 44  # of a protected range
_MOST_OPEN = 64  # parts of that range, for each input
_BLOCK_NUMBERS = 1 << 20
_SOME_VALUES = "Only some of the values of a protected input can be tried, which gives no upper bound on p."


class Alternatives:
    """The combinations of values that the protected `inputs` can take. Each is a box, from `lower` to `upper`."""

    def __init__(self, records: Sequence[Record], law: Law) -> None:
        self.inputs: list[int] = [place for record in records for place in record["inputs"]]
        are_inputs = all(type(place) is int and 0 <= place < len(law.moving) for place in self.inputs)
        if (
            not (self.inputs and are_inputs and len({*self.inputs}) == len(self.inputs))
            or law.moving[self.inputs].any()
        ):
            raise ValueError("a protected input is unknown, repeated, or moved by the noise")
        self._attributes = [attribute_of(record, law) for record in records]
        ranges = sum(each.is_range for each in self._attributes)
        self.has_ranges, self._cells = bool(ranges), max(2, int(_CELLS ** (1 / max(ranges, 1))))
        self.is_complete = all(each.is_complete for each in self._attributes)
        """Whether they are all the values. An input's own are then among them."""
        self.count = prod(len(self._grid(each)) for each in self._attributes)
        if self.count > _MOST_COMBINATIONS:
            raise ValueError("the protected inputs have too many combinations")

    def of(self, lower: Array, upper: Array, *, on_grid: bool = False) -> tuple[Array, Array, Array]:
        """Returns the variants of each box, as the number of that box and their own ends. A box is its own variant.

        With `on_grid`, a range gives a few of its values, and is not covered.
        """
        masks, sides = [], []
        for each in self._attributes:
            values = self._grid(each) if on_grid else each.values
            ends = (values[:1], values[1:]) if each.is_range and not on_grid else (values, values)
            sides.append(np.stack(ends, axis=1))
            masks.append(
                np.ones((len(lower), len(ends[0])), bool) if each.allowed is None else each.allowed_for(lower)
            )
        mask = reduce(lambda a, b: (a[:, :, None] & b[:, None]).reshape(len(lower), -1), masks)
        (owner, chosen), combined = np.nonzero(mask), np.array([np.hstack(each) for each in product(*sides)])
        low, high = lower[owner], upper[owner]
        low[:, self.inputs], high[:, self.inputs] = combined[chosen].swapaxes(0, 1)
        if self.is_complete and not (on_grid and self.has_ranges):
            return owner, low, high
        return np.append(owner, np.arange(len(lower))), np.vstack([low, lower]), np.vstack([high, upper])

    def include(self, point: Array, partner: Array) -> bool:
        """Whether one rational input is a variant of another."""
        _, lower, upper = self.of(*[point.astype(float)[None]] * 2)
        is_inside = ((lower <= partner) & (partner <= upper))[:, self.inputs].all(axis=1).any()
        return bool(is_inside and not np.delete(partner - point, self.inputs).any())

    def _grid(self, attribute: Attribute) -> Array:
        ends = attribute.values
        return (
            np.linspace(ends[0], ends[1], self._cells + 1).clip(ends[0], ends[1])
            if attribute.is_range
            else ends
        )


class Fairness(Property):
    """A box is safe if all its variants get one label, or if no score moves with the protected inputs there."""

    of_inputs = has_shares = True
    has_cases = has_tails = False

    def __init__(self, graph: Graph, law: Law, decision: str | Fraction, alternatives: Alternatives) -> None:
        self._model, self._alternatives = Labels(graph, law, decision), alternatives
        super().__init__(self._model.graph, law)
        self._protected = np.isin(range(graph.input_size), alternatives.inputs)
        self.runs, self.incomplete = alternatives.count, None if alternatives.is_complete else _SOME_VALUES

    @property
    def is_settled(self) -> bool:
        return bool(self._is_blind(self.law.lower.min(axis=0)[None], self.law.upper.max(axis=0)[None])[0])

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        even = self.law.even & ~self._protected if self.law.has_shares else None
        found = self._variants(lower, upper, _BOX_HALVINGS).bounded(len(lower), even)
        found.influence[:, self._protected & self._alternatives.is_complete] = 0
        found.safe[self.law.misses(lower, upper, roots)] = True
        if (left := ~found.safe & (found.shares[:, 0] == 0)).any():
            found.safe[left] = self._is_blind(lower[left], upper[left])
        return found

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        size = 1 + _BLOCK_NUMBERS // (self.runs * self.graph.width)
        must, may = np.hstack([self._classified(x_prime[at : at + size]) for at in range(0, len(x), size)])
        return must, may

    def violates(self, x: Array, x_prime: Array) -> bool | None:
        point = x_prime.astype(float)[None]
        owner, variants, _ = self._alternatives.of(point, point, on_grid=True)
        exact = np.vstack([np.where(self._protected, rational(variants), x_prime), x_prime])
        if (point[0] != x_prime)[self._protected].any():  # the variants are those of a nearby input
            return None
        found = verdict(*disagree(np.append(owner, 0), self._model.exactly(exact), 1))
        if found or not self._alternatives.has_ranges:
            return found
        return verdict(*self.classify(point, point)) if (point[0] == x_prime).all() else None

    def is_shown_by(self, point: Array, partner: Array) -> bool | None:
        is_shown = self._alternatives.include(point, partner) and self._model.violates(point, partner)
        return is_shown or self.violates(point, point)

    def _classified(self, points: Array) -> tuple[Array, Array]:
        owner, variants, _ = self._alternatives.of(points, points, on_grid=True)
        must, may = disagree(owner, self._model.enclosed(variants), len(points))
        if self._alternatives.has_ranges and len(left := np.flatnonzero(~must)):
            found = self._variants(points[left], points[left], _POINT_HALVINGS)
            must[left], may[left] = disagree(found.owner, found.label, len(left))
        return must, may

    def _variants(self, lower: Array, upper: Array, halvings: int) -> Variants:
        """Bounds the labels of each box's variants. A protected range is halved while it is what keeps one open."""
        if not can_bound(self.graph):
            raise UndecidedError("The model is too large for the checker's bounds.")
        count, (owner, lower, upper) = len(lower), self._alternatives.of(lower, upper)
        done: list[Variants] = []
        for left in range(halvings * self._alternatives.has_ranges, -1, -1):
            size = 1 + _BLOCK_NUMBERS // ((self.graph.input_size + 16) * self.graph.width)
            blocks = (slice(start, start + size) for start in range(0, len(owner), size))
            found = Variants.joined(
                [Variants.of(self._model, owner[at], lower[at], upper[at]) for at in blocks]
            )
            middles = lower / 2 + upper / 2
            scores = np.where((lower < middles) & (middles < upper), found.influence, -1)
            axes = np.where(self._protected, scores, -1).argmax(axis=1)
            own = scores[np.arange(len(owner)), axes]
            is_cut = (
                (found.label == UNKNOWN)
                & (left > 0)
                & self._protected[axes]
                & (own >= 0)
                & (own >= scores.max(axis=1) / 4)
            )
            seen = Variants.joined([*done, found])
            is_cut &= (
                ~disagree(seen.owner, seen.label, count)[0][owner]
                & (np.bincount(owner, is_cut, count) <= _MOST_OPEN)[owner]
            )
            done.append(found.take(~is_cut))
            if not len(cut := np.flatnonzero(is_cut)):
                break
            owner, lower, upper = (each[cut.repeat(2)] for each in (owner, lower, upper))
            first = 2 * np.arange(len(cut))
            upper[first, axes[cut]] = lower[first + 1, axes[cut]] = middles[cut, axes[cut]]
        return Variants.joined(done)

    def _is_blind(self, lower: Array, upper: Array) -> Array:
        """Marks the boxes on which the scores stay exactly the same, whatever values the protected inputs take."""
        lower = np.where(self._protected, self.law.lower.min(axis=0), lower)
        upper = np.where(self._protected, self.law.upper.max(axis=0), upper)
        moves = np.tile(1.0 * self._protected, (len(lower), 1))
        least, most = signs.slopes(self.graph, signs.by_intervals(self.graph, lower, upper), (-moves, moves))
        return np.asarray(((least >= 0) & (most <= 0)).all(axis=1))


class FairnessInFile(LabelsInFile):
    of_inputs = True

    def __init__(
        self, network: Network, law: Law, decision: str | Fraction, alternatives: Alternatives
    ) -> None:
        super().__init__(network, law, decision)
        self._alternatives, self.runs = alternatives, alternatives.count
        self.incomplete = None if alternatives.is_complete and not alternatives.has_ranges else _SOME_VALUES

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        found, size = is_broken(y_prime), 1 + _BLOCK_NUMBERS // (self.runs * x.shape[1])
        for start in range(0, len(x), size):
            owner, variants, _ = self._alternatives.of(*[x_prime[start : start + size]] * 2, on_grid=True)
            if (is_other := (variants != x_prime[start + owner]).any(axis=1)).any():
                owner, variants = start + owner[is_other], variants[is_other]
                found[owner[super().breaks(x_prime[owner], variants, y_prime[owner], self.run(variants))]] = (
                    True
                )
        return found

    def pair_between(self, points: Array, outputs: Array) -> None:
        """Two inputs with different labels say nothing about the protected inputs."""

    def is_shown_by(self, point: Array, partner: Array) -> bool:
        ends = np.array([point, partner], float)
        if (
            self._alternatives.include(point, partner)
            and super().breaks(*ends[:, None], *self.run(ends)[:, None])[0]
        ):
            return True
        return self.violates(point, point)
