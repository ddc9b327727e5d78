"""Proves by tail bounds that a random input is unlikely to reach an unsafe set."""

from collections.abc import Generator

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from verifier.costs import priced
from verifier.engine.crown.tails import TailBounds
from verifier.probability.distributions.law import Components
from verifier.search.targets.state import ReachState


def out_of_reach(
    state: ReachState, components: Components, parts: Array, surprise: Array
) -> Generator[float, None, Array]:
    """Mark the components whose input reaches the unsafe set with chance at most exp(-surprise). Yield the cost."""
    proved = np.zeros(len(parts), bool)
    for target, places in state.question.targets(Interval.point(components.noise(parts).centre), parts):
        graph, sides = target.after(state.bounder.with_relus), np.unique(target.sides[target.used])
        bounds = TailBounds.of(graph, components.noise(parts[places]), surprise[places])
        yield from bounds.build(state.workers.map)
        boxes, outputs = bounds.crown.inputs.boxes, bounds.crown.ranges[len(state.bounder.with_relus.steps)]
        owner, clauses = target.meeting(boxes, target.boxes)
        _, may_hold = target.compare(bounds.outputs(sides), clauses, owner)
        may_hold &= target.decide(boxes, outputs, clauses, owner)[1]  # exact where an output is constant
        proved[np.delete(places, owner[may_hold])] = True
        yield priced(calls=100) + len(places) * len(sides) * bounds.crown.form_seconds
    return proved
