"""Expresses the on/off state of neurons in terms of the IR, for reachability proofs and for gradients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frontends.ir import Array, Graph, Hinge, Node, Smooth, Softmax
from frontends.layers import Channels, Tap, Traced
from verifier.coverage.neurons import Neurons


@dataclass(frozen=True, eq=False)
class StateRule:
    """Says when each neuron of one layer is on: exactly if the mean of its tensor entries is above a certain level.

    The level is the neuron's threshold t, or if `scaled`, (1 - t) min + t max of the layer's values. The entries are
    pre-activations wherever those give the same states, because their gradients do not vanish.
    """

    value: int
    places: Array
    """A (neuron, position) array of the indices at which the neurons' entries lie in the graph's tensor `value`."""
    rectified: bool
    """Whether the layer's values are the ReLUs of the entries, and not the entries themselves."""
    scaled: bool
    thresholds: Array

    @property
    def positions(self) -> int:
        return int(self.places.shape[1])

    @cached_property
    def owners(self) -> Array | None:
        """The inverse of the permutation `places.ravel()`, or None if that is the identity."""
        order = np.argsort(self.places, axis=None)
        return None if np.array_equal(order, np.arange(len(order))) else order


def state_rules(neurons: Neurons, traced: Traced) -> list[StateRule]:
    layers = zip(traced.taps, neurons.channels, neurons.wiring.spans, strict=True)
    scaled = neurons.definition.scaled
    return [_rule(traced.graph, tap, channels, scaled, neurons.thresholds[s]) for tap, channels, s in layers]


def _rule(graph: Graph, tap: Tap, channels: Channels, scaled: bool, thresholds: Array) -> StateRule:
    places = tap.places.reshape(channels).swapaxes(0, 1).reshape(channels.width, -1)
    step = graph.steps[tap.value - 1]
    if channels.positions == 1:
        if isinstance(step.node, Hinge) and step.node.is_relu and (thresholds >= 0).all():
            return StateRule(step.sources[0], places, True, scaled, thresholds)
        if scaled and not thresholds.any() and _keeps_order(step.node):
            return StateRule(step.sources[0], places, False, scaled, thresholds)
    return StateRule(tap.value, places, False, scaled, thresholds)


def _keeps_order(node: Node) -> bool:
    """Whether the node preserves the order of its entries: y[i] > y[j] exactly if x[i] > x[j]."""
    if isinstance(node, Hinge):
        alike = all((each == each[0]).all() for each in (node.knot, node.below, node.above))
        return alike and node.below[0] > 0 and node.above[0] > 0
    if isinstance(node, Smooth):
        return not node.definition.turns and node.slope(np.ones(1))[0] > 0
    return isinstance(node, Softmax) and node.width == node.size
