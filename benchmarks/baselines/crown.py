"""The baselines of tail bounds: CROWN for the worst case, and with a tail bound on the outputs alone (PROVEN)."""

from math import log

import numpy as np

from benchmarks.networks import Array
from domains.interval import Interval
from frontends.ir import Graph
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.inputs import Boxes, Bulk
from verifier.engine.crown.noise import UniformNoise


def lower_bounds(graph: Graph, box: Interval, objectives: Array, eps: float) -> Array:
    """Bound linear functions of the outputs from below, under uniform noise on the box, except with chance eps.

    The graph must have gone through `with_relus`. Its hidden neurons are bounded for the worst case, whatever eps is.
    """
    crown = Crown(graph, whole := Boxes(box[None]))
    sum(crown.build())
    if eps:
        crown.inputs = Bulk(UniformNoise.on(box[None]), np.array([log(len(objectives) / eps)]), whole)
    return crown.lower_bounds(objectives, np.zeros(len(objectives), int)).least
