"""Asks z3 for a pair that breaks the Lipschitz bound, or for the network's linear regions."""

from collections.abc import Iterator

import numpy as np
import z3

from domains.exact import identity
from domains.polyhedron import Polyhedron, Row
from domains.rounding import Array
from verifier.engine.exact.smt import Encoding
from verifier.search.slopes.product import PairSpace


class PairEncoding(Encoding):
    def violating_pair(self, space: PairSpace, *, symmetric: bool) -> Array | None:
        """Return a pair (x, x') that breaks the Lipschitz bound, or None if z3 proves that there is none.

        `symmetric` says that x and x' may be swapped, so that z3 need only try one sign of an output's change.
        """
        norm, steps = space.question.norm, [self._affine(form) for form in space.step]
        jumps = [self._affine(form) for form in self._network.outputs]
        delta, k = self._number(space.question.longest), self._number(space.question.k)
        if norm == "2":
            step, jump = (z3.Sum([entry * entry for entry in entries]) for entries in (steps, jumps))
            self._solver.add(step <= delta * delta, jump > k * k * step)
            return self._point() if self._satisfiable() else None
        # Any upper bound on the step's length will do in its place, and needs no case split.
        sizes = [z3.Real(f"size{i if norm == '1' else ''}", self._context) for i in range(len(steps))]
        step = z3.Sum(sizes) if norm == "1" else sizes[0]
        self._solver.add(step <= delta, *(z3.And(s >= d, s >= -d) for s, d in zip(sizes, steps, strict=True)))
        rest = [z3.If(jump >= 0, jump, -jump) for jump in jumps[1:]] if norm == "1" else []
        signs = (1,) if symmetric else (1, -1)
        faces = (z3.Sum([sign * jump, *rest]) for jump in jumps[: len(jumps) - len(rest)] for sign in signs)
        return self._point() if any(self._satisfiable(face > k * step) for face in faces) else None

    def linear_regions(self) -> Iterator[tuple[Polyhedron, Array]]:
        """Yield each linear region with its Jacobian, as z3 finds one pattern of ReLU signs after another."""
        while self._satisfiable():
            model, signs, rows = self._solver.model(), [], []
            forms = identity(1 + self._network.inputs)
            for case, argument in zip(self._network.cases, self._arguments, strict=True):
                on, form = z3.is_true(model.eval(argument > 0, model_completion=True)), case @ forms
                forms = np.vstack([forms, form * int(on)])
                signs.append(argument > 0 if on else argument <= 0)
                rows += [Row.of(form if on else -form, strict=True)] if form[1:].any() else []
            if self._satisfiable(*map(self._row, rows)):  # the pattern has an interior
                region = self._inputs.meet(Polyhedron(self._inputs.dimension, tuple(rows)))
                yield region, (self._network.outputs @ forms)[:, 1:]
            self._solver.add(z3.Not(z3.And(*signs, self._context)))
