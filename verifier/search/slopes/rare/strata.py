"""Sampling from a union of half-spaces, which may overlap. Each constrains the midpoint of a pair."""

from collections.abc import Sequence

import numpy as np

from domains.rounding import Array, gamma
from verifier.probability.distributions.law import Pairs
from verifier.probability.distributions.tails import HalfSpace, Tails


class HalfSpaceStrata:
    """Draws pairs whose midpoints lie in a union of half-spaces, rejecting some so that overlaps count only once."""

    def __init__(self, tails: Tails, spaces: Sequence[HalfSpace]) -> None:
        ordered = sorted(spaces, key=lambda space: -float(space.mass))
        self._tails, self._spaces = tails, HalfSpace(*map(np.array, zip(*ordered, strict=True)))
        self.mass = float(self._spaces.mass.sum()) * (1 + gamma(len(spaces)))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        spaces = self._spaces
        places = rng.choice(len(spaces.mass), count, p=spaces.mass / spaces.mass.sum())
        picked = HalfSpace(*(field[places] for field in spaces))
        pairs, last = self._tails.draw(picked, rng), places.max(initial=0)
        heights = (pairs.x / 2 + pairs.x_prime / 2 - self._tails.centre) @ spaces.normal[:last].T
        taken = ((heights >= spaces.offset[:last]) & (np.arange(last) < places[:, None])).any(axis=1)
        trusted = rng.random(count) * picked.mass <= picked.least_mass
        return Pairs(pairs.x, pairs.x_prime, pairs.accepted & ~taken), trusted
