"""The public function `verify_monotone`, and the values to which it raises each input."""

from typing import Any

import numpy as np

from domains.interval import Interval
from frontends.data.messages import listed, quoted
from frontends.errors import InputError
from frontends.ir import Array
from frontends.ir.dependence import jumps_with
from verifier.api.models import as_network
from verifier.api.rates import Inputs, Rate
from verifier.api.requests.base import answers
from verifier.api.requests.relations import MonotoneRequest
from verifier.engine.thresholds import jumps_of
from verifier.probability.distributions.law import PairLaw
from verifier.probability.distributions.points import Opaque
from verifier.properties.monotone.question import Monotone, Trend
from verifier.results import Result

_STEP = 2.0**-20  # of an input's range
_GRID, _OFFSET = 64, 0.5**0.5
_FAR = 2.0**16  # times the likely range of an unbounded input
_SLOPE = "For {}, only the slope at each input counts: it is not compared with inputs farther up."
_SECOND = "The two outputs are probabilities that add up to 1, so the question is about the second."


@answers(MonotoneRequest)
def verify_monotone(request: MonotoneRequest) -> Result:
    """Decide whether raising one input never moves an output the wrong way, from all but a share eps of the inputs.

    The input is drawn from `inputs`, or without that from Uniform(0, 1). If `inputs` is Data, it is one of the rows
    or, with `delta`, near one. Of two outputs that are probabilities, only the second is watched.
    """
    rate, network = Rate(request), as_network(request.network, request.inputs)
    inputs = Inputs(request, network)
    rising, falling = (
        inputs.selected(f"--{name}", getattr(request, name)) for name in ("increasing", "decreasing")
    )
    for place in (*rising, *falling):
        if place in rising and place in falling:
            raise InputError(f"{quoted(inputs.name(place))} is both increasing and decreasing; keep one")
        if place in network._categories:
            raise InputError(
                f"{quoted(inputs.name(place))} holds categories, which have no order; leave it out"
            )
    run = network(inputs.pilot[:16]) if network.output_size == 2 else np.zeros((1, 1))
    is_binary = bool((run >= 0).all() and np.allclose(run.sum(axis=1), 1, atol=2e-3))
    watched = (1,) if is_binary else tuple(range(network.output_size))
    asked: dict[str, Any] = {"increasing": rising, "decreasing": falling, "watched": list(watched)}

    def ask() -> Monotone:
        law = inputs.law()
        trends = tuple(
            _trend(inputs, law, place, 1 if place in rising else -1) for place in (*rising, *falling)
        )
        asked["trends"] = list(map(_record, trends))
        return Monotone(network, law, request.eps, trends, watched, exhaustive=request.eps == 0)

    outcome = rate.outcome(inputs, ask)
    stepped = [inputs.name(each["input"]) for each in asked.get("trends", ()) if "step" in each]
    notes = [_SECOND] * is_binary + [_SLOPE.format(listed(stepped))] * bool(
        stepped and (request.eps or inputs.is_data)
    )
    return rate.certified(rate.result(inputs, outcome, asked, notes), outcome)


def _trend(inputs: Inputs, law: PairLaw, place: int, sign: int) -> Trend:
    """A continuous input of a continuous model takes a tiny step. Any other is raised to each larger value."""
    graph, (values, is_complete) = inputs.network._graph, inputs.values(place)
    box = inputs.likely(law.support)
    low, high = float(box.lower[place]), float(box.upper[place])
    if low == high:
        raise InputError(
            f"{quoted(inputs.name(place))} is always {low:g}, so it cannot rise; give inputs in which it varies"
        )
    is_whole = values is not None and not law.moving[place] and bool((values == np.rint(values)).all())
    is_discrete = values is not None and not inputs.is_data
    if graph is not None and not (
        is_whole or is_discrete or jumps_with(graph, np.arange(graph.input_size) == place)
    ):
        return Trend(place, sign, _STEP * (high - low), float(law.support.upper[place]))
    # Trees may jump far out in the tail of a law, where any input can be raised to.
    far = box if isinstance(law, Opaque) else _widened(box, law.support)
    jumps = None if graph is None else jumps_of(graph, far, place).get(place)
    places = np.zeros(0) if jumps is None else jumps.places.upper[jumps.places.upper <= far.upper[place]]
    if values is not None and is_discrete:
        beyond = places[(places > values[-1]) & (place in law.values)] - values[-1]
        return Trend(
            place, sign, values=np.union1d(values, values[-1] + np.ceil(beyond)), is_discrete=is_complete
        )
    if values is not None and is_whole:
        grid = np.append(_thinned(values, 4 * _GRID), _after(values, places))
    else:
        last = min(max(high, places.max(initial=low) + (high - low) / _GRID), float(far.upper[place]))
        # Round numbers are avoided, since a model's own jumps tend to lie there.
        grid = np.append(low + (high - low) * (np.arange(_GRID) + _OFFSET) / _GRID, last)
        if jumps is not None:
            grid = np.append(
                grid[-1:] if jumps.is_sharp else grid, jumps.steps(float(far.lower[place]), last)
            )
    return Trend(place, sign, values=np.unique(grid))


def _widened(box: Interval, support: Interval) -> Interval:
    reach = _FAR * (box.upper - box.lower)
    return Interval(box.lower - reach, box.upper + reach).meet(support)


def _after(values: Array, places: Array) -> Array:
    return np.asarray(values.take(np.searchsorted(values, places), mode="clip"))


def _thinned(values: Array, most: int) -> Array:
    return np.asarray(values[np.unique(np.linspace(0, len(values) - 1, most).astype(int))])


def _record(trend: Trend) -> dict[str, Any]:
    if not trend.step:
        return {
            "input": trend.input,
            "sign": trend.sign,
            "values": trend.values.tolist(),
            "discrete": trend.is_discrete,
        }
    return {
        "input": trend.input,
        "sign": trend.sign,
        "step": trend.step,
        "top": trend.top if trend.top < np.inf else None,
    }
