"""The product network, which runs one copy on x and one on x', and the Lipschitz property as polyhedra over it."""

from dataclasses import dataclass
from itertools import product as cartesian

import numpy as np
from gmpy2 import isqrt, mpq

from domains.exact import identity, rational
from domains.interval import Interval
from domains.norms import Norm
from domains.polyhedron import Polyhedron, Row
from domains.powerset import Powerset
from domains.rounding import Array
from verifier.engine.exact.rational import Folded
from verifier.search.slopes.question import SlopeQuestion

_MOST_SIGNS = 6  # the 1-norm of n entries takes 2^n linear forms; of more entries, it is relaxed


def product(first: Folded, second: Folded) -> Folded:
    """Join two copies of a network f into one that maps (x, x') to f(x') - f(x), listing their ReLUs alternately."""
    inputs, copies = first.inputs, (first, second)
    order = sorted((case, copy) for copy in (0, 1) for case in range(len(copies[copy].cases)))
    place = {key: 1 + 2 * inputs + number for number, key in enumerate(order)}

    def lifted(form: Array, copy: int) -> Array:
        own = range(len(form) - 1 - inputs)
        wide = np.zeros(1 + 2 * inputs + len(order), dtype=object)
        wide[[0, *range(1 + copy * inputs, 1 + (copy + 1) * inputs), *(place[j, copy] for j in own)]] = form
        return wide

    cases = tuple(lifted(copies[copy].cases[case], copy)[: place[case, copy]] for case, copy in order)
    ranges = [(copies[copy].ranges.lower[case], copies[copy].ranges.upper[case]) for case, copy in order]
    jumps = [lifted(b, 1) - lifted(a, 0) for a, b in zip(first.outputs, second.outputs, strict=True)]
    return Folded(2 * inputs, cases, Interval(*np.reshape(ranges, (-1, 2)).T), np.array(jumps))


@dataclass(frozen=True, eq=False)
class PairSpace:
    """Builds the polyhedra over input pairs (x, x') that state the Lipschitz property, in rational arithmetic."""

    question: SlopeQuestion
    x: Array
    x_prime: Array

    @classmethod
    def of(cls, question: SlopeQuestion) -> "PairSpace":
        inputs = len(question.units)
        variables = identity(1 + 2 * inputs)
        return cls(question, variables[1 : 1 + inputs], variables[1 + inputs :])

    @property
    def anchor(self) -> Array:
        forms: Array = self.x + mpq(self.question.law.anchor) * (self.x_prime - self.x)
        return forms

    @property
    def step(self) -> Array:
        """The difference (x' - x) / units: one affine function of (x, x') for each input that may be perturbed."""
        forms: Array = (self.x_prime - self.x) / rational(self.question.units)[:, None]
        return forms[self.question.law.moving]

    def pairs(self, ends: tuple[Interval, Interval], anchors: Interval | None = None) -> Polyhedron:
        """Return a polyhedron containing the pairs at most delta apart with x in `ends[0]` and x' in `ends[1]`.

        It over-approximates them if the norm's ball is round or has many faces. If the box `anchors` is given, the
        point x + `law.anchor` (x' - x) must also lie in it.
        """
        still = (self.x_prime - self.x)[~self.question.law.moving]
        reach = _faces(self.step, self.question.norm)[0]
        one = np.eye(1, self.x.shape[1], dtype=int)[0].astype(object)
        close = [*(mpq(self.question.longest) * one - reach), *still, *-still]
        space = Polyhedron.of(len(one) - 1, map(Row.of, close))
        for forms, box in ((self.x, ends[0]), (self.x_prime, ends[1]), (self.anchor, anchors)):
            if box is not None:
                space = space.meet(Polyhedron.between(forms, box))
        return space

    def violations(self, network: Folded, *, mirrored: bool = True) -> Powerset[Polyhedron]:
        """Return the polyhedra where |y' - y| > k |x' - x| in the product network: one for each face of the norm.

        The inequalities are strict, or else every polyhedron would contain the pairs with x = x'. Swapping x and x'
        maps each polyhedron to another, and without `mirrored` only one of the two is listed.
        """
        norm, width = self.question.norm, network.outputs.shape[1]
        jumps, exact_jump = _faces(network.outputs, norm)
        steps, exact_step = _faces(self.step, norm)
        steps = np.hstack([steps, np.zeros((len(steps), width - steps.shape[1]), dtype=object)])
        # |y| <= m |y|_inf in the 1-norm, and sqrt(m) |y|_inf in the 2-norm; and |d| >= |d|_inf in both.
        outputs = len(network.outputs)
        stretch = 1 if exact_jump else outputs if norm == "1" else mpq(isqrt(outputs << 20) + 1, 1 << 10)
        k = mpq(self.question.k)
        pieces = (
            Polyhedron.of(width - 1, (Row.of(stretch * jump - k * step, strict=True) for step in steps))
            for jump in jumps[: None if mirrored else len(jumps) // 2]
        )
        return Powerset(tuple(pieces), exact_jump and exact_step)


def _faces(forms: Array, norm: Norm) -> tuple[Array, bool]:
    """Write the norm of a vector of linear forms as a maximum of linear forms. Return those, and whether it is exact.

    The 2-norm, and the 1-norm of a long vector, are replaced by the max norm. The forms come as [F, -F].
    """
    if norm == "1" and len(forms) <= _MOST_SIGNS:
        signs = np.array([(1, *rest) for rest in cartesian((1, -1), repeat=len(forms) - 1)], dtype=object)
        return np.vstack([signs @ forms, -signs @ forms]), True
    return np.vstack([forms, -forms]), norm == "inf" or len(forms) == 1
