"""Finds the range of each neuron's slope on a box, and says for which networks the semidefinite bound is tried."""

import numpy as np

from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array
from frontends.ir import Forest, Graph, Hinge, Node, Product, Smooth, Softmax, Staircase
from verifier.costs import priced
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.inputs import Boxes
from verifier.engine.elementwise import slope_range
from verifier.engine.ibp import probabilities
from verifier.engine.lipsdp.system import System, linearised, softmax_pairs

MOST_VARIABLES = 2048
"""The limit on the sum of the inputs, neurons and outputs. The time for one bound grows with its cube."""

_FEWEST_INPUTS = 6  # with fewer, halving boxes of inputs soon gives a tighter bound


def suits(graph: Graph, scales: Array) -> bool:
    """Whether to try the semidefinite bound on a graph without Maximum nodes, if the inputs move by `scales`."""
    return (
        int(np.count_nonzero(scales)) >= _FEWEST_INPUTS
        and max(_variables(graph), graph.width) <= MOST_VARIABLES
        and all(_has_sector(step.node) for step in graph.steps)
    )


def _has_sector(node: Node) -> bool:
    """Whether the node's change is that of its one argument, times slopes that are bounded on every box."""
    return (
        node.definition.has_asymptotes
        if isinstance(node, Smooth)
        else not isinstance(node, Product | Staircase | Forest)
    )


def system_seconds(graph: Graph) -> float:
    """Estimate the seconds that `system_on` takes."""
    count = _variables(graph)
    return priced(
        calls=100 * len(graph.steps), multiply_adds=3 * count * graph.operations, entries=20 * count**2
    )


def system_on(graph: Graph, box: Interval, scales: Array, norm: Norm) -> System:
    """Build the system for the slope on a box, from CROWN's ranges. Pass the graph through `with_relus` first."""
    crown = Crown(graph, Boxes(box[None]))
    sum(crown.build())
    sectors: dict[Node, Interval] = {}
    for step in graph.steps:
        if isinstance(step.node, Hinge | Smooth):
            sectors[step.node] = slope_range(step.node, crown.ranges[step.sources[0]][0])
        elif isinstance(step.node, Softmax):
            sectors[step.node] = _softmax_sectors(step.node, crown.ranges[step.sources[0]])
    return linearised(graph, sectors, scales, norm)


def _softmax_sectors(node: Softmax, box: Interval) -> Interval:
    """Bound p[i] p[j] for each pair of a softmax's outputs, or p[j] for its logarithm."""
    shares, (first, second) = probabilities(node.width, box)[0], softmax_pairs(node)
    # For i != j, p[i] + p[j] <= 1, so their product is at most 1/4.
    both = (shares[first] * shares[second]).meet(Interval(np.zeros(1), np.full(1, 0.25)))
    # The pair (i, i) has the argument 0, so any slope will do.
    return (shares[second] if node.log else both).where(first != second, Interval.point(np.zeros(1)))


def _variables(graph: Graph) -> int:
    nodes = [step.node for step in graph.steps]
    neurons = sum(node.size for node in nodes if isinstance(node, Hinge | Smooth))
    pairs = sum(node.size * node.width for node in nodes if isinstance(node, Softmax))
    return graph.input_size + neurons + pairs + graph.output_size
