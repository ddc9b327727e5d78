"""Enumerates the linear regions of a ReLU network on a box, in exact arithmetic.

A network is continuous, so it is k-Lipschitz on a box, in any norm, exactly when it is so on each full-dimensional
region. With u unstable ReLUs there are at most 2^u regions, whereas an analysis of pairs (x, x') would face 4^u.
"""

from collections.abc import Iterator

import numpy as np

from domains.exact import identity
from domains.interval import Interval
from domains.linear_programs import Solver
from domains.polyhedron import Polyhedron, Row
from domains.rounding import Array
from verifier.engine.exact.rational import Folded


def interior(box: Interval) -> Polyhedron:
    """Return the box's interior as a polyhedron. Inputs of width 0 are constants, and get no constraint."""
    wide = box.lower < box.upper
    return Polyhedron.between(identity(1 + len(box))[1:][wide], box[wide], strict=True)


def linear_regions(network: Folded, box: Interval, solver: Solver) -> Iterator[tuple[Polyhedron, Array]]:
    """Yield open polyhedra whose closures cover the box, each with the network's Jacobian on it."""
    variables = identity(1 + network.inputs)
    stack = [(interior(box), variables)]
    while stack:
        # `forms` gives each variable so far in terms of the inputs.
        region, forms = stack.pop()
        decided = len(forms) - len(variables)
        if decided == len(network.cases):
            yield region, (network.outputs @ forms)[:, 1:]
            continue
        argument = network.cases[decided] @ forms
        on, off = np.vstack([forms, argument]), np.vstack([forms, 0 * argument])
        if not argument[1:].any():
            stack.append((region, on if argument[0] > 0 else off))
            continue
        above, below = (
            region.meet(Polyhedron(region.dimension, (Row.of(side, strict=True),)))
            for side in (argument, -argument)
        )
        if above.is_empty(solver):
            stack.append((region, off))
        elif below.is_empty(solver):
            stack.append((region, on))
        else:
            stack += [(below, off), (above, on)]
