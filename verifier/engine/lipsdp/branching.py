"""Proves a bound on a system's gain by LipSDP, with branch and bound on the slopes of neurons.

The Jacobian is affine in each neuron's slope, so its norm is convex in it, and is largest at an end of the sector. So a
subproblem splits in two by fixing one slope at either end. That holds for smooth activations as it does for ReLUs.

The *floor* is the largest gain found with every slope at an end. No branching can prove a smaller bound.
"""

from collections.abc import Iterator
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array
from verifier.costs import priced
from verifier.engine.branch_and_bound import BranchAndBound, DepthFirst
from verifier.engine.lipsdp.ascent import Ascent, branching_scores, directions
from verifier.engine.lipsdp.inequality import proves, proving_seconds
from verifier.engine.lipsdp.system import System

_PASSES = (8, 16, 32, 64)  # of the ascent, before each attempt to prove a subproblem
_STIR = 0.05  # the noise on a parent's optimum, without which its children could not leave the subspace that it spans
_ROUNDINGS, _ROUNDING_PASSES = 32, 4
_MOST_AT_ONCE = 64  # larger batches are no faster, and make the search less depth first
_FIRST_MARGIN = 0.3  # over the floor: on most networks LipSDP proves that much with few splits
_KEPT = 0.7  # the share of the last proved bound's margin that the next attempt keeps
_NEAR = 1.003  # `falling_bounds` ends within this factor of the least bound that branching can prove


class Leaf(NamedTuple):
    """A subproblem whose gain is proved to be at most k."""

    case: int
    path: tuple[tuple[int, bool], ...]
    """The variables that were split to reach it, in order, each with whether its slope is at its sector's upper end."""
    multipliers: Array
    """One for each variable whose slope still varies."""


class GainProof:
    """An attempt to prove that the gain of a system is at most k in all its cases. It advances a step at a time."""

    def __init__(self, system: System, k: float) -> None:
        self._system, self._k, self._rng = system, k, np.random.default_rng(0)
        with np.errstate(all="ignore"):
            self._ascent = Ascent(system, self._rng)
        # With vectors of fewer dimensions, the ascent stalls short of the optimum.
        self._dimension = 2 + ceil(sqrt(len(system)) / 2)
        fields = [("bounded", bool), ("case", int), ("gain", float), ("split", int)]
        # `ends` is 0 where a slope varies. Elsewhere its size is the depth of the split, and its sign gives the end.
        arrays = [("ends", np.int16, len(system)), ("adjoints", np.float16, (len(system), self._dimension))]
        roots = np.zeros(len(system.cases), [*fields, *arrays])
        roots["case"] = np.arange(len(roots))
        self._frontier = DepthFirst(roots, lambda records: records["gain"])
        self._search = BranchAndBound(self._frontier, _children, self._still_open)
        self.spent = priced(calls=20, random_numbers=len(system) ** 2 / 2)
        """The work so far, in estimated seconds."""
        self.subproblems = 0
        self.floor = 0.0
        """The floor so far. It is raised to k if a subproblem can be neither proved nor split."""

    @property
    def is_proved(self) -> bool:
        return not self._frontier

    @property
    def is_open(self) -> bool:
        """Whether more steps may yet complete the proof."""
        return not self.is_proved and self.floor < self._k

    def step(self, seconds: float) -> list[Leaf]:
        """Work for at most about `seconds`, or on one subproblem. Return the subproblems that this proved."""
        each = 2 * (self._ascent.seconds(self._dimension, _PASSES[1]) + proving_seconds(self._system))
        _, (leaves,) = self._search.step(int(np.clip(seconds / each, 1, _MOST_AT_ONCE)))
        return leaves

    def _sectors(self, records: Array) -> Interval:
        whole, ends = self._system.cases[records["case"]], records["ends"]
        lower = np.where(ends > 0, whole.upper, whole.lower)
        return Interval(lower, np.where(ends < 0, whole.lower, whole.upper))

    def _still_open(self, records: Array) -> tuple[Array, list[Leaf]]:
        """Bound some subproblems. Return those not proved, each with the variable to split next, and the others."""
        system, ascent, k = self._system, self._ascent, self._k
        sectors, is_open, leaves = self._sectors(records), np.ones(len(records), bool), []
        adjoints = np.moveaxis(records["adjoints"], 0, -1).astype(float, order="C")
        adjoints += _STIR * self._rng.standard_normal(adjoints.shape)
        self.spent += priced(calls=30, random_numbers=2 * adjoints.size)
        places = np.arange(len(records))
        for passes in _PASSES:
            with np.errstate(all="ignore"):
                found = ascent.climb(sectors[places], adjoints, passes)
                multipliers = ascent.multipliers(sectors[places], found, k)
                records["split"][places] = branching_scores(sectors[places], found).argmax(axis=1)
                records["adjoints"][places] = np.moveaxis(directions(found.adjoints), -1, 0)
            records["gain"][places], hopeful = found.gains, found.gains < k
            for place, own in zip(places[hopeful], multipliers[hopeful], strict=True):
                if proves(system, sector := sectors[place], own, k):
                    is_open[place] = False
                    leaves.append(_leaf(records[place], own[sector.lower < sector.upper]))
            self.spent += ascent.seconds(self._dimension * len(places), passes + 2)
            self.spent += int(hopeful.sum()) * proving_seconds(system)
            again = hopeful & is_open[places]
            places, adjoints = places[again], found.adjoints[..., again]
            if not len(places):
                break
        self.subproblems += len(records)
        stuck = is_open & ((sectors.lower == sectors.upper).all(axis=1) | ~np.isfinite(records["gain"]))
        if is_open.any():
            self.floor = max(self.floor, k if stuck.any() else 0.0, self._rounded_gain(records[is_open]))
        return records[is_open], leaves

    def _rounded_gain(self, records: Array) -> float:
        """Return the largest gain found with each slope at an end of its sector, near the subproblems' optima.

        As in the rounding of Goemans and Williamson, each start projects the vectors onto a random direction.
        """
        starts = records[np.arange(max(_ROUNDINGS, len(records))) % len(records)]
        lines = self._rng.standard_normal((len(starts), self._dimension))
        adjoints = np.einsum("svd,sd->vs", starts["adjoints"], lines, order="C")[:, None]
        self.spent += self._ascent.seconds(len(starts), _ROUNDING_PASSES)
        with np.errstate(all="ignore"):
            found = self._ascent.climb(self._system.cases[starts["case"]], adjoints, _ROUNDING_PASSES)
        return float(found.gains.max())


def falling_bounds(system: System, known: float, seconds: float) -> Iterator[float]:
    """Yield ever smaller proved bounds on the gain, all below `known`, for up to an estimated `seconds`.

    Each attempt is a new proof. Its k is above the floor by a margin that grows until a proof is quick, then shrinks.
    """
    floor, margin, is_first = TINY, _FIRST_MARGIN, True
    while seconds > 0 and _NEAR * floor < known:
        k = min(floor * (1 + margin) if is_first else np.inf, floor + _KEPT * (known - floor))
        proof = GainProof(system, k)
        while proof.is_open and proof.spent < seconds:
            proof.step(seconds / 16)
            if is_first and proof.subproblems > len(system.cases) and proof.spent > seconds / 4:
                break  # it has had to split, and some bound should be proved before the time is up
        seconds, floor = seconds - proof.spent, max(floor, proof.floor)
        if proof.is_proved:
            known, is_first = k, False
            yield k
        elif proof.is_open:
            margin *= 2


def _children(parents: Array) -> Array:
    children = parents.repeat(2)
    depths = np.count_nonzero(children["ends"], axis=1) + 1
    children["ends"][np.arange(len(children)), children["split"]] = depths * np.tile([-1, 1], len(parents))
    return children


def _leaf(record: Array, multipliers: Array) -> Leaf:
    ends = record["ends"]
    split = np.flatnonzero(ends)
    split = split[np.argsort(np.abs(ends[split]))]
    return Leaf(
        int(record["case"]), tuple(zip(split.tolist(), (ends[split] > 0).tolist(), strict=True)), multipliers
    )
