"""Sets up the search for the largest delta at which labels are kept, for `verify_local` and `profile`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from domains.norms import length_above
from frontends.network import Network
from verifier.probability.distributions import Data
from verifier.probability.distributions.change_law import ChangeLaw
from verifier.probability.distributions.law import Closeness, Distribution, PairLaw
from verifier.properties.labels.decision import Decision
from verifier.properties.labels.question import Labels

_FAR = 2.0**40


@dataclass(frozen=True, eq=False)
class LabelQuestions:
    """The label property of one network on one distribution, at any delta and eps."""

    network: Network
    distribution: Distribution
    closeness: Closeness
    decision: Decision
    exhaustive: bool = False
    """Whether eps = 0 allows no violation at all, even on a set of probability 0."""
    at: Callable[[float], Closeness] | None = None
    """Gives `closeness` at another delta, if more than its delta may change."""

    def __call__(self, delta: float, eps: float) -> Labels:
        law = self.distribution._pair_law(self.at(delta) if self.at else replace(self.closeness, delta=delta))
        return Labels(self.network, law, eps, self.decision, exhaustive=self.exhaustive and eps == 0)

    @cached_property
    def law(self) -> PairLaw:
        """The distribution of pairs at the delta of `closeness`."""
        return self.distribution._pair_law(self.closeness)

    @property
    def widest(self) -> float:
        """The delta, to four digits, that admits every allowed pair or is the largest change. It may be infinite."""
        data, law = self.distribution, self.law
        if isinstance(law, ChangeLaw):
            return law.change.limit
        if not law.fills_balls:
            return inf
        farthest = law.support.upper - law.support.lower
        if isinstance(data, Data):
            farthest = np.maximum(
                data._limits.upper - data._hull.lower, data._hull.upper - data._limits.lower
            )
        # A whole number that is fixed at this delta moves at a larger one.
        far = self.at(_FAR * self.closeness.delta) if self.at else self.closeness
        moving = law.moving | (self.closeness.fixed & ~far.fixed)
        length = float(length_above((farthest / far.units)[moving], far.norm))
        return float(f"{length:.4g}")
