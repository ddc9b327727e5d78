"""Bounds on the means of a convolutional network's neurons, under any distribution Q that is near the inputs' own.

Q's *surprise* on some inputs is its relative entropy to their true distribution. A *line* (height, load) for a function
says that its mean under Q is at most height + load * (Q's surprise on the inputs that the function reads). If the
inputs are independent, a sum of functions has a line whose height is the sum of theirs, and whose load is the largest
sum of the loads of those that read any one input (Shearer's inequality). Given an event of probability exp(-K), the
inputs have the surprise K. So the function exceeds height + load * K with at most that probability.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from frontends.ir import Array
from verifier.checker.rounding import TINY
from verifier.checker.tails import MARGIN

SURPRISES = 0.16 * 2.5 ** np.arange(6)
"""A function has a line that is low at each of these, and then one of load 0, which is a plain upper bound."""

_LOADS = 2.0 ** np.arange(
    -4, 2.1, 1 / 3
)  # those tried for a maximum, relative to a middling one of its members
_ROOMS = np.array([1, 0.75, 0.55, 0.35, 0.2, 0.08])[:, None]


class Gaps(NamedTuple):
    """Lines for several functions. The first axis of both arrays is the line."""

    heights: Array
    loads: Array

    def at(self, surprise: Array | float) -> Array:
        return np.asarray((self.heights + self.loads * surprise).min(axis=0))

    def largest(self) -> "Gaps":
        """Returns lines for the largest of the functions along the last axis, which must be at least 0.

        Q is a mixture of its parts on which each function is largest. Their mean surprise exceeds Q's by the entropy of
        the mixture, so at a load c the height is at most c log(the sum of exp(height / c)).
        """
        tried = np.multiply.outer(_LOADS, self.loads[len(SURPRISES) // 2].max(axis=-1)) + TINY
        load, bound = tried[..., None], self.heights[-1]
        heights = np.broadcast_to(bound, (len(tried), *bound.shape))
        for line in range(len(SURPRISES)):  # a mix of two lines is a line
            (low, high), (steep, flat) = self.heights[line : line + 2], self.loads[line : line + 2]
            part = np.where(steep <= load, 1.0, (load - flat) / (steep - flat) * (1 - MARGIN))
            is_allowed = np.minimum(steep, flat) <= load
            heights = np.fmin(heights, np.where(is_allowed, part * low + (1 - part) * high, np.inf))
        soft = tried * logsumexp(np.where(bound < 0, -np.inf, heights) / load, axis=-1)
        soft += MARGIN * (tried + np.abs(self.heights).max(axis=(0, -1)))
        soft = np.where(np.isfinite(soft), soft, np.inf)
        best = np.array([(soft + tried * surprise).argmin(axis=0) for surprise in SURPRISES])
        most = bound.max(axis=-1)[None]
        chosen = (np.take_along_axis(each, best, axis=0) for each in (soft, tried))
        return Gaps(*map(np.vstack, zip(chosen, (most, 0 * most), strict=True)))


class Sums(NamedTuple):
    """Functions that are each a constant, a linear function of centred inputs, and a sum of functions of few inputs."""

    constant: Array
    variances: Array
    """The sub-Gaussian variance of the linear function on each pixel, with shape (sum, pixel)."""
    terms: Gaps
    """Lines for the functions of few inputs, with shape (line, sum, field). Their plain upper bounds are 0."""
    fields: Array
    """Ones for the pixels that each field holds."""

    def lines(self, surprises: Array, rounds: int) -> Gaps:
        """Returns a line for each sum that is low at each of `surprises`. Any choice of the terms' lines is sound."""
        spent, found = self.variances + self.terms.loads[1] @ self.fields + TINY, []
        for surprise in surprises:
            best = np.full((2, len(spent)), np.inf)
            for _ in range(rounds):
                spent = spent / spent.sum(axis=1, keepdims=True) * surprise + TINY
                height, loads = self._mixed(spent @ self.fields.T)
                line = self._with_linear_part(height, loads, surprise)
                best = np.where((line[0] - best[0]) + (line[1] - best[1]) * surprise < 0, line, best)
                # The worst Q spends its surprise where the mean gains most from it.
                gains = loads + np.sqrt(self.variances / spent / 2)
                spent = spent * (gains * surprise / np.vecdot(gains, spent)[:, None]).clip(0.3, 3) ** 1.4
            found.append(best)
        return Gaps(*np.array(found).swapaxes(0, 1))

    def _mixed(self, surprises: Array) -> tuple[Array, Array]:
        """Mixes the two lines of each term that suit its surprise. Returns their height, and each pixel's load."""
        place = np.log(surprises / SURPRISES[0]) / np.log(SURPRISES[1] / SURPRISES[0])
        parts = (1 - np.abs(place.clip(min=0) - np.arange(len(SURPRISES))[:, None, None])).clip(min=0)
        relief = np.einsum("lsf,lsf->s", parts, self.terms.heights) * (1 - MARGIN)
        loads = np.einsum("lsf,lsf->sf", parts, self.terms.loads) @ self.fields * (1 + MARGIN)
        return self.constant + relief + MARGIN * np.abs(self.constant), loads

    def _with_linear_part(self, height: Array, loads: Array, surprise: float) -> Array:
        """On a pixel that has the load c to spare, the linear part has the height variance / (2 c)."""
        most = loads.max(axis=1)
        rooms, spare = (
            _ROOMS * np.sqrt(self.variances.sum(axis=1) / surprise / 2) + TINY,
            most[:, None] - loads,
        )
        heights = np.array([(self.variances / (spare + room[:, None])).sum(axis=1) / 2 for room in rooms])
        best = (heights + rooms * surprise).argmin(axis=0), np.arange(len(most))
        return np.array([height + heights[best] * (1 + MARGIN), (most + rooms[best]) * (1 + MARGIN)])
