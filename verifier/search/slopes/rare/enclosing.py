"""Encloses the Lipschitz violations in half-spaces, which fit oblique regions better than boxes do.

Somewhere between x and x' of a violating pair, the slope exceeds the bound k. That point lies in a region that is not
proved safe, and each such region gets a half-space that contains every pair whose segment meets it.
"""

from dataclasses import dataclass

import numpy as np

from domains.rounding import Array
from verifier.engine.branch_and_bound import BestFirst, BranchAndBound
from verifier.probability.distributions.tails import HalfSpace, Tails
from verifier.search.rare.allowance import FEW_INPUTS, Allowance
from verifier.search.slopes.rare.pieces import MOST_PIECES, Pieces, Steep
from verifier.search.slopes.rare.strata import HalfSpaceStrata
from verifier.search.slopes.state import SlopeState
from verifier.search.state import SLICE_SECONDS
from verifier.search.strategies import LEADING, Sampling

_NEGLECTED = 2.0**-10  # of eps
_SHARE = 0.015
_GRANT_SECONDS = 0.4
_FEW_ENTRIES = 64
_RECORD = np.dtype([("branch", int), ("mass", float), ("bounded", bool), ("piece", object)])


@dataclass(eq=False)
class _Branch:
    steep: Steep
    mass: float
    """The least probability among the half-spaces that enclose this piece and its ancestors."""
    children: "list[_Branch] | None" = None


class Tree:
    """Branch and bound on neurons for the Lipschitz bound. It splits the most probable unproved region first."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._branches = [_Branch(Steep(None, ((),)), 1.0)]
        self._frontier = BestFirst(np.array([(0, 1.0, True, None)], _RECORD), lambda records: records["mass"])
        self._search = BranchAndBound(self._frontier, self._halves, self._bounded)
        self.floor = 0.0
        """The largest probability of a region that cannot be split. No enclosing half-spaces can total less."""

    @property
    def next_pieces(self) -> int:
        """The number of regions that the next `grow` will bound, or 0 if the search has finished."""
        count = len(self._halves(self._frontier.select(1))) if len(self._frontier.open) else 0
        return count if self._pieces.bounded + count <= MOST_PIECES else 0

    def grow(self) -> bool:
        """Split one region in two. Return True if at least one half is proved safe or is far less probable."""
        (parent,) = self._search.step(1)[1]
        heavy = sum(child.mass > parent.mass / 64 for child in parent.children or ())
        return len(parent.steep.halves) == 2 and heavy < 2

    def _halves(self, parents: Array) -> Array:
        """Split the single region in `parents`. Return a record for each half, whose `branch` is still the parent's."""
        children = parents.repeat(len(halves := self._branches[parents["branch"][0]].steep.halves))
        children["piece"] = np.fromiter(halves, object)
        return children

    def _bounded(self, halves: Array) -> tuple[Array, _Branch]:
        found = self._pieces(tuple(halves["piece"]))
        parent, still_open = self._branches[halves["branch"][0]], []
        parent.children = [_Branch(steep, min(parent.mass, _mass(steep))) for steep in found]
        for child in parent.children:
            if child.steep.halves:
                still_open.append((len(self._branches), child.mass, True, None))
            else:
                self.floor = max(self.floor, child.mass)
            self._branches.append(child)
        return np.array(still_open, _RECORD), parent

    def cover(self) -> list[HalfSpace] | None:
        """Return half-spaces of least total probability that cover the unproved regions, or None if none are known."""
        weights: dict[_Branch, float] = {}
        for branch in reversed(self._branches):
            below = float("inf") if branch.children is None else sum(weights[c] for c in branch.children)
            weights[branch] = min(_mass(branch.steep), below)
        if weights[self._branches[0]] == float("inf"):
            return None
        spaces, waiting = [], self._branches[:1]
        while waiting:
            branch = waiting.pop()
            if branch.children is not None and weights[branch] < _mass(branch.steep):
                waiting += branch.children
            else:
                assert branch.steep.space is not None
                spaces.append(branch.steep.space)
        # Of those with one normal, the one with the least offset holds the others.
        spaces.sort(key=lambda space: -float(space.offset))
        return list({(space.normal + 0.0).tobytes(): space for space in spaces}.values())


def _mass(steep: Steep) -> float:
    return float("inf") if steep.space is None else float(steep.space.mass)


class Enclosing:
    """A strategy that branches on neurons, so that only the half-spaces where the Lipschitz bound may fail are sampled.

    A split counts against the strategy's time budget only if it rules out nothing.
    """

    def __init__(self, state: SlopeState, sampling: Sampling, tails: Tails) -> None:
        question = state.question
        assert question.graph is not None
        self._state, self._tails, self._neglected = state, tails, _NEGLECTED * question.eps
        self._pieces = Pieces(question, tails, self._neglected)
        self._tree = Tree(self._pieces)
        small = question.graph.entries <= _FEW_ENTRIES
        many_inputs = question.law.moving.sum() > FEW_INPUTS
        self._handicap = 1.1 if many_inputs else 8.0  # with few inputs, draws from cells are much the cheaper
        self._allowance = Allowance(state, sampling, _SHARE, _GRANT_SECONDS if small or many_inputs else 0.0)

    def share(self) -> float:
        pieces, hopeless = self._tree.next_pieces, 2 * self._tree.floor > self._state.partition.mass
        ready = pieces and self._pieces.fits_memory and not hopeless
        return LEADING if ready and self._allowance.covers(self._pieces.seconds(pieces)) else 0.0

    def step(self) -> float:
        seconds = 0.0
        while not seconds or (seconds < SLICE_SECONDS and self.share()):
            cost = self._pieces.seconds(self._tree.next_pieces)
            if not self._tree.grow():
                self._allowance.charge(cost)
            seconds += cost
        if (spaces := self._tree.cover()) is not None:
            strata = HalfSpaceStrata(self._tails, spaces) if spaces else None
            self._state.partition.offer(strata, self._neglected, self._handicap)
        return seconds
