"""Grows a certificate's partition by branch and bound on inputs, with the checker's own bounds."""

from typing import Any

import numpy as np

from domains.interval import Interval
from frontends.ir import Array, Forest
from verifier.certificates.farkas import cases_for
from verifier.checker.boxes import can_bound
from verifier.checker.outcomes import Poll
from verifier.checker.pieces import BOUNDED, MOST_COORDINATES, OPEN, SOLVED, Marks, Pieces
from verifier.checker.properties import Property
from verifier.checker.safety import Map, batches, split_axes
from verifier.checker.sampling import Strata
from verifier.checker.thresholds import MARGIN, thresholds
from verifier.costs import priced
from verifier.engine.branch_and_bound import BestFirst, BranchAndBound
from verifier.engine.input_splits import box_records

_MOST_UNSTABLE = 16  # a piece with more unstable ReLUs is not given to the exact solver
_MOST_SOLVED_INPUTS = 64
_MOST_RUNS = 8  # a box seldom needs a bound for each of the runs that a point takes
_SOLVING_ADVANCE, _SOLVING_SHARE = 3.0, 0.1


class Tree:
    """A partition of the inputs into boxes, refined to prove them safe. Those not yet proved are `open`.

    With `hulls`, each box is widened by delta / 2 before it is bounded, so no pair with its midpoint in a safe box
    violates, even while other boxes are open. Without `hulls`, the tree proves nothing until no box is open.
    """

    def __init__(self, prop: Property, each: Map, poll: Poll, *, hulls: bool) -> None:
        self._prop, self._each, self._poll, self._hulls = prop, each, poll, hulls
        roots = Pieces.roots(prop.law)
        self._roots, self.has_shares = roots.size, hulls and prop.has_shares and prop.law.has_shares
        self._codes, self._children = np.full((2, roots.size), OPEN)
        self.marks: Marks = {}
        self._cases: dict[int, dict[str, Any]] = {}
        fields = dict.fromkeys(("node", "parent", "tried"), int)
        records = box_records(
            Interval(roots.lower, roots.upper), roots.root, weight=float, least=float, most=float, **fields
        )
        records["node"], records["weight"], records["most"] = np.arange(roots.size), 1.0, 1.0
        records["axis"] = records["unstable"] = records["parent"] = -1
        self._frontier = BestFirst(records, lambda open_: np.where(open_["axis"] >= 0, open_["weight"], -1))
        self._search = BranchAndBound(self._frontier, self._halves, self._still_open)
        self.spent = self._solving = 0.0
        """The work so far in seconds, estimated from operation counts so that one question always gives one tree."""
        graph, symbols = prop.graph, prop.graph.input_size + 16
        self._box_seconds = min(prop.runs, _MOST_RUNS) * priced(
            boxes=2.5, bound_multiply_adds=symbols * graph.operations, entries=15 * symbols * graph.entries
        )
        self._case_seconds = priced(
            calls=400, rational_multiply_adds=7 * (graph.input_size + 1) * graph.operations
        )

    @property
    def open(self) -> Pieces:
        return _pieces(self._frontier.open)

    @property
    def strata(self) -> Strata:
        return Strata(self._prop.law, self.open)

    @property
    def measured(self) -> tuple[float, float]:
        """With `has_shares`, about the bounds on p that the checker will get from the shares of the open boxes."""
        return float(self._frontier.open["least"].sum()), float(self._frontier.open["most"].sum())

    def _marks(self) -> Marks:
        """Returns a place on either side of each threshold, so that only a thin slab has both its sides."""
        if not any(isinstance(step.node, Forest) for step in self._prop.graph.steps):
            return {}
        law, found = self._prop.law, {}
        for axis, places in thresholds(self._prop.graph, *law.extent).items():
            margin = MARGIN * max(abs(end[axis]) for end in law.extent)
            if law.continuous[axis]:
                found[axis] = np.unique([places - margin, places + margin])
        return found

    def start(self) -> None:
        """Tries to prove the initial boxes safe, before any split."""
        if can_bound(self._prop.graph):
            self.marks = self._marks()
            self._search.step(self._roots)
            self._solve_some()

    def grow(self) -> bool:
        """Halves some unproved boxes and tries to prove the halves safe. Returns False if the tree cannot grow.

        With `hulls` the boxes with the most probability in doubt go first, and otherwise the least split.
        """
        able = int((self._frontier.open["axis"] >= 0).sum())
        if not able or (len(self._codes) + 2 * able) * self._prop.graph.input_size > MOST_COORDINATES:
            return False
        self._search.step(int(min(able // 4 + 8, able, max(1, 0.5 / self._box_seconds))))
        self._solve_some()
        return True

    def listed(self) -> tuple[Array, list[dict[str, Any]]]:
        """Returns the tree as a certificate stores it: its nodes breadth-first, and the exact proofs of its leaves."""
        levels = [np.arange(self._roots)]
        while len(parents := levels[-1][self._codes[levels[-1]] >= 0]):
            levels.append((self._children[parents, None] + [0, 1]).ravel())
        order = np.concatenate(levels)
        codes = self._codes[order]
        return codes, [self._cases[node] for node in order[codes == SOLVED].tolist()]

    def _halves(self, parents: Array) -> Array:
        children = parents.repeat(2)
        children["lower"], children["upper"], _ = _pieces(parents).halves(
            parents["axis"], self._prop.law, self.marks
        )
        children["parent"], children["node"] = children["node"], len(self._codes) + np.arange(len(children))
        children["weight"] /= 2
        return children

    def _still_open(self, records: Array) -> tuple[Array, None]:
        """Adds new boxes to the tree, tries to prove them safe by linear bounds, and returns those still unproved."""
        law, fresh = self._prop.law, _pieces(records)
        boxes = self._hull(fresh)

        def bound(some: Pieces) -> Any:
            self._poll()
            return self._prop.bound(*some)

        found = self._each(bound, batches(boxes, self._prop.graph))
        safe, unstable, influence, shares = map(np.concatenate, zip(*found, strict=True))
        # A cut shrinks only the piece's own share of the widened box, and not the margin of delta / 2.
        own = np.nan_to_num((fresh.upper - fresh.lower) / (boxes.upper - boxes.lower), nan=1.0)
        influence = np.where(influence.any(axis=1, keepdims=True), influence, 1.0)
        axes = split_axes(fresh, influence * np.where(own > 1 / 16, own, 1e-300))
        # Where the model is linear its slope is already exact, so no cut can lower a Lipschitz bound.
        improvable = (unstable > 0) | ~self._prop.ignores_thin_sets
        useful = (own[np.arange(fresh.size), axes] > 1 / 16) & improvable & (shares[:, 0] < 1)
        # The tree changes only from here on, after the last poll, so it stays valid if the work is stopped.
        added = np.full(int(records["node"][-1]) + 1 - len(self._codes), OPEN)
        self._codes, self._children = np.append(self._codes, added), np.append(self._children, added)
        first = records[records["parent"] >= 0][::2]  # each still has the axis on which its parent was cut
        self._codes[first["parent"]], self._children[first["parent"]] = first["axis"], first["node"]
        self._codes[records["node"][safe]] = BOUNDED
        records["axis"], records["unstable"] = np.where(useful, axes, -1), unstable
        if self._hulls:
            masses = law.masses(fresh.lower, fresh.upper)
            records["weight"], records["most"] = masses * (shares[:, 1] - shares[:, 0]), masses * shares[:, 1]
        if self.has_shares:
            records["least"] = law.least_masses(fresh.lower, fresh.upper) * shares[:, 0]
        self.spent += priced(calls=500) + fresh.size * self._box_seconds
        return records[~safe], None

    def _hull(self, pieces: Pieces) -> Pieces:
        return pieces.hulls(self._prop.law) if self._hulls else pieces

    def _solve_some(self) -> None:
        """Tries exact case analysis on the unproved boxes that have few unstable ReLUs.

        Halving boxes alone would never finish where outputs tie, or where several ReLUs switch on one hyperplane.
        """
        records = self._frontier.open
        unstable, tried = records["unstable"], records["tried"]
        # After a failure on a box, only its sub-boxes with fewer unstable ReLUs are tried. `tried` is the number of
        # unstable ReLUs at the last attempt plus one, or 0 if there was no attempt.
        easy = (unstable <= _MOST_UNSTABLE) & ((tried == 0) | (unstable < tried - 1))
        is_hopeless = not self._prop.has_cases or self.open.lower.shape[1] > _MOST_SOLVED_INPUTS
        if is_hopeless or not easy.any() or self._prop.rational is None:
            return
        places = np.flatnonzero(easy)
        stuck = records["axis"][places] < 0
        places = places[np.lexsort((-records["weight"][places], ~stuck))]
        solved = np.zeros(len(records), bool)
        try:
            for place in places.tolist():
                # Without hulls, one open piece spoils the proof, so one that cannot be cut gets unlimited work.
                needed = records["axis"][place] < 0 and not self._hulls
                limit = np.inf if needed else _SOLVING_ADVANCE + _SOLVING_SHARE * self.spent
                if self._solving + self._case_seconds * (1 + records["unstable"][place]) ** 2 > limit:
                    break
                records["tried"][place] = records["unstable"][place] + 1
                solved[place] = self._solve(place, limit)
        finally:
            self._frontier.open = records[~solved]

    def _solve(self, place: int, limit: float) -> bool:
        def may_go_on() -> bool:
            self._poll()
            self._solving += self._case_seconds
            return self._solving < limit

        lower, upper, root = self._hull(self.open.take(slice(place, place + 1)))
        if (cases := cases_for(self._prop, (lower[0], upper[0]), int(root[0]), may_go_on)) is not None:
            node = int(self._frontier.open["node"][place])
            self._codes[node], self._cases[node] = SOLVED, cases
        return cases is not None


def _pieces(records: Array) -> Pieces:
    return Pieces(records["lower"], records["upper"], records["part"])
