"""Finds on/off combinations of neurons that the architecture rules out for any weights. Bounds cannot prove these."""

from collections.abc import Sequence

import numpy as np

from frontends.ir import Array, Graph, Hinge, Maximum
from verifier.coverage.state_rules import StateRule
from verifier.coverage.tables import Tables, combinations_at
from verifier.coverage.wiring import Wiring

_OFF_OFF, _OFF_ON, _ON_OFF = 0, 1, 2


def impossible(graph: Graph, rules: Sequence[StateRule], wiring: Wiring) -> Array:
    """Return the on/off combinations that cannot occur between a neuron and its own max pool or Softmax output."""
    found = [np.zeros((0, 2), int)]
    for link in wiring.links:
        first, second = (rules[layer] for layer in link)
        at_zero = not (first.thresholds.any() or second.thresholds.any())
        if at_zero and len(first.places) == len(second.places):
            each = np.arange(len(first.places))
            found += [combinations_at(wiring, link, each, each, bit) for bit in _bits(graph, first, second)]
    return np.vstack(found)


def ties(rules: Sequence[StateRule], wiring: Wiring) -> Tables:
    """Return the off/off combinations that need two neurons to tie exactly, because only a layer's minimum is off."""
    found = Tables.empty(wiring)
    for (a, b), mask in found.masks.items():
        rule = rules[a]
        only_least = rule.scaled and rule.positions == 1 and not (rule.rectified or rule.thresholds.any())
        if only_least and _are_alike(rule, rules[b]) and not rules[b].thresholds.any():
            others = ~(np.tri if a == b else np.eye)(len(mask), dtype=bool)
            mask[others] = 1 << _OFF_OFF
    return found


def _are_alike(first: StateRule, second: StateRule) -> bool:
    """Whether two layers' on/off states are read from the same tensor entries, as for logits and their Softmax."""
    same_entries = first.value == second.value and np.array_equal(first.places, second.places)
    return same_entries and first.rectified == second.rectified


def _bits(graph: Graph, first: StateRule, second: StateRule) -> tuple[int, ...]:
    if _are_alike(first, second):
        return _OFF_ON, _ON_OFF
    before, pool = graph.steps[first.value - 1].node, graph.steps[second.value - 1]
    if not isinstance(pool.node, Maximum) or pool.sources != (first.value,) or first.rectified:
        return ()
    channel = np.empty(first.places.size, int)
    channel[first.places] = np.arange(len(first.places))[:, None]
    windows = pool.node.groups[second.places]
    if (channel[windows] != np.arange(len(windows))[:, None, None]).any():
        return ()
    # A channel that is off lies wholly at its layer's least value, and then so do its maxima.
    if first.scaled:
        return (_OFF_ON,)
    if not (isinstance(before, Hinge) and before.is_relu):
        return ()
    return (_OFF_ON, _ON_OFF) if len(np.unique(windows)) == first.places.size else (_OFF_ON,)
