"""Proves that no change of an image, by the amounts in a box, breaks the Lipschitz bound."""

import numpy as np

from domains.interval import Interval
from domains.norms import length_above, length_below
from domains.rounding import Array, down
from domains.zonotope import Zonotope
from verifier.engine.ibp import enclose
from verifier.engine.zonotopes import Twin, propagate
from verifier.probability.distributions.change_law import ChangeLaw
from verifier.probability.distributions.law import Cells
from verifier.search.slopes.question import SlopeQuestion


def stays_gentle(question: SlopeQuestion, cells: Cells, inputs: Zonotope) -> Array:
    """Mark the cells in which |f(x') - f(x)| <= k |x' - x| is proved, given a zonotope of `inputs` around their x'.

    Ranges of f(x') and of x' serve, except in a cell that touches the row x. There each step x' - x may be a multiple
    of one vector, and then the network's derivative along that vector serves.
    """
    law, graph = question.law, question.graph
    assert isinstance(law, ChangeLaw)
    assert graph is not None
    rows = Interval.point(law.pinned(cells.part))
    is_ray, rays = law.rays(cells)
    outputs = propagate(graph, Twin(inputs, Zonotope.of_box(rays, inputs.symbols.cap if is_ray.any() else 0)))

    def is_gentle(jumps: Interval, steps: Interval) -> Array:
        shortest = length_below(down(steps.least_magnitude / question.units).clip(min=0), question.norm)
        return np.asarray(length_above(jumps.magnitude, question.norm) <= down(question.k * shortest))

    by_ranges = is_gentle(outputs.value.bounds - enclose(graph, rows), inputs.bounds - rows)
    return np.asarray(by_ranges | (is_ray & is_gentle(outputs.difference.bounds, rays)))
