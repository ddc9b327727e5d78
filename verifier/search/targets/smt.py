"""Asks z3 for an input whose outputs lie in an unsafe set."""

from itertools import pairwise

import z3
from gmpy2 import mpq

from domains.exact import identity, rational
from domains.rounding import Array
from verifier.engine.exact.smt import Encoding, Term
from verifier.search.question import Question
from verifier.search.targets.question import Goal

_MOST_VALUES = 1024


class TargetEncoding(Encoding):
    def reaching_point(self, question: Question, goal: Goal) -> Array | None:
        """Return a rational input that satisfies an unsafe clause of `goal`, or None if z3 proves that none does."""
        target, inputs = goal.target, self._variables[: self._network.inputs]
        if goal.ball is not None:
            self._solver.add(self._is_close(question, goal.ball.centre))
        for axis, values in question.law.values.items():
            if len(values) <= _MOST_VALUES:  # between two neighbours there is no other value
                for low, high in pairwise(map(self._number, values.tolist())):
                    self._solver.add(z3.Or(inputs[axis] <= low, inputs[axis] >= high))
        forms = identity(self._network.outputs.shape[1])[1 : 1 + len(inputs)]
        # Scores are linear, so they apply to forms as they do to numbers.
        scores = [self._affine(form) for form in target.scores(forms.T, self._network.outputs.T).T]
        sides = [*scores, *(-score for score in scores)]

        def at_most(term: Term, bound: object, strict: bool) -> Term:
            return term < self._number(bound) if strict else term <= self._number(bound)

        for clause in goal.clauses.tolist():
            group = target.group[clause]
            box = target.exact_boxes[group] if question.exhaustive else target.with_members(group)
            ends = (
                at_most(sign * inputs[axis], mpq(end), not closed)
                for (axis, sign), (end, closed) in box.items()
            )
            rows = zip(
                target.sides[clause], target.exact_bounds.upper[clause], target.strict[clause], strict=True
            )
            claims = (at_most(sides[side], bound, strict) for side, bound, strict in rows)
            if self._satisfiable(z3.And(*ends, *claims, self._context)):
                return self._point()
        return None

    def _is_close(self, question: Question, centre: Array) -> Term:
        moving, delta = question.law.moving, self._number(question.longest)
        axes = zip(self._variables, rational(centre), rational(question.units), strict=False)
        steps = [(x - self._number(start)) / self._number(unit) for x, start, unit in axes]
        claims = [step == 0 for step, moves in zip(steps, moving, strict=True) if not moves]
        if question.norm == "2" and moving.sum() > 1:
            return z3.And(*claims, z3.Sum([step * step for step in steps]) <= delta * delta)
        sizes = [
            z3.Real(f"size{i}", self._context) if question.norm == "1" else delta for i in range(len(steps))
        ]
        claims += [z3.And(step <= size, -step <= size) for step, size in zip(steps, sizes, strict=True)]
        return z3.And(*claims, *([z3.Sum(sizes) <= delta] if question.norm == "1" else []))
