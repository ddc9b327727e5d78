"""Proves by tail bounds that a random pair is unlikely to break the Lipschitz bound."""

from collections.abc import Generator

import numpy as np

from domains.interval import Interval
from domains.norms import length_above
from domains.rounding import Array, up
from verifier.costs import priced
from verifier.engine.crown.tails import TailBounds, shared
from verifier.engine.ibp import enclose
from verifier.probability.distributions.law import Components
from verifier.search.slopes.state import SlopeState


def gentle(
    state: SlopeState, components: Components, parts: Array, surprise: Array
) -> Generator[float, None, Array]:
    """Mark the components on which a pair is too steep with chance at most exp(-surprise). Yield the cost."""
    return (yield from likely_slopes(state, components, parts, surprise)) <= state.question.k


def likely_slopes(
    state: SlopeState, components: Components, parts: Array, surprise: Array
) -> Generator[float, None, Array]:
    """For each component, return a k that |f(x') - f(x)| / |x' - x| exceeds with chance at most exp(-surprise).

    Around a data row f(x) is a constant, and x' is seldom near x, so bounds on f(x') suffice. Otherwise x and x' both
    lie in the convex set on which the tail bounds hold, and so a bound on the slope in that set serves.
    """
    question, graph, noise = state.question, state.slopes.with_relus, components.noise(parts)
    if (rows := question.law.pinned(parts)) is None:
        bounds = TailBounds.of(graph, noise, surprise)
        yield from bounds.build(state.workers.map)
        found = state.slopes.within(bounds.crown)
        yield found.seconds
        return found.slope
    assert components.shortest is not None
    bounds = TailBounds.of(graph, noise, shared(surprise, 8 / 7))
    yield from bounds.build(state.workers.map)
    jumps = bounds.outputs(np.arange(2 * graph.output_size)) - enclose(graph, Interval.point(rows))
    yield priced(calls=100) + len(parts) * 2 * graph.output_size * bounds.crown.form_seconds
    with np.errstate(divide="ignore", over="ignore"):
        return up(
            length_above(jumps.magnitude, question.norm) / components.shortest(parts, shared(surprise, 8))
        )
