"""Derives what a question about monotonicity compares: the outputs to watch, and the values to raise each input to.

A certificate records the search's own choice of those. The checker does not use it, as it could be forged to miss a
fault.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from frontends.ir.dependence import jumps_with
from frontends.network import Network
from verifier.checker.document import Record
from verifier.checker.laws import Law
from verifier.checker.thresholds import is_stepwise, thresholds

_STEP = 2.0**-20  # of an input's range
_GRID, _FEW_VALUES, _WHOLE_VALUES = 64, 32, 256
_OFFSET, _FAR = 0.5**0.5, 2.0**16  # in steps of the grid, and in likely ranges
_BLOCK_NUMBERS = 1 << 16


class Trend(NamedTuple):
    """An input with which the outputs must rise (`sign` 1) or fall (-1), up to its value `top`."""

    axis: int
    sign: int
    top: float
    step: float = 0.0
    """If the input and the model are continuous in it, the tiny step by which it is raised."""
    values: Array = np.zeros(0)
    """Otherwise, the rising values to which it is raised."""
    is_listed: bool = False
    """Whether the input has no values but those."""


class Trends:
    def __init__(self, stated: Record, network: Network, law: Law, *, exhaustive: bool) -> None:
        signs = {
            place: sign for name, sign in (("increasing", 1), ("decreasing", -1)) for place in stated[name]
        }
        are_inputs = all(type(place) is int and 0 <= place < network.input_size for place in signs)
        if not (signs and are_inputs) or len(signs) < len(stated["increasing"]) + len(stated["decreasing"]):
            raise ValueError("an input with a trend is unknown or repeated")
        self._network, self._law = network, law
        self.covers_region = exhaustive and law.rows is None
        """Whether no rise of any length may go wrong, anywhere in the support."""
        self.each = [self._trend(place, sign) for place, sign in signs.items()]
        self.runs = 1 + sum(len(trend.values) // 2 + 1 for trend in self.each)
        run = network(law.pilot[:16]) if network.output_size == 2 else np.zeros((1, 1))
        are_probabilities = (run >= 0).all() and np.allclose(run.sum(axis=1), 1, atol=2e-3)
        self.watched = [1] if are_probabilities else list(range(network.output_size))
        """The outputs that must keep the trends: all, or the second of two probabilities."""
        if stated["watched"] != self.watched:
            raise ValueError(f"the outputs to watch are {self.watched}")

    def rises(self, points: Array, multiples: Array) -> Iterator[tuple[Trend, Array, Array]]:
        """Yields blocks of raised points, each with its trend and the numbers of the points that it was raised from."""
        for trend in self.each:
            own = points[:, [trend.axis]]
            values = np.minimum(own + trend.step * multiples, trend.top) if trend.step else trend.values
            values, size = (
                np.broadcast_to(values, (len(own), values.shape[-1])),
                1 + _BLOCK_NUMBERS // points.shape[1],
            )
            places, owners = np.nonzero((values > own).T)
            for start in range(0, len(owners), size):
                raised = points[owner := owners[start : start + size]]
                raised[:, trend.axis] = values[owner, places[start : start + size]]
                yield trend, owner, raised

    def between(self, point: Array, partner: Array) -> Trend | None:
        """Returns the trend whose input alone is larger in `partner`, if that is a value that the input can have."""
        for trend in self.each:
            value, is_alone = partner[trend.axis], not np.delete(partner - point, trend.axis).any()
            is_possible = (
                value in trend.values.tolist()
                if trend.is_listed
                else value <= self._law.upper[:, trend.axis].max()
            )
            if is_possible and self._law.rows is None:  # a discrete input has no value between two of its own
                is_possible = (
                    self._law.snapped(partner.astype(float)[None])[0, trend.axis] == value
                    or self._law.continuous[trend.axis]
                )
            if is_alone and value > point[trend.axis] and is_possible:
                return trend
        return None

    def _trend(self, axis: int, sign: int) -> Trend:
        law, graph, values = self._law, self._network._graph, self._law.values(axis)
        low, high = (float(end[axis]) for end in law.extent)
        if law.rows is None and values is not None:
            return Trend(axis, sign, values[-1], values=values, is_listed=True)
        likely = None if values is not None else law.likely_values(axis)
        is_sampled = law.rows is None and likely is None and not law.continuous[axis]
        if is_sampled and len(seen := np.unique(law.pilot[:, axis])) <= _FEW_VALUES:
            return Trend(axis, sign, seen[-1], values=seen)
        is_whole = values is not None and not law.moving[axis] and (values == np.rint(values)).all()
        is_continuous = likely is None and not is_whole
        if graph is not None and is_continuous and not jumps_with(graph, np.arange(graph.input_size) == axis):
            return Trend(axis, sign, law.upper[:, axis].max(), _STEP * (high - low))
        reach = _FAR * (law.extent[1] - law.extent[0])  # trees may jump far out in a tail
        least = np.maximum(law.extent[0] - reach, law.lower.min(axis=0))
        most = np.minimum(law.extent[1] + reach, law.upper.max(axis=0))
        jumps = np.zeros(0) if graph is None else thresholds(graph, least, most, axis).get(axis, np.zeros(0))
        if likely is not None:
            grid = np.append(likely, likely[-1] + np.floor(jumps[jumps >= likely[-1]] - likely[-1]) + 1)
        elif values is not None and is_whole:
            following = values.take(np.searchsorted(values, jumps, "right"), mode="clip")
            grid = np.append(_thinned(values, _WHOLE_VALUES), following)
        else:  # one value for each step of the trees, as far from its edges as can be
            last = min(max(high, jumps.max(initial=low) + (high - low) / _GRID), most[axis])
            edges = np.array([least[axis], *jumps, last])
            count = 0 if graph is not None and len(jumps) and is_stepwise(graph, axis) else _GRID
            spread = low + (high - low) * (np.arange(count) + _OFFSET) / _GRID
            grid = np.concatenate([spread, edges[:-1] / 2 + edges[1:] / 2, [last]])
        return Trend(axis, sign, grid.max(), values=np.unique(grid))


def _thinned(values: Array, most: int) -> Array:
    return np.asarray(values[np.unique(np.linspace(0, len(values) - 1, most).astype(int))])
