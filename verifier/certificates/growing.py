"""Grows a partition, heaviest pieces first."""

from typing import Any

import numpy as np

from frontends.ir import Array
from verifier.certificates.farkas import cases_for
from verifier.checker.outcomes import Poll
from verifier.checker.pieces import BOUNDED, MOST_COORDINATES, OPEN, SOLVED, Pieces
from verifier.checker.properties import Property
from verifier.checker.safety import Map, batches, can_bound, split_axes
from verifier.checker.sampling import Strata

_MOST_CASES = 16  # undecided neurons
_MOST_SOLVED_INPUTS = 64
_SOLVING_ADVANCE, _SOLVING_SHARE = 3.0, 0.1


class Tree:
    """With `hulls`, a piece must answer for whole pairs. Without, the tree is of no use until no piece is open."""

    def __init__(self, prop: Property, each: Map, poll: Poll, *, hulls: bool) -> None:
        self._prop, self._each, self._poll, self._hulls = prop, each, poll, hulls
        self.open = Pieces.roots(prop.law)
        self._roots = self.open.size
        self._codes, self._children = np.full((2, self._roots), OPEN)
        self._cases: dict[int, dict[str, Any]] = {}
        self._notes = np.zeros(self._roots, _NOTES)
        self._notes["node"], self._notes["weight"] = np.arange(self._roots), 1.0
        self._notes["axis"] = self._notes["undecided"] = -1
        self.spent = self._solving = 0.0
        """Nominal seconds: counted work, so that the same question gives the same tree."""
        graph = prop.graph
        self._box_seconds = 5e-6 + (graph.input_size + 16) * (
            2e-10 * graph.operations + 1.5e-8 * graph.entries
        )
        self._case_seconds = 4e-3 + 2e-6 * (graph.input_size + 1) * graph.operations

    @property
    def strata(self) -> Strata:
        return Strata(self._prop.law, self.open)

    def start(self) -> None:
        """Assess the roots."""
        if can_bound(self._prop.graph):
            self._assess(np.zeros(self.open.size, bool), self.open, self._notes)
            self._solve_some()

    def grow(self) -> bool:
        """Halve some pieces. False if none can be."""
        able = np.flatnonzero(self._notes["axis"] >= 0)
        if not len(able) or (len(self._codes) + 2 * len(able)) * self.open.lower.shape[1] > MOST_COORDINATES:
            return False
        count = int(np.clip(len(able) // 4 + 8, 1, max(1, 0.5 / self._box_seconds)))
        chosen = able[np.argsort(-self._notes["weight"][able], kind="stable")[:count]]
        parents, first = self._notes[chosen], len(self._codes)
        notes = parents.repeat(2)
        notes["node"], notes["weight"] = first + np.arange(len(notes)), notes["weight"] / 2
        kept = np.ones(self.open.size, bool)
        kept[chosen] = False
        self._assess(kept, self.open.take(chosen).halves(parents["axis"]), notes)
        self._codes[parents["node"]], self._children[parents["node"]] = parents["axis"], notes["node"][::2]
        self._solve_some()
        return True

    def listed(self) -> tuple[Array, list[dict[str, Any]]]:
        """The nodes level by level, and the cases of the solved pieces in that order."""
        levels = [np.arange(self._roots)]
        while len(parents := levels[-1][self._codes[levels[-1]] >= 0]):
            levels.append((self._children[parents, None] + [0, 1]).ravel())
        order = np.concatenate(levels)
        return self._codes[order], [
            self._cases[node] for node in order[self._codes[order] == SOLVED].tolist()
        ]

    def _assess(self, kept: Array, fresh: Pieces, notes: Array) -> None:
        """Nothing changes until the bounds are in, so the clock may stop this."""
        law, boxes = self._prop.law, self._assessed(fresh)

        def bound(some: Pieces) -> Any:
            self._poll()
            return self._prop.bound(*some)

        found = self._each(bound, batches(boxes, self._prop.graph))
        safe, undecided, blame = map(np.concatenate, zip(*found, strict=True))
        # A cut helps only with the part of a hull's width that is the piece's own.
        own = np.nan_to_num((fresh.upper - fresh.lower) / (boxes.upper - boxes.lower), nan=1.0)
        blame = np.where(blame.any(axis=1, keepdims=True), blame, 1.0) * np.where(own > 1 / 16, own, 1e-300)
        axes = split_axes(fresh, blame)
        # Where the model is linear, so that its slope is known, no cut lowers the bound on that.
        useful = (own[np.arange(fresh.size), axes] > 1 / 16) & (
            (undecided > 0) | ~self._prop.ignores_thin_sets
        )
        notes["axis"], notes["undecided"] = np.where(useful, axes, -1), undecided
        if self._hulls:
            notes["weight"] = law.masses(fresh.lower, fresh.upper)
        added = np.full(int(notes["node"][-1]) + 1 - len(self._codes), OPEN)
        self._codes, self._children = np.append(self._codes, added), np.append(self._children, added)
        self._codes[notes["node"][safe]] = BOUNDED
        self.open = Pieces.joined([self.open.take(kept), fresh.take(~safe)])
        self._notes = np.concatenate([self._notes[kept], notes[~safe]])
        self.spent += 5e-3 + fresh.size * self._box_seconds

    def _assessed(self, pieces: Pieces) -> Pieces:
        return pieces.hulls(self._prop.law) if self._hulls else pieces

    def _solve_some(self) -> None:
        """Splitting never ends along a tie, or where neurons share a hyperplane. Those pieces go to the solver.

        One that fails is tried again only in parts that have fewer undecided neurons.
        """
        notes = self._notes
        easy = (notes["undecided"] <= _MOST_CASES) & (
            (notes["tried"] == 0) | (notes["undecided"] < notes["tried"] - 1)
        )
        if not easy.any() or self.open.lower.shape[1] > _MOST_SOLVED_INPUTS or self._prop.rational is None:
            return
        places = np.flatnonzero(easy)
        stuck = notes["axis"][places] < 0
        places = places[np.lexsort((-notes["weight"][places], ~stuck))]
        solved = np.zeros(len(notes), bool)
        try:
            for place in places.tolist():
                # Without hulls, a piece that cannot be cut is the end of the tree unless it is solved.
                needed = notes["axis"][place] < 0 and not self._hulls
                limit = np.inf if needed else _SOLVING_ADVANCE + _SOLVING_SHARE * self.spent
                if self._solving + self._case_seconds * (1 + notes["undecided"][place]) ** 2 > limit:
                    break
                notes["tried"][place] = notes["undecided"][place] + 1
                solved[place] = self._solve(place, limit)
        finally:
            self.open, self._notes = self.open.take(~solved), notes[~solved]

    def _solve(self, place: int, limit: float) -> bool:
        def may_go_on() -> bool:
            self._poll()
            self._solving += self._case_seconds
            return self._solving < limit

        lower, upper, root = self._assessed(self.open.take(slice(place, place + 1)))
        if (cases := cases_for(self._prop, (lower[0], upper[0]), int(root[0]), may_go_on)) is not None:
            node = int(self._notes["node"][place])
            self._codes[node], self._cases[node] = SOLVED, cases
        return cases is not None


_NOTES = np.dtype([("node", int), ("weight", float), ("axis", int), ("undecided", int), ("tried", int)])
"""For each open piece. `tried` is one more than the undecided neurons with which the solver last had it, or 0."""
