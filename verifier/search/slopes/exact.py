"""Exact Lipschitz analyses of one box, each under a time budget: linear regions, backward analysis and z3."""

from collections.abc import Iterable, Iterator

import numpy as np

from domains.exact import gain_exceeds, nearest, rational
from domains.interval import Interval
from domains.linear_programs import OverBudgetError, PPLSolver, SimplexSolver
from domains.polyhedron import Polyhedron, Row
from domains.powerset import Powerset
from domains.rounding import Array
from frontends.extras import installed
from verifier.costs import priced
from verifier.engine.clock import Clock
from verifier.engine.exact.linear_regions import interior, linear_regions
from verifier.engine.exact.preimage import preimage
from verifier.engine.exact.rational import Folded, unstable_in
from verifier.search.bounder import Finding
from verifier.search.slopes.bounder import SlopeBounder
from verifier.search.slopes.product import PairSpace, product
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.witness import RatioWitnesses

MOST_INPUTS = 256
_MOST_PIECES = 512

Ends = tuple[Interval, Interval]
"""A box that contains x, and one that contains x'."""


class ExactAnalysis:
    """Decides the Lipschitz property on boxes in rational arithmetic, for ReLU networks of up to MOST_INPUTS inputs."""

    def __init__(
        self, question: SlopeQuestion, slopes: SlopeBounder, witnesses: RatioWitnesses, clock: Clock
    ) -> None:
        assert question.rational is not None
        self._question, self._graph = question, question.rational
        self._slopes, self._witnesses, self._clock = slopes, witnesses, clock
        self._solver = (PPLSolver if installed("ppl") else SimplexSolver)(clock.check, priced)
        self.space = PairSpace.of(question)
        self.polyhedra = 0
        self.solver_calls = 0
        self.solver_found = False

    @staticmethod
    def applies_to(question: SlopeQuestion) -> bool:
        return len(question.units) <= MOST_INPUTS and question.rational is not None

    @property
    def spent(self) -> float:
        return self._solver.spent

    def close(self) -> None:
        self._solver.close()

    def folding_seconds(self, unstable: int) -> float:
        return self._graph.folding_seconds(unstable)

    def settle(self, box: Interval, part: int, seconds: float) -> Finding:
        finding = self.by_regions(box, part, seconds)
        return self.by_solver((box, box), None, part, seconds) if finding is Finding.UNKNOWN else finding

    def supports(self) -> Iterator[tuple[Ends, int]]:
        """Yield ((box of x, box of x'), data row number), so as to cover all pairs. Without data, one item does it."""
        law = self._question.law
        if not law.around_rows:
            yield (law.support, law.support), 0
            return
        roots = law.roots()
        for part in range(law.parts):
            first, second = law.ends(roots[part : part + 1])
            yield (first[0], second[0]), part

    def everywhere(self, seconds: float, most_unstable: int) -> Powerset[Polyhedron] | None:
        """Return polyhedra containing all violating pairs (Mangal et al., Algorithm 1), or None if over budget."""
        found, limit = Powerset[Polyhedron](()), self.spent + seconds
        for ends, part in self.supports():
            pieces = self.violations(ends, None, part, limit - self.spent, most_unstable)
            if pieces is None:
                return None
            found = found.join(pieces)
        return found

    def by_regions(self, box: Interval, part: int, seconds: float) -> Finding:
        """Decide whether the network is k-Lipschitz on a box, by enumerating its linear regions."""
        try:
            with self._solver.budget(seconds):
                return self._steepness(linear_regions(self._folded(box), box, self._solver), part)
        except OverBudgetError:
            return Finding.UNKNOWN

    def violations(
        self, ends: Ends, anchors: Interval | None, part: int, seconds: float, most_unstable: int
    ) -> Powerset[Polyhedron] | None:
        """Return polyhedra containing the violating pairs with x and x' in the boxes `ends`, or None if over budget.

        If `anchors` is given, only pairs with x + `law.anchor` (x' - x) in that box count.
        """
        symmetric = self._symmetric(ends, anchors)
        try:
            with self._solver.budget(seconds):
                network = self._product(ends, most_unstable)
                target = self.space.violations(network, mirrored=not symmetric)
                pairs = self.space.pairs(ends, anchors)
                pieces = preimage(network, target, pairs, self._solver, cap=_MOST_PIECES)
        except OverBudgetError:
            return None
        for piece in pieces.pieces[:8]:
            if not self._witnesses.proves and (point := piece.inner_point(self._solver)) is not None:
                self._witnesses.offer_exact(point, part)
        self.polyhedra += len(pieces)
        return pieces.flat_map(lambda piece: (piece, _swapped(piece))) if symmetric else pieces

    def anchor_boxes(self, pieces: Powerset[Polyhedron], seconds: float) -> Interval | None:
        """Return a box around x + `law.anchor` (x' - x) for each polyhedron of pairs, or None if `seconds` run out."""
        try:
            with self._solver.budget(seconds):
                boxes = [piece.bounds(self.space.anchor, self._solver) for piece in pieces]
        except OverBudgetError:
            return None
        ends = np.reshape([(box.lower, box.upper) for box in boxes], (-1, 2, len(self._question.units)))
        return Interval(ends[:, 0], ends[:, 1])

    def by_solver(self, ends: Ends, anchors: Interval | None, part: int, seconds: float) -> Finding:
        """Decide with z3 if a pair with x in `ends[0]` and x' in `ends[1]` violates, and record any that it finds."""
        from verifier.search.slopes.smt import PairEncoding

        # z3 is slow on squares. Where both copies range over one box, the linear regions decide without them.
        one_copy = self._question.norm == "2" and anchors is None and _same(*ends)
        encoding = None
        try:
            with self._solver.budget(seconds):
                network = self._folded(ends[0]) if one_copy else self._product(ends, None)
            self.solver_calls += 1
            inputs = interior(ends[0]) if one_copy else self.space.pairs(ends, anchors)
            encoding = PairEncoding(network, inputs, self._clock.check, seconds)
            if one_copy:
                finding = self._steepness(encoding.linear_regions(), part)
                self.solver_found |= finding is Finding.UNSAFE
                return finding
            pair = encoding.violating_pair(self.space, symmetric=self._symmetric(ends, anchors))
        except OverBudgetError:
            return Finding.UNKNOWN
        finally:
            self._solver.spent += priced(solver_starts=1) + (encoding.spent if encoding else 0)
        if pair is None:
            return Finding.SAFE
        self.solver_found = True
        self._witnesses.offer_exact(pair, part)
        return Finding.UNSAFE

    def _steepness(self, regions: Iterable[tuple[Polyhedron, Array]], part: int) -> Finding:
        question, moving = self._question, self._question.law.moving
        for region, jacobian in regions:
            self.polyhedra += 1
            scaled = jacobian[:, moving] * rational(question.units[moving])
            if gain_exceeds(scaled, rational(question.k), question.norm):
                if (point := region.inner_point(self._solver)) is not None:
                    self._witnesses.follow(nearest(point), nearest(scaled), part)
                return Finding.UNSAFE
        return Finding.SAFE

    def _symmetric(self, ends: Ends, anchors: Interval | None) -> bool:
        """Whether swapping x and x' leaves the set of pairs as it is."""
        return _same(*ends) and (anchors is None or self._question.law.anchor == 0.5)

    def _product(self, ends: Ends, most_unstable: int | None) -> Folded:
        return product(self._folded(ends[0], most_unstable), self._folded(ends[1], most_unstable))

    def _folded(self, box: Interval, most_unstable: int | None = None) -> Folded:
        self._solver.charge(priced(calls=200 * len(self._graph.graph.steps)))
        arguments = self._slopes.arguments(self._graph.graph, box)
        unstable = unstable_in(arguments)
        if most_unstable is not None and unstable > most_unstable:
            raise OverBudgetError
        self._solver.charge(self.folding_seconds(unstable))
        return self._graph.folded(box, arguments, self._clock.check)


def _same(first: Interval, second: Interval) -> bool:
    return np.array_equal(first.lower, second.lower) and np.array_equal(first.upper, second.upper)


def _swapped(piece: Polyhedron) -> Polyhedron:
    cut = 1 + piece.dimension // 2
    rows = (Row((row.form[0], *row.form[cut:], *row.form[1:cut]), row.strict) for row in piece.rows)
    return Polyhedron(piece.dimension, tuple(rows))
