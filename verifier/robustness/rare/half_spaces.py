"""Strata made of half-spaces of midpoints, which may overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from domains.rounding import Array, gamma
from verifier.distributions.law import PairLaw, Pairs
from verifier.distributions.tails import HalfSpace, Tails
from verifier.robustness.partition import Strata


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfSpaceStrata(Strata):
    """A pair belongs to the first half-space that holds it. Drawn from a later one, it is not accepted."""

    tails: Tails
    spaces: HalfSpace
    """The heaviest first."""

    @classmethod
    def of(cls, law: PairLaw, tails: Tails, spaces: Sequence[HalfSpace]) -> Self:
        ordered = sorted(spaces, key=lambda space: -float(space.mass))
        table = HalfSpace(*map(np.array, zip(*ordered, strict=True)))
        return cls(law, float(table.mass.sum()) * (1 + gamma(len(spaces))), tails=tails, spaces=table)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Pairs, Array]:
        spaces = self.spaces
        places = rng.choice(len(spaces.mass), count, p=spaces.mass / spaces.mass.sum())
        picked = HalfSpace(*(field[places] for field in spaces))
        pairs, last = self.tails.draw(picked, rng), places.max(initial=0)
        heights = (pairs.x / 2 + pairs.x_prime / 2 - self.tails.centre) @ spaces.normal[:last].T
        taken = ((heights >= spaces.offset[:last]) & (np.arange(last) < places[:, None])).any(axis=1)
        trusted = rng.random(count) * picked.mass <= picked.least_mass
        return Pairs(pairs.x, pairs.x_prime, pairs.accepted & ~taken), trusted
