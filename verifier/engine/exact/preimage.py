"""Backward analysis over powersets of polyhedra: the inputs from which a network reaches a set."""

from collections.abc import Iterator
from functools import partial
from math import isfinite

import numpy as np
from gmpy2 import mpq

from domains.exact import identity
from domains.linear_programs import Solver
from domains.polyhedron import Polyhedron, Row
from domains.powerset import Powerset
from domains.rounding import Array
from verifier.engine.exact.rational import Folded


def preimage(
    network: Folded, target: Powerset[Polyhedron], inputs: Polyhedron, solver: Solver, *, cap: int
) -> Powerset[Polyhedron]:
    """Return the points of `inputs` that the network maps into `target`, as a union of polyhedra.

    More than `cap` polyhedra are merged, which over-approximates. Each unstable ReLU, last to first, splits those that
    depend on it into an on and an off part. The earlier ReLUs' triangle relaxations help to show that a part is empty.
    """
    invariants = [inputs]
    for case, lower, upper in zip(network.cases, network.ranges.lower, network.ranges.upper, strict=True):
        invariants.append(invariants[-1].meet(_triangle(case, float(lower), float(upper))))

    def possible(piece: Polyhedron) -> list[Polyhedron]:
        return [] if piece.meet(invariants[piece.dimension - inputs.dimension]).is_empty(solver) else [piece]

    def step(case: Array, piece: Polyhedron) -> Iterator[Polyhedron]:
        off = piece.preimage(np.zeros(len(case), dtype=object))
        if not piece.mentions_last:
            yield off
            return
        yield from possible(piece.preimage(case).meet(Polyhedron.of(off.dimension, [Row.of(case)])))
        yield from possible(off.meet(Polyhedron.of(off.dimension, [Row.of(-case, strict=True)])))

    pieces = target.flat_map(possible)
    for case in reversed(network.cases):
        pieces = pieces.capped(cap).flat_map(partial(step, case))
    return pieces.capped(cap).meet(Powerset((inputs,)))


def _triangle(case: Array, lower: float, upper: float) -> Polyhedron:
    """Return the triangle relaxation of z = relu(t), where t is the affine function `case` and lower < 0 < upper."""
    argument = np.append(case, 0)
    one, z = identity(len(argument))[[0, -1]]
    forms = [z, z - argument]
    if isfinite(lower):
        slope = mpq(upper) / (mpq(upper) - mpq(lower)) if isfinite(upper) else 1
        forms.append(slope * (argument - mpq(lower) * one) - z)
    elif isfinite(upper):
        forms.append(mpq(upper) * one - z)
    return Polyhedron.of(len(case), map(Row.of, forms))
